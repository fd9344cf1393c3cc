//! One memory instruction: finds where its lanes point, and has them checked, counted and carried out.

use std::rc::Rc;

use super::faults::{self, Resolved, Target, target_of, verb};
use super::grid::MemorySite;
use super::path::Path;
use super::{stack, transfer};
use crate::emulator::address::Window;
use crate::emulator::lanes::{each_lane, first_lane};
use crate::emulator::mistake::Use;
use crate::emulator::pattern::Pattern;
use crate::emulator::program::{Action, Address, MemoryOp, Source};
use crate::emulator::traffic::TrafficSpace;

/// How a register becomes a generic address.
#[derive(Clone, Copy)]
struct Addressing {
    base: Source,
    offset: i64,
    /// The bits that count.
    width: u64,
    window: u64,
}

impl Addressing {
    #[inline(always)]
    fn address(self, path: &Path, lane: usize) -> u64 {
        (path.values(self.base)[lane].wrapping_add_signed(self.offset) & self.width).wrapping_add(self.window)
    }
}

#[inline(always)]
pub fn access(path: &mut Path, op: &MemoryOp, active: u32) {
    let addressing = match op.address {
        Address::Parameter(offset) => return stack::load_parameter(path, op, offset as usize, active),
        Address::Frame(offset) => {
            return stack::access(path, op, (path.group.frame.stack_start + offset) as usize, active);
        }
        Address::Generic(base, offset) => Addressing { base, offset, width: u64::MAX, window: 0 },
        Address::Shared(base, offset) => {
            Addressing { base, offset, width: u32::MAX.into(), window: Window::Shared.address(0) }
        }
    };
    let active = path.require_defined(addressing.base, active, Use::Address);
    if active == 0 {
        return;
    }
    if let Some((target, first)) = target_of(path, addressing.address(path, first_lane(active))) {
        let pattern = pattern_of(path, op, addressing, active);
        let region = match target {
            Target::Global(id) => path.grid.global.opened(id),
            Target::Shared(variable) => path.block.opened(variable),
        };
        let is_load = matches!(op.action, Action::Load(_));
        if region.is_some_and(|region| region.admits(first, &pattern) && (is_load || !region.is_constant)) {
            return transfer::transfer(path, op, target, first, &pattern, true);
        }
    }
    lane_by_lane(path, op, addressing, active);
}

#[inline(always)]
fn pattern_of(path: &mut Path, op: &MemoryOp, addressing: Addressing, active: u32) -> Rc<Pattern> {
    let addresses = path.values(addressing.base);
    match &path.grid.sites[path.group.next] {
        Some(site) if site.pattern.matches(addresses, active) => site.pattern.clone(),
        _ => {
            let pattern = Rc::new(Pattern::new(addresses, addressing.width, active, op.bytes()));
            remember(path, op, &pattern);
            pattern
        }
    }
}

fn remember(path: &mut Path, op: &MemoryOp, pattern: &Rc<Pattern>) {
    match &mut path.grid.sites[path.group.next] {
        Some(site) => site.pattern = pattern.clone(),
        none => {
            *none = Some(Box::new(MemorySite { pattern: pattern.clone(), verb: verb(op), traffic: Default::default() }))
        }
    }
}

/// For memory that has yet to be opened, lanes that go to different places, and mistakes.
#[inline(never)]
fn lane_by_lane(path: &mut Path, op: &MemoryOp, addressing: Addressing, active: u32) {
    // A load may overwrite its own address.
    let addresses = *path.values(addressing.base);
    let mut batches: Vec<(Target, i64, u32)> = Vec::new();
    for lane in each_lane(active) {
        match faults::resolve(path, op, lane, addressing.address(path, lane)) {
            Resolved::In(target, offset) => match batches.iter_mut().find(|batch| batch.0 == target) {
                Some((.., lanes)) => *lanes |= 1 << lane,
                None => batches.push((target, offset, 1 << lane)),
            },
            Resolved::Stack(offset) => stack::access(path, op, offset, 1 << lane),
            Resolved::Parameter(offset) => stack::load_parameter(path, op, offset, 1 << lane),
            Resolved::Refused => path.grid.has_refused_lanes = true,
        }
    }
    let mut is_counted = [false; 2];
    for (target, first, lanes) in batches {
        let pattern = Rc::new(Pattern::new(&addresses, addressing.width, lanes, op.bytes()));
        remember(path, op, &pattern);
        let space = if matches!(target, Target::Global(_)) { TrafficSpace::Global } else { TrafficSpace::Shared };
        let is_new_request = !std::mem::replace(&mut is_counted[space as usize], true);
        transfer::transfer(path, op, target, first, &pattern, is_new_request);
    }
}
