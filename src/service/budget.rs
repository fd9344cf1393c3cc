//! The one budget for all that requests hold, from their first byte until their reply has left.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::{Error, Result};
use crate::engine::Owner;
use crate::runner::share_of;

/// A request this small is bounded by the limit on connections, so a few large ones cannot shut it out.
pub const FREE_BYTES: u64 = 64 << 10;

pub struct Budget {
    capacity: u64,
    /// Of one caller.
    share: u64,
    /// By caller.
    counted: Mutex<Vec<u64>>,
}

/// What one request holds. It is released with the last clone.
#[derive(Clone)]
pub struct Charge(Arc<Account>);

struct Account {
    budget: Arc<Budget>,
    owner: Owner,
    bytes: Mutex<u64>,
}

impl Budget {
    pub fn new(capacity: u64, owners: usize) -> Arc<Self> {
        Arc::new(Self { capacity, share: share_of(capacity, owners), counted: Mutex::new(vec![0; owners]) })
    }

    pub fn open(self: &Arc<Self>, owner: Owner) -> Charge {
        Charge(Arc::new(Account { budget: self.clone(), owner, bytes: Mutex::new(0) }))
    }

    pub fn used_bytes(&self) -> u64 {
        lock(&self.counted).iter().sum()
    }

    /// One that is larger than a share counts as that, and so is admitted alone: a retry can always succeed.
    fn count(&self, bytes: u64) -> u64 {
        if bytes <= FREE_BYTES { 0 } else { bytes.min(self.share) }
    }

    /// Sees that `owner` has room for `wanted` bytes in place of `held`. With `is_taken`, it then has them.
    fn exchange(&self, owner: Owner, held: u64, wanted: u64, is_taken: bool) -> Result<()> {
        let (old, new) = (self.count(held), self.count(wanted));
        if old == new {
            return Ok(());
        }
        let mut counted = lock(&self.counted);
        let (own, all) = (counted[owner.0] - old + new, counted.iter().sum::<u64>() - old + new);
        if all > self.capacity || own > self.share {
            let (others, limit) = match all > self.capacity {
                true => (all - new, format!("the limit of {}", self.capacity)),
                false => (own - new, format!("one token's share, {}, of the limit", self.share)),
            };
            return Err(Error::Busy(format!(
                "this request needs {wanted} bytes, and others hold {others} of {limit} (--queue-bytes); \
                 try again shortly, or send or read less"
            )));
        }
        if is_taken {
            counted[owner.0] = own;
        }
        Ok(())
    }
}

impl Charge {
    pub fn owner(&self) -> Owner {
        self.0.owner
    }

    pub fn bytes(&self) -> u64 {
        *lock(&self.0.bytes)
    }

    /// To hold less never fails.
    pub fn set(&self, bytes: u64) -> Result<()> {
        self.update(|_| bytes)
    }

    pub fn add(&self, bytes: i64) -> Result<()> {
        self.update(|held| held.saturating_add_signed(bytes))
    }

    /// Holds `bytes` more for as long as `work` takes.
    pub fn while_holding<T>(&self, bytes: u64, work: impl FnOnce() -> T) -> Result<T> {
        self.add(bytes as i64)?;
        let value = work();
        self.add(-(bytes as i64)).map(|()| value)
    }

    /// For what is only announced, and so takes nothing yet.
    pub fn check_room(&self, bytes: u64) -> Result<()> {
        self.0.budget.exchange(self.0.owner, self.bytes(), bytes, false)
    }

    fn update(&self, change: impl FnOnce(u64) -> u64) -> Result<()> {
        let mut held = lock(&self.0.bytes);
        let wanted = change(*held);
        self.0.budget.exchange(self.0.owner, *held, wanted, true).map(|()| *held = wanted)
    }
}

impl Drop for Account {
    fn drop(&mut self) {
        let _ = self.budget.exchange(self.owner, *lock(&self.bytes), 0, true);
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: u64 = 1 << 20;

    #[test]
    fn a_caller_has_a_share_and_an_oversized_request_has_it_alone() {
        let budget = Budget::new(4 * MIB, 2);
        let [first, second, others] = [0, 0, 1].map(|owner| budget.open(Owner(owner)));
        first.set(100 * MIB).unwrap();
        assert!(second.set(FREE_BYTES + 1).unwrap_err().to_string().contains("one token's share"));
        second.set(FREE_BYTES).unwrap();
        others.check_room(MIB).unwrap();
        assert_eq!(budget.used_bytes(), 3 * MIB);
        assert!(others.set(MIB + 1).is_err() && others.set(MIB).is_ok());
        first.add(-99 * MIB as i64).unwrap();
        second.set(2 * MIB).unwrap();
        drop((first, second, others));
        assert_eq!(budget.used_bytes(), 0);
    }
}
