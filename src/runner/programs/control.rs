//! What ties a program's runs to the request that they serve.

use crate::runner::Result;

pub struct Control {
    charge: Box<dyn Fn(i64) -> Result<()> + Send + Sync>,
}

impl Control {
    /// `charge` is told of the bytes of output and of files that the server takes on or lets go, and may refuse.
    pub fn new(charge: impl Fn(i64) -> Result<()> + Send + Sync + 'static) -> Self {
        Self { charge: Box::new(charge) }
    }

    pub(super) fn hold(&self, bytes: i64) -> Result<()> {
        (self.charge)(bytes)
    }
}
