//! Handles and their owners. A handle is random, never reused, and marked with the instance that made it. An owner is
//! only a number here: names and tokens are the business of `http`.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// One run of one server.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Instance(u32);

#[derive(Debug, Clone, thiserror::Error)]
#[error(
    "`{id}` was made by another instance, {maker}, and this is {this}: either the service has restarted, which \
     drops everything, or a load balancer sent this request to another server"
)]
pub struct ForeignId {
    id: String,
    maker: Instance,
    this: Instance,
}

impl Instance {
    pub fn random() -> Self {
        Self(rand::random())
    }

    pub fn new_id(self, prefix: &str) -> String {
        format!("{prefix}-{self}-{:016x}", rand::random::<u64>())
    }

    /// Fails for a well-formed id that another instance made.
    pub fn check(self, id: &str) -> Result<(), ForeignId> {
        let parts: Vec<&str> = id.splitn(4, '-').collect();
        match parts[..] {
            [prefix, maker, serial] if (prefix.len(), maker.len(), serial.len()) == (3, 8, 16) => {
                match u32::from_str_radix(maker, 16).map(Self) {
                    Ok(maker) if maker != self => Err(ForeignId { id: id.to_owned(), maker, this: self }),
                    _ => Ok(()),
                }
            }
            _ => Ok(()),
        }
    }
}

impl fmt::Display for Instance {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:08x}", self.0)
    }
}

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
