//! The limits that a program can read and set: a thread's stack, the buffer for `printf`, and the device heap.

use super::Caller;
use crate::program::codes::{Code, Outcome};
use crate::rules::{HEAP_BYTES, Space, USUAL_STACK_BYTES};

pub const STACK_SIZE_LIMIT: u32 = 0;
pub const PRINTF_SIZE_LIMIT: u32 = 1;
const HEAP_SIZE_LIMIT: u32 = 2;
/// By `cudaLimit`, as on an H100. `None` is one that today's GPUs do not have.
const DEFAULT_LIMITS: [Option<u64>; 7] =
    [Some(USUAL_STACK_BYTES), Some(8_650_752), Some(HEAP_BYTES), None, Some(2048), Some(64), Some(9_830_400)];

pub fn get(caller: &mut Caller, which: u32) -> Outcome<u64> {
    let default = DEFAULT_LIMITS.get(which as usize);
    caller.require(default.is_some(), Code::InvalidValue, "there is no such limit")?;
    let default = default.copied().flatten().ok_or(Code::UnsupportedLimit)?;
    Ok(caller.runtime.memory.limits.get(&which).copied().unwrap_or(default))
}

pub fn set(caller: &mut Caller, which: u32, value: u64) -> Outcome {
    get(caller, which)?;
    if which == HEAP_SIZE_LIMIT {
        let since_reset = caller.runtime.memory.first_since_reset;
        let is_used = caller
            .runtime
            .cuda
            .allocations
            .iter()
            .skip(since_reset)
            .any(|(_, it)| it.space == Space::Heap && !it.is_null());
        caller.require(
            !is_used,
            Code::InvalidValue,
            "a kernel has used the device heap already, so its size is fixed",
        )?;
        caller.runtime.cuda.heap_bytes = value;
    }
    caller.runtime.memory.limits.insert(which, value);
    Ok(())
}
