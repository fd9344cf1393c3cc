//! What every handler shares.

use std::sync::Arc;

use utoipa_axum::router::OpenApiRouter;

use super::access::Access;
use super::limits::Limits;
use super::requests::Metrics;
use crate::runner::Turns;
use crate::service::{Budget, Computer, Service};
use crate::worker::Worker;

pub struct App {
    pub(super) worker: Worker,
    pub(super) service: Arc<Service>,
    pub(super) access: Access,
    pub(super) limits: Limits,
    pub(super) budget: Arc<Budget>,
    /// For parsing arrays and formatting replies.
    pub(super) computer: Computer,
    /// Those under way, where there are several tokens to share them.
    pub(super) requests: Option<Turns>,
    pub(super) metrics: Metrics,
}

pub(super) type Shared = Arc<App>;
pub(super) type State = axum::extract::State<Shared>;
pub(super) type Routes = OpenApiRouter<Shared>;

impl App {
    pub fn new(worker: Worker, service: Arc<Service>, access: Access, limits: Limits) -> Arc<Self> {
        let (owners, cores) = (access.owners(), std::thread::available_parallelism().map_or(1, |it| it.get() as u32));
        let most_requests = limits.queue_depth.min(limits.max_connections);
        Arc::new(Self {
            worker,
            service,
            access,
            budget: Budget::new(limits.queue_bytes, owners),
            computer: Computer::new(cores.clamp(2, 8), owners),
            requests: (owners > 1).then(|| Turns::new(most_requests, owners)),
            metrics: Default::default(),
            limits,
        })
    }
}
