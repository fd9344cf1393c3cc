//! What each suite provides.

use super::gpu::Gpu;
use super::meter::Meter;
use super::region::Region;
use super::{Result, Setting, Settings};
use crate::backend::Needs;

/// What the rest of the service needs to know about a suite. Each file in `suites` has one.
pub struct Definition {
    pub about: &'static str,
    /// Its options, with defaults that suit `room` bytes of memory.
    pub settings: fn(room: u64) -> Vec<Setting>,
    pub(super) needs: fn(&Settings) -> Needs,
    pub(super) body: Body,
}

pub(super) enum Body {
    /// Runs over one region of the memory under test, which may be the GPU's or the host's.
    Anywhere(fn(&mut Meter, &Settings, &mut dyn Region) -> Result<()>),
    OnGpu(fn(&mut Meter, &Settings, &Gpu) -> Result<()>),
}
