//! Whose things are whose, and how many users share the server. Names and tokens are the business of `http`.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// Whose buffers, bindings and jobs these are. It stands for one person for as long as the server runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Owner(pub usize);

/// Whose buffers and jobs a caller may list and delete.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    Only(Owner),
    Everyone,
}

/// How many users there are now. Clones share the number, so all shares follow a reload of the tokens.
#[derive(Debug, Clone, Default)]
pub struct Headcount(Arc<AtomicUsize>);

impl Scope {
    pub fn includes(self, owner: Owner) -> bool {
        self == Self::Everyone || self == Self::Only(owner)
    }
}

impl Headcount {
    pub fn set(&self, users: usize) {
        self.0.store(users, Relaxed);
    }

    pub fn is_several(&self) -> bool {
        self.0.load(Relaxed) > 1
    }

    /// What one caller may have of `total` now.
    pub fn share_of(&self, total: u64) -> u64 {
        if self.is_several() { Self::share_among_several(total) } else { total }
    }

    /// Three quarters, so that no caller shuts out the rest.
    pub fn share_among_several(total: u64) -> u64 {
        (total - total.div_ceil(4)).max(1)
    }
}
