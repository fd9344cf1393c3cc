//! One attempt at a launch on the card: lays out its plan and its cells, runs it, and reads what it has left.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use bytemuck::Zeroable;

use super::layout::{self, BLOCK_BYTES, MAX_ARRAYS, MAX_BLOCKS, MAX_LISTED, Mask, Plan, Results, flag, kind, page};
use super::rewrite::{Facts, Unfit, rewrite};
use crate::backend;
use crate::backend::card::{Card, CardMemory, Grid, ModuleId};
use crate::emulator::program::DYNAMIC_SHARED;
use crate::emulator::{Launch, PAGE_BYTES, Program, Touched, Window};
use crate::rules::{AllocationId, ByteSet};

/// The logarithm of the widest access.
const MAX_SHIFT: u32 = 4;
const SUM_UP_THREADS: u32 = 256;

/// A kernel with its hooks, on the card.
pub struct Kernel {
    card: Arc<dyn Card>,
    module: ModuleId,
    plan_address: u64,
    pub facts: Facts,
    /// Of its shared variables, and then of its arguments, as its launches so far have needed.
    details: Vec<Detail>,
}

/// How closely an array is followed. It starts coarse, and is refined as launches ask.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Detail {
    pub is_changed: bool,
    /// The logarithm of the bytes that a cell stands for.
    shift: u32,
}

pub struct Array<'a> {
    pub id: AllocationId,
    /// Its address in the emulator, and that of its bytes on the card.
    pub start: u64,
    pub data: u64,
    pub bytes: u64,
    pub detail: Detail,
    pub is_constant: bool,
    /// If loads are to be held against them.
    pub undefined: Option<&'a ByteSet>,
}

pub struct Attempt<'a> {
    pub program: &'a Program,
    pub launch: &'a Launch<'a>,
    pub arrays: Vec<Array<'a>>,
    /// For one block.
    pub patience: Duration,
}

pub struct Outcome {
    /// What each array should have had. If any differs, or a miss is in another array, all else here is void.
    pub details: Vec<Detail>,
    pub needs_more: bool,
    /// Some of the addresses that were in no array.
    pub misses: Vec<u64>,
    pub suspects: Option<Suspects>,
    /// Of the arrays that were, in their order.
    pub touched: Vec<Touched>,
}

pub struct Suspects {
    /// In order.
    pub blocks: Vec<u64>,
    /// They are all the suspect ones, and none conflicts with another block.
    pub are_all: bool,
    /// Some access was not made.
    pub has_refused: bool,
    /// Some threads did not run to their end.
    pub has_halted: bool,
    pub has_timed_out: bool,
}

/// Gives out the parts of one piece of memory.
#[derive(Default)]
struct Parts {
    bytes: u64,
}

impl From<backend::Error> for Unfit {
    fn from(error: backend::Error) -> Self {
        match error {
            backend::Error::OutOfMemory => {
                Self("the GPU has too little memory free for its arrays and their checks".into())
            }
            backend::Error::Absent(_) => Self("the driver finds no GPU".into()),
            other => Self(format!("the GPU failed ({other})")),
        }
    }
}

impl Default for Detail {
    fn default() -> Self {
        Self { is_changed: false, shift: MAX_SHIFT }
    }
}

impl Detail {
    fn with(self, needs: u32) -> Self {
        let is_changed = self.is_changed || needs & layout::NEEDS_CHANGING != 0;
        Self { is_changed, shift: self.shift.min(needs.trailing_zeros()) }
    }

    fn cells(self, bytes: u64) -> u64 {
        bytes.div_ceil(1 << self.shift)
    }
}

impl Parts {
    fn take(&mut self, bytes: u64) -> u64 {
        let start = self.bytes;
        self.bytes += bytes.next_multiple_of(16);
        start
    }
}

impl Kernel {
    /// For blocks of up to `max_threads`.
    pub fn load(card: &Arc<dyn Card>, program: &Program, name: &str, max_threads: u64) -> Result<Self, Unfit> {
        let (ptx, facts) = rewrite(program, name, max_threads)?;
        let module = card.load(&ptx)?;
        let (plan_address, details) = (card.variable(module, "gpumem_plan")?, facts.shared.len() + 1);
        Ok(Self { card: Arc::clone(card), module, plan_address, facts, details: vec![Detail::default(); details] })
    }

    /// The launch stores into the arrays that are changed, whatever the outcome.
    pub fn run(&mut self, attempt: &Attempt) -> Result<Outcome, Unfit> {
        let (Attempt { program, launch, arrays, .. }, card) = (attempt, Arc::clone(&self.card));
        if launch.shape.blocks() > MAX_BLOCKS || arrays.len() >= MAX_ARRAYS / 2 {
            return Err(Unfit("it has too many blocks or arrays".into()));
        }
        let mut arguments = launch.arguments.clone();
        arguments.resize(program.parameters(launch.kernel).and_then(<[_]>::last).map_or(0, |it| it.end() as usize), 0);
        let pointed_at = if self.facts.points_at_arguments { &arguments[..] } else { &[] };

        // All that must start as zeros comes first, and of that what is fetched afterwards.
        let mut parts = Parts::default();
        parts.take(size_of::<Results>() as u64);
        let pages = Vec::from_iter(arrays.iter().map(|array| parts.take(4 * array.pages())));
        let fetched_bytes = parts.bytes;
        let cells = Vec::from_iter(arrays.iter().map(|array| parts.take(array.cell_bytes())));
        let (argument_cells, zeroed_bytes) = (parts.take(pointed_at.len() as u64), parts.bytes);
        let argument_data = parts.take(pointed_at.len() as u64);
        let bitmaps = Vec::from_iter(arrays.iter().map(|array| array.undefined.map(|it| bitmap(it, array.bytes))));
        let undefined = Vec::from_iter(bitmaps.iter().map(|it| it.as_ref().map(|it| parts.take(8 * it.len() as u64))));
        let masks = parts.take(arrays.iter().map(Array::pages).sum::<u64>() * 2 * size_of::<Mask>() as u64);
        let scratch = CardMemory::new(&card, parts.bytes)?;
        let base = scratch.address;
        card.fill(base, 0, zeroed_bytes)?;

        let mut table = vec![layout::Array::zeroed(); (2 * arrays.len() + 2).next_power_of_two()];
        let mut slots = Vec::new();
        for (index, array) in arrays.iter().enumerate() {
            let undefined = undefined[index].map_or(0, |offset| base + offset);
            bitmaps[index].iter().try_for_each(|bits| card.upload(undefined, bytemuck::cast_slice(bits)))?;
            let Array { start, bytes, data, detail: Detail { shift, .. }, .. } = *array;
            let (cells, kind) = (base + cells[index], array.kind());
            slots.push(insert(&mut table, layout::Array { start, bytes, data, cells, undefined, shift, kind }));
        }
        let mut argument_slot = None;
        if !pointed_at.is_empty() {
            let (start, bytes, data) = (Window::Parameters.address(0), pointed_at.len() as u64, base + argument_data);
            let (cells, shift) = (base + argument_cells, self.details[self.facts.shared.len()].shift);
            let array = layout::Array { start, bytes, data, cells, undefined: 0, shift, kind: kind::CONSTANT };
            argument_slot = Some(insert(&mut table, array));
            card.upload(data, pointed_at)?;
        }
        let (mut plan, shared_bytes) = self.plan_shared_memory(attempt)?;
        (plan.results, plan.last_array) = (base, table.len() as u32 - 1);
        card.upload(self.plan_address, &[bytemuck::bytes_of(&plan), bytemuck::cast_slice(&table)].concat())?;

        let grid = Grid { blocks: launch.shape.grid, threads: launch.shape.block, dynamic_shared_bytes: shared_bytes };
        card.launch(self.module, launch.kernel, grid, &arguments)?;
        for (index, array) in arrays.iter().enumerate() {
            let blocks = [array.pages().div_ceil(u64::from(SUM_UP_THREADS / 32)) as u32, 1, 1];
            let arguments = [base + pages[index], base + masks, slots[index] as u64];
            let grid = Grid { blocks, threads: [SUM_UP_THREADS, 1, 1], dynamic_shared_bytes: 0 };
            card.launch(self.module, "gpumem_sum_up", grid, &bytemuck::bytes_of(&arguments)[..20])?;
        }
        let mut fetched = vec![0_u64; fetched_bytes as usize / 8];
        card.download(bytemuck::cast_slice_mut(&mut fetched), base)?;
        let results: &Results = bytemuck::from_bytes(&bytemuck::cast_slice(&fetched)[..size_of::<Results>()]);

        let argument_needs = argument_slot.map_or(0, |slot| results.needs[slot]);
        let own_needs = results.shared_needs[..self.facts.shared.len()].iter().chain([&argument_needs]);
        self.details.iter_mut().zip(own_needs).for_each(|(detail, &needs)| *detail = detail.with(needs));
        let mut outcome = Outcome {
            details: arrays.iter().zip(slots).map(|(array, slot)| array.detail.with(results.needs[slot])).collect(),
            needs_more: results.flags & flag::NEEDS_MORE != 0,
            misses: results.misses.into_iter().filter(|&address| address != 0).collect(),
            suspects: suspects(results),
            touched: Vec::new(),
        };
        if !outcome.needs_more {
            let mut all_masks = vec![Mask::zeroed(); results.masks as usize];
            if !all_masks.is_empty() {
                card.download(bytemuck::cast_slice_mut(&mut all_masks), base + masks)?;
            }
            let words: &[u32] = bytemuck::cast_slice(&fetched);
            let words_of = |index: usize| &words[pages[index] as usize / 4..][..arrays[index].pages() as usize];
            let each =
                arrays.iter().enumerate().filter_map(|(index, array)| array.touched(words_of(index), &all_masks));
            outcome.touched = each.collect();
        }
        Ok(outcome)
    }

    /// A plan with nothing of global memory in it yet, and all the shared memory that a block then takes.
    fn plan_shared_memory(&self, Attempt { program, launch, patience, .. }: &Attempt) -> Result<(Plan, u32), Unfit> {
        let bytes_of = |&variable: &usize| match variable {
            DYNAMIC_SHARED => launch.shape.dynamic_shared_bytes,
            _ => program.shared[variable].bytes.min(u32::MAX.into()),
        };
        let (mut plan, mut parts) = (Plan::zeroed(), Parts::default());
        parts.take(BLOCK_BYTES);
        parts.take(if self.facts.has_meetings { 8 * launch.shape.block_threads() } else { 0 });
        for ((array, bytes), detail) in
            plan.shared.iter_mut().zip(self.facts.shared.iter().map(bytes_of)).zip(&self.details)
        {
            (array.bytes, array.shift, array.cells) =
                (bytes as u32, detail.shift, parts.take(4 * detail.cells(bytes)) as u32);
        }
        plan.cleared_shared_bytes = parts.bytes as u32;
        plan.shared.iter_mut().for_each(|array| array.data = parts.take(array.bytes.into()) as u32);
        plan.patience_nanoseconds = patience.as_nanos() as u64;
        (plan.shared_window, plan.shared_window_bits) =
            (Window::Shared.address(0), program.shared_windows.address(0).ilog2());
        match parts.bytes <= self.card.shared_bytes() {
            true => Ok((plan, parts.bytes as u32)),
            false => Err(Unfit("its shared memory leaves no room for the checks".into())),
        }
    }
}

impl Array<'_> {
    fn pages(&self) -> u64 {
        self.bytes.div_ceil(PAGE_BYTES as u64)
    }

    fn cell_bytes(&self) -> u64 {
        self.detail.cells(self.bytes) * if self.kind() == kind::CHANGED { 8 } else { 1 }
    }

    fn kind(&self) -> u32 {
        match (self.is_constant, self.detail.is_changed) {
            (true, _) => kind::CONSTANT,
            (_, true) => kind::CHANGED,
            _ => kind::ONLY_READ,
        }
    }

    /// From a word for each page.
    fn touched(&self, pages: &[u32], masks: &[Mask]) -> Option<Touched> {
        let some = Some(pages.iter().fold(0, |all, word| all | word) >> page::SOME).filter(|&some| some != 0)?;
        let is_partly = |word: &u32, state: u32| word >> page::SOME & !word & state != 0;
        let bytes_that_are = |state: u32| {
            let (mut set, mut start) = (ByteSet::default(), 0);
            let is_whole = |word: &u32| word & state != 0;
            for run in pages.chunk_by(|a, b| is_whole(a) == is_whole(b)) {
                let end = (start + run.len() * PAGE_BYTES).min(self.bytes as usize);
                set.insert(if is_whole(&run[0]) { start..end } else { 0..0 });
                for (at, word) in (start..).step_by(PAGE_BYTES).zip(run) {
                    if is_partly(word, state) {
                        let is_second = state == page::WRITTEN && is_partly(word, page::READ);
                        set.insert_masks(at, &masks[(word >> page::MASKS) as usize + usize::from(is_second)]);
                    }
                }
                start = end;
            }
            set
        };
        Some(Touched {
            read: bytes_that_are(page::READ),
            written: bytes_that_are(page::WRITTEN),
            is_only_atomic: some & page::PLAIN == 0,
            float_sizes: 4 * (some >> page::FLOATS & 3),
            ..Touched::nowhere(self.id)
        })
    }
}

/// Gives its slot.
fn insert(table: &mut [layout::Array], array: layout::Array) -> usize {
    let mut slots = ((array.start >> layout::WINDOW_BITS) as usize..).map(|slot| slot % table.len());
    let slot = slots.find(|&slot| table[slot].bytes == 0).expect("half of the table stays empty");
    table[slot] = array;
    slot
}

fn bitmap(set: &ByteSet, bytes: u64) -> Vec<u64> {
    let mut bits = vec![0; bytes.div_ceil(64) as usize];
    set.write_bits(&mut bits);
    bits
}

fn suspects(results: &Results) -> Option<Suspects> {
    let has = |flag: u32| results.flags & flag != 0;
    let listed = results.blocks.get(..results.listed as usize).filter(|_| results.listed as usize <= MAX_LISTED);
    let pairs = results.examples.as_flattened().iter().filter(|&&pair| pair != 0);
    let mut blocks = BTreeSet::from_iter(pairs.flat_map(|pair| [!pair >> 32, !pair & u64::from(u32::MAX)]));
    blocks.extend(listed.into_iter().flatten().map(|&block| u64::from(block)));
    (!blocks.is_empty()).then(|| Suspects {
        blocks: blocks.into_iter().collect(),
        are_all: listed.is_some() && !has(flag::BETWEEN_BLOCKS),
        has_refused: has(flag::REFUSED),
        has_halted: has(flag::HALTED),
        has_timed_out: has(flag::TIMED_OUT),
    })
}
