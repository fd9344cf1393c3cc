//! What is kept beside the arrays on the card while something works on them, and what it says afterwards of the bytes
//! that were touched. It is all one allocation, so that one download brings most of it back.

use std::ops::Range;
use std::sync::Arc;

use bytemuck::Zeroable;

use super::layout::{self, AREAS, Area, Kind, NEEDS_KIND, PAGES_OF_BLOCK, SOME, mark};
use crate::backend::Result;
use crate::backend::card::{CardMemory, Grid, KernelId, OpenCard};
use crate::emulator::{PAGE_BYTES, Touched};
use crate::rules::{AllocationId, ByteSet};

/// The logarithm of the widest access.
const MAX_SHIFT: u32 = 4;
/// A download's fixed cost is that of about so many bytes.
const TRIP_BYTES: u64 = 64 << 10;

/// A card that is ready for screening.
pub struct Screen {
    pub card: Arc<OpenCard>,
    prepare: KernelId,
    sum_up: KernelId,
}

/// How closely an array is followed. It starts coarse, and is refined as launches ask.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Detail {
    pub(super) kind: Kind,
    /// The logarithm of a granule's bytes.
    pub(super) shift: u32,
}

#[derive(Clone, Copy)]
pub struct Array<'a> {
    pub id: AllocationId,
    /// Its address in the emulator.
    pub start: u64,
    /// The addresses on the card of the bytes that are worked on, and of the untouched ones. If they differ and it has a
    /// shadow, the one is made a copy of the other.
    pub data: u64,
    pub original: u64,
    pub bytes: u64,
    pub detail: Detail,
    /// If not, only its bounds are checked.
    pub has_shadow: bool,
    /// If loads are to be held against them, or it is opaque.
    pub undefined: Option<&'a ByteSet>,
}

pub struct Shadows<'a> {
    screen: &'a Screen,
    arrays: &'a [Array<'a>],
    scratch: CardMemory,
    /// For each array. Those that have no shadow have no bytes.
    areas: Vec<Area>,
    /// So many from the start are downloaded in any case.
    fetched_bytes: u64,
    /// The address of the bytes that the caller asked to have after them all.
    pub tail: u64,
}

/// Pages in a row that have the same byte, and that byte.
type Run = (Range<usize>, u32);

/// Gives out the parts of one piece of memory.
#[derive(Default)]
pub(super) struct Parts {
    pub bytes: u64,
}

impl Screen {
    pub fn new(card: Arc<OpenCard>) -> Result<Self> {
        let module = card.load(include_str!("../../kernels/ptx/pages.ptx"))?;
        Ok(Self { prepare: card.kernel(module, "prepare")?, sum_up: card.kernel(module, "sum_up")?, card })
    }

    /// Runs `work`, which may change the arrays in any way, and finds out what it wrote. They are all opaque.
    pub fn watch(&self, arrays: &[Array], work: impl FnOnce()) -> Result<Vec<Touched>> {
        let shadows = Shadows::new(self, arrays, 0, 0)?;
        self.card.wait()?;
        work();
        self.card.wait()?;
        shadows.touched(&shadows.sum_up()?)
    }

    fn for_each_page(&self, kernel: KernelId, areas: impl Iterator<Item = Area>) -> Result<()> {
        for some in Vec::from_iter(areas.filter(|area| area.bytes > 0)).chunks(AREAS) {
            let (mut given, mut blocks) = ([Area { first_block: u32::MAX, ..Area::zeroed() }; AREAS], 0);
            for (given, area) in given.iter_mut().zip(some) {
                *given = Area { first_block: blocks, ..*area };
                blocks += pages_of(area.bytes).div_ceil(PAGES_OF_BLOCK.into()) as u32;
            }
            let (blocks, threads) = ([blocks, 1, 1], [32 * PAGES_OF_BLOCK, 1, 1]);
            let grid = Grid { blocks, threads, dynamic_shared_bytes: 0, is_cooperative: false };
            self.card.launch(kernel, grid, bytemuck::bytes_of(&given))?;
        }
        Ok(())
    }
}

impl Detail {
    pub const COARSEST: Self = Self { kind: Kind::OnlyRead, shift: MAX_SHIFT };
    pub const OPAQUE: Self = Self { kind: Kind::Opaque, shift: 2 };

    pub fn constant(self) -> Self {
        Self { kind: Kind::Constant, ..self }
    }

    pub fn is_changed(self) -> bool {
        !matches!(self.kind, Kind::OnlyRead | Kind::Constant)
    }

    pub fn is_opaque(self) -> bool {
        self.kind == Kind::Opaque
    }

    /// With what a launch has said that it needs.
    pub fn add(&mut self, needs: u32) {
        self.kind = self.kind.max((needs >> NEEDS_KIND).checked_ilog2().and_then(Kind::from_repr).unwrap_or(self.kind));
        self.shift = self.shift.min(needs.trailing_zeros()).min(if self.is_opaque() { 2 } else { MAX_SHIFT });
    }

    pub(super) fn granules(self, bytes: u64) -> u64 {
        bytes.div_ceil(1 << self.shift)
    }
}

impl Parts {
    pub fn take(&mut self, bytes: u64) -> u64 {
        let start = self.bytes;
        self.bytes += bytes.next_multiple_of(16);
        start
    }
}

impl<'a> Shadows<'a> {
    /// The caller gets `head_bytes` at the start, which begin as zeros and are fetched, and `tail_bytes` at `tail`.
    pub fn new(screen: &'a Screen, arrays: &'a [Array<'a>], head_bytes: u64, tail_bytes: u64) -> Result<Self> {
        let (mut parts, mut areas) = (Parts::default(), vec![Area::zeroed(); arrays.len()]);
        // Offsets, until the allocation is made. Zero is none.
        parts.take(head_bytes.max(1));
        let mut for_each = |parts: &mut Parts, lay_out: &mut dyn FnMut(&Array, &mut Area, &mut Parts)| {
            let shadowed = arrays.iter().zip(&mut areas).filter(|(array, _)| array.has_shadow);
            shadowed.for_each(|(array, area)| lay_out(array, area, parts));
            parts.bytes
        };
        let take_bits = |array: &Array, area: &mut Area, parts: &mut Parts| {
            area.read = parts.take(array.bit_bytes());
            area.written = if array.detail.is_changed() { parts.take(array.bit_bytes()) } else { 0 };
        };
        let fetched_bytes = for_each(&mut parts, &mut |array, area, parts| {
            area.pages = parts.take(pages_of(array.bytes));
            if parts.bytes + 2 * array.bit_bytes() <= TRIP_BYTES / 2 {
                take_bits(array, area, parts);
            }
        });
        let bitmaps_offset = for_each(&mut parts, &mut |array, area, parts| {
            let cell_bytes = if array.detail.kind == Kind::Contested { 8 } else { 1 };
            area.shadow = parts.take(cell_bytes * array.detail.granules(array.bytes));
        });
        let mut bitmaps: Vec<u64> = Vec::new();
        for_each(&mut parts, &mut |array, area, parts| {
            if let Some(undefined) = array.undefined {
                let (start, words) = (bitmaps.len(), array.bytes.div_ceil(128) * 2);
                bitmaps.resize(start + words as usize, 0);
                undefined.write_bits(&mut bitmaps[start..]);
                area.undefined = parts.take(8 * words);
            }
        });
        let tail = for_each(&mut parts, &mut |array, area, parts| {
            if area.read == 0 {
                take_bits(array, area, parts);
            }
        });

        let scratch = CardMemory::new(&screen.card, tail + tail_bytes)?;
        if !bitmaps.is_empty() {
            screen.card.upload(scratch.address + bitmaps_offset, bytemuck::cast_slice(&bitmaps))?;
        }
        for (array, area) in arrays.iter().zip(&mut areas).filter(|(array, _)| array.has_shadow) {
            let Area { shadow, undefined, pages, read, written, .. } = area;
            let places = [shadow, undefined, pages, read, written].into_iter();
            places.filter(|place| **place != 0).for_each(|place| *place += scratch.address);
            let (Array { bytes, data, original, .. }, Detail { kind, shift }) = (*array, array.detail);
            *area = Area { bytes, data, original, shift, kind: kind as u32, ..*area };
        }
        let head = Area { bytes: head_bytes, shadow: scratch.address, ..Area::zeroed() };
        screen.for_each_page(screen.prepare, areas.iter().copied().chain([head]))?;
        Ok(Self { screen, arrays, tail: scratch.address + tail, scratch, areas, fetched_bytes })
    }

    pub fn head(&self) -> u64 {
        self.scratch.address
    }

    /// The arrays as the hooks see them.
    pub fn for_hooks(&self) -> impl Iterator<Item = layout::Array> {
        (0..).zip(self.arrays.iter().zip(&self.areas)).map(|(number, (array, area))| {
            let (Array { start, bytes, data, .. }, Detail { kind, shift }) = (*array, array.detail);
            let undefined = if kind == Kind::Opaque { 0 } else { area.undefined };
            let quick = match kind {
                _ if undefined != 0 || !array.has_shadow => u32::MAX,
                Kind::Constant => shift,
                _ => shift | (kind as u32) << 3,
            };
            let (shadow, quick_bytes, kind) = (area.shadow, bytes >> shift << shift, kind as u32);
            layout::Array { start, bytes, data, shadow, undefined, quick_bytes, quick, shift, kind, number }
        })
    }

    /// Waits for the work, and gives the head with what follows it.
    pub fn sum_up(&self) -> Result<Vec<u64>> {
        self.screen.for_each_page(self.screen.sum_up, self.areas.iter().copied())?;
        self.download(self.head(), self.fetched_bytes)
    }

    /// Of the arrays that were, in their order. `fetched` is what `sum_up` gave.
    pub fn touched(&self, fetched: &[u64]) -> Result<Vec<Touched>> {
        let mut all = Vec::new();
        for (array, area) in self.arrays.iter().zip(&self.areas).filter(|(array, _)| array.has_shadow) {
            let pages: &[u8] = bytemuck::cast_slice(&fetched[(area.pages - self.head()) as usize / 8..]);
            let runs = &runs_in(&pages[..pages_of(array.bytes) as usize]);
            let some = runs.iter().fold(0, |all, (_, page)| all | page) >> SOME;
            if some != 0 {
                all.push(Touched {
                    read: self.bytes_that_are(mark::READ, array, (area.read, runs), fetched)?,
                    written: self.bytes_that_are(mark::WRITTEN, array, (area.written, runs), fetched)?,
                    is_only_atomic: some & mark::PLAIN == 0,
                    float_sizes: 4 * (some >> mark::FLOATS & 3),
                    ..Touched::nowhere(array.id)
                });
            }
        }
        Ok(all)
    }

    /// `bits` is the address of a bit for each granule, which is needed only in the pages that are partly so.
    fn bytes_that_are(
        &self,
        marked: u32,
        array: &Array,
        (bits, runs): (u64, &[Run]),
        fetched: &[u64],
    ) -> Result<ByteSet> {
        let (shift, len, mut set) = (array.detail.shift, array.bytes as usize, ByteSet::default());
        let page_bytes = (PAGE_BYTES as u64 / 8) >> shift;
        let is_partial = |(_, page): &&Run| page >> SOME & !page & marked != 0;
        let mut stretches: Vec<Range<usize>> = Vec::new();
        for (pages, _) in runs.iter().filter(is_partial) {
            match stretches.last_mut() {
                Some(last) if (pages.start - last.end) as u64 * page_bytes <= TRIP_BYTES => last.end = pages.end,
                _ => stretches.push(pages.clone()),
            }
        }
        for Range { start, end } in stretches.iter().cloned() {
            let (address, bytes) = (bits + start as u64 * page_bytes, (end - start) as u64 * page_bytes);
            let words = match fetched.get((address - self.head()) as usize / 8..).filter(|rest| !rest.is_empty()) {
                Some(rest) => rest[..bytes as usize / 8].to_vec(),
                None => self.download(address, bytes)?,
            };
            set.insert_packed(start, shift, words);
        }
        let is_in_stretch =
            |page| stretches.get(stretches.partition_point(|it| it.end <= page)).is_some_and(|it| it.start <= page);
        for (pages, _) in runs.iter().filter(|(pages, page)| page & marked != 0 && !is_in_stretch(pages.start)) {
            set.insert(pages.start * PAGE_BYTES..len.min(pages.end * PAGE_BYTES));
        }
        // The last granule of an opaque array may reach past its end.
        if array.detail.is_opaque() && len % 4 != 0 {
            set.remove(len..len + 4);
        }
        Ok(set)
    }

    fn download(&self, address: u64, bytes: u64) -> Result<Vec<u64>> {
        let mut words = vec![0; bytes as usize / 8];
        self.screen.card.download(bytemuck::cast_slice_mut(&mut words), address).map(|()| words)
    }
}

impl Array<'_> {
    /// Of a bit for each granule, in whole pages.
    fn bit_bytes(&self) -> u64 {
        (pages_of(self.bytes) * PAGE_BYTES as u64 / 8) >> self.detail.shift
    }
}

fn runs_in(pages: &[u8]) -> Vec<Run> {
    let (mut runs, mut start) = (Vec::new(), 0);
    while let Some(&page) = pages.get(start) {
        // Most are long.
        let end = start + 16 * pages[start..].as_chunks().0.iter().take_while(|&&some| some == [page; 16]).count();
        let end = end + pages[end..].iter().take_while(|&&other| other == page).count();
        runs.push((std::mem::replace(&mut start, end)..end, page.into()));
    }
    runs
}

fn pages_of(bytes: u64) -> u64 {
    bytes.div_ceil(PAGE_BYTES as u64)
}
