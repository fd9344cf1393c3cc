//! Streams and events: their handles, and waiting for them. `rules::Order` keeps what each one orders.

use std::time::{Duration, Instant};

use super::call::Caller;
use crate::explain::{FindingKind, InProgram};
use crate::program::checks::report;
use crate::program::codes::{Code, Outcome};
use crate::program::findings::thread_time;
use crate::program::host::stack;
use crate::program::source::pointer_text;
use crate::program::state::{Event, Stream};
use crate::program::threads::own_number;
use crate::rules::{Call, Clock, Queued, StreamId};

const LEGACY: u64 = 1;
const PER_THREAD: u64 = 2;
const NON_BLOCKING: u32 = 1;
/// Flags of an event.
const DISABLE_TIMING: u32 = 2;
const INTERPROCESS: u32 = 4;
/// Handles are far from null and from every address, so that one which was never created is told apart.
const FIRST_STREAM: u64 = 0x57_0000_0000;
const FIRST_EVENT: u64 = 0xe7_0000_0000;
/// The most urgent, as on an H100.
pub const GREATEST_PRIORITY: i32 = -5;
/// A program that has slept or computed this long may expect its work to be over.
const PATIENCE: Duration = Duration::from_millis(5);

pub fn create(caller: &mut Caller, out: u64, flags: u32, priority: i32) -> Outcome {
    caller.require(flags <= NON_BLOCKING, Code::InvalidValue, "its flags are not those of a stream")?;
    let handle = FIRST_STREAM + 16 * caller.runtime.queues.streams.len() as u64;
    caller.give(out, handle)?;
    let id = caller.runtime.cuda.order.add_stream(flags != NON_BLOCKING);
    let number = caller.runtime.queues.streams.len() + 1;
    let name = match caller.written.first().and_then(|text| pointer_text(text)?.strip_prefix('&')) {
        // A loop makes many under one name.
        Some(name) if !name.contains('[') => name.to_owned(),
        _ => format!("#{number}"),
    };
    caller.runtime.names.name_stream(id, &name);
    let priority = priority.clamp(GREATEST_PRIORITY, 0);
    caller.runtime.queues.streams.insert(handle, Stream { id, flags, priority, destroyed_at: None });
    Ok(())
}

pub fn destroy(caller: &mut Caller, handle: u64) -> Outcome {
    caller.require(handle > PER_THREAD, Code::InvalidResourceHandle, "the default stream cannot be destroyed")?;
    let stream = resolve(caller, handle)?;
    caller.runtime.cuda.order.destroy_stream(stream);
    caller.runtime.queues.streams.entry(handle).and_modify(|stream| stream.destroyed_at = Some(caller.call_site.at));
    Ok(())
}

pub fn resolve(caller: &mut Caller, handle: u64) -> Outcome<StreamId> {
    // The default streams are those of the current context.
    if handle <= PER_THREAD {
        caller.require_context()?;
    }
    let runtime = &mut *caller.runtime;
    let handle = if handle == 0 && caller.has_per_thread_stream { PER_THREAD } else { handle };
    match (handle, runtime.queues.streams.get(&handle)) {
        (0 | LEGACY, _) => Ok(StreamId::DEFAULT),
        (PER_THREAD, _) => Ok(*runtime.queues.per_thread.entry(own_number()).or_insert_with(|| {
            let id = runtime.cuda.order.add_stream(true);
            runtime.names.name_stream(id, "cudaStreamPerThread");
            id
        })),
        (_, Some(&Stream { id, destroyed_at: None, .. })) => Ok(id),
        (_, Some(&Stream { destroyed_at: Some(destroyed_at), .. })) => {
            report::in_program(
                runtime,
                caller.call_site.at,
                &InProgram::DestroyedHandle { what: "stream", destroyed_at },
            );
            Err(Code::InvalidResourceHandle)
        }
        (_, None) => caller
            .require(false, Code::InvalidResourceHandle, "its stream was never created")
            .map(|()| StreamId::DEFAULT),
    }
}

/// Its flags and its priority.
pub fn properties(caller: &mut Caller, handle: u64) -> Outcome<(u32, i32)> {
    resolve(caller, handle)?;
    Ok(caller.runtime.queues.streams.get(&handle).map_or((0, 0), |stream| (stream.flags, stream.priority)))
}

pub fn synchronize(caller: &mut Caller, handle: u64) -> Outcome {
    let stream = resolve(caller, handle)?;
    caller.make(Call::StreamSync(stream)).map(drop)
}

pub fn query(caller: &mut Caller, handle: u64) -> Outcome {
    let stream = resolve(caller, handle)?;
    let order = &caller.runtime.cuda.order;
    let end = if stream == StreamId::DEFAULT { order.before(stream) } else { order.once_empty(stream) };
    poll(caller, &end)
}

/// Work is not ready the first time that it is asked about, so that both answers are tried, and a loop still ends.
fn poll(caller: &mut Caller, end: &Clock) -> Outcome {
    let runtime = &mut *caller.runtime;
    let is_open = !runtime.cuda.order.host().covers(end);
    if let Some(last) = runtime.queues.last_work.take_if(|_| is_open) {
        runtime.findings.report.is_repeatable = false;
        // Time that went to other processes does not count, or the answer would depend on the machine's load.
        let has_slept = stack::times_asleep() != last.times_asleep && last.queued.elapsed() >= PATIENCE;
        if !has_slept && thread_time().saturating_sub(last.cpu_time) < PATIENCE {
            return Err(Code::NotReady);
        }
    }
    runtime.cuda.order.host_waits_for(end);
    Ok(())
}

/// Queues a host function, which its caller then starts, on a thread that comes after all that the stream has done.
pub fn queue_host_function(caller: &mut Caller, handle: u64, has_function: bool) -> Outcome<Queued> {
    caller.require(has_function, Code::InvalidValue, "its function is null")?;
    let stream = resolve(caller, handle)?;
    let work = caller.make(Call::Mark(stream))?.expect("a mark is queued");
    caller.runtime.queues.host_functions.insert(work.ticket);
    Ok(work)
}

pub fn create_event(caller: &mut Caller, out: u64, flags: u32) -> Outcome {
    let are_valid = flags < 8 && flags & (INTERPROCESS | DISABLE_TIMING) != INTERPROCESS;
    caller.require(are_valid, Code::InvalidValue, "its flags are not those of an event")?;
    let handle = FIRST_EVENT + 16 * caller.runtime.queues.events.len() as u64;
    caller.give(out, handle)?;
    caller.runtime.queues.events.insert(
        handle,
        Event { is_timed: flags & DISABLE_TIMING == 0, recorded: None, timed_early_at: None, destroyed_at: None },
    );
    Ok(())
}

pub fn destroy_event(caller: &mut Caller, handle: u64) -> Outcome {
    let at = caller.call_site.at;
    let event = resolve_event(caller, handle)?;
    (event.destroyed_at, event.recorded) = (Some(at), None);
    caller.runtime.threads.forget(handle);
    Ok(())
}

pub fn record_event(caller: &mut Caller, handle: u64, stream: u64) -> Outcome {
    resolve_event(caller, handle)?;
    let stream = resolve(caller, stream)?;
    caller.make(Call::Mark(stream))?;
    let end = caller.runtime.cuda.order.once_empty(stream);
    caller.runtime.threads.release(&caller.runtime.cuda.order, handle);
    resolve_event(caller, handle)
        .map(|event| (event.recorded, event.timed_early_at) = (Some((end, Instant::now())), None))
}

pub fn synchronize_event(caller: &mut Caller, handle: u64) -> Outcome {
    end_of(caller, handle)?.iter().for_each(|end| caller.runtime.cuda.order.host_waits_for(end));
    Ok(())
}

pub fn query_event(caller: &mut Caller, handle: u64) -> Outcome {
    end_of(caller, handle)?.map_or(Ok(()), |end| poll(caller, &end))
}

pub fn make_stream_wait(caller: &mut Caller, stream: u64, handle: u64, flags: u32) -> Outcome {
    caller.require(flags <= 1, Code::InvalidValue, "its flags are not those of a wait")?;
    let (stream, end) = (resolve(caller, stream)?, end_of(caller, handle)?);
    match end {
        Some(end) => {
            caller.runtime.cuda.order.stream_waits_for(stream, &end);
            caller.runtime.suspects.empty_waits.remove(&stream)
        }
        None => caller.runtime.suspects.empty_waits.insert(stream, caller.call_site.at),
    };
    Ok(())
}

pub fn elapsed_time(caller: &mut Caller, out: u64, handles: [u64; 2]) -> Outcome {
    let mut moments = Vec::new();
    for handle in handles {
        let event = resolve_event(caller, handle)?;
        let (recorded, is_timed) = (event.recorded.clone(), event.is_timed);
        caller.require(is_timed, Code::InvalidResourceHandle, "one of its events has timing disabled")?;
        caller.require(recorded.is_some(), Code::InvalidResourceHandle, "one of its events was never recorded")?;
        moments.extend(recorded);
    }
    let at = caller.call_site.at;
    if moments.iter().try_for_each(|(end, _)| poll(caller, end)).is_err() {
        resolve_event(caller, handles[1])?.timed_early_at = Some(at);
        report::provisional(caller.runtime, at, &InProgram::TimedTooEarly);
        return Err(Code::NotReady);
    }
    // The program has asked again, and so knew that it might have to.
    if let Some(early) = resolve_event(caller, handles[1])?.timed_early_at.take() {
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
    Ok(resolve_event(caller, handle)?.recorded.as_ref().map(|(end, _)| end.clone()))
}

fn resolve_event<'a>(caller: &'a mut Caller, handle: u64) -> Outcome<&'a mut Event> {
    let destroyed_at = caller.runtime.queues.events.get(&handle).map(|event| event.destroyed_at);
    caller.require(destroyed_at.is_some(), Code::InvalidResourceHandle, "its event was never created")?;
    if let Some(destroyed_at) = destroyed_at.flatten() {
        report::in_program(
            caller.runtime,
            caller.call_site.at,
            &InProgram::DestroyedHandle { what: "event", destroyed_at },
        );
        let was_reset = caller.runtime.queues.resets.contains(&destroyed_at);
        return Err(if was_reset { Code::DeviceUninitialized } else { Code::InvalidResourceHandle });
    }
    caller.runtime.queues.events.get_mut(&handle).ok_or(Code::InvalidResourceHandle)
}
