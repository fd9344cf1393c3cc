//! Turns at something scarce, of which no one caller may have all.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::engine::Owner;

pub struct Turns {
    all: Arc<Semaphore>,
    total: u32,
    /// A caller waits here first, so its backlog never stands in front of the others.
    by_owner: Vec<Arc<Semaphore>>,
}

pub struct Turn {
    _permits: [Option<OwnedSemaphorePermit>; 2],
}

/// What one of `owners` callers may have: all if it is alone, and else three quarters.
pub fn share_of(total: u64, owners: usize) -> u64 {
    if owners > 1 { (total - total.div_ceil(4)).max(1) } else { total }
}

impl Turns {
    pub fn new(total: u32, owners: usize) -> Self {
        let share = share_of(total.into(), owners) as usize;
        let by_owner = (0..owners).map(|_| Arc::new(Semaphore::new(share))).collect();
        Self { all: Arc::new(Semaphore::new(total as usize)), total, by_owner }
    }

    pub async fn wait(&self, owner: Owner) -> Turn {
        let own = self.by_owner[owner.0].clone().acquire_owned().await.ok();
        Turn { _permits: [own, self.all.clone().acquire_owned().await.ok()] }
    }

    pub async fn wait_for_all(&self) -> Turn {
        Turn { _permits: [None, self.all.clone().acquire_many_owned(self.total).await.ok()] }
    }

    pub fn has_whole_share(&self, owner: Owner) -> bool {
        self.by_owner[owner.0].available_permits() == 0
    }

    pub fn try_take(&self, owner: Owner) -> Option<Turn> {
        let own = self.by_owner[owner.0].clone().try_acquire_owned().ok()?;
        Some(Turn { _permits: [Some(own), Some(self.all.clone().try_acquire_owned().ok()?)] })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_caller_leaves_a_quarter_unless_it_is_alone() {
        let take_all = |turns: &Turns, owner| Vec::from_iter(std::iter::from_fn(|| turns.try_take(Owner(owner))));
        assert_eq!(take_all(&Turns::new(8, 1), 0).len(), 8);
        let turns = Turns::new(8, 3);
        let (first, second) = (take_all(&turns, 0), take_all(&turns, 1));
        assert_eq!([first.len(), second.len(), take_all(&turns, 2).len()], [6, 2, 0]);
        assert!(turns.has_whole_share(Owner(0)) && !turns.has_whole_share(Owner(1)));
        assert_eq!([1, 2, 4].map(|total| share_of(total, 2)), [1, 1, 3]);
    }
}
