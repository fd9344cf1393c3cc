//! What every handler shares.

use std::sync::Arc;

use utoipa_axum::router::OpenApiRouter;

use super::access::Access;
use super::limits::{Admission, Limits};
use super::requests::Metrics;
use crate::service::Service;
use crate::worker::Worker;

pub struct App {
    pub(super) worker: Worker,
    pub(super) service: Arc<Service>,
    pub(super) access: Access,
    pub(super) limits: Limits,
    pub(super) admission: Admission,
    pub(super) metrics: Metrics,
}

pub(super) type Shared = Arc<App>;
pub(super) type State = axum::extract::State<Shared>;
pub(super) type Routes = OpenApiRouter<Shared>;

impl App {
    pub fn new(worker: Worker, service: Arc<Service>, access: Access, limits: Limits) -> Arc<Self> {
        Arc::new(Self {
            worker,
            service,
            access,
            admission: Admission::new(&limits),
            metrics: Default::default(),
            limits,
        })
    }
}
