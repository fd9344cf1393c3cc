//! Holds a kernel's child grids against their parent and against each other, by the bytes that each has used.

use std::collections::BTreeMap;

use super::report;
use crate::emulator::{Moment, ParentAccess, Run, Verb};
use crate::explain::InProgram;
use crate::explain::children::InChildren;
use crate::program::state::Runtime;
use crate::rules::{AllocationId, ByteSet, Site};

/// A store comes first, so that it is the one to be named where a line both loads and stores.
const VERBS: [Verb; 3] = [Verb::Store, Verb::Load, Verb::Atomic];
/// Of what the lanes of a warp reach with one instruction, side by side.
const MAX_ACCESS_BYTES: usize = 32 * 16;

/// What some grids have used.
#[derive(Default)]
pub struct Used {
    /// For each of `VERBS`.
    bytes: BTreeMap<AllocationId, [ByteSet; 3]>,
    has_own_order: bool,
}

/// A grid's accesses, for each of `VERBS`, in the order of their places.
pub struct Parent {
    accesses: Option<[Vec<ParentAccess>; 3]>,
    has_own_order: bool,
}

/// The pairs of places in `VERBS` that must not meet.
fn conflicting() -> impl Iterator<Item = (usize, usize)> {
    let pairs = (0..VERBS.len()).flat_map(|one| (0..VERBS.len()).map(move |other| (one, other)));
    pairs.filter(|&(one, other)| one != other || VERBS[one] == Verb::Store)
}

impl Used {
    pub fn by(run: Run) -> Self {
        let mut atomics = BTreeMap::from_iter(run.offspring.atomics);
        let bytes = run.touched.into_iter().map(|mut touched| {
            if touched.is_only_atomic {
                return (touched.id, [ByteSet::default(), ByteSet::default(), touched.read]);
            }
            let atomic = atomics.remove(&touched.id).unwrap_or_default();
            touched.read.remove_all(&atomic);
            touched.written.remove_all(&atomic);
            (touched.id, [touched.written, touched.read, atomic])
        });
        Self { bytes: bytes.collect(), has_own_order: run.offspring.has_own_order }
    }

    pub fn add(&mut self, other: &Self) {
        self.has_own_order |= other.has_own_order;
        for (&id, theirs) in &other.bytes {
            self.bytes.entry(id).or_default().iter_mut().zip(theirs).for_each(|(own, theirs)| own.insert_all(theirs));
        }
    }

    fn meets(&self, other: &Self) -> Option<(AllocationId, usize)> {
        self.bytes.iter().find_map(|(&id, own)| {
            let theirs = other.bytes.get(&id)?;
            conflicting().find_map(|(one, other)| own[one].first_shared_with(&theirs[other])).map(|byte| (id, byte))
        })
    }

    /// These were launched at `line`. `others` has those of other streams, by their lines.
    pub fn check_streams(&self, runtime: &mut Runtime, line: u32, others: &BTreeMap<u32, Self>) {
        for (&other_line, theirs) in others {
            if let Some((allocation, byte)) = self.meets(theirs) {
                let race = InChildren::RaceOfStreams { allocation, byte, launched_at: Site::at_line(other_line) };
                report_race(runtime, line, race, self.has_own_order && theirs.has_own_order);
            }
        }
    }
}

impl Parent {
    /// It takes the accesses out of the run.
    pub fn of(run: &mut Run) -> Self {
        let accesses = run.offspring.accesses.take().map(|mut all| {
            all.sort_by_key(|access| (access.id, access.range.start));
            VERBS.map(|verb| all.extract_if(.., |access| access.verb == verb).collect())
        });
        Self { accesses, has_own_order: run.offspring.has_own_order }
    }

    pub fn check(&self, runtime: &mut Runtime, launched: Moment, child: &Used) {
        let Some(accesses) = &self.accesses else {
            let why = "A kernel that launches others makes too many accesses to hold against theirs.";
            return runtime.findings.lapse(why.into());
        };
        for (&allocation, sets) in &child.bytes {
            let met = conflicting().find_map(|(own, theirs)| {
                sets[theirs].ranges().find_map(|range| {
                    let (all, lowest) = (&accesses[own], range.start.saturating_sub(MAX_ACCESS_BYTES));
                    let near = all[all.partition_point(|it| (it.id, it.range.start) < (allocation, lowest))..].iter();
                    let mut near = near.take_while(|it| it.id == allocation && it.range.start < range.end);
                    let access = near.find(|it| it.range.end > range.start && !it.made.precedes(launched))?;
                    Some((access, access.range.start.max(range.start)))
                })
            });
            if let Some((access, byte)) = met {
                let (is_store, launched_at) = (access.verb != Verb::Load, Site::at_line(launched.line));
                let race = InChildren::RaceWithParent { allocation, byte, is_store, launched_at };
                report_race(runtime, access.made.line, race, self.has_own_order);
            }
        }
    }
}

fn report_race(runtime: &mut Runtime, line: u32, race: InChildren, may_be_ordered: bool) {
    if may_be_ordered {
        let why = "Grids that may run at once share memory by fences, flags or counters, and the order that those make between \
                   grids was not checked.";
        return runtime.findings.lapse(why.into());
    }
    report::in_program(runtime, Site::at_line(line), &InProgram::InChildren(race));
}
