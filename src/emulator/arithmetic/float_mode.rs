//! Most arithmetic on floats is the CPU's own, and kernels run on a thread of the checked program. That may have set
//! another rounding mode, flushed subnormals or turned on traps, none of which would reach a GPU.
#![expect(unsafe_code, reason = "only the C library can set the floating-point environment")]

use std::ffi::c_int;

/// Room for any platform's `fenv_t`.
type Environment = [u64; 8];

/// `FE_DFL_ENV`.
const DEFAULT: *const Environment = std::ptr::without_provenance(usize::MAX);

unsafe extern "C" {
    fn fegetenv(environment: *mut Environment) -> c_int;
    fn fesetenv(environment: *const Environment) -> c_int;
}

/// While it lives, this thread and those that it starts compute as IEEE 754 does by default.
pub struct DefaultFloatMode(Environment);

impl DefaultFloatMode {
    pub fn enter() -> Self {
        let mut before = Environment::default();
        // SAFETY: there is room for the environment, and the default is what Rust's code expects.
        unsafe {
            fegetenv(&raw mut before);
            fesetenv(DEFAULT);
        }
        Self(before)
    }
}

impl Drop for DefaultFloatMode {
    fn drop(&mut self) {
        // SAFETY: it is what the thread had before.
        unsafe { fesetenv(&raw const self.0) };
    }
}
