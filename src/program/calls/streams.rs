//! Streams and events: their handles, and waiting for them. `rules::Order` keeps what each one orders.
//!
//! A stream may be being captured into a graph. A call that knows nothing of that asks `resolve` for its stream, which
//! refuses such a one. Those that can be captured ask `for_commands` or `for_work`.

use std::time::{Duration, Instant};

use super::call::Caller;
use crate::explain::graphs::Breach;
use crate::explain::{FindingKind, InProgram};
use crate::program::checks::{graphs, places, report};
use crate::program::codes::{Code, Outcome};
use crate::program::findings::thread_time;
use crate::program::graphs::{CapturedEvent, Recording, Work};
use crate::program::host::stack;
use crate::program::source::pointer_text;
use crate::program::state::{Event, EventWait, Stream};
use crate::program::threads::own_number;
use crate::rules::{Call, Clock, Queued, StreamId};

const LEGACY: u64 = 1;
const PER_THREAD: u64 = 2;
const NON_BLOCKING: u32 = 1;
/// Flags of an event.
const DISABLE_TIMING: u32 = 2;
const INTERPROCESS: u32 = 4;
/// The flag of a record or a wait that is to be a node of its own.
const EXTERNAL: u32 = 1;
/// Handles are far from null and from every address, so that one which was never created is told apart.
const FIRST_STREAM: u64 = 0x57_0000_0000;
const FIRST_EVENT: u64 = 0xe7_0000_0000;
/// The most urgent, as on an H100.
pub const GREATEST_PRIORITY: i32 = -5;
/// A program that has slept or computed this long may expect its work to be over.
const PATIENCE: Duration = Duration::from_millis(5);

/// A function of the program's that a stream or a graph is to call.
#[derive(Clone, Copy)]
pub struct HostCall {
    pub function: u64,
    pub data: u64,
    /// A callback is also given its stream's handle and status, and is called even after a fault.
    pub stream_for_callback: Option<u64>,
}

impl HostCall {
    pub fn plain(function: u64, data: u64) -> Self {
        Self { function, data, stream_for_callback: None }
    }

    pub fn callback(function: u64, data: u64, stream: u64) -> Self {
        Self { function, data, stream_for_callback: Some(stream) }
    }
}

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
    let stream = identify(caller, handle)?;
    caller.runtime.graphs.captures.active.retain(|_, capture| capture.origin != stream);
    caller.runtime.cuda.order.destroy_stream(stream);
    caller.runtime.queues.streams.entry(handle).and_modify(|stream| stream.destroyed_at = Some(caller.call_site.at));
    Ok(())
}

/// For a call that cannot be captured.
pub fn resolve(caller: &mut Caller, handle: u64) -> Outcome<StreamId> {
    resolve_or(caller, handle, Breach::HasNoNode)
}

fn resolve_or(caller: &mut Caller, handle: u64, why: Breach) -> Outcome<StreamId> {
    let stream = identify(caller, handle)?;
    require_usable(caller, stream)?;
    if let Some(number) = caller.runtime.graphs.captures.number_of(stream) {
        graphs::stop_if_of_library(caller.runtime, &caller.call_site);
        caller.breach(&[number], why, Code::StreamCaptureUnsupported)?;
    }
    Ok(stream)
}

/// Also says whether the stream is being captured, so that the call is to add a node in place of its work.
pub fn for_work(caller: &mut Caller, handle: u64) -> Outcome<(StreamId, bool)> {
    let stream = identify(caller, handle)?;
    require_usable(caller, stream)?;
    let Some(capture) = caller.runtime.graphs.captures.of(stream) else { return Ok((stream, false)) };
    if capture.is_broken {
        // The call that broke it is the cause.
        caller.runtime.findings.mistakes += 1;
        return Err(Code::StreamCaptureInvalidated);
    }
    Ok((stream, true))
}

/// If the stream is being captured, the call's commands are from now on recorded.
pub fn for_commands(caller: &mut Caller, handle: u64) -> Outcome<StreamId> {
    if let Some(recording) = &caller.recording {
        return Ok(recording.stream.unwrap_or(StreamId::DEFAULT));
    }
    let (stream, is_captured) = for_work(caller, handle)?;
    caller.recording = is_captured.then(|| Recording { stream: Some(stream), ..Recording::default() });
    Ok(stream)
}

/// The default stream waits for every blocking stream, so it cannot be used while one of those is being captured.
pub fn require_usable(caller: &mut Caller, stream: StreamId) -> Outcome {
    caller.breach(&captures_in_the_way(caller, stream), Breach::UsesDefaultStream, Code::StreamCaptureImplicit)
}

pub fn captures_in_the_way(caller: &Caller, stream: StreamId) -> Vec<u64> {
    let (captures, order) = (&caller.runtime.graphs.captures, &caller.runtime.cuda.order);
    captures.all(|it| stream == StreamId::DEFAULT && it.frontiers.keys().any(|&other| order.is_blocking(other)))
}

/// For a call that no capture concerns.
pub fn identify(caller: &mut Caller, handle: u64) -> Outcome<StreamId> {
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

pub fn flags(caller: &mut Caller, handle: u64, out: u64) -> Outcome {
    resolve(caller, handle)?;
    caller.give(out, caller.runtime.queues.streams.get(&handle).map_or(0, |stream| stream.flags))
}

pub fn priority(caller: &mut Caller, handle: u64, out: u64) -> Outcome {
    identify(caller, handle)?;
    caller.give(out, caller.runtime.queues.streams.get(&handle).map_or(0, |stream| stream.priority))
}

pub fn synchronize_device(caller: &mut Caller) -> Outcome {
    caller.breach(&caller.runtime.graphs.captures.all(|_| true), Breach::Waits, Code::StreamCaptureUnsupported)?;
    caller.make(Call::DeviceSync).map(drop)
}

pub fn synchronize(caller: &mut Caller, handle: u64) -> Outcome {
    let stream = resolve_or(caller, handle, Breach::Waits)?;
    caller.require_no_capture()?;
    caller.make(Call::StreamSync(stream)).map(drop)
}

pub fn query(caller: &mut Caller, handle: u64) -> Outcome {
    let stream = resolve_or(caller, handle, Breach::Waits)?;
    caller.require_no_capture()?;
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

/// `None` if it is captured. A callback cannot be.
pub fn launch_host_function(caller: &mut Caller, handle: u64, call: HostCall) -> Outcome<Option<Queued>> {
    let HostCall { function, data, stream_for_callback } = call;
    caller.require(function != 0, Code::InvalidValue, "its function is null")?;
    let (stream, is_captured) = match stream_for_callback {
        Some(_) => (resolve(caller, handle)?, false),
        None => for_work(caller, handle)?,
    };
    if is_captured {
        let work = host_node(caller, function, data);
        caller.capture(stream, work);
        return Ok(None);
    }
    Ok(Some(queue_host_function(caller, stream)))
}

pub fn host_node(caller: &mut Caller, function: u64, data: u64) -> Work {
    let is_local = caller.call_site.variable_at(&caller.runtime.debug, data).is_some_and(|it| it.frame.is_some());
    let variable = if is_local { places::place(caller.runtime, &caller.call_site, data).allocation() } else { None };
    Work::Host { function, data, variable }
}

/// Its caller then starts the function, on a thread that comes after all that the stream has done.
pub fn queue_host_function(caller: &mut Caller, stream: StreamId) -> Queued {
    let work = caller.mark(stream);
    caller.runtime.queues.host_functions.insert(work.ticket);
    work
}

pub fn create_event(caller: &mut Caller, out: u64, flags: u32) -> Outcome {
    let are_valid = flags < 8 && flags & (INTERPROCESS | DISABLE_TIMING) != INTERPROCESS;
    caller.require(are_valid, Code::InvalidValue, "its flags are not those of an event")?;
    let handle = FIRST_EVENT + 16 * caller.runtime.queues.events.len() as u64;
    caller.give(out, handle)?;
    caller.runtime.queues.events.insert(handle, Event { is_timed: flags & DISABLE_TIMING == 0, ..Event::default() });
    Ok(())
}

pub fn destroy_event(caller: &mut Caller, handle: u64) -> Outcome {
    let at = caller.call_site.at;
    let event = resolve_event(caller, handle)?;
    (event.destroyed_at, event.recorded) = (Some(at), None);
    caller.runtime.threads.forget(handle);
    Ok(())
}

pub fn record_event(caller: &mut Caller, handle: u64, stream: u64, flags: u32) -> Outcome {
    resolve_event(caller, handle)?;
    let (stream, is_captured) = for_event(caller, stream, flags)?;
    if !is_captured {
        return record_on(caller, handle, stream);
    } else if flags == EXTERNAL {
        caller.capture(stream, Work::RecordEvent(handle));
        return Ok(());
    }
    let captures = &caller.runtime.graphs.captures;
    let capture = captures.number_of(stream).expect("it is being captured");
    let captured = CapturedEvent { capture, frontier: captures.active[&capture].frontiers[&stream].clone() };
    resolve_event(caller, handle).map(|event| (event.recorded, event.captured) = (None, Some(captured)))
}

pub fn record_on(caller: &mut Caller, handle: u64, stream: StreamId) -> Outcome {
    caller.mark(stream);
    let end = caller.runtime.cuda.order.once_empty(stream);
    caller.runtime.threads.release(&caller.runtime.cuda.order, handle);
    let (at, event) = (caller.call_site.at, resolve_event(caller, handle)?);
    (event.recorded, event.captured, event.timed_early_at) = (Some((end, Instant::now())), None, None);
    event.recorded_on = Some((at, stream));
    Ok(())
}

pub fn synchronize_event(caller: &mut Caller, handle: u64) -> Outcome {
    require_awaitable(caller, handle)?;
    end_of(caller, handle)?.iter().for_each(|end| caller.runtime.cuda.order.host_waits_for(end));
    Ok(())
}

pub fn query_event(caller: &mut Caller, handle: u64) -> Outcome {
    require_awaitable(caller, handle)?;
    end_of(caller, handle)?.map_or(Ok(()), |end| poll(caller, &end))
}

fn require_awaitable(caller: &mut Caller, handle: u64) -> Outcome {
    match captured_event(caller, handle)? {
        Some(event) => caller.breach(&[event.capture], Breach::Waits, Code::CapturedEvent),
        None => caller.require_no_capture(),
    }
}

pub fn make_stream_wait(caller: &mut Caller, stream: u64, handle: u64, flags: u32) -> Outcome {
    let (stream, is_captured) = for_event(caller, stream, flags)?;
    let is_recorded = resolve_event(caller, handle)?.recorded.is_some();
    let own = Vec::from_iter(caller.runtime.graphs.captures.number_of(stream));
    match captured_event(caller, handle) {
        Ok(_) if flags == EXTERNAL => {
            caller.capture(stream, Work::WaitForEvent(handle));
            Ok(())
        }
        Ok(None) if !is_captured => wait_on(caller, stream, handle),
        Ok(None) if !is_recorded => Ok(()),
        Ok(None) => caller.breach(&own, Breach::WaitsForOutsideEvent, Code::StreamCaptureIsolation),
        Err(code) => caller.breach(&own, Breach::WaitsForOutsideEvent, code).and(Err(code)),
        Ok(Some(CapturedEvent { capture, .. })) if stream == StreamId::DEFAULT => {
            caller.breach(&[capture], Breach::UsesDefaultStream, Code::StreamCaptureImplicit)
        }
        Ok(Some(CapturedEvent { capture, .. })) if is_captured && own != [capture] => {
            caller.breach(&[own[0], capture], Breach::MergesCaptures, Code::StreamCaptureMerge)
        }
        Ok(Some(CapturedEvent { capture, mut frontier })) => {
            let graphs = &mut caller.runtime.graphs;
            frontier.retain(|node| graphs.nodes.contains_key(node));
            graphs.captures.active.get_mut(&capture).expect("it is going on").widen(stream, &frontier);
            Ok(())
        }
    }
}

pub fn wait_on(caller: &mut Caller, stream: StreamId, handle: u64) -> Outcome {
    let (end, recorded_on) = (end_of(caller, handle)?, resolve_event(caller, handle)?.recorded_on);
    let order = &mut caller.runtime.cuda.order;
    let record = recorded_on.filter(|_| end.is_some()).map(|(at, on)| (at, on, order.once_empty(on)));
    end.iter().for_each(|end| order.stream_waits_for(stream, end));
    caller.runtime.suspects.event_waits.insert(stream, EventWait { at: caller.call_site.at, record });
    Ok(())
}

/// As `for_work`, for a record or a wait with these flags.
fn for_event(caller: &mut Caller, handle: u64, flags: u32) -> Outcome<(StreamId, bool)> {
    caller.require(flags <= EXTERNAL, Code::InvalidValue, "its flags are not those of a record or a wait")?;
    let (stream, is_captured) = for_work(caller, handle)?;
    caller.require(
        flags == 0 || is_captured,
        Code::IllegalState,
        "its flag is only for a stream that is being captured",
    )?;
    Ok((stream, is_captured))
}

/// `None` unless it was last recorded in a capture. Once that has ended, the event is of no use.
fn captured_event(caller: &mut Caller, handle: u64) -> Outcome<Option<CapturedEvent>> {
    let captured = resolve_event(caller, handle)?.captured.clone();
    let is_usable = captured.as_ref().is_none_or(|it| caller.runtime.graphs.captures.active.contains_key(&it.capture));
    let why = "its event was last recorded in a capture, which only makes a dependency. A graph records an event at \
               each launch only if it was captured with cudaEventRecordExternal";
    caller.require(is_usable, Code::InvalidValue, why).map(|()| captured)
}

pub fn elapsed_time(caller: &mut Caller, out: u64, handles: [u64; 2]) -> Outcome {
    caller.runtime.suspects.is_timed = true;
    let mut moments = Vec::new();
    for handle in handles {
        let is_captured = captured_event(caller, handle)?.is_some();
        caller.require(!is_captured, Code::CapturedEvent, "one of its events was recorded in a capture")?;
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

pub fn resolve_event<'a>(caller: &'a mut Caller, handle: u64) -> Outcome<&'a mut Event> {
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
