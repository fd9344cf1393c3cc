//! `free`, `delete` and `realloc`, which libc would let pass or die of without a word.

use super::undefined_on_host::Carried;
use super::{blame, places};
use crate::program::here::{Here, site_of};
use crate::program::host::stack::Frame;
use crate::program::host::{blocks, raw, shadow};
use crate::program::state::Runtime;
use crate::rules::{BadFree, Base, Call, Effect, Mistake, Space};

pub fn free(runtime: &mut Runtime, caller: Frame, address: u64) {
    let at = site_of(&runtime.debug, caller);
    if let Some((start, block)) = runtime.host.blocks.around(address)
        && (start, block.freed_at, block.allocation) == (address, None, None)
    {
        return runtime.host.blocks.free(address, at);
    }
    let here = Here::new(&runtime.debug, "free", caller);
    let written = runtime.source.arguments(at, "free");
    let pointer = places::pointer(runtime, &here, address, written.first());
    let is_block = runtime.host.blocks.around(address).is_some();
    let (call, mut effect) = (Call::Free { pointer, deallocator: Space::Host }, Effect::default());
    match pointer.place.base {
        Base::Allocation(id) if runtime.is_elsewhere(id) => return blocks::free_unknown(address),
        Base::Allocation(id) if is_block || runtime.cuda.allocations[id].space != Space::Host => {
            call.check(&runtime.cuda, &mut effect)
        }
        _ => effect.mistakes.push(Mistake::BadFree { pointer, deallocator: Space::Host, why: BadFree::NeverAllocated }),
    }
    effect.mistakes.iter().for_each(|mistake| blame::mistake(runtime, &here, mistake));
    if effect.mistakes.iter().any(|mistake| matches!(mistake, Mistake::BadFree { .. })) {
        runtime.findings.publish_last();
        // libc notices a bad pointer that it can read, and faults on any other.
        raw::crash(if raw::is_mapped(address) { libc::SIGABRT } else { libc::SIGSEGV });
    }
    call.apply(at, &mut runtime.cuda, &mut effect);
    if let Some((_, block)) = runtime.host.blocks.around(address).filter(|(_, block)| block.bytes > 0) {
        runtime.cuda.allocations.on_host.remove(address..address + block.bytes);
    }
    if let Some(id) = pointer.place.allocation() {
        runtime.device.memory.remove(id);
    }
    runtime.host.blocks.free(address, at);
}

pub fn reallocate(runtime: &mut Runtime, caller: Frame, old: u64, bytes: u64) -> u64 {
    let old_bytes = match runtime.host.blocks.around(old) {
        Some((_, block)) => block.bytes,
        None if old == 0 || runtime.host.arena.contains(old) || !raw::is_mapped(old) => 0,
        None => return blocks::reallocate_unknown(old, bytes),
    };
    let new = runtime.host.blocks.allocate(bytes, 0, false, site_of(&runtime.debug, caller));
    if new != 0 && old != 0 {
        let kept = old_bytes.min(bytes);
        shadow::clear(new..new + kept, shadow::FRESH);
        raw::bytes(new..new + kept).copy_from_slice(raw::bytes(old..old + kept));
        Carried::at(runtime, old..old + kept).put(runtime, caller, new);
        free(runtime, caller, old);
    }
    new
}
