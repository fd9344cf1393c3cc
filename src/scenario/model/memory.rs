//! What each allocation holds, now and once its queued writes have run.
//!
//! It is all kept as recipes. A launch has them evaluated page by page, and what the kernel stores comes back as images.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;

use rangemap::RangeSet;

use super::recipes::{Certainty, Contents, Recipe, Snapshot, Store, moved, repeat, slice};
use super::scope::Scope;
use crate::device::{Backing, Cause, Undefined};
use crate::emulator::{address_of, place_of};
use crate::rules::{
    Access, Agent, AllocationId, Allocations, Clock, Conflict, Context, Intent, Made, Operand, Place, Pointer, Site,
    Space, StreamId, Ticket, intersection,
};

/// Images that nothing needs any more are dropped when this much has been added.
pub const SPARE_IMAGE_BYTES: usize = 64 << 20;
/// Past this many runs of pointers and of undefined bytes, the rest stays as the emulator left it. Later kernels lose
/// nothing by that, and to the host such bytes are only unknown.
const MAX_RUNS: usize = 1024;
/// How many recipes a launch may evaluate: this many, and some more for each page that it touches.
const FIRST_EVALUATIONS: usize = 32 << 10;
const EVALUATIONS_PER_PAGE: usize = 128;

#[derive(Default)]
pub struct ModelMemory {
    pub store: Store,
    blocks: HashMap<AllocationId, Block>,
    /// What queued work writes, in case its inputs turn out to be racy.
    queued_outputs: Vec<(Ticket, AllocationId, Range<i64>)>,
    /// For each stream, the `delay` kernels that the host has not waited for.
    delays: HashMap<StreamId, VecDeque<Ticket>>,
}

#[derive(Default)]
struct Block {
    /// Once all queued work has run.
    contents: Contents,
    /// What the queued writes replace, and so what a read that comes too early usually sees.
    replaced: Contents,
}

impl ModelMemory {
    /// `residue` is what was probably there before.
    pub fn add_unwritten(&mut self, id: AllocationId, bytes: i64, residue: Snapshot) {
        let unwritten =
            self.store.make(Recipe::Uninitialized { origin: id, residue, cause: Cause::Unwritten(id) }, bytes);
        self.add(id, unwritten);
    }

    pub fn add(&mut self, id: AllocationId, contents: Snapshot) {
        self.blocks.insert(id, Block { contents: contents.into_iter().collect(), replaced: Contents::new() });
    }

    /// The contents once all queued work has run.
    pub fn eventual(&mut self, id: AllocationId, range: &Range<i64>) -> Snapshot {
        self.store.snapshot(&self.blocks[&id].contents, range)
    }

    /// The host usually gets there before the writes in `racing`. Between two streams it could go either way.
    fn racing_with(&mut self, agent: Agent, id: AllocationId, range: &Range<i64>, racing: &[Conflict]) -> Snapshot {
        let eventual = self.eventual(id, range);
        if racing.is_empty() {
            return eventual;
        }
        let mut seen: Contents = eventual.into_iter().collect();
        for Conflict { bytes, .. } in racing {
            let old = if agent == Agent::Host { self.replaced(id, bytes) } else { Snapshot::new() };
            let old = self.store.typical(old, bytes.end - bytes.start);
            self.store.paste(&mut seen, &(bytes.start - range.start..bytes.end - range.start), &old);
        }
        seen.into_iter().collect()
    }

    /// For the emulator, which carries on after a fault as the rules do.
    pub fn load_as_if_live(&mut self, id: AllocationId, range: &Range<i64>, racing: &[Conflict]) -> Snapshot {
        self.racing_with(Agent::Kernel, id, range, racing)
    }

    pub fn drop_unused_images(&mut self) {
        if self.store.new_image_bytes > SPARE_IMAGE_BYTES {
            let all = self.blocks.values().flat_map(|block| block.contents.iter().chain(block.replaced.iter()));
            self.store.drop_images_but_for(all.map(|(_, view)| *view));
        }
    }

    pub fn replaced(&mut self, id: AllocationId, range: &Range<i64>) -> Snapshot {
        self.store.snapshot(&self.blocks[&id].replaced, range)
    }

    /// What a load gets, given the writes that it races with.
    pub fn load(&mut self, cuda: &Context, access: &Access, racing: &[Conflict]) -> Snapshot {
        let Some(id) = access.allocation().filter(|_| access.bytes > 0) else { return Snapshot::new() };
        let snapshot = self.racing_with(access.agent, id, &access.range(), racing);
        let allocation = &cuda.allocations[id];
        let may_be_dropped =
            access.agent == Agent::Host && allocation.space == Space::Managed && cuda.errors.sticky_error().is_some();
        let is_promised = allocation.is_live() && allocation.made == Made::Surely && !may_be_dropped;
        if is_promised { snapshot } else { self.store.typical(snapshot, access.bytes as i64) }
    }

    pub fn write(&mut self, id: AllocationId, range: &Range<i64>, contents: &Snapshot) {
        let block = self.blocks.entry(id).or_default();
        self.store.paste(&mut block.contents, range, contents);
    }

    /// Keeps what a queued write is about to replace. Call it before `write`.
    pub fn note_queued(&mut self, id: AllocationId, range: &Range<i64>, ticket: Ticket) {
        let block = self.blocks.entry(id).or_default();
        for gap in block.replaced.gaps(range).collect::<Vec<_>>() {
            let old = self.store.snapshot(&block.contents, &gap);
            self.store.paste(&mut block.replaced, &gap, &old);
        }
        self.queued_outputs.push((ticket, id, range.clone()));
    }

    /// Forgets what was replaced by writes that the host has waited for, wherever `store` is about to write.
    pub fn settle(&mut self, cuda: &Context, store: &Access) {
        let (Some(id), host) = (store.allocation(), cuda.order.host()) else { return };
        let as_read = Access { intent: Intent::Read, atomic: None, ..*store };
        let still_queued = racing(&cuda.pending.conflicts(&as_read, host), host);
        self.store.work += still_queued.len() as u64;
        let still_queued: RangeSet<i64> = still_queued.into_iter().map(|write| write.bytes).collect();
        let replaced = &mut self.blocks.entry(id).or_default().replaced;
        still_queued.gaps(&store.range()).for_each(|settled| replaced.remove(settled));
    }

    pub fn note_delay(&mut self, delay: Ticket) {
        self.delays.entry(delay.stream).or_default().push_back(delay);
    }

    /// Makes `range` merely typical, since a stray store may have hit it.
    pub fn doubt(&mut self, id: AllocationId, range: &Range<i64>) {
        let usual = self.usually_unchanged(id, range);
        self.write(id, range, &usual);
    }

    pub fn usually_unchanged(&mut self, id: AllocationId, range: &Range<i64>) -> Snapshot {
        let old = self.eventual(id, range);
        self.store.typical(old, range.end - range.start)
    }

    /// The part of a store to `range` that overruns into the allocation at `start`, which has `bytes`.
    pub fn spill(&mut self, (id, start, bytes): (AllocationId, i64, i64), range: &Range<i64>, contents: &Snapshot) {
        let part = intersection(range, &(start..start + bytes));
        let landed = slice(contents, &(part.start - range.start..part.end - range.start));
        let landed = self.store.typical(landed, part.end - part.start);
        self.write(id, &(part.start - start..part.end - start), &landed);
    }

    /// Work that is not ordered before a racing store may read the old value or the new, so nothing that it, or work
    /// behind it, produces is known.
    pub fn forget_outputs_not_before(&mut self, store: &Clock) {
        self.store.work += self.queued_outputs.len() as u64;
        for (_, id, range) in self.queued_outputs.extract_if(.., |(ticket, ..)| !store.has_seen(*ticket)) {
            self.blocks.entry(id).or_default().contents.remove(range);
        }
    }

    pub fn end_step(&mut self, cuda: &Context) {
        // While the host waits out a delay, other streams' work may well run too, so no old value is typical any more.
        let mut has_waited = false;
        for delays in self.delays.values_mut() {
            while delays.pop_front_if(|delay| cuda.order.host().has_seen(*delay)).is_some() {
                has_waited = true;
            }
        }
        if has_waited {
            for (_, id, _) in &self.queued_outputs {
                self.blocks.entry(*id).or_default().replaced.clear();
            }
        }
        if cuda.order.is_idle() {
            self.queued_outputs.clear();
        }
    }

    pub fn mark_left_out(&mut self, id: AllocationId, range: &Range<i64>, by: Site) {
        let mut contents = self.eventual(id, range);
        contents.iter_mut().for_each(|(_, view)| view.left_out_by = Some(by));
        self.write(id, range, &contents);
    }
}

/// The conflicts whose work has usually not ended by `after`.
pub fn racing(conflicts: &[Conflict], after: &Clock) -> Vec<Conflict> {
    conflicts.iter().filter(|conflict| !after.has_seen(conflict.with)).cloned().collect()
}

/// The model's memory as one launch sees it.
pub struct Recipes<'a> {
    memory: &'a mut ModelMemory,
    /// What has ended before the launch.
    after: &'a Clock,
    /// Of each allocation that it has touched.
    snapshots: HashMap<AllocationId, Snapshot>,
    evaluations_left: usize,
    /// A GPU would have the same value in every defined byte so far.
    pub is_exact: bool,
}

impl<'a> Recipes<'a> {
    pub fn new(memory: &'a mut ModelMemory, after: &'a Clock) -> Self {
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
