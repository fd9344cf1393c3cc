//! Events.

use std::time::Instant;

use super::{Caller, streams};
use crate::explain::{FindingKind, InProgram};
use crate::program::checks::tell;
use crate::program::codes::{Code, Outcome};
use crate::program::state::Event;
use crate::rules::{Call, Clock};

const DISABLE_TIMING: u32 = 2;
const INTERPROCESS: u32 = 4;
const FIRST_HANDLE: u64 = 0xe7_0000_0000;

pub fn create(caller: &mut Caller, out: u64, flags: u32) -> Outcome {
    let are_valid = flags < 8 && flags & (INTERPROCESS | DISABLE_TIMING) != INTERPROCESS;
    caller.require(are_valid, Code::InvalidValue, "its flags are not those of an event")?;
    let handle = FIRST_HANDLE + 16 * caller.runtime.queues.events.len() as u64;
    caller.give(out, handle)?;
    caller.runtime.queues.events.insert(
        handle,
        Event { is_timed: flags & DISABLE_TIMING == 0, recorded: None, timed_early_at: None, destroyed_at: None },
    );
    Ok(())
}

pub fn destroy(caller: &mut Caller, handle: u64) -> Outcome {
    let at = caller.here.at;
    let event = resolve(caller, handle)?;
    (event.destroyed_at, event.recorded) = (Some(at), None);
    caller.runtime.threads.forget(handle);
    Ok(())
}

pub fn record(caller: &mut Caller, handle: u64, stream: u64) -> Outcome {
    resolve(caller, handle)?;
    let stream = streams::resolve(caller, stream)?;
    caller.make(Call::Mark(stream))?;
    let end = caller.runtime.cuda.order.once_empty(stream);
    caller.runtime.threads.release(&caller.runtime.cuda.order, handle);
    resolve(caller, handle).map(|event| (event.recorded, event.timed_early_at) = (Some((end, Instant::now())), None))
}

pub fn synchronize(caller: &mut Caller, handle: u64) -> Outcome {
    end_of(caller, handle)?.iter().for_each(|end| caller.runtime.cuda.order.host_waits_for(end));
    Ok(())
}

pub fn query(caller: &mut Caller, handle: u64) -> Outcome {
    end_of(caller, handle)?.map_or(Ok(()), |end| streams::poll(caller, &end))
}

pub fn make_stream_wait(caller: &mut Caller, stream: u64, handle: u64, flags: u32) -> Outcome {
    caller.require(flags <= 1, Code::InvalidValue, "its flags are not those of a wait")?;
    let (stream, end) = (streams::resolve(caller, stream)?, end_of(caller, handle)?);
    match end {
        Some(end) => {
            caller.runtime.cuda.order.stream_waits_for(stream, &end);
            caller.runtime.suspects.empty_waits.remove(&stream)
        }
        None => caller.runtime.suspects.empty_waits.insert(stream, caller.here.at),
    };
    Ok(())
}

pub fn elapsed_time(caller: &mut Caller, out: u64, handles: [u64; 2]) -> Outcome {
    let mut moments = Vec::new();
    for handle in handles {
        let event = resolve(caller, handle)?;
        let (recorded, is_timed) = (event.recorded.clone(), event.is_timed);
        caller.require(is_timed, Code::InvalidResourceHandle, "one of its events has timing disabled")?;
        caller.require(recorded.is_some(), Code::InvalidResourceHandle, "one of its events was never recorded")?;
        moments.extend(recorded);
    }
    let at = caller.here.at;
    if moments.iter().try_for_each(|(end, _)| streams::poll(caller, end)).is_err() {
        resolve(caller, handles[1])?.timed_early_at = Some(at);
        tell::in_program(caller.runtime, at, &InProgram::TimedTooEarly);
        return Err(Code::NotReady);
    }
    // The program has asked again, and so knew that it might have to.
    if let Some(early) = resolve(caller, handles[1])?.timed_early_at.take() {
        caller.runtime.findings.withdraw(FindingKind::MissingSync, early);
    }
    let [(_, start), (_, stop)] = moments[..] else { return Err(Code::InvalidResourceHandle) };
    caller.runtime.findings.note("Event times are the emulator's own, and say nothing of a GPU's speed.".into());
    caller.runtime.findings.report.is_repeatable = false;
    let seconds =
        stop.saturating_duration_since(start).as_secs_f32() - start.saturating_duration_since(stop).as_secs_f32();
    caller.give(out, seconds * 1000.0)
}

/// `None` if it has not been recorded, and so stands for no work.
fn end_of(caller: &mut Caller, handle: u64) -> Outcome<Option<Clock>> {
    caller.runtime.threads.acquire(&mut caller.runtime.cuda.order, handle);
    Ok(resolve(caller, handle)?.recorded.as_ref().map(|(end, _)| end.clone()))
}

fn resolve<'a>(caller: &'a mut Caller, handle: u64) -> Outcome<&'a mut Event> {
    let destroyed_at = caller.runtime.queues.events.get(&handle).map(|event| event.destroyed_at);
    caller.require(destroyed_at.is_some(), Code::InvalidResourceHandle, "its event was never created")?;
    if let Some(destroyed_at) = destroyed_at.flatten() {
        tell::in_program(caller.runtime, caller.here.at, &InProgram::DestroyedHandle { what: "event", destroyed_at });
        let was_reset = caller.runtime.queues.resets.contains(&destroyed_at);
        return Err(if was_reset { Code::DeviceUninitialized } else { Code::InvalidResourceHandle });
    }
    caller.runtime.queues.events.get_mut(&handle).ok_or(Code::InvalidResourceHandle)
}
