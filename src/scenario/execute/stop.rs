//! Why a step ends early.

use crate::backend::cuda::driver::DriverError;

pub(super) enum Stop {
    Driver(DriverError),
    Withheld,
}

impl From<DriverError> for Stop {
    fn from(error: DriverError) -> Self {
        Self::Driver(error)
    }
}

pub(super) type Result<T> = std::result::Result<T, Stop>;
