//! Rehearses a few blocks of a launch, to see what the launch itself cannot show. A rehearsal leaves no store behind.
//!
//! - The optimiser keeps local variables in registers, and takes an overrun of one, or a read of an unset one, for a
//!   thing that never happens. So the first and the last block are also run from code that was compiled with `-G`.
//! - To test every product would slow every kernel, and an index is largest in the last block. So only that is tested.
//! - A grid that is too small does nothing wrong. So the blocks that it lacks are run, to see if they would have work.
//!
//! Each is done for a kernel's first few shapes, so that a loop of launches pays for just one.

use std::ops::Range;
use std::sync::Arc;

use super::{memory, report};
use crate::device::Launch;
use crate::emulator::program::Special;
use crate::emulator::{
    self, EmulatorBudget, Extent, KernelMistake, Mark, Memory, Program, Run, Scrutiny, Slices, Touch, Wrap,
};
use crate::explain::{ShortGrid, Unusual};
use crate::program::state::{Probed, Runtime};
use crate::rules::{AllocationId, Shape, Site};

const MAX_SHAPES: usize = 4;
/// For one rehearsal, and for one of a kernel that is known to load an unset variable.
const INSTRUCTIONS: u64 = 100_000;
const INSTRUCTIONS_OF_SUSPECT: u64 = 20_000_000;
/// For all the later launches of such a kernel, whose results may replace those of the first.
const INSTRUCTIONS_OF_LATER: u64 = 2_000_000;
/// For all of a program's together.
const MAX_INSTRUCTIONS: u64 = 200_000_000;
const MAX_BLOCKS_ALONG_AXIS: [u32; 3] = [1 << 22, 65_535, 65_535];

/// Counts the launch among those that are probed, if it has a shape that is new and there is room for one.
pub fn admit(runtime: &mut Runtime, launch: &Launch) -> bool {
    if launch.is_of_library || launch.is_cooperative {
        return false;
    }
    let shapes = &mut probed(runtime, launch).shapes;
    let is_new = shapes.len() < MAX_SHAPES && !shapes.contains(&launch.shape);
    shapes.extend(is_new.then_some(launch.shape));
    is_new && launch.program.can_rehearse()
}

pub fn probed<'r>(runtime: &'r mut Runtime, launch: &Launch) -> &'r mut Probed {
    runtime
        .suspects
        .probed
        .entry((Arc::as_ptr(&launch.program).addr(), launch.program.kernel(&launch.symbol)))
        .or_default()
}

fn rehearse(runtime: &mut Runtime, program: &Program, launch: emulator::Launch, instructions: u64) -> Run {
    let instructions = instructions.min(MAX_INSTRUCTIONS - runtime.suspects.probed_instructions);
    let mut budget = EmulatorBudget { instructions, threads: 1, ..runtime.budget };
    let (memory, cuda, mut host) = memory::split(runtime);
    let run = memory.launch(cuda, &mut host, program, &launch, None, &mut budget);
    runtime.suspects.probed_instructions += instructions - budget.instructions;
    run
}

/// Notes the products of an index that wrap, and gives a hint for each.
pub fn find_wraps(runtime: &mut Runtime, command: &Launch, launch: &emulator::Launch) {
    let last = [launch.shape.blocks() - 1];
    let launch = emulator::Launch { extent: Extent::Rehearsal(&last), scrutiny: Scrutiny::Products, ..launch.clone() };
    let mut wraps: Vec<(Wrap, Vec<usize>)> = Vec::new();
    for wrap in rehearse(runtime, &command.program, launch, INSTRUCTIONS).wraps {
        let accesses =
            Slices::around(&command.program, wrap.instruction).indexed_by(wrap.instruction, wrap.fits_unsigned);
        if let Some(accesses) =
            accesses.filter(|_| wrap.line != 0 && !command.program.library_lines.contains(&wrap.line))
        {
            wraps.push((wrap, accesses));
        }
    }
    for &(wrap, _) in &wraps {
        report::hint(runtime, Site::at_line(wrap.line), &Unusual::IndexOverflow { wrap, shape: command.shape });
    }
    probed(runtime, command).wraps.extend(wraps.into_iter().map(|(wrap, accesses)| (command.shape, wrap, accesses)));
}

/// A rehearsal of the unoptimised code, if that meets a mistake of a local variable, or loads an unset one.
pub fn follow_locals(
    runtime: &mut Runtime,
    command: &Launch,
    unoptimised: &Program,
    launch: &emulator::Launch,
    is_first: bool,
) -> Option<Run> {
    let later_instructions = std::mem::take(&mut probed(runtime, command).later_instructions);
    let mut run_on = |blocks: &[u64], instructions| {
        let (extent, scrutiny) = (Extent::Rehearsal(blocks), Scrutiny::Locals);
        let launch = emulator::Launch { extent, scrutiny, stack_bytes: None, ..launch.clone() };
        let mut run = rehearse(runtime, unoptimised, launch, instructions);
        // This code names all its variables, so one with no name is in a frame that has ended, and is no overrun.
        let is_unnamed = |touch: &Touch| matches!(touch.memory, Memory::Local { variable: None, .. });
        run.found.retain(|found| !found.mistake.touch().is_some_and(is_unnamed));
        run
    };
    let blocks = launch.shape.blocks();
    let ends = &[0, blocks - 1][..blocks.min(2) as usize];
    let mut run = run_on(ends, if is_first { INSTRUCTIONS } else { later_instructions });
    if run.found.iter().any(|found| found.mistake.is_of_local()) {
        return Some(run);
    } else if !run.undefined.iter().any(|value| value.mistake.is_of_local()) {
        return None;
    } else if !is_first {
        probed(runtime, command).later_instructions =
            later_instructions.saturating_sub(run.progress.instructions.max(1));
        return Some(run);
    }
    // It is a mistake only where the value ends up being used, which may be in any block's results.
    if run.stop.is_some() {
        run = run_on(ends, INSTRUCTIONS_OF_SUSPECT);
    }
    let for_all = (run.progress.instructions / ends.len() as u64).max(1).saturating_mul(blocks);
    if blocks > 2 && run.stop.is_none() && for_all < INSTRUCTIONS_OF_SUSPECT / 2 {
        run = Some(run_on(&Vec::from_iter(0..blocks), INSTRUCTIONS_OF_SUSPECT))
            .filter(|all| all.stop.is_none())
            .unwrap_or(run);
    }
    probed(runtime, command).later_instructions = INSTRUCTIONS_OF_LATER;
    Some(run)
}

/// Adds to the launch what the unoptimised code showed of local variables.
pub fn add_locals(run: &mut Run, locals: Run, shape: Shape) {
    let detached = |found: emulator::Found| emulator::Found { instruction: None, ..found };
    let found = Vec::from_iter(locals.found.into_iter().filter(|found| found.mistake.is_of_local()).map(detached));
    if !found.is_empty() {
        // The optimiser may have put a trap in the place of the mistake, and does not know the variable's name.
        let is_same = |own: &emulator::Found| {
            let is_rehearsed = [[0; 3], shape.grid.map(|blocks| blocks - 1)].contains(&own.thread.block);
            (own.mistake.is_of_local() || own.mistake == KernelMistake::Trap)
                && (is_rehearsed || found.iter().any(|it| it.line == own.line))
        };
        run.found.retain(|own| !is_same(own));
        run.found.splice(0..0, found);
    }
    let mut marks = Vec::new();
    for value in locals.undefined {
        marks.push(value.mistake.is_of_local().then(|| Mark::from_value(run.undefined.len())));
        run.undefined.extend(value.mistake.is_of_local().then(|| detached(value)));
    }
    // One that was cut short may have been about to overwrite them.
    for stored in locals.touched.into_iter().filter(|_| locals.stop.is_none()) {
        let Some(own) = run.touched.iter_mut().find(|own| own.id == stored.id) else { continue };
        own.undefined
            .extend(stored.undefined.into_iter().filter_map(|(bytes, mark)| Some((bytes, marks[mark.value()?]?))));
        own.undefined.sort_by_key(|(bytes, _)| bytes.start);
    }
}

/// The bytes that blocks beyond a launch's grid would be the first to store to, or else to load.
pub struct Work {
    allocation: AllocationId,
    /// The first and the last of them, and the first byte that the launch did reach.
    pub first: Range<usize>,
    pub last: Range<usize>,
    pub done_at: usize,
    /// If not, they would only read, and perhaps add to a sum.
    pub is_store: bool,
}

/// `None` unless further blocks would have work, and the kernel's own tests would end that before any mistake.
pub fn look_beyond(
    runtime: &mut Runtime,
    command: &Launch,
    launch: &emulator::Launch,
    run: &Run,
) -> Option<(ShortGrid, Work)> {
    let program = &command.program;
    let code = Slices::of_kernel(program, &command.symbol)?;
    let is_partly_used = |it: &emulator::Touched| {
        let whole = 0..runtime.cuda.allocations[it.id].bytes as usize;
        [&it.written, &it.read].iter().any(|bytes| !bytes.is_empty() && bytes.gaps(whole.clone()).next().is_some())
    };
    // One that shares its work out by the grid's size does all of it with any.
    let adapts = (0..3).any(|axis| code.reads(Special::GridSize(axis)));
    if adapts || !run.is_complete() || !run.found.is_empty() || !run.touched.iter().any(is_partly_used) {
        return None;
    }
    let (mut needed, mut beyond) = (launch.shape.grid, None);
    for axis in (0..3).filter(|&axis| code.reads(Special::Block(axis))) {
        let mut try_along = |block: u32| {
            let grid = std::array::from_fn(|it| if it == axis { block + 1 } else { 1 });
            try_last_block(runtime, program, launch, run, grid)
        };
        let Further::Busy(first) = try_along(needed[axis]) else { continue };
        // The first block with no work lies after `busy`, and not after `idle`.
        let (mut busy, mut idle, mut step) = (needed[axis], None, 1);
        while idle != Some(busy + 1) {
            let block = idle.map_or(busy + step, |idle| busy.midpoint(idle));
            match try_along(block) {
                Further::Busy(_) => (busy, step) = (block, 2 * step),
                Further::Idle => idle = Some(block),
                Further::Unknown => return None,
            }
        }
        needed[axis] = busy + 1;
        beyond.get_or_insert(first);
    }
    let mut work = beyond?;
    if let Further::Busy(corner) = try_last_block(runtime, program, launch, run, needed)
        && (corner.allocation, corner.is_store) == (work.allocation, work.is_store)
    {
        work.last = corner.last;
    }
    let (allocation, first_byte) = (work.allocation, work.first.start as u64);
    Some((ShortGrid { shape: launch.shape, needed, allocation, first_byte }, work))
}

/// What a block beyond the grid does.
enum Further {
    Busy(Work),
    Idle,
    /// It goes wrong, rests on values that nobody has given, or lies past any grid.
    Unknown,
}

fn try_last_block(
    runtime: &mut Runtime,
    program: &Program,
    launch: &emulator::Launch,
    run: &Run,
    grid: [u32; 3],
) -> Further {
    if (0..3).any(|axis| grid[axis] > MAX_BLOCKS_ALONG_AXIS[axis]) {
        return Further::Unknown;
    }
    let shape = Shape { grid, ..launch.shape };
    let blocks = [shape.blocks() - 1];
    let launch = emulator::Launch { shape, extent: Extent::Rehearsal(&blocks), ..launch.clone() };
    let further = rehearse(runtime, program, launch, 10 * INSTRUCTIONS);
    if !further.is_complete() || !further.found.is_empty() || !further.undefined.is_empty() {
        return Further::Unknown;
    }
    let new_bytes = |is_store: bool| {
        further.touched.iter().filter(|touched| !touched.is_only_atomic).find_map(|touched| {
            let own = run.touched.iter().find(|own| own.id == touched.id)?;
            let (theirs, own) = if is_store { (&touched.written, &own.written) } else { (&touched.read, &own.read) };
            let mut bytes = theirs.clone();
            bytes.remove_all(own);
            let (first, last, done_at) = (bytes.ranges().next()?, bytes.ranges().last()?, own.ranges().next()?.start);
            Some(Work { allocation: touched.id, first, last, done_at, is_store })
        })
    };
    new_bytes(true).or_else(|| new_bytes(false)).map_or(Further::Idle, Further::Busy)
}
