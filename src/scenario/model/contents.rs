//! What memory holds, as recipes over ranges. Bytes are only worked out where a step looks, and then exactly.
//! It knows nothing of spaces, streams or mistakes.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::rc::Rc;

use rangemap::RangeMap;

use super::scope::PointerValue;
use crate::array::{DType, Element, Scalar, with_element};
use crate::emulator::{Bytes, Mark};
use crate::rules::{AllocationId, Base, Place, Site, intersection};
use crate::scenario::limits::MODEL_WORK;

const CHUNK_BYTES: i64 = 256;
/// A chunk costs about as much time and memory as this many ranges.
const CHUNK_WORK: u64 = 4;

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
    /// Never written since the allocation `origin` was made. `residue` is what was probably there before.
    Uninitialized {
        origin: AllocationId,
        residue: Snapshot,
        /// If a kernel stored it here, the number of the undefined value that it was computed from.
        loaded_by: Option<usize>,
    },
    /// As an emulated kernel left it.
    Image {
        image: Rc<Bytes>,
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

pub type Byte = (u8, Certainty);
const UNKNOWN: Byte = (0, Certainty::Unknown);

#[derive(Default)]
pub struct Store {
    recipes: Vec<Recipe>,
    chunks: HashMap<(usize, i64), Vec<Byte>>,
    /// Ranges copied and chunks worked out so far.
    pub work: u64,
    /// Since unused ones were last dropped. One that several recipes share counts for each.
    pub new_image_bytes: usize,
}

impl Store {
    /// `bytes` of a new recipe.
    pub fn make(&mut self, recipe: Recipe, bytes: i64) -> Snapshot {
        if let Recipe::Image { image, .. } = &recipe {
            self.new_image_bytes += image.data.len();
        }
        self.recipes.push(recipe);
        let view = View { recipe: self.recipes.len() - 1, shift: 0, left_out_by: None };
        if bytes > 0 { vec![(0..bytes, view)] } else { Vec::new() }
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

    /// The undefined value of a kernel's that byte `at` was computed from.
    pub fn loaded_by(&self, snapshot: &Snapshot, at: i64) -> Option<usize> {
        let (_, view) = snapshot.iter().find(|(part, _)| part.contains(&at))?;
        if let Recipe::Uninitialized { loaded_by, .. } = self.recipe(view) { *loaded_by } else { None }
    }

    pub fn recipe(&self, view: &View) -> &Recipe {
        &self.recipes[view.recipe]
    }

    pub fn forget_worked_out(&mut self) {
        self.chunks.clear();
    }

    /// Empties the images that none of `views` leads to.
    pub fn drop_images_but_for(&mut self, views: impl Iterator<Item = View>) {
        let (mut wanted, mut used) = (Vec::from_iter(views.map(|view| view.recipe)), HashSet::new());
        while let Some(recipe) = wanted.pop() {
            if used.insert(recipe) {
                wanted.extend(self.recipes[recipe].inputs().flatten().map(|(_, view)| view.recipe));
            }
        }
        for (_, recipe) in self.recipes.iter_mut().enumerate().filter(|(index, _)| !used.contains(index)) {
            if let Recipe::Image { image, .. } = recipe {
                *image = Rc::default();
            }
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
        let bytes = self.bytes(snapshot, &(0..(len * dtype.size()) as i64));
        bytes.chunks_exact(dtype.size() as usize).map(|bytes| element(bytes, dtype)).collect()
    }

    pub fn bytes(&mut self, snapshot: &Snapshot, range: &Range<i64>) -> Vec<Byte> {
        // A stack of our own, since a chain of recipes can be as long as the scenario.
        let mut wanted = self.missing_chunks(snapshot, range);
        while let Some(&(recipe, chunk)) = wanted.last().filter(|_| self.work <= MODEL_WORK.most) {
            let bytes = chunk * CHUNK_BYTES..(chunk + 1) * CHUNK_BYTES;
            let missing: Vec<_> =
                self.recipes[recipe].inputs().flat_map(|input| self.missing_chunks(input, &bytes)).collect();
            self.work += missing.len() as u64 / 2;
            if missing.is_empty() {
                wanted.pop();
                if !self.chunks.contains_key(&(recipe, chunk)) {
                    self.chunks.insert((recipe, chunk), self.work_out(recipe, &bytes));
                    self.work += CHUNK_WORK;
                }
            }
            wanted.extend(missing);
        }
        self.gather(snapshot, range)
    }

    fn missing_chunks(&self, snapshot: &Snapshot, range: &Range<i64>) -> Vec<(usize, i64)> {
        let chunks = slice(snapshot, range).into_iter().flat_map(|(part, View { recipe, shift, .. })| {
            ((part.start + shift) / CHUNK_BYTES..=(part.end - 1 + shift) / CHUNK_BYTES)
                .map(move |chunk| (recipe, chunk))
        });
        chunks.filter(|key| !self.chunks.contains_key(key)).collect()
    }

    fn gather(&self, snapshot: &Snapshot, range: &Range<i64>) -> Vec<Byte> {
        let mut bytes = vec![UNKNOWN; (range.end - range.start) as usize];
        for (mut part, View { recipe, shift, .. }) in slice(snapshot, range) {
            while !part.is_empty() {
                let (chunk, from) = ((part.start + shift) / CHUNK_BYTES, (part.start + shift) % CHUNK_BYTES);
                let count = (CHUNK_BYTES - from).min(part.end - part.start);
                if let Some(chunk) = self.chunks.get(&(recipe, chunk)) {
                    bytes[part.start as usize..][..count as usize]
                        .copy_from_slice(&chunk[from as usize..][..count as usize]);
                }
                part.start += count;
            }
        }
        bytes
    }

    fn work_out(&self, recipe: usize, range: &Range<i64>) -> Vec<Byte> {
        let elements = |input: &Snapshot, dtype: DType| -> Vec<(Scalar, Certainty)> {
            self.gather(input, range).chunks_exact(dtype.size() as usize).map(|bytes| element(bytes, dtype)).collect()
        };
        match &self.recipes[recipe] {
            Recipe::Uninitialized { residue: usual, .. } | Recipe::Typical(usual) => self
                .gather(usual, range)
                .into_iter()
                .map(|(byte, certainty)| (byte, weaker(certainty, Certainty::Typical)))
                .collect(),
            Recipe::Image { image, is_exact } => {
                let certainty = if *is_exact { Certainty::Known } else { Certainty::Approximate };
                let byte = |at: usize| match image.data.get(at) {
                    Some(&byte) if image.marks(at..at + 1).iter().all(|mark| *mark == Mark::DEFINED) => {
                        (byte, certainty)
                    }
                    _ => UNKNOWN,
                };
                range.clone().map(|at| byte(at as usize)).collect()
            }
            Recipe::Bytes(bytes) => {
                range.clone().map(|at| (bytes[at as usize % bytes.len()], Certainty::Known)).collect()
            }
            Recipe::Pointers(list) => {
                let byte = |at: usize| match list[at / 8 % list.len()].place {
                    Place { base: Base::Null, offset } => (offset.to_le_bytes()[at % 8], Certainty::Known),
                    _ => UNKNOWN,
                };
                range.clone().map(|at| byte(at as usize)).collect()
            }
            Recipe::Iota { start, step } => {
                let indices = range.start as u64 / start.dtype.size()..range.end as u64 / start.dtype.size();
                computed(indices.map(|index| {
                    (affine(Scalar::from_index(start.dtype, index), *step, Some(*start)), Certainty::Known)
                }))
            }
            Recipe::Scale { input, factor, addend } => computed(
                elements(input, factor.dtype)
                    .into_iter()
                    .map(|(value, certainty)| (affine(value, *factor, *addend), certainty)),
            ),
            Recipe::Multiply { dtype, input, by } => {
                let pairs = elements(input, *dtype).into_iter().zip(elements(by, *dtype));
                computed(pairs.map(|(a, b)| (affine(a.0, b.0, None), weaker(a.1, b.1))))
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

fn affine(value: Scalar, factor: Scalar, addend: Option<Scalar>) -> Scalar {
    with_element!(value.dtype, T => {
        let product = value.get::<T>().times(factor.get());
        Scalar::new(addend.map_or(product, |addend| product.plus(addend.get())))
    })
}

fn element(bytes: &[Byte], dtype: DType) -> (Scalar, Certainty) {
    let value = Scalar { dtype, bits: bytes.iter().rev().fold(0, |bits, byte| bits << 8 | u64::from(byte.0)) };
    let certainty = bytes.iter().fold(Certainty::Known, |so_far, byte| match byte.1 {
        Certainty::Nan(of) if of == dtype && bytes.iter().all(|other| other.1 == byte.1) && value.is_nan() => so_far,
        other => weaker(so_far, other),
    });
    (value, certainty)
}

fn computed(elements: impl Iterator<Item = (Scalar, Certainty)>) -> Vec<Byte> {
    let mut bytes = Vec::with_capacity(CHUNK_BYTES as usize);
    for (value, certainty) in elements {
        let size = value.dtype.size() as usize;
        let (bits, certainty) = match certainty {
            // The GPU's usual NaN has every bit set but the sign.
            Certainty::Known if value.is_nan() => (u64::MAX >> (65 - 8 * size), Certainty::Nan(value.dtype)),
            _ => (value.bits, certainty),
        };
        bytes.extend(bits.to_le_bytes()[..size].iter().map(|&byte| (byte, certainty)));
    }
    bytes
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
