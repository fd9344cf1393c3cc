//! Where the stubs of closed libraries' functions lead. `toolchain/project/closed.rs` writes those.
//!
//! One function serves for all, by taking every register that may hold an argument, and enough of the stack.

use std::ffi::{CStr, c_char};

use super::cuda::without_version;
use super::entry::{call, set_caller};
use crate::program::calls::libraries;
use crate::program::checks::report;
use crate::program::findings::Stopped;
use crate::program::host::stack::Frame;
use crate::toolchain::project::{ClosedLibrary, MAX_PARAMETERS, Signature};

const IN_REGISTERS: usize = 6;

#[derive(Clone, Copy)]
#[repr(C)]
struct OnStack([u64; MAX_PARAMETERS - IN_REGISTERS]);

/// None of them takes more than two floats.
type Function = extern "C" fn(u64, u64, u64, u64, u64, u64, f64, f64, f64, f64, OnStack) -> u64;

/// What the stub has pushed, and above that what its caller has.
#[repr(C)]
struct Stack {
    signature: *const c_char,
    function: Function,
    frame_base: u64,
    return_address: u64,
    arguments: OnStack,
}

#[unsafe(no_mangle)]
#[expect(clippy::too_many_arguments, reason = "they are the processor's registers")]
extern "C" fn gpumem_call_library(
    a: u64,
    b: u64,
    c: u64,
    d: u64,
    e: u64,
    f: u64,
    w: f64,
    x: f64,
    y: f64,
    z: f64,
    stack: Stack,
) -> u64 {
    // SAFETY: it is a constant of the stub's, whose module is never unloaded.
    let signature = Signature(unsafe { CStr::from_ptr(stack.signature) }.to_str().unwrap_or_default());
    let (name, given) = (without_version(signature.name()), [&[a, b, c, d, e, f], &stack.arguments.0[..]].concat());
    set_caller(Frame { resumes_at: stack.return_address, base: stack.frame_base }, a);
    let mut result = None;
    call(name, |caller| {
        let Some(parameters) = signature.parameters() else {
            report::stop(caller.runtime, Stopped::Unchecked, caller.call_site.at, &format!("{name} is not supported"))
        };
        libraries::call(caller, &parameters, &given, |real| {
            let (&[a, b, c, d, e, f], rest) = real.split_first_chunk().expect("there are as many as were given");
            let rest = OnStack(rest.try_into().expect("likewise"));
            result = Some((stack.function)(a, b, c, d, e, f, w, x, y, z, rest));
        })
    });
    // Some give a text or a version, which they do whatever has failed before.
    let is_harmless = ["String", "Name", "Version"].iter().any(|end| name.ends_with(end));
    let failure = || match is_harmless {
        true => (stack.function)(a, b, c, d, e, f, w, x, y, z, stack.arguments),
        false => ClosedLibrary::of(name).map_or(1, |library| library.execution_failed),
    };
    result.unwrap_or_else(failure)
}
