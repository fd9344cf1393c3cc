//! Between the model's recipes and the device's bytes.

use std::collections::HashMap;
use std::ops::Range;

use super::contents::{Certainty, Recipe, Snapshot, Store, moved, repeat, slice};
use super::memory::{Memory, racing};
use super::scope::Scope;
use crate::device::{Backing, Cause, Undefined};
use crate::emulator::{address_of, place_of};
use crate::rules::{Access, Agent, AllocationId, Allocations, Clock, Context, Operand, Place, Pointer};

/// Past this many runs of pointers and of undefined bytes, the rest stays as the emulator left it. Later kernels lose
/// nothing by that, and to the host such bytes are only unknown.
const MAX_RUNS: usize = 1024;
/// How many recipes a launch may evaluate: this many, and some more for each page that it touches.
const FIRST_EVALUATIONS: usize = 32 << 10;
const EVALUATIONS_PER_PAGE: usize = 128;

/// The model's memory as one launch sees it.
pub struct Recipes<'a> {
    memory: &'a mut Memory,
    /// What has ended before the launch.
    after: &'a Clock,
    /// Of each allocation that it has touched.
    snapshots: HashMap<AllocationId, Snapshot>,
    evaluations_left: usize,
    /// A GPU would have the same value in every defined byte so far.
    pub is_exact: bool,
}

impl<'a> Recipes<'a> {
    pub fn new(memory: &'a mut Memory, after: &'a Clock) -> Self {
        Self { memory, after, snapshots: HashMap::new(), evaluations_left: FIRST_EVALUATIONS, is_exact: true }
    }
}

impl Backing for Recipes<'_> {
    fn read(&mut self, cuda: &Context, id: AllocationId, at: usize, bytes: &mut [u8]) -> Option<Undefined> {
        let whole = self.snapshots.entry(id).or_insert_with(|| {
            let start = Pointer { place: Place::start_of(id), operand: Operand(0) };
            let all = Access::read(Agent::Kernel, start, cuda.allocations[id].bytes as u64);
            let writers = racing(&cuda.pending.conflicts(&all, self.after), self.after);
            self.memory.load_as_if_live(id, &all.range(), &writers)
        });
        let (page, store) = (slice(whole, &(at as i64..(at + bytes.len()) as i64)), &self.memory.store);
        let (mut undefined, mut done) = (Undefined::default(), 0);
        self.evaluations_left += EVALUATIONS_PER_PAGE;
        bytes.fill(0);
        for (part, view) in &page {
            let (range, from) = (part.start as usize..part.end as usize, (part.start + view.shift) as usize);
            undefined.insert(done..range.start, Cause::Unknown);
            done = range.end;
            match store.recipe(view) {
                Recipe::Uninitialized { cause, .. } => undefined.insert(range, *cause),
                Recipe::Typical(_) => undefined.insert(range, Cause::Unknown),
                Recipe::Bytes(pattern) => repeat(&mut bytes[range], from, pattern.len(), |at| pattern[at]),
                Recipe::Pointers(list) => repeat(&mut bytes[range], from, 8 * list.len(), |at| {
                    address_of(list[at / 8].place, &cuda.allocations).unwrap_or(0).to_le_bytes()[at % 8]
                }),
                Recipe::Image { image, start, is_exact } => {
                    let (image, from) = (store.image(*image), from - start);
                    image.read(from, &mut bytes[range.clone()]);
                    undefined.replace(range.start, &image.undefined, from..from + range.len());
                    self.is_exact &= is_exact;
                }
                Recipe::Iota { .. } | Recipe::Scale { .. } | Recipe::Multiply { .. } => {
                    let values = store.evaluate_page(&page, part, &mut self.evaluations_left)?;
                    bytes[range.clone()].copy_from_slice(&values.bytes);
                    let mut end = range.start;
                    for run in values.certainties.chunk_by(|a, b| a == b) {
                        end += run.len();
                        match run[0] {
                            Certainty::Known => {}
                            Certainty::Approximate | Certainty::Nan(_) => self.is_exact = false,
                            Certainty::Typical | Certainty::Unknown => {
                                undefined.insert(end - run.len()..end, Cause::Unknown)
                            }
                        }
                    }
                }
            }
        }
        undefined.insert(done..bytes.len(), Cause::Unknown);
        Some(undefined)
    }
}

/// Part of an allocation, as a kernel left it.
#[derive(Clone, Copy)]
pub struct Image {
    pub id: AllocationId,
    /// Its number in the store.
    pub image: usize,
    /// Where it begins in the allocation.
    pub start: usize,
    pub is_exact: bool,
}

impl Image {
    /// Of `range` in the allocation, counted from its start. Pointers and undefined bytes get recipes of their own.
    pub fn snapshot(self, range: Range<usize>, store: &mut Store, scope: &mut Scope, all: &Allocations) -> Snapshot {
        let Self { image, start, is_exact, .. } = self;
        let plain = store.make(Recipe::Image { image, start, is_exact }, range.end as i64);
        let Some(&(_, plain)) = plain.first() else { return Snapshot::new() };
        let (mut snapshot, mut done) = (Snapshot::new(), range.start as i64);
        for (run, recipe) in self.special_runs(range.start - start..range.end - start, store, scope, all) {
            let at = (start + run.start) as i64;
            snapshot.extend((done < at).then_some((done..at, plain)));
            snapshot.extend(moved(store.make(recipe, run.len() as i64), at));
            done = at + run.len() as i64;
        }
        snapshot.extend((done < range.end as i64).then_some((done..range.end as i64, plain)));
        moved(snapshot, -(range.start as i64)).collect()
    }

    /// The first runs of pointers and of undefined bytes in this part of the image, in order.
    fn special_runs(
        self,
        part: Range<usize>,
        store: &Store,
        scope: &mut Scope,
        allocations: &Allocations,
    ) -> Vec<(Range<usize>, Recipe)> {
        let (image, mut runs, mut done) = (store.image(self.image), Vec::new(), part.start);
        let undefined = image.undefined.runs(part.clone());
        for (run, cause) in undefined.chain([(part.end..part.end, Cause::Unknown)]) {
            // Which pointer ends up where may depend on the order of the threads.
            let words = image.words(if self.is_exact { done..run.start } else { done..done });
            for (at, place) in words.filter_map(|(at, word)| Some((at, place_of(word, allocations)?))) {
                let is_full = 2 * runs.len() >= MAX_RUNS;
                match runs.last_mut() {
                    Some((Range { end, .. }, Recipe::Pointers(list))) if *end == at => {
                        *end += 8;
                        list.push(scope.new_pointer(place));
                    }
                    _ if is_full => return runs,
                    _ => runs.push((at..at + 8, Recipe::Pointers(vec![scope.new_pointer(place)]))),
                }
            }
            if 2 * runs.len() >= MAX_RUNS {
                break;
            }
            done = run.end;
            if cause != Cause::Unknown {
                runs.push((run, Recipe::Uninitialized { origin: self.id, residue: Vec::new(), cause }));
            }
        }
        runs
    }
}
