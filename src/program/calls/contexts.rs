//! The driver's devices and contexts: starting it, each thread's stack of contexts, and what ends with one.

use super::call::Caller;
use super::{allocations, driver_modules, queries};
use crate::explain::InProgram;
use crate::program::checks::host_access::AccessKind;
use crate::program::checks::report;
use crate::program::codes::{Code, Outcome};
use crate::program::driver::{Context, PRIMARY};
use crate::program::host::raw;

const CONTEXT_FLAGS: u32 = 0xff;

pub fn initialize(caller: &mut Caller, flags: u32) -> Outcome {
    caller.require(flags == 0, Code::InvalidValue, "its flags are not zero")?;
    caller.runtime.driver.is_initialized = true;
    Ok(())
}

/// Cuts the text short if `room` is too small for it.
pub fn give_text(caller: &mut Caller, out: u64, room: i32, text: &str) -> Outcome {
    caller.require(room > 0, Code::InvalidValue, "its length is not positive")?;
    let bytes = [&text.as_bytes()[..text.len().min(room as usize - 1)], &[0]].concat();
    caller.check_out(out, bytes.len() as u64, AccessKind::Bulk)?;
    caller.depends_on_machine();
    raw::bytes(out..out + bytes.len() as u64).copy_from_slice(&bytes);
    Ok(())
}

pub fn create(caller: &mut Caller, out: u64, flags: u32, device: i32) -> Outcome {
    check_flags(caller, flags, device)?;
    caller.runtime.driver.primary();
    let handle = PRIMARY + 16 * caller.runtime.driver.contexts.len() as u64;
    caller.give(out, handle)?;
    caller.runtime.driver.contexts.insert(handle, Context { flags, is_active: true, ..Context::default() });
    caller.runtime.driver.stack().push(handle);
    Ok(())
}

/// It stays current to other threads, whose calls then fail.
pub fn destroy(caller: &mut Caller, handle: u64) -> Outcome {
    caller.require(handle != 0, Code::InvalidValue, "its context is null")?;
    resolve(caller, handle)?;
    caller.require(handle != PRIMARY, Code::DeviceUninitialized, "a primary context is released, not destroyed")?;
    end(caller, handle)?;
    let (driver, destroyed_at) = (&mut caller.runtime.driver, Some(caller.call_site.at));
    driver.contexts.insert(handle, Context { destroyed_at, ..Context::default() });
    driver.stack().pop_if(|current| *current == handle);
    Ok(())
}

/// Ends all that a context owns.
pub fn end(caller: &mut Caller, handle: u64) -> Outcome {
    let is_used = caller.runtime.driver.contexts.get_mut(&handle).is_some_and(|it| std::mem::take(&mut it.is_used));
    if caller.runtime.driver.is_another_used(handle) {
        // Which allocations end with it is not known, so they all stay, and none counts as lost.
        caller.runtime.memory.records.values_mut().for_each(|record| record.is_loss_explained |= is_used);
    } else if is_used || handle == PRIMARY {
        allocations::reset(caller)?;
    }
    driver_modules::unload_all_of(caller, handle);
    Ok(())
}

pub fn push(caller: &mut Caller, handle: u64) -> Outcome {
    caller.require(handle != 0, Code::InvalidValue, "its context is null")?;
    resolve(caller, handle)?;
    caller.runtime.driver.stack().push(handle);
    Ok(())
}

pub fn pop(caller: &mut Caller, out: u64) -> Outcome {
    let popped = caller.runtime.driver.stack().pop();
    caller.require(popped.is_some(), Code::DeviceUninitialized, "this thread has no current context")?;
    caller.give_unless_null(out, popped.unwrap_or(0))
}

/// Replaces the top of the stack, or for null removes it.
pub fn set_current(caller: &mut Caller, handle: u64) -> Outcome {
    if handle != 0 {
        resolve(caller, handle)?;
    }
    let stack = caller.runtime.driver.stack();
    stack.pop();
    stack.extend((handle != 0).then_some(handle));
    Ok(())
}

/// Null stands for the current one.
pub fn resolve<'a>(caller: &'a mut Caller, handle: u64) -> Outcome<&'a mut Context> {
    let handle = if handle == 0 { caller.require_context()? } else { handle };
    let destroyed_at = caller.runtime.driver.contexts.get(&handle).map(|context| context.destroyed_at);
    caller.require(destroyed_at.is_some(), Code::DeviceUninitialized, "its context was never created")?;
    if let Some(destroyed_at) = destroyed_at.flatten() {
        let mistake = InProgram::DestroyedHandle { what: "context", destroyed_at };
        report::in_program(caller.runtime, caller.call_site.at, &mistake);
        return Err(Code::DeviceUninitialized);
    }
    caller.runtime.driver.contexts.get_mut(&handle).ok_or(Code::DeviceUninitialized)
}

/// The context that a stream or an allocation belongs to.
pub fn owner(caller: &Caller) -> u64 {
    caller.runtime.driver.last_used.or(caller.runtime.driver.current()).unwrap_or(PRIMARY)
}

pub fn retain_primary(caller: &mut Caller, out: u64, device: i32) -> Outcome {
    queries::check_device(caller, device)?;
    caller.give(out, PRIMARY)?;
    caller.runtime.driver.retains += 1;
    caller.runtime.driver.primary().is_active = true;
    Ok(())
}

pub fn release_primary(caller: &mut Caller, device: i32) -> Outcome {
    queries::check_device(caller, device)?;
    let driver = &mut caller.runtime.driver;
    match (driver.retains, driver.is_retained_by_runtime) {
        (0, false) => return caller.require(false, Code::DeviceUninitialized, "the primary context is not retained"),
        (0, true) => driver.is_retained_by_runtime = false,
        _ => driver.retains -= 1,
    }
    if driver.retains > 0 || driver.is_retained_by_runtime { Ok(()) } else { reset_primary(caller, device) }
}

/// It works again once it is retained, by the program or by a call of the runtime.
pub fn reset_primary(caller: &mut Caller, device: i32) -> Outcome {
    queries::check_device(caller, device)?;
    end(caller, PRIMARY)?;
    caller.runtime.driver.primary().is_active = false;
    Ok(())
}

pub fn primary_state(caller: &mut Caller, device: i32, flags_out: u64, is_active_out: u64) -> Outcome {
    queries::check_device(caller, device)?;
    let &mut Context { flags, is_active, .. } = caller.runtime.driver.primary();
    caller.give(flags_out, flags)?;
    caller.give(is_active_out, i32::from(is_active))
}

pub fn set_flags(caller: &mut Caller, handle: u64, flags: u32, device: i32) -> Outcome {
    check_flags(caller, flags, device)?;
    caller.runtime.driver.primary();
    resolve(caller, handle).map(|context| context.flags = flags)
}

fn check_flags(caller: &mut Caller, flags: u32, device: i32) -> Outcome {
    queries::check_device(caller, device)?;
    caller.require(flags <= CONTEXT_FLAGS, Code::InvalidValue, "its flags are not those of a context")
}
