//! Collects a launch's mistakes, so that a million threads making one are one finding, and consequences are none.

use std::mem::discriminant;

use rustc_hash::FxHashMap;

use super::memory::Mark;
use super::mistake::{Found, KernelMistake, Lapse, Memory, Race, Thread, Use, Verb};

/// Of errors, and again of warnings, so that no number of warnings hides an error.
const MAX_ENTRIES: usize = 512;
const MAX_CLASHES: usize = 32;

#[derive(Default)]
pub struct Log {
    found: Vec<Found>,
    by_key: FxHashMap<Key, usize>,
    /// Each is a `KernelMistake::Undefined`, but only becomes a mistake if it is used.
    undefined: Vec<Found>,
    undefined_by_key: FxHashMap<Key, usize>,
    errors: usize,
    is_full: bool,
}

/// What makes two mistakes the same one. It is cheap to make, so that a repeat costs little.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Key {
    pub instruction: usize,
    /// Tells apart the mistakes of one instruction.
    pub detail: u64,
}

/// Each `detail` that is no number of the instruction's own.
impl Key {
    pub const NULL: u64 = u64::MAX - 1;
    pub const QUOTIENT: u64 = u64::MAX - 2;
    pub const UNSET_REGISTER: u64 = u64::MAX - 3;
    pub const UNSET_STACK: u64 = u64::MAX - 4;
}

impl Log {
    /// Counts a mistake, and only describes it the first time.
    pub fn note(&mut self, key: Key, times: u32, describe: impl FnOnce() -> Found) -> Option<&mut Found> {
        let index = match self.by_key.get(&key) {
            Some(&index) => index,
            None => {
                let found = describe();
                let is_error = found.mistake.is_error();
                if MAX_ENTRIES == if is_error { self.errors } else { self.found.len() - self.errors } {
                    self.is_full = true;
                    return None;
                }
                self.errors += usize::from(is_error);
                self.by_key.insert(key, self.found.len());
                self.found.push(found);
                self.found.len() - 1
            }
        };
        self.found[index].count += u64::from(times);
        Some(&mut self.found[index])
    }

    /// Counts a mistake if it is known already.
    pub fn count_again(&mut self, key: Key) -> bool {
        self.by_key.get(&key).map(|&index| self.found[index].count += 1).is_some()
    }

    /// Gives the mark that follows an undefined value from here on.
    pub fn note_undefined(&mut self, key: Key, times: u32, describe: impl FnOnce() -> Found) -> Mark {
        let index = *self.undefined_by_key.entry(key).or_insert_with(|| {
            self.undefined.push(describe());
            self.undefined.len() - 1
        });
        self.undefined[index].count += u64::from(times);
        Mark::from_value(index)
    }

    pub fn note_use(&mut self, mark: Mark, used_as: Use, used_line: u32, times: u32) {
        let Some((index, first)) = mark.value().map(|index| (index, self.undefined[index].clone())) else { return };
        let KernelMistake::Undefined { value, .. } = first.mistake else { return };
        let mistake = KernelMistake::Undefined { value, used_as, used_line };
        self.note(Key { instruction: usize::MAX, detail: index as u64 }, times, || Found {
            mistake,
            count: 0,
            ..first
        });
    }

    pub fn is_empty(&self) -> bool {
        self.found.is_empty() && self.undefined.is_empty()
    }

    pub fn lapses(&self) -> impl Iterator<Item = Lapse> {
        let has_run_out_of_marks = Mark::from_value(self.undefined.len().saturating_sub(1)) == Mark::UNKNOWN;
        self.is_full
            .then_some(Lapse::TooManyMistakes)
            .into_iter()
            .chain(has_run_out_of_marks.then_some(Lapse::TooManyUndefinedValues))
    }

    /// The findings, in the order that they were made, and the undefined values that marks refer to.
    pub fn finish(self) -> (Vec<Found>, Vec<Found>) {
        let causes = self.found.iter().filter(|found| !found.is_explained_by(&self.found));
        let mut kept: Vec<Found> = Vec::new();
        for found in causes {
            match kept.iter_mut().find(|other| is_same_mistake(other, found)) {
                Some(other) => other.absorb(found.clone()),
                None => kept.push(found.clone()),
            }
        }
        (kept, self.undefined)
    }
}

impl Found {
    pub fn new(mistake: KernelMistake, line: u32, thread: Thread) -> Self {
        Self { mistake, line, thread, count: 0, also_at: Vec::new(), stack: Vec::new(), instruction: None }
    }

    /// Whether one of these errors is the reason for it.
    pub fn is_explained_by(&self, found: &[Self]) -> bool {
        found.iter().any(|cause| cause.mistake.is_error() && follows_from(self, cause))
    }

    /// The more telling of the two stands for both.
    fn absorb(&mut self, mut other: Self) {
        let weight = |found: &Self| {
            let is_stray_store = !matches!(found.mistake, KernelMistake::Race(_)) && verb(found) != Some(Verb::Load);
            let copy = if let KernelMistake::Race(race) = &found.mistake { race.copy } else { None };
            (found.mistake.is_error(), is_stray_store, copy)
        };
        // The pair that is furthest apart is shown, and then the one whose lines are nearest. A cure for it is one for all.
        let is_wider = match (&mut self.mistake, &mut other.mistake) {
            (KernelMistake::Race(own), KernelMistake::Race(theirs)) if self.line == other.line => {
                if (own.other.line, &own.touch.memory) == (theirs.other.line, &theirs.touch.memory) {
                    own.clashes.extend(theirs.clashes.iter().take(MAX_CLASHES.saturating_sub(own.clashes.len())));
                    theirs.clashes.clone_from(&own.clashes);
                }
                let line = |race: &Race| if race.other.line < self.line { race.other.line } else { 0 };
                (theirs.apart, line(theirs)) > (own.apart, line(own))
            }
            _ => false,
        };
        if weight(&other) > weight(self) || (weight(&other) == weight(self) && is_wider) {
            std::mem::swap(self, &mut other);
        }
        // An unrolled loop makes one access from several instructions.
        if (other.line, verb(&other), memory(&other)) == (self.line, verb(self), memory(self)) {
            self.count += other.count;
        }
        if let (
            KernelMistake::OutOfBounds { furthest, touch },
            KernelMistake::OutOfBounds { furthest: more, touch: theirs },
        ) = (&mut self.mistake, &other.mistake)
            && touch.memory == theirs.memory
        {
            *furthest = (*furthest).max(*more);
        }
        for line in other.also_at.into_iter().chain([other.line]) {
            if !self.lines().any(|own| own == line) {
                self.also_at.push(line);
            }
        }
    }

    fn lines(&self) -> impl Iterator<Item = u32> {
        let other_side = if let KernelMistake::Race(race) = &self.mistake { Some(race.other.line) } else { None };
        self.also_at.iter().copied().chain([self.line]).chain(other_side)
    }
}

fn verb(found: &Found) -> Option<Verb> {
    match found.mistake {
        KernelMistake::Wild { verb, .. } | KernelMistake::NullPointer { verb, .. } => Some(verb),
        ref mistake => mistake.touch().map(|touch| touch.verb),
    }
}

fn memory(found: &Found) -> Option<&Memory> {
    found.mistake.touch().map(|touch| &touch.memory)
}

fn is_same_mistake(a: &Found, b: &Found) -> bool {
    use KernelMistake::*;
    let shares_a_line = a.lines().any(|line| b.lines().any(|other| other == line));
    match (&a.mistake, &b.mistake) {
        (OutOfBounds { touch, .. }, OutOfBounds { touch: other, .. }) => {
            let lacks_size = matches!(touch.memory, Memory::DynamicShared { .. });
            let is_same_index = a.thread == b.thread && touch.offset == other.offset;
            shares_a_line || is_same_index || (touch.memory == other.memory && lacks_size)
        }
        (OutOfBounds { .. } | Wild { .. }, OutOfBounds { .. } | Wild { .. }) => shares_a_line,
        (NullPointer { origin, .. }, NullPointer { origin: other, .. }) => shares_a_line || origin == other,
        (DivergentBarrier(_), DivergentBarrier(_)) => true,
        (Texture(one), Texture(other)) => shares_a_line && discriminant(one) == discriminant(other),
        (one, other) => {
            discriminant(one) == discriminant(other)
                && (shares_a_line || (memory(a).is_some() && memory(a) == memory(b)))
        }
    }
}

fn follows_from(found: &Found, cause: &Found) -> bool {
    use KernelMistake::*;
    let is_shared = memory(found).is_some_and(Memory::is_shared);
    match (&found.mistake, &cause.mistake) {
        // The load came before the store that it races with, or the store that was meant for it went astray.
        (Undefined { .. }, Race(_)) => {
            memory(found) == memory(cause) || (is_shared && cause.lines().any(|line| line == found.line))
        }
        (Undefined { .. }, OutOfBounds { touch, .. } | Misaligned(touch)) => {
            touch.verb != Verb::Load && memory(found) == memory(cause)
        }
        // Threads that run past the end of a row land in the next.
        (Race(race), OutOfBounds { .. }) => {
            memory(found) == memory(cause)
                && race.clashes.iter().all(|clash| clash.instructions.map(Some) == [cause.instruction; 2])
                && race
                    .clashes
                    .iter()
                    .any(|clash| clash.sides.iter().any(|it| it.thread.index[1] + it.thread.block[1] > 0))
        }
        (Undefined { .. } | Race(_), DivergentBarrier(_)) => is_shared,
        _ => false,
    }
}
