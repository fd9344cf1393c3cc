//! Where the stubs of closed libraries' functions lead. `toolchain/project/closed.rs` writes those.
//!
//! One function serves for all, by taking every register that may hold an argument, and enough of the stack.

use std::collections::BTreeMap;
use std::error::Error;
use std::ffi::{CStr, c_char};
use std::mem::ManuallyDrop;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use libloading::Library;

use super::cuda::without_version;
use super::entry::{call, set_caller};
use crate::backend::cuda::card::is_real_by_name;
use crate::parallel::lock;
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
    frame_base: u64,
    _padding: u64,
    return_address: u64,
    arguments: OnStack,
}

static IS_EXPECTED: AtomicBool = AtomicBool::new(false);
/// By name.
static FUNCTIONS: Mutex<BTreeMap<&str, Function>> = Mutex::new(BTreeMap::new());

/// Whether some module of this process has such stubs.
pub fn expects_closed_library() -> bool {
    IS_EXPECTED.load(Relaxed)
}

#[unsafe(no_mangle)]
extern "C" fn gpumem_expect_library() {
    IS_EXPECTED.store(true, Relaxed);
}

#[unsafe(no_mangle)]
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
    let library = ClosedLibrary::of(name).expect("only their functions get stubs");
    let run = |function: Function, arguments: &[u64]| {
        let (&[a, b, c, d, e, f], rest) = arguments.split_first_chunk().expect("there are as many as were given");
        function(a, b, c, d, e, f, w, x, y, z, OnStack(rest.try_into().expect("likewise")))
    };
    set_caller(Frame { resumes_at: stack.return_address, base: stack.frame_base }, a);
    let mut result = None;
    call(name, |caller| {
        libraries::open_gpu(caller, library);
        let found = signature.parameters().ok_or(String::from("it is not supported"));
        let (parameters, function) =
            found.and_then(|it| Ok((it, find(library, signature.name())?))).unwrap_or_else(|why| {
                report::stop(
                    caller.runtime,
                    Stopped::Unchecked,
                    caller.call_site.at,
                    &format!("it calls {name}, but {why}"),
                )
            });
        libraries::call(caller, library, &parameters, &given, |real| result = Some(run(function, real)))
    });
    // Some give a text or a version, which they do whatever has failed before.
    let is_harmless = ["String", "Name", "Version"].iter().any(|end| name.ends_with(end));
    let failure = || match is_harmless.then(|| find(library, signature.name())) {
        Some(Ok(function)) => run(function, &given),
        _ => library.execution_failed,
    };
    result.unwrap_or_else(failure)
}

/// The GPU has been opened by now.
fn find(library: &ClosedLibrary, name: &'static str) -> Result<Function, String> {
    let mut known = lock(&FUNCTIONS);
    if let Some(&function) = known.get(name) {
        return Ok(function);
    } else if !is_real_by_name() {
        // The library would call back into this runtime.
        return Err("this process has already taken gpumem for NVIDIA's driver".into());
    }
    // SAFETY: it is NVIDIA's library, which is never unloaded, and its functions take no more than a `Function` does.
    let function = unsafe {
        let loaded = Library::new(format!("lib{}.so", library.prefix)).map(ManuallyDrop::new);
        loaded.and_then(|loaded| Ok(*loaded.get::<Function>(name)?))
    };
    let why =
        |error: libloading::Error| format!("{} cannot be loaded ({})", library.name, error.source().unwrap_or(&error));
    Ok(*known.entry(name).or_insert(function.map_err(why)?))
}
