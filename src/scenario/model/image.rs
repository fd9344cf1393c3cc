//! Between the model's recipes and the emulator's plain bytes.

use std::ops::Range;
use std::rc::Rc;

use super::contents::{Certainty, Recipe, Snapshot, Store, moved};
use super::scope::Scope;
use crate::emulator::{Bytes, Mark, address_of, place_of};
use crate::rules::{AllocationId, Allocations};
use crate::scenario::limits::MODEL_WORK;

/// Past this many runs of pointers and of undefined bytes, the rest stays as the emulator left it. Later kernels lose
/// nothing by that, and to the host such bytes are only unknown.
const MOST_RUNS: usize = 1024;
const WORKED_OUT_AT_ONCE: usize = 1 << 20;

/// `None` if it is too much work. Also says whether every byte is exact.
pub fn materialize(
    store: &mut Store,
    snapshot: &Snapshot,
    len: usize,
    allocations: &Allocations,
) -> Option<(Bytes, bool)> {
    let (mut bytes, mut is_exact, mut done) = (Bytes::defined(vec![0; len]), true, 0);
    for (part, view) in snapshot {
        let (range, from) = (part.start as usize..part.end as usize, (part.start + view.shift) as usize);
        bytes.mark(done..range.start, Mark::UNKNOWN);
        done = range.end;
        match store.recipe(view) {
            Recipe::Uninitialized { .. } => bytes.mark(range, Mark::NEVER_WRITTEN),
            Recipe::Typical(_) => bytes.mark(range, Mark::UNKNOWN),
            Recipe::Bytes(pattern) => repeat(&mut bytes.data[range], pattern, from),
            Recipe::Pointers(list) => {
                let addresses = list.iter().map(|pointer| address_of(pointer.place, allocations).unwrap_or(0));
                repeat(&mut bytes.data[range], &Vec::from_iter(addresses.flat_map(u64::to_le_bytes)), from);
            }
            Recipe::Image { image, is_exact: was_exact } => {
                bytes.data[range.clone()].copy_from_slice(&image.data[from..from + range.len()]);
                for (at, &mark) in range.clone().zip(image.marks(from..from + range.len())) {
                    bytes.mark(at..at + 1, if mark.value().is_some() { Mark::UNKNOWN } else { mark });
                }
                is_exact &= was_exact;
            }
            Recipe::Iota { .. } | Recipe::Scale { .. } | Recipe::Multiply { .. } => {
                is_exact &= work_out(store, snapshot, range, &mut bytes)?;
            }
        }
    }
    bytes.mark(done..len, Mark::UNKNOWN);
    Some((bytes, is_exact))
}

/// Starts `from` bytes into the pattern.
fn repeat(into: &mut [u8], pattern: &[u8], from: usize) {
    let mut filled = pattern.len().min(into.len());
    into[..filled].iter_mut().enumerate().for_each(|(at, byte)| *byte = pattern[(from + at) % pattern.len()]);
    while filled < into.len() {
        let count = filled.min(into.len() - filled);
        into.copy_within(..count, filled);
        filled += count;
    }
}

/// The emulator has a budget of its own, so this work is not held against the scenario.
fn work_out(store: &mut Store, snapshot: &Snapshot, range: Range<usize>, bytes: &mut Bytes) -> Option<bool> {
    let (work, mut is_exact) = (store.work, true);
    for start in range.clone().step_by(WORKED_OUT_AT_ONCE) {
        let part = store.bytes(snapshot, &(start as i64..range.end.min(start + WORKED_OUT_AT_ONCE) as i64));
        if std::mem::replace(&mut store.work, work) > MODEL_WORK.most {
            return None;
        }
        store.forget_worked_out();
        for (at, (byte, certainty)) in (start..).zip(part) {
            bytes.data[at] = byte;
            match certainty {
                Certainty::Known => {}
                Certainty::Approximate | Certainty::Nan(_) => is_exact = false,
                Certainty::Typical | Certainty::Unknown => bytes.mark(at..at + 1, Mark::UNKNOWN),
            }
        }
    }
    Some(is_exact)
}

/// An allocation as a kernel left it.
pub struct Image<'a> {
    pub id: AllocationId,
    pub bytes: Rc<Bytes>,
    pub is_exact: bool,
    /// For each of the launch's undefined values, its number among the scenario's.
    pub undefined: &'a [usize],
}

impl Image<'_> {
    /// Of `range`, counted from its start. Pointers and undefined bytes get recipes of their own.
    pub fn snapshot(
        &self,
        range: Range<usize>,
        store: &mut Store,
        scope: &mut Scope,
        allocations: &Allocations,
    ) -> Snapshot {
        let (start, mut at, mut snapshot) = (range.start, range.start, Snapshot::new());
        let plain = store.make(Recipe::Image { image: self.bytes.clone(), is_exact: self.is_exact }, range.end as i64);
        let Some(&(_, plain)) = plain.first() else { return snapshot };
        let mark_at = |at: usize| self.bytes.marks(at..at + 1).first().copied().unwrap_or(Mark::DEFINED);
        // Which pointer ends up where may depend on the order of the threads.
        let pointer_at = |at: usize| {
            let word = self.bytes.data[at..range.end]
                .first_chunk()
                .filter(|_| self.is_exact && at.is_multiple_of(8) && mark_at(at) == Mark::DEFINED)?;
            place_of(u64::from_le_bytes(*word), allocations)
        };
        while at < range.end {
            let (run_start, mark) = (at, mark_at(at));
            let recipe = if snapshot.len() >= MOST_RUNS {
                at = range.end;
                None
            } else if mark != Mark::DEFINED {
                at = (at..range.end).find(|&at| mark_at(at) != mark).unwrap_or(range.end);
                let loaded_by = mark.value().map(|index| self.undefined[index]);
                (mark != Mark::UNKNOWN).then(|| Recipe::Uninitialized {
                    origin: self.id,
                    residue: Vec::new(),
                    loaded_by,
                })
            } else if pointer_at(at).is_some() {
                let places = Vec::from_iter((at..range.end).step_by(8).map_while(pointer_at));
                at += 8 * places.len();
                Some(Recipe::Pointers(places.into_iter().map(|place| scope.new_pointer(place)).collect()))
            } else {
                let step = if self.bytes.is_all_defined() { 8 } else { 1 };
                let mut later = ((at + 1).next_multiple_of(step)..range.end).step_by(step);
                at = later.find(|&at| mark_at(at) != Mark::DEFINED || pointer_at(at).is_some()).unwrap_or(range.end);
                None
            };
            match recipe {
                Some(recipe) => {
                    snapshot.extend(moved(store.make(recipe, (at - run_start) as i64), (run_start - start) as i64))
                }
                None => snapshot.extend(moved([(run_start as i64..at as i64, plain)], -(start as i64))),
            }
        }
        snapshot
    }
}
