//! What memory holds, as recipes over ranges. Bytes are only worked out where a step looks, and then exactly.
//! It knows nothing of spaces, streams or mistakes.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use rangemap::RangeMap;

use super::scope::PointerValue;
use crate::array::{DType, Element, Scalar, with_element};
use crate::device::{self, Cause};
use crate::emulator::PAGE_BYTES;
use crate::rules::{AllocationId, Base, Place, Site, intersection};
use crate::scenario::limits::MODEL_WORK;

/// Steps look at few bytes, so their recipes are evaluated in small chunks. Launches use whole pages.
const CHUNK_BYTES: i64 = 256;
/// A chunk costs about as much time and memory as this many ranges.
const CHUNK_WORK: u64 = 4;
/// For one page of a launch, since all are held until it is done.
const MAX_PAGE_EVALUATIONS: usize = 32 << 10;

/// Byte `p` of a map is byte `p + shift` of the recipe.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct View {
    recipe: usize,
    pub shift: i64,
    /// A copy or memset that seems meant to have replaced these bytes.
    pub left_out_by: Option<Site>,
}

/// Gaps are unknown.
pub type Contents = RangeMap<i64, View>;

/// The contents of a range at one moment, counted from the range's start and in order.
pub type Snapshot = Vec<(Range<i64>, View)>;

pub enum Recipe {
    /// Never written since the allocation `origin` was made, or stored there by a kernel that had no value for it.
    Uninitialized {
        origin: AllocationId,
        /// What was probably there before.
        residue: Snapshot,
        cause: Cause,
    },
    /// As an emulated kernel left it.
    Image {
        image: usize,
        /// The byte of the recipe that the image begins at.
        start: usize,
        is_exact: bool,
    },
    /// What hardware usually shows, though CUDA does not promise it.
    Typical(Snapshot),
    /// These bytes, over and over.
    Bytes(Vec<u8>),
    /// These pointers, over and over.
    Pointers(Vec<PointerValue>),
    Iota {
        start: Scalar,
        step: Scalar,
    },
    Scale {
        input: Snapshot,
        factor: Scalar,
        addend: Option<Scalar>,
    },
    Multiply {
        dtype: DType,
        input: Snapshot,
        by: Snapshot,
    },
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Certainty {
    Known,
    /// One of the results that a GPU may rightly give.
    Approximate,
    /// Part of a computed NaN of this dtype, whose other bits differ between machines.
    Nan(DType),
    Typical,
    Unknown,
}

/// Evaluated bytes.
pub struct Values {
    pub bytes: Vec<u8>,
    /// One for each byte, or none if all are known.
    pub certainties: Vec<Certainty>,
}

/// The chunks that have been evaluated, by their recipe and their number.
struct Chunks {
    chunk_bytes: i64,
    evaluated: HashMap<(usize, i64), Values>,
}

#[derive(Default)]
pub struct Store {
    recipes: Vec<Recipe>,
    images: Vec<device::Contents>,
    chunks: Chunks,
    /// Ranges copied and chunks evaluated so far.
    pub work: u64,
    /// Of all images, and of those that were added since unused ones were last dropped.
    pub image_bytes: usize,
    pub new_image_bytes: usize,
}

impl Store {
    /// `bytes` of a new recipe.
    pub fn make(&mut self, recipe: Recipe, bytes: i64) -> Snapshot {
        self.recipes.push(recipe);
        let view = View { recipe: self.recipes.len() - 1, shift: 0, left_out_by: None };
        if bytes > 0 { vec![(0..bytes, view)] } else { Vec::new() }
    }

    pub fn add_image(&mut self, image: device::Contents) -> usize {
        self.image_bytes += image.len();
        self.new_image_bytes += image.len();
        self.images.push(image);
        self.images.len() - 1
    }

    pub fn image(&self, number: usize) -> &device::Contents {
        &self.images[number]
    }

    pub fn typical(&mut self, snapshot: Snapshot, bytes: i64) -> Snapshot {
        self.make(Recipe::Typical(snapshot), bytes)
    }

    pub fn snapshot(&mut self, contents: &Contents, range: &Range<i64>) -> Snapshot {
        let parts = contents.overlapping(range).map(|(part, view)| (part.clone(), *view));
        let snapshot = clip(parts, range);
        self.work += snapshot.len() as u64;
        snapshot
    }

    /// Replaces `range` with `snapshot`.
    pub fn paste(&mut self, contents: &mut Contents, range: &Range<i64>, snapshot: &Snapshot) {
        if !range.is_empty() {
            contents.remove(range.clone());
            contents.extend(moved(slice(snapshot, &(0..range.end - range.start)), range.start));
        }
        self.work += 1 + snapshot.len() as u64;
    }

    /// The parts that were never written, and the allocation that each came from.
    pub fn uninitialized(&self, snapshot: &Snapshot) -> impl Iterator<Item = (Range<i64>, AllocationId)> {
        snapshot.iter().filter_map(|(range, view)| match self.recipes[view.recipe] {
            Recipe::Uninitialized { origin, .. } => Some((range.clone(), origin)),
            _ => None,
        })
    }

    /// Why byte `at` is undefined, if it is.
    pub fn cause_at(&self, snapshot: &Snapshot, at: i64) -> Option<Cause> {
        let (_, view) = snapshot.iter().find(|(part, _)| part.contains(&at))?;
        if let Recipe::Uninitialized { cause, .. } = self.recipe(view) { Some(*cause) } else { None }
    }

    pub fn recipe(&self, view: &View) -> &Recipe {
        &self.recipes[view.recipe]
    }

    /// Empties the images that none of `views` leads to.
    pub fn drop_images_but_for(&mut self, views: impl Iterator<Item = View>) {
        let (mut wanted, mut used) = (Vec::from_iter(views.map(|view| view.recipe)), HashSet::new());
        while let Some(recipe) = wanted.pop() {
            if used.insert(recipe) {
                wanted.extend(self.recipes[recipe].inputs().flatten().map(|(_, view)| view.recipe));
            }
        }
        let image_of =
            |recipe: usize| if let Recipe::Image { image, .. } = self.recipes[recipe] { Some(image) } else { None };
        let used: HashSet<usize> = used.into_iter().filter_map(image_of).collect();
        for (_, image) in self.images.iter_mut().enumerate().filter(|(number, _)| !used.contains(number)) {
            self.image_bytes -= std::mem::take(image).len();
        }
        self.new_image_bytes = 0;
    }

    /// The pointers in `snapshot`; each of a repeated list once.
    pub fn pointers(&self, snapshot: &Snapshot) -> impl Iterator<Item = &PointerValue> {
        snapshot.iter().flat_map(|(range, view)| {
            let list = if let Recipe::Pointers(list) = &self.recipes[view.recipe] { &list[..] } else { &[] };
            let (first, end) = ((range.start + view.shift) / 8, (range.end + view.shift + 7) / 8);
            (first..end).take(list.len()).map(move |index| &list[index as usize % list.len()])
        })
    }

    /// Whether any of the first `bytes` is unknown, or merely typical.
    pub fn has_doubt(&self, snapshot: &Snapshot, bytes: i64) -> bool {
        let sure = snapshot.iter().filter(|(_, view)| !matches!(self.recipes[view.recipe], Recipe::Typical(_)));
        sure.map(|(part, _)| part.end - part.start).sum::<i64>() < bytes
    }

    /// Whether the eight bytes from `at` are surely zeros.
    pub fn is_null(&mut self, snapshot: &Snapshot, at: i64) -> bool {
        let (value, certainty) = self.elements(&slice(snapshot, &(at..at + 8)), DType::U64, 1)[0];
        matches!(certainty, Certainty::Known | Certainty::Approximate) && value.bits == 0
    }

    /// The pointer that was stored, whole, at byte `at`.
    pub fn pointer(&self, snapshot: &Snapshot, at: i64) -> Option<PointerValue> {
        let [(ref part, view)] = slice(snapshot, &(at..at + 8))[..] else { return None };
        match &self.recipes[view.recipe] {
            Recipe::Pointers(list) if *part == (0..8) && view.shift % 8 == 0 => {
                Some(list[view.shift as usize / 8 % list.len()])
            }
            _ => None,
        }
    }

    /// The first `len` elements. It gives up, with unknowns, once `work` passes the limit.
    pub fn elements(&mut self, snapshot: &Snapshot, dtype: DType, len: u64) -> Vec<(Scalar, Certainty)> {
        let (mut chunks, range) = (std::mem::take(&mut self.chunks), 0..(len * dtype.size()) as i64);
        self.work += self.evaluate(&mut chunks, snapshot, &range, MODEL_WORK.most.saturating_sub(self.work));
        let values = chunks.gather(snapshot, &range);
        self.chunks = chunks;
        (0..len as usize).map(|index| values.element(dtype, index)).collect()
    }

    /// For a launch, whose work is not held against the scenario. `None` once it has used up its evaluations.
    pub fn evaluate_page(
        &self,
        snapshot: &Snapshot,
        range: &Range<i64>,
        evaluations_left: &mut usize,
    ) -> Option<Values> {
        let mut chunks = Chunks { chunk_bytes: PAGE_BYTES as i64, evaluated: HashMap::new() };
        let max_work = CHUNK_WORK * (*evaluations_left).min(MAX_PAGE_EVALUATIONS) as u64;
        if self.evaluate(&mut chunks, snapshot, range, max_work) > max_work {
            return None;
        }
        *evaluations_left -= chunks.evaluated.len();
        Some(chunks.gather(snapshot, range))
    }

    /// Adds the chunks that `range` needs, until that has taken more than `max_work`. Gives what it took.
    fn evaluate(&self, chunks: &mut Chunks, snapshot: &Snapshot, range: &Range<i64>, max_work: u64) -> u64 {
        // A stack of our own, since a chain of recipes can be as long as the scenario.
        let (mut wanted, mut work) = (chunks.missing(snapshot, range), 0);
        while work <= max_work
            && let Some(&(recipe, chunk)) = wanted.last()
        {
            let bytes = chunk * chunks.chunk_bytes..(chunk + 1) * chunks.chunk_bytes;
            let missing = Vec::from_iter(self.recipes[recipe].inputs().flat_map(|input| chunks.missing(input, &bytes)));
            work += missing.len() as u64 / 2;
            if missing.is_empty() {
                wanted.pop();
                if !chunks.evaluated.contains_key(&(recipe, chunk)) {
                    chunks.evaluated.insert((recipe, chunk), self.evaluate_chunk(chunks, recipe, &bytes));
                    work += CHUNK_WORK;
                }
            }
            wanted.extend(missing);
        }
        work
    }

    /// `chunks` has its inputs.
    fn evaluate_chunk(&self, chunks: &Chunks, recipe: usize, range: &Range<i64>) -> Values {
        let (first, len) = (range.start as usize, (range.end - range.start) as usize);
        let mut values = Values { bytes: vec![0; len], certainties: Vec::new() };
        match &self.recipes[recipe] {
            Recipe::Uninitialized { residue: usual, .. } | Recipe::Typical(usual) => {
                values = chunks.gather(usual, range);
                values.certainties_mut().iter_mut().for_each(|it| *it = weaker(*it, Certainty::Typical));
            }
            Recipe::Image { image, start, is_exact } => {
                let image = &self.images[*image];
                let there = intersection(range, &(*start as i64..(start + image.len()) as i64));
                let (from, to) =
                    (there.start as usize - start, there.start as usize - first..there.end as usize - first);
                image.read(from, &mut values.bytes[to.clone()]);
                values.set_certainty(to.clone(), if *is_exact { Certainty::Known } else { Certainty::Approximate });
                let undefined = image.undefined.runs(from..from + to.len());
                let undefined = undefined.map(|(run, _)| run.start - from + to.start..run.end - from + to.start);
                for unknown in undefined.chain([0..to.start, to.end..len]) {
                    values.bytes[unknown.clone()].fill(0);
                    values.set_certainty(unknown, Certainty::Unknown);
                }
            }
            Recipe::Bytes(pattern) => repeat(&mut values.bytes, first, pattern.len(), |at| pattern[at]),
            Recipe::Pointers(list) => {
                for at in (0..len).step_by(8) {
                    match list[(first + at) / 8 % list.len()].place {
                        Place { base: Base::Null, offset } => {
                            values.bytes[at..at + 8].copy_from_slice(&offset.to_le_bytes())
                        }
                        _ => values.set_certainty(at..at + 8, Certainty::Unknown),
                    }
                }
            }
            Recipe::Iota { start, step } => with_element!(start.dtype, T => {
                let (start, step, first) = (start.get::<T>(), step.get::<T>(), (first / size_of::<T>()) as u64);
                values.compute::<T>(&[], |index| T::from_index(first + index as u64).times(step).plus(start));
            }),
            Recipe::Scale { input, factor, addend } => with_element!(factor.dtype, T => {
                let (input, factor) = (chunks.gather(input, range), factor.get::<T>());
                match addend.map(Scalar::get::<T>) {
                    Some(addend) => values.compute(&[&input], |index| input.get::<T>(index).times(factor).plus(addend)),
                    None => values.compute(&[&input], |index| input.get::<T>(index).times(factor)),
                }
            }),
            Recipe::Multiply { dtype, input, by } => with_element!(*dtype, T => {
                let (input, by) = (chunks.gather(input, range), chunks.gather(by, range));
                values.compute(&[&input, &by], |index| input.get::<T>(index).times(by.get(index)));
            }),
        }
        values
    }
}

impl Default for Chunks {
    fn default() -> Self {
        Self { chunk_bytes: CHUNK_BYTES, evaluated: HashMap::new() }
    }
}

impl Chunks {
    fn missing(&self, snapshot: &Snapshot, range: &Range<i64>) -> Vec<(usize, i64)> {
        let chunks = slice(snapshot, range).into_iter().flat_map(|(part, View { recipe, shift, .. })| {
            let [first, last] = [part.start, part.end - 1].map(|at| (at + shift) / self.chunk_bytes);
            (first..=last).map(move |chunk| (recipe, chunk))
        });
        chunks.filter(|key| !self.evaluated.contains_key(key)).collect()
    }

    /// What has not been evaluated is unknown.
    fn gather(&self, snapshot: &Snapshot, range: &Range<i64>) -> Values {
        let (len, mut done) = ((range.end - range.start) as usize, 0);
        let mut values = Values { bytes: vec![0; len], certainties: Vec::new() };
        for (mut part, View { recipe, shift, .. }) in slice(snapshot, range) {
            while !part.is_empty() {
                let (chunk, from) = ((part.start + shift) / self.chunk_bytes, (part.start + shift) % self.chunk_bytes);
                let count = (self.chunk_bytes - from).min(part.end - part.start);
                let [from, to] = [from, part.start].map(|start| start as usize..(start + count) as usize);
                if let Some(chunk) = self.evaluated.get(&(recipe, chunk)) {
                    values.set_certainty(done..to.start, Certainty::Unknown);
                    done = to.end;
                    values.bytes[to.clone()].copy_from_slice(&chunk.bytes[from.clone()]);
                    if !chunk.certainties.is_empty() {
                        values.certainties_mut()[to].copy_from_slice(&chunk.certainties[from]);
                    }
                }
                part.start += count;
            }
        }
        values.set_certainty(done..len, Certainty::Unknown);
        values
    }
}

impl Values {
    fn certainties_mut(&mut self) -> &mut [Certainty] {
        self.certainties.resize(self.bytes.len(), Certainty::Known);
        &mut self.certainties
    }

    /// For bytes that are known so far.
    fn set_certainty(&mut self, bytes: Range<usize>, certainty: Certainty) {
        if !bytes.is_empty() && certainty != Certainty::Known {
            self.certainties_mut()[bytes].fill(certainty);
        }
    }

    fn get<T: Element>(&self, index: usize) -> T {
        bytemuck::pod_read_unaligned(&self.bytes[index * size_of::<T>()..][..size_of::<T>()])
    }

    fn element(&self, dtype: DType, index: usize) -> (Scalar, Certainty) {
        let bytes = index * dtype.size() as usize..(index + 1) * dtype.size() as usize;
        let value = Scalar::from_bytes(dtype, &self.bytes[bytes.clone()]);
        let certainties = self.certainties.get(bytes).unwrap_or_default();
        match certainties.iter().all(|it| *it == Certainty::Nan(dtype)) && value.is_nan() {
            true => (value, Certainty::Known),
            false => (value, certainties.iter().copied().fold(Certainty::Known, weaker)),
        }
    }

    /// Sets every element. Each is as certain as that element of the `inputs`.
    fn compute<T: Element>(&mut self, inputs: &[&Self], element: impl Fn(usize) -> T) {
        let (size, mut has_nan) = (size_of::<T>(), false);
        for (index, bytes) in self.bytes.chunks_exact_mut(size).enumerate() {
            let value = element(index);
            has_nan |= value.partial_cmp(&value).is_none();
            bytes.copy_from_slice(bytemuck::bytes_of(&value));
        }
        if !has_nan && inputs.iter().all(|input| input.certainties.is_empty()) {
            return;
        }
        for index in 0..self.bytes.len() / size {
            let bytes = index * size..(index + 1) * size;
            match inputs.iter().map(|input| input.element(T::DTYPE, index).1).fold(Certainty::Known, weaker) {
                Certainty::Known if Scalar::new(self.get::<T>(index)).is_nan() => {
                    // The GPU's usual NaN has every bit set but the sign.
                    self.bytes[bytes.clone()].copy_from_slice(&(u64::MAX >> (65 - 8 * size)).to_le_bytes()[..size]);
                    self.set_certainty(bytes, Certainty::Nan(T::DTYPE));
                }
                certainty => self.set_certainty(bytes, certainty),
            }
        }
    }
}

impl Recipe {
    fn inputs(&self) -> impl Iterator<Item = &Snapshot> {
        let (first, second) = match self {
            Self::Uninitialized { residue: input, .. } | Self::Typical(input) | Self::Scale { input, .. } => {
                (Some(input), None)
            }
            Self::Multiply { input, by, .. } => (Some(input), Some(by)),
            Self::Bytes(_) | Self::Image { .. } | Self::Pointers(_) | Self::Iota { .. } => (None, None),
        };
        first.into_iter().chain(second)
    }
}

/// Whether one step wrote all these `bytes`, and began its work at the first of them.
pub fn was_written_apart(snapshot: &Snapshot, bytes: i64) -> bool {
    matches!(&snapshot[..], [(part, view)] if *part == (0..bytes) && view.shift == 0)
}

/// The part of `snapshot` in `range`, counted from the range's start.
pub fn slice(snapshot: &Snapshot, range: &Range<i64>) -> Snapshot {
    let first = snapshot.partition_point(|(part, _)| part.end <= range.start);
    clip(snapshot[first..].iter().take_while(|(part, _)| part.start < range.end).cloned(), range)
}

fn clip(parts: impl Iterator<Item = (Range<i64>, View)>, range: &Range<i64>) -> Snapshot {
    let inside = parts.map(|(part, view)| (intersection(&part, range), view)).filter(|(part, _)| !part.is_empty());
    moved(inside, -range.start).collect()
}

pub fn moved(parts: impl IntoIterator<Item = (Range<i64>, View)>, by: i64) -> impl Iterator<Item = (Range<i64>, View)> {
    parts.into_iter().map(move |(part, view)| (part.start + by..part.end + by, View { shift: view.shift - by, ..view }))
}

/// Fills `into` with a pattern of `period` bytes, starting `from` bytes into it.
pub fn repeat(into: &mut [u8], from: usize, period: usize, pattern: impl Fn(usize) -> u8) {
    let mut filled = period.min(into.len());
    into[..filled].iter_mut().enumerate().for_each(|(at, byte)| *byte = pattern((from + at) % period));
    while filled < into.len() {
        let count = filled.min(into.len() - filled);
        into.copy_within(..count, filled);
        filled += count;
    }
}

fn weaker(a: Certainty, b: Certainty) -> Certainty {
    match (a, b) {
        (Certainty::Known, Certainty::Known) => Certainty::Known,
        (Certainty::Unknown, _) | (_, Certainty::Unknown) => Certainty::Unknown,
        (Certainty::Known | Certainty::Approximate, Certainty::Known | Certainty::Approximate) => {
            Certainty::Approximate
        }
        _ => Certainty::Typical,
    }
}
