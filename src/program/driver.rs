//! What only the driver API shows of the device: its contexts, and the modules and linkers that a program has handles to.
//!
//! All contexts share the one simulated device, with one default stream. That is exact while only one of them holds
//! anything, which is how nearly every program uses them. Once two do, the report says that it is not whole.

use std::collections::HashMap;

use super::codes::Code;
use super::threads::{ThreadNumber, own_number};
use crate::rules::Site;
use crate::toolchain::fatbin::DeviceImages;

/// The handle of the primary context, which is the runtime's too. Those of created contexts follow it.
pub const PRIMARY: u64 = 0xc7_0000_0000;

/// They work before `cuInit`.
const NEED_NO_DRIVER: [&str; 2] = ["cuInit", "cuDriverGetVersion"];
/// The runtime's functions that make no context current.
const NEED_NO_CONTEXT: [&str; 6] = [
    "cudaDeviceGetAttribute",
    "cudaDriverGetVersion",
    "cudaGetDevice",
    "cudaGetDeviceCount",
    "cudaGetDeviceProperties",
    "cudaRuntimeGetVersion",
];
/// The starts of the names of the driver's functions that still work after a kernel's fault.
const OUTLIVE_FAULTS: [&str; 8] = [
    "cuInit",
    "cuDriver",
    "cuDevice",
    "cuCtxDestroy",
    "cuCtxGetCurrent",
    "cuCtxSetCurrent",
    "cuCtxPushCurrent",
    "cuCtxPopCurrent",
];

#[derive(Default)]
pub struct Driver {
    pub is_initialized: bool,
    /// These three are by handle.
    pub contexts: HashMap<u64, Context>,
    pub modules: HashMap<u64, LoadedModule>,
    pub linkers: HashMap<u64, Linker>,
    /// For each thread, with its current context last.
    stacks: HashMap<ThreadNumber, Vec<u64>>,
    /// How often the program has retained the primary context, and not released it.
    pub retains: u32,
    /// The runtime has retained it too, for good.
    pub is_retained_by_runtime: bool,
    /// The context that was last used for work or for memory.
    pub last_used: Option<u64>,
    /// How many streams and events there were after the last call.
    queue_handles: usize,
}

#[derive(Default)]
pub struct Context {
    pub flags: u32,
    /// False once it is destroyed, and for a primary one that nothing retains.
    pub is_active: bool,
    /// It has had work, memory, streams or events.
    pub is_used: bool,
    pub destroyed_at: Option<Site>,
}

/// A `CUmodule` or a `CUlibrary`.
pub struct LoadedModule {
    /// Among the runtime's modules.
    pub index: usize,
    /// A library belongs to none.
    pub context: Option<u64>,
    /// The handles that were given out, by symbol.
    pub functions: HashMap<String, u64>,
    pub unloaded_at: Option<Site>,
}

#[derive(Default)]
pub struct Linker {
    pub parts: Vec<DeviceImages>,
    /// The program reads it in place.
    pub output: Vec<u8>,
    pub destroyed_at: Option<Site>,
}

/// As `cuMemAlloc` is, and `cudaMalloc` is not.
pub fn is_of_driver(function: &str) -> bool {
    function.strip_prefix("cu").is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_uppercase()))
}

pub fn outlives_faults(function: &str) -> bool {
    OUTLIVE_FAULTS.iter().any(|start| function.starts_with(start))
}

impl Driver {
    /// False for a function of the driver that comes before `cuInit`. One of the runtime starts the driver by itself, and
    /// makes the primary context current unless another is.
    pub fn begin_call(&mut self, function: &str) -> bool {
        if is_of_driver(function) {
            return self.is_initialized || NEED_NO_DRIVER.contains(&function);
        }
        self.is_initialized = true;
        let takes_primary = self.current().is_none_or(|current| current == PRIMARY) || function == "cudaSetDevice";
        if takes_primary && !NEED_NO_CONTEXT.contains(&function) {
            (self.primary().is_active, self.is_retained_by_runtime) = (true, true);
            self.stack().pop();
            self.stack().push(PRIMARY);
        }
        true
    }

    /// `uses_device` if it queued work or allocated. False if that makes two contexts that are in use.
    pub fn end_call(&mut self, uses_device: bool, queue_handles: usize) -> bool {
        let has_new_handle = std::mem::replace(&mut self.queue_handles, queue_handles) != queue_handles;
        let Some(current) = self.current().filter(|_| uses_device || has_new_handle) else { return true };
        self.contexts.entry(current).and_modify(|context| context.is_used = context.is_active);
        self.last_used = Some(current);
        !self.is_another_used(current)
    }

    pub fn is_another_used(&self, handle: u64) -> bool {
        self.contexts.iter().any(|(&other, context)| other != handle && context.is_used)
    }

    pub fn primary(&mut self) -> &mut Context {
        self.contexts.entry(PRIMARY).or_default()
    }

    /// The calling thread's.
    pub fn stack(&mut self) -> &mut Vec<u64> {
        self.stacks.entry(own_number()).or_default()
    }

    pub fn current(&self) -> Option<u64> {
        self.stacks.get(&own_number())?.last().copied()
    }

    /// The current context, or else the error of a call that needs one, and its reason.
    pub fn usable(&self) -> Result<u64, (Code, &'static str)> {
        match self.current() {
            None => Err((Code::DeviceUninitialized, "this thread has no current context")),
            Some(current) if self.contexts[&current].is_active => Ok(current),
            Some(_) => Err((Code::ContextIsDestroyed, "this thread's current context has been destroyed")),
        }
    }
}
