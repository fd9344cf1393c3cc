//! Runs a grid. Blocks go one after another, and more start only while those that are running wait for each other.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Instant;

use super::barrier::pass_complete;
use super::block::{Block, State};
use super::block_order::BlockOrder;
use super::collectives::missing_lanes;
use super::global::Global;
use super::grid::{Grid, unflatten};
use super::launch::{EmulatorBudget, Launch, Progress, Run, Stop};
use super::path::{Path, line_of};
use super::warp::{Turn, take_turn};
use crate::emulator::bytes::Bytes;
use crate::emulator::lanes::{WARP_THREADS, first_lane};
use crate::emulator::log::Key;
use crate::emulator::memory::GlobalMemory;
use crate::emulator::mistake::{Found, KernelMistake, Lapse, Wait};
use crate::emulator::program::{Op, Program};
use crate::emulator::races::Records;
use crate::emulator::traffic::{TrafficByLine, TrafficSpace};
use crate::rules::Context;

/// As on an H100, so that a grid which waits for more blocks than that at once hangs here too.
const MULTIPROCESSORS: u64 = 132;
const MULTIPROCESSOR_THREADS: u64 = 2048;
const MULTIPROCESSOR_BLOCKS: u64 = 32;
/// Blocks that keep polling a flag, though they do other work too, may be waiting for one that has not started.
const POLLING_ROUNDS: u32 = 16;
/// A launch of more instructions than this may meet a deadline, or the end of its user's patience.
const LONG_LAUNCH: u64 = 16_000_000;

/// The heap's allocations are made and freed in `cuda`.
pub fn run<'a>(
    program: &'a Program,
    launch: &'a Launch<'a>,
    cuda: &'a mut Context,
    memory: &'a mut dyn GlobalMemory,
    budget: &'a mut EmulatorBudget,
) -> Run {
    let block_threads = launch.shape.block_threads().next_multiple_of(WARP_THREADS as u64) as u32;
    let kernel = program.kernel(launch.kernel);
    let mut arguments = Bytes::defined(launch.arguments.clone());
    arguments
        .grow_to(kernel.and_then(|it| program.functions[it].parameters.last()).map_or(0, |last| last.end() as usize));
    let mut grid = Grid {
        program,
        launch,
        budget,
        arguments,
        global: Global::new(cuda, memory, &program.constant_variables),
        records: Records::new(launch.shape.blocks(), block_threads),
        started: Vec::new(),
        channels: Default::default(),
        sites: std::iter::repeat_with(|| None).take(program.code.len()).collect(),
        callers_traffic: Default::default(),
        conflicts: Vec::new(),
        log: Default::default(),
        output: Vec::new(),
        assertions: Vec::new(),
        has_async_copy: false,
        stop: None,
        has_dropped_threads: false,
        has_refused_lanes: false,
        is_inexact: false,
        resident_bytes: 0,
        changes: 0,
        is_polling: false,
        clock: Default::default(),
        failed_malloc: None,
        loops: vec![u64::MAX; program.code.len()],
    };
    let mut scheduler = Scheduler { budget_at_start: grid.budget.instructions, ..Scheduler::default() };
    match kernel {
        Some(kernel) => scheduler.run(&mut grid, kernel),
        None => grid.halt(Stop::Unsupported { what: "a kernel that is not in the PTX".into(), line: 0 }),
    }
    let (traffic, progress) = (traffic(&grid), scheduler.progress(&grid));
    let lapses = grid.log.lapses().chain(grid.has_async_copy.then_some(Lapse::AsyncCopy)).collect();
    let (found, undefined) = grid.log.finish();
    let Grid { global, output, assertions, stop, has_dropped_threads, is_inexact, failed_malloc, .. } = grid;
    Run {
        found,
        undefined,
        touched: global.into_touched(),
        traffic,
        output,
        assertions,
        progress,
        lapses,
        stop,
        has_dropped_threads,
        is_inexact,
        failed_malloc,
    }
}

#[derive(Default)]
struct Scheduler {
    running: Vec<Block>,
    spare: Vec<Block>,
    order: BlockOrder,
    has_put_edges_first: bool,
    budget_at_start: u64,
    started: u64,
    polling_rounds: u32,
    /// Rounds in a row in which all that happened was spinning.
    stuck_rounds: u64,
    last_fingerprint: Option<u64>,
}

impl Scheduler {
    fn run(&mut self, grid: &mut Grid, kernel: usize) {
        let mut next_look_at_time = self.budget_at_start;
        while grid.stop.is_none() && (!self.running.is_empty() || self.start_more(grid, kernel)) && grid.stop.is_none()
        {
            let (changes, mut turn, progress) = (grid.changes, Turn::Idle, self.progress(grid));
            for block in &mut self.running {
                for warp in block.warps.iter_mut().filter(|warp| warp.live != 0) {
                    turn = turn.max(take_turn(grid, &mut block.common, warp));
                    if grid.budget.instructions <= next_look_at_time {
                        next_look_at_time = grid.budget.instructions.saturating_sub(4096);
                        check_budget(grid, progress);
                    }
                }
                if grid.stop.is_some() {
                    break;
                }
                turn = turn.max(if pass_complete(grid, block) { Turn::Ran } else { Turn::Idle });
            }
            if grid.stop.is_none() {
                self.end_round(grid, kernel, turn == Turn::Ran || grid.changes != changes);
            }
        }
        let has_run_out = matches!(grid.stop, Some(Stop::OutOfInstructions | Stop::OutOfTime));
        let is_finished = self.started == grid.launch.shape.blocks() && self.running.iter().all(Block::has_ended);
        if has_run_out && is_finished {
            grid.stop = None;
        } else if has_run_out {
            self.report_endless(grid, self.budget_at_start);
        }
    }

    fn progress(&self, grid: &Grid) -> Progress {
        let unfinished = self.running.iter().filter(|block| !block.has_ended()).count() as u64;
        Progress {
            blocks_done: self.started - unfinished,
            blocks: grid.launch.shape.blocks(),
            instructions: self.budget_at_start - grid.budget.instructions,
        }
    }

    /// Judged by the blocks that have ended. A block that waits for an earlier one must not start before it.
    fn put_edges_first_if_long(&mut self, grid: &Grid, kernel: usize) {
        let Progress { blocks_done, blocks, instructions } = self.progress(grid);
        if self.has_put_edges_first || blocks_done == 0 || grid.program.functions[kernel].may_wait_for_blocks {
            return;
        }
        let still_needed = (instructions / blocks_done).saturating_mul(blocks - blocks_done);
        if still_needed > LONG_LAUNCH.min(grid.budget.instructions / 2) {
            self.order.put_edges_first(grid.launch.shape.grid);
            self.has_put_edges_first = true;
        }
    }

    fn end_round(&mut self, grid: &mut Grid, kernel: usize, has_progressed: bool) {
        let before = self.running.len();
        self.spare.extend(self.running.extract_if(.., |block| block.has_ended()));
        let is_polling = std::mem::take(&mut grid.is_polling) && self.running.len() == before;
        self.polling_rounds = if is_polling { self.polling_rounds + 1 } else { 0 };
        self.stuck_rounds = if has_progressed { 0 } else { self.stuck_rounds + 1 };
        let is_waiting = !has_progressed || self.polling_rounds >= POLLING_ROUNDS;
        if is_waiting && self.start_more(grid, kernel) {
            (self.polling_rounds, self.stuck_rounds) = (0, 0);
        } else if grid.stop.is_none() && self.is_deadlocked() {
            self.report_deadlock(grid);
            grid.halt(Stop::Hangs);
        }
    }

    /// Doubles the blocks that are running, as far as there are more and they would fit on a GPU.
    fn start_more(&mut self, grid: &mut Grid, kernel: usize) -> bool {
        self.put_edges_first_if_long(grid, kernel);
        let fit =
            MULTIPROCESSORS * MULTIPROCESSOR_BLOCKS.min(MULTIPROCESSOR_THREADS / u64::from(grid.records.block_threads));
        let running = self.running.len() as u64;
        let count = running.max(1).min(fit - running).min(grid.launch.shape.blocks() - self.started);
        if self.started + count > grid.records.most_blocks() {
            grid.halt(Stop::Unsupported { what: "over two billion threads".into(), line: 0 });
            return false;
        }
        for _ in 0..count {
            let mut block = self.spare.pop().unwrap_or_default();
            block.start(grid, kernel, unflatten(self.order.next_block(), grid.launch.shape.grid));
            self.running.push(block);
            self.started += 1;
        }
        count > 0
    }

    /// Memory has not changed, so if the threads are as they were a round ago, they always will be. A loop that counts
    /// its tries never is, so this looks less and less often.
    fn is_deadlocked(&mut self) -> bool {
        let earlier = self.last_fingerprint.take();
        if self.stuck_rounds == 0 || (earlier.is_none() && !self.stuck_rounds.is_power_of_two()) {
            return false;
        }
        let mut hasher = DefaultHasher::new();
        for warp in self.running.iter().flat_map(|block| &block.warps) {
            let mut groups = Vec::from_iter(&warp.groups);
            groups.sort_by_key(|group| group.lanes);
            (groups, &warp.registers.values).hash(&mut hasher);
            warp.stacks.iter().for_each(|stack| stack.data.hash(&mut hasher));
        }
        self.last_fingerprint = earlier.is_none().then(|| hasher.finish());
        earlier == Some(hasher.finish())
    }

    fn report_deadlock(&mut self, grid: &mut Grid) {
        // Those that were dropped may be what the others wait for.
        if grid.has_dropped_threads {
            return;
        }
        let blocks_not_started = grid.launch.shape.blocks() - self.started;
        let mut waits = Vec::new();
        for block in &mut self.running {
            for warp in &mut block.warps {
                for group in warp.groups.clone() {
                    let (lanes, first_thread) = (group.lanes, warp.clock.first_thread);
                    let line = if group.state == State::Yielded {
                        group.last_branch_line
                    } else {
                        line_of(grid.program, &group)
                    };
                    let wait = match group.state {
                        State::AtWarpSync => {
                            Wait::Lanes(missing_lanes(&Path { grid, block: &mut block.common, warp, group }))
                        }
                        State::AtBarrier(_) => Wait::Barrier,
                        State::Ready | State::Yielded => Wait::Spinning { blocks_not_started },
                    };
                    waits.push((wait, line, first_thread + first_lane(lanes) as u32, lanes.count_ones()));
                }
            }
        }
        // A barrier only waits because of the others, and so does a warp's sync if a lane is spinning.
        let blame = |wait: &Wait| [matches!(wait, Wait::Barrier), matches!(wait, Wait::Lanes(_))];
        let Some(&(wait, line, thread, _)) = waits.iter().min_by_key(|(wait, ..)| blame(wait)) else { return };
        let count = waits.iter().filter(|other| other.1 == line).map(|other| other.3).sum();
        let mut other_lines = Vec::from_iter(waits.iter().map(|other| other.1).filter(|&other| other != line));
        other_lines.sort_unstable();
        other_lines.dedup();
        let found = Found::new(KernelMistake::Deadlock { wait, other_lines }, line, grid.thread(thread));
        grid.log.note(Key { instruction: usize::MAX, variety: u64::MAX }, count, || found);
    }

    /// A launch that is merely large spreads its work over its blocks. One that is endless spends it in one loop.
    fn report_endless(&self, grid: &mut Grid, at_start: u64) {
        let left = grid.budget.instructions;
        let Some(block) = self.running.iter().find(|block| (block.started_with - left) * 2 > at_start - left) else {
            return;
        };
        let code = &grid.program.code;
        let recent = left + (at_start - left) / 16;
        let loops = (0..code.len()).filter(|&at| grid.loops[at] <= recent);
        let outermost =
            loops.min_by_key(|&at| if let Op::Branch(header) = code[at].op { code[header].rank } else { 0 });
        let groups = block.warps.iter().flat_map(|warp| warp.groups.iter().map(move |group| (warp, group)));
        let mut looping = groups.filter(|(_, group)| matches!(group.state, State::Ready | State::Yielded));
        let any = || block.warps.iter().find_map(|warp| Some((warp, warp.groups.first()?)));
        if let (Some(at), Some((warp, group))) = (outermost, looping.next().or_else(any)) {
            let line = if code[at].line == 0 { line_of(grid.program, group) } else { code[at].line };
            let found = Found::new(
                KernelMistake::Endless,
                line,
                grid.thread(warp.clock.first_thread + first_lane(group.lanes) as u32),
            );
            grid.log.note(Key { instruction: at, variety: 0 }, 1, || found);
        }
    }
}

fn check_budget(grid: &mut Grid, progress: Progress) {
    if grid.used_bytes() > grid.budget.memory_bytes {
        grid.halt(Stop::OutOfMemory);
    } else if grid.budget.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
        grid.halt(Stop::OutOfTime);
    } else if grid.launch.watch.is_some_and(|watch| watch(progress).is_break()) {
        grid.halt(Stop::Interrupted);
    }
}

fn traffic(grid: &Grid) -> TrafficByLine {
    let mut rows: TrafficByLine = grid.callers_traffic.iter().map(|(key, traffic)| (*key, *traffic)).collect();
    for (site, instruction) in grid.sites.iter().zip(&grid.program.code) {
        let Some(site) = site else { continue };
        for (space, traffic) in [TrafficSpace::Global, TrafficSpace::Shared].into_iter().zip(&site.traffic) {
            if traffic.requests > 0 {
                rows.entry((instruction.line, space, site.verb)).or_default().add(traffic);
            }
        }
    }
    // The gaps that those lanes leave would read as a stride.
    if grid.has_dropped_threads || grid.has_refused_lanes {
        rows.values_mut().for_each(|traffic| traffic.worst = None);
    }
    rows
}
