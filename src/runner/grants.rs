//! The memory that a runner asks for as it goes, out of its caller's budget.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use tokio::sync::Mutex;

use super::error::{Error, Result};
use super::pool::{CONTEXT_BYTES, Runners};
use super::protocol::{Granted, LEAST_GRANT_BYTES};
use crate::backend::{DeviceInfo, Kind};
use crate::engine::{Ledger, Owner, Pool, Reservation, room_on_device};
use crate::worker::Worker;

/// What the driver and its compiler may take on the host.
const DRIVER_BYTES: u64 = 1 << 30;

pub struct Grants {
    ledger: Arc<Ledger>,
    device: Arc<DeviceInfo>,
    owner: Owner,
    /// Oldest first.
    held: Vec<(Kind, u64, Reservation)>,
    /// Those of them that may be in host memory.
    pub host_bytes: Arc<AtomicU64>,
    /// For a runner that opens the GPU only when it needs to.
    context: Option<Reservation>,
    /// Why the first was refused.
    pub refusal: Option<String>,
}

impl Runners {
    pub(super) fn grants(&self, owner: Owner) -> Arc<Mutex<Grants>> {
        Arc::new(Mutex::new(Grants::new(self.ledger.clone(), self.device.clone(), owner)))
    }
}

impl Grants {
    fn new(ledger: Arc<Ledger>, device: Arc<DeviceInfo>, owner: Owner) -> Self {
        Self { ledger, device, owner, held: Vec::new(), host_bytes: Arc::default(), context: None, refusal: None }
    }

    /// The worker knows what the device has free.
    pub async fn ask(&mut self, worker: &Worker, kind: Kind, bytes: u64) -> Result<Granted> {
        let mut free_bytes = None;
        if self.needs_free_bytes(kind) {
            let answer = worker.call_patiently(|engine| engine.free_bytes()).await;
            free_bytes = Some(answer.map_err(|error| Error::Failed(error.to_string()))?);
        }
        Ok(Granted(self.reserve(kind, bytes, free_bytes)))
    }

    pub fn ask_for_context(&mut self) -> Granted {
        if self.context.is_none()
            && let Ok(context) = self.ledger.reserve(None, &[(Pool::Contexts, CONTEXT_BYTES)])
        {
            self.context = Some(context);
            self.host_bytes.fetch_add(DRIVER_BYTES, Ordering::Relaxed);
        }
        Granted(self.context.is_some())
    }

    /// Whether `reserve` has to be told what the device has free, which only managed memory makes necessary.
    fn needs_free_bytes(&self, kind: Kind) -> bool {
        kind == Kind::Managed || (kind == Kind::Device && self.ledger.gauge(Pool::Managed).used() > 0)
    }

    fn reserve(&mut self, kind: Kind, bytes: u64, free_bytes: Option<u64>) -> bool {
        let outcome = self.try_reserve(kind, bytes.max(LEAST_GRANT_BYTES), free_bytes);
        outcome.map_err(|why| self.refusal.get_or_insert(why)).is_ok()
    }

    fn try_reserve(&mut self, kind: Kind, bytes: u64, free_bytes: Option<u64>) -> std::result::Result<(), String> {
        // First, so that two programs cannot both be given the same room.
        let reservation =
            self.ledger.reserve(Some(self.owner), &[(kind.into(), bytes)]).map_err(|it| it.to_string())?;
        if let Some(free_bytes) = free_bytes {
            let other_managed = self.ledger.gauge(Pool::Managed).used() - if kind == Kind::Managed { bytes } else { 0 };
            // The program may not have made its context yet.
            let room = room_on_device(&self.device, free_bytes, other_managed).saturating_sub(CONTEXT_BYTES);
            if bytes > room {
                return Err(crate::engine::Error::DeviceFull { kind, bytes, free_bytes: room }.to_string());
            }
        }
        self.held.push((kind, bytes, reservation));
        self.host_bytes.fetch_add(on_host(kind, bytes), Ordering::Relaxed);
        Ok(())
    }

    pub fn release(&mut self, kind: Kind) {
        if let Some(latest) = self.held.iter().rposition(|held| held.0 == kind) {
            self.host_bytes.fetch_sub(on_host(kind, self.held.remove(latest).1), Ordering::Relaxed);
        }
    }
}

fn on_host(kind: Kind, bytes: u64) -> u64 {
    if matches!(kind, Kind::Managed | Kind::Pinned) { bytes } else { 0 }
}

#[cfg(test)]
mod tests {

    use super::*;
    use crate::engine::Budget;

    const GIB: u64 = 1 << 30;

    fn grants() -> Grants {
        let overall = [Pool::Total, Pool::Device, Pool::Managed].map(|pool| (pool, 100 * GIB)).into();
        let budget = Budget { overall, per_owner: vec![(Pool::Device, 8 * GIB)], ..Budget::default() };
        let device = Arc::new(crate::backend::cpu::describe());
        Grants::new(Ledger::new(&budget, &device), device, Owner(0))
    }

    #[test]
    fn a_program_is_held_to_its_callers_budget() {
        let mut grants = grants();
        let ledger = grants.ledger.clone();
        assert!(grants.reserve(Kind::Device, 6 * GIB, None));
        assert!(!grants.reserve(Kind::Device, 6 * GIB, None));
        assert!(!grants.reserve(Kind::Device, u64::MAX, None));
        assert!(grants.refusal.as_ref().unwrap().contains("--max-device-memory-per-token"));
        grants.release(Kind::Device);
        grants.release(Kind::Device);
        assert!(grants.reserve(Kind::Device, 7 * GIB, None));
        assert_eq!(ledger.gauge(Pool::Total).used(), 7 * GIB);
        drop(grants);
        assert_eq!(ledger.gauge(Pool::Total).used(), 0);
    }

    #[test]
    fn a_context_that_is_refused_adds_nothing_to_what_a_runner_may_use() {
        let budget = Budget { overall: vec![(Pool::Contexts, CONTEXT_BYTES)], ..Budget::default() };
        let device = Arc::new(crate::backend::cpu::describe());
        let ledger = Ledger::new(&budget, &device);
        let [mut first, mut second] = [(); 2].map(|()| Grants::new(ledger.clone(), device.clone(), Owner(0)));
        for _ in 0..2 {
            assert!(first.ask_for_context().0 && !second.ask_for_context().0);
        }
        assert_eq!([first, second].map(|it| it.host_bytes.load(Ordering::Relaxed)), [DRIVER_BYTES, 0]);
    }

    #[test]
    fn managed_memory_counts_in_full_against_what_is_free() {
        let (mut grants, free) = (grants(), Some(10 * GIB));
        assert!(grants.needs_free_bytes(Kind::Managed) && !grants.needs_free_bytes(Kind::Device));
        assert!(grants.reserve(Kind::Managed, 6 * GIB, free));
        assert!(grants.needs_free_bytes(Kind::Device));
        assert!(!grants.reserve(Kind::Managed, 4 * GIB, free));
        assert!(!grants.reserve(Kind::Device, 4 * GIB, free));
        assert!(grants.reserve(Kind::Managed, 3 * GIB, free));
        assert_eq!(grants.ledger.gauge(Pool::Managed).used(), 9 * GIB);
    }
}
