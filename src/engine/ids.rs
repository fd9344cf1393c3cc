//! Handles: random, never reused, and marked with the instance that made them.

use std::fmt;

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
