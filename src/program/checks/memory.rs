//! The host's side of the device's memory: its bytes, with the shadow's flags read as causes and written back as flags.

use std::collections::HashMap;
use std::ops::Range;

use super::{places, report};
use crate::device::{Backing, Cause, Contents, DeviceMemory, OutOfMemory, Undefined, pieces};
use crate::explain::{AllocationName, Names};
use crate::program::call_site::CallSite;
use crate::program::findings::Findings;
use crate::program::host::raw;
use crate::program::host::shadow::{self, FRESH, OF_VALUE, UNDEFINED, UNSET};
use crate::program::state::{Host, Record, Runtime};
use crate::rules::{Allocation, AllocationId, Clock, Context, Place, Site, Space, Ticket};
use crate::units::Bytes;

/// Managed, pinned and ordinary host memory, for the device. It may be called on any thread.
pub struct HostMemory<'a> {
    records: &'a HashMap<AllocationId, Record>,
    host: &'a mut Host,
    names: &'a mut Names,
    findings: &'a mut Findings,
    /// False where nothing would ever clear the flags again.
    flags_undefined: bool,
}

/// What it takes to move bytes.
pub fn split(runtime: &mut Runtime) -> (&mut DeviceMemory, &mut Context, HostMemory<'_>) {
    runtime.device.memory.limit_bytes = runtime.room_bytes();
    let Runtime { device, cuda, memory, host, names, findings, .. } = runtime;
    let flags_undefined = host.is_program_checked;
    (&mut device.memory, cuda, HostMemory { records: &memory.records, host, names, findings, flags_undefined })
}

/// As queued work sees it.
pub fn load(runtime: &mut Runtime, from: Place, bytes: u64) -> Contents {
    let (memory, cuda, mut host) = split(runtime);
    memory.load(cuda, &mut host, from, bytes)
}

/// Whether the test holds for any piece of these bytes.
pub fn any_piece(runtime: &mut Runtime, from: Place, bytes: u64, test: impl Fn(Contents) -> bool) -> bool {
    pieces(bytes).any(|(offset, bytes)| test(load(runtime, from.moved(offset), bytes)))
}

pub fn is_all_undefined(runtime: &mut Runtime, from: Place, bytes: u64) -> bool {
    bytes > 0 && !any_piece(runtime, from, bytes, |piece| !piece.is_all_undefined())
}

/// It takes no trip to the GPU, since the device knows that of its own memory.
pub fn is_undefined_at(runtime: &mut Runtime, id: AllocationId, at: usize) -> bool {
    match runtime.device.memory.contents(id).filter(|_| !runtime.cuda.allocations[id].space.is_host_visible()) {
        Some(contents) => contents.undefined.cause_at(at).is_some(),
        None => is_all_undefined(runtime, Place::start_of(id).moved(at as i64), 1),
    }
}

pub fn differ(runtime: &mut Runtime, places: [Place; 2], bytes: u64) -> bool {
    pieces(bytes).any(|(offset, bytes)| {
        let [a, b] = places.map(|place| load(runtime, place.moved(offset), bytes).to_vec());
        a != b
    })
}

/// The words of an allocation that could be pointers. Of ordinary host memory, only those still on their way there.
pub fn words(runtime: &Runtime, id: AllocationId) -> impl Iterator<Item = u64> {
    let on_host = match (runtime.memory.records.get(&id).and_then(|it| it.address), &runtime.cuda.allocations[id]) {
        (Some(start), allocation) if allocation.space != Space::Host => start..start + allocation.bytes as u64,
        _ => 0..0,
    };
    raw::words(on_host).chain(runtime.device.memory.own_words(id))
}

/// `by` is the work that stores it, if the host may not have waited for that yet.
pub fn store(runtime: &mut Runtime, call_site: &CallSite, to: Place, contents: &Contents, by: Option<Ticket>) {
    let flags_undefined = contents.undefined.is_empty() || can_flag(runtime, call_site, to, contents.len() as u64);
    deliver(runtime);
    let (memory, cuda, host) = split(runtime);
    let stored = memory.store(cuda, &mut HostMemory { flags_undefined, ..host }, to, contents, by);
    require_room(runtime, call_site.at, stored);
}

/// Returns the cause of an undefined value that a library fetches into a variable of its own, where it cannot be
/// followed. That is how Thrust gets a result.
pub fn copy(
    runtime: &mut Runtime,
    call_site: &CallSite,
    [to, from]: [Place; 2],
    bytes: u64,
    by: Ticket,
) -> Option<Cause> {
    let is_unknown = to.allocation().is_some_and(|id| runtime.is_elsewhere(id));
    let needs_watch =
        (is_unknown || !call_site.is_checked) && any_piece(runtime, from, bytes, |piece| !piece.undefined.is_empty());
    let flags_undefined = !needs_watch || can_flag(runtime, call_site, to, bytes);
    let (memory, cuda, host) = split(runtime);
    let copied = memory.copy(cuda, &mut HostMemory { flags_undefined, ..host }, [to, from], bytes, Some(by));
    require_room(runtime, call_site.at, copied);
    let is_fetched =
        !flags_undefined && call_site.is_in_library && call_site.is_checked && is_all_undefined(runtime, from, bytes);
    if is_fetched { load(runtime, from, 1).undefined.cause_at(0) } else { None }
}

/// Only memory whose end will be seen can be flagged as undefined.
fn can_flag(runtime: &mut Runtime, call_site: &CallSite, to: Place, bytes: u64) -> bool {
    let is_known = !to.allocation().is_some_and(|id| runtime.is_elsewhere(id));
    if !call_site.is_checked {
        return false;
    } else if is_known || places::watch_frame(runtime, call_site, to.offset as u64..to.offset as u64 + bytes) {
        return true;
    }
    if !call_site.is_in_library {
        let site = runtime.scene().site(call_site.at);
        runtime.findings.lapse(format!(
            "Undefined values reach host memory of no known variable or block at {site}, and are not followed there."
        ));
    }
    false
}

/// Shows the host all that it has waited for.
pub fn deliver(runtime: &mut Runtime) {
    let is_due = runtime.device.memory.has_held_stores() || !runtime.queues.output.is_empty();
    if !is_due || *runtime.cuda.order.host() == runtime.memory.delivered_by {
        return;
    }
    let host = runtime.cuda.order.host().clone();
    deliver_stores(runtime, Some(&host));
    for (_, output, errors) in runtime.queues.output.extract_if(.., |(launch, ..)| host.has_seen(*launch)) {
        raw::print(&output, &errors);
    }
    runtime.memory.delivered_by = host;
}

pub fn deliver_stores(runtime: &mut Runtime, clock: Option<&Clock>) {
    let (memory, _, mut host) = split(runtime);
    memory.deliver(&mut host, clock);
}

fn take_room(runtime: &mut Runtime, at: Site, bytes: u64) {
    let (memory, cuda, _) = split(runtime);
    let reserved = memory.reserve(cuda, bytes);
    require_room(runtime, at, reserved);
}

fn require_room(runtime: &mut Runtime, at: Site, result: Result<(), OutOfMemory>) {
    if let Err(OutOfMemory { needed_bytes }) = result {
        report::out_of_room(runtime, at, &format!("an array needs {} more", Bytes(needed_bytes)));
    }
}

/// Why the byte at `address`, which is in `id` and has these flags, is undefined.
pub fn cause_on_host(runtime: &Runtime, id: AllocationId, address: u64, flags: u8) -> Option<Cause> {
    if flags & FRESH != 0 && !is_untouched(address) {
        None
    } else if flags & UNDEFINED != 0 {
        runtime.host.causes.get(&address).copied()
    } else {
        (flags & FRESH != 0 && runtime.cuda.allocations[id].space != Space::Host).then_some(Cause::Unwritten(id))
    }
}

/// One byte may match the poison by chance, so the rest of its word has to as well, unless checked code wrote that.
pub fn is_untouched(address: u64) -> bool {
    let mut word = address & !3..(address & !3) + 4;
    word.all(|byte| raw::is_poisoned(byte) || shadow::any(byte..byte + 1) & FRESH == 0)
}

impl HostMemory<'_> {
    fn start_of(&self, id: AllocationId) -> u64 {
        self.records[&id].address.expect("a mirror has an address")
    }

    /// A struct may have been given its value unseen, as a call's result, and a byte of text by libc.
    fn has_words(&self, id: AllocationId) -> bool {
        !self.records[&id].is_parameter && self.names.allocation(id).dtype.is_some_and(|dtype| dtype.size() >= 4)
    }
}

impl Backing for HostMemory<'_> {
    fn read(&mut self, cuda: &Context, id: AllocationId, at: usize, bytes: &mut [u8]) -> Option<Undefined> {
        let start = self.start_of(id) + at as u64;
        let (addresses, mut undefined) = (start..start + bytes.len() as u64, Undefined::default());
        bytes.copy_from_slice(raw::bytes(addresses.clone()));
        if self.host.blocks.around(start).is_some_and(|(_, block)| block.is_unwatched) {
            let name = &self.names.allocation(id).name;
            self.findings.lapse(format!("`{name}` is too large to be checked for bytes that the host never wrote."));
        }
        if shadow::any(addresses.clone()) & (FRESH | UNDEFINED | UNSET) == 0 {
            return Some(undefined);
        }
        let (flags, is_known) = (shadow::get(addresses.clone()), cuda.allocations.on_host.elsewhere != Some(id));
        let mut unwritten = Vec::new();
        for run in flagged(&flags, FRESH, FRESH) {
            find_poison(start, bytes, run, &mut unwritten);
        }
        if self.has_words(id) && start.is_multiple_of(4) {
            let words = flagged(&flags, UNSET, UNSET).flat_map(|run| run.filter(|at| at % 4 == 0));
            unwritten
                .extend(words.map(|at| at..at + 4).filter(|it| bytes.get(it.clone()) == Some(&[raw::UNSET_BYTE; 4])));
        }
        for run in unwritten {
            // Fresh bytes become zeros, as they usually are on a real machine.
            bytes[run.clone()].fill(0);
            if is_known {
                undefined.insert(run, Cause::Unwritten(id));
            }
        }
        for (part, &cause) in self.host.causes.overlapping(&addresses) {
            let (first, end) = (part.start.max(start) - start, part.end.min(addresses.end) - start);
            let (first, flags) = (first as usize, &flags[first as usize..end as usize]);
            for run in flagged(flags, UNDEFINED | FRESH, UNDEFINED) {
                undefined.insert(first + run.start..first + run.end, cause);
            }
            // These count only where the poison is still there.
            for run in flagged(flags, UNDEFINED | FRESH, UNDEFINED | FRESH) {
                undefined.set_cause(first + run.start..first + run.end, cause);
            }
        }
        Some(undefined)
    }

    fn write(&mut self, id: AllocationId, at: usize, from: &Contents, part: Range<usize>) {
        let start = self.start_of(id) + at as u64;
        let addresses =
            |run: Range<usize>| start + (run.start - part.start) as u64..start + (run.end - part.start) as u64;
        from.read(part.start, raw::bytes(addresses(part.clone())));
        shadow::clear(addresses(part.clone()), OF_VALUE);
        if !self.flags_undefined {
            return;
        }
        let mut latest = None;
        for (run, cause) in from.undefined.runs(part.clone()) {
            // A correct program may fetch bytes that nothing wrote, and then fill them through libc,
            // which only poison shows.
            if let Cause::Unwritten(_) = cause {
                raw::poison(addresses(run.clone()));
                shadow::set(addresses(run.clone()), UNDEFINED | FRESH);
            } else {
                shadow::set(addresses(run.clone()), UNDEFINED);
            }
            // A cause only counts where the flag is set, so it may reach over the gaps.
            if latest.replace(cause) != Some(cause) {
                self.host.causes.insert(addresses(run.start..part.end), cause);
            }
        }
    }
}

/// The runs of bytes whose flags, among those of `mask`, are just the `wanted` ones.
pub fn flagged(flags: &[u8], mask: u8, wanted: u8) -> impl Iterator<Item = Range<usize>> {
    let mut end = 0;
    std::iter::from_fn(move || {
        let start = end + run_length(&flags[end..], |flag| flag & mask != wanted);
        end = start + run_length(&flags[start..], |flag| flag & mask == wanted);
        (start < end).then_some(start..end)
    })
}

/// How many of the first items pass the test. Whole blocks are tested without a branch, which vectorises.
fn run_length<T: Copy>(items: &[T], test: impl Fn(T) -> bool) -> usize {
    let blocks = items.as_chunks::<32>().0.iter();
    let passed = 32 * blocks.take_while(|block| block.iter().fold(true, |all, &item| all & test(item))).count();
    passed + items[passed..].iter().take_while(|&&item| test(item)).count()
}

/// Adds the parts of a run of fresh bytes that libc has not written either. `start` is the address of `bytes`.
fn find_poison(start: u64, bytes: &[u8], run: Range<usize>, found: &mut Vec<Range<usize>>) {
    let address = |at: usize| start + at as u64;
    let first_word = run.end.min((address(run.start).next_multiple_of(4) - start) as usize);
    let (mut words, tail) = bytes[first_word..run.end].as_chunks::<4>();
    let end_of_words = run.end - tail.len();
    for edge in [run.start..first_word, end_of_words..run.end] {
        if !edge.is_empty() && is_untouched(address(edge.start)) {
            found.push(edge);
        }
    }
    while !words.is_empty() {
        let (at, poisoned) = (end_of_words - 4 * words.len(), run_length(words, |word| word == raw::POISON));
        if poisoned > 0 {
            found.push(at..at + 4 * poisoned);
        }
        words = &words[poisoned..];
        words = &words[run_length(words, |word| word != raw::POISON)..];
    }
}

/// Gives managed or pinned memory a real address. It holds zeros.
pub fn map_on_host(runtime: &mut Runtime, at: Site, allocation: Allocation, name: AllocationName) -> AllocationId {
    take_room(runtime, at, allocation.bytes as u64);
    let Some(mapping) = runtime.host.arena.map(allocation.bytes as u64) else {
        report::out_of_room(runtime, at, &format!("{} more cannot be mapped", Bytes(allocation.bytes as u64)))
    };
    let id = runtime.add_allocation(allocation, name, Some(mapping.start));
    runtime.cuda.allocations.on_host.add(id, mapping.start, mapping.reach);
    runtime.cuda.allocations[id].last_write = Some(at);
    id
}

/// Whether the first few of these bytes are defined, and not all zeros.
pub fn has_nonzero_values(runtime: &mut Runtime, start: Place, bytes: u64) -> bool {
    let first = load(runtime, start, bytes.min(64));
    first.undefined.is_empty() && first.to_vec().iter().any(|&byte| byte != 0)
}
