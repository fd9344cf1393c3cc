//! Runs blocks, one round of their warps after another.
//!
//! A GPU promises no order among blocks, and among warps none but that of barriers. Races are found from that promise
//! and not from what happens here, so any order would do, and this one is the cheapest: a block runs to its end before
//! the next starts. In each *round* every warp gets a *turn*, which ends at a barrier, at the warp's end, or after a few
//! thousand instructions. Then the barriers that are complete let their threads go.
//!
//! Some kernels do wait for other blocks, on a flag or at a barrier of the grid. A round in which threads only spin, or
//! a run of rounds in which they keep polling, doubles the blocks that are running, up to as many as a GPU holds. If no
//! more can start, and a round changes neither memory nor any register, the threads wait for ever: that is a deadlock.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::ControlFlow;

use super::block::{Block, State};
use super::grid::Grid;
use super::launch::Stop;
use super::path::{Path, line_of};
use super::step::{Turn, take_turn};
use super::sync::{missing_lanes, pass_complete};
use crate::emulator::lanes::{first_lane, with_simd};
use crate::emulator::log::Key;
use crate::emulator::mistake::{Found, KernelMistake, Wait};
use crate::emulator::program::Op;

/// As on an H100, so that a grid which waits for more blocks than that at once hangs here too.
const MULTIPROCESSORS: u64 = 132;
const MULTIPROCESSOR_THREADS: u64 = 2048;
const MULTIPROCESSOR_BLOCKS: u64 = 32;
/// Blocks that keep polling a flag, though they do other work too, may be waiting for one that has not started.
const POLLING_ROUNDS: u32 = 16;
/// Time, memory and the user's patience are looked at once in so many instructions.
const CHECK_INTERVAL: u64 = 4096;

/// It is given the blocks that have ended and the instructions that are left, and may stop the launch.
type Look<'a> = &'a dyn Fn(u64, u64) -> ControlFlow<()>;

#[derive(Default)]
pub struct Scheduler {
    running: Vec<Block>,
    spare: Vec<Block>,
    /// The position of the next block, in the order that they start in.
    pub next: u64,
    /// Instructions since the last check.
    unchecked: u64,
    polling_rounds: u32,
    /// Rounds in a row in which all that happened was spinning.
    stuck_rounds: u64,
    last_fingerprint: Option<u64>,
}

impl Scheduler {
    /// Runs the next block to its end, with any others that it turns out to wait for.
    pub fn run_next(&mut self, grid: &mut Grid, watch: Look) {
        self.start_more(grid);
        with_simd(
            #[inline(always)]
            || {
                while grid.stop.is_none() && !self.running.is_empty() {
                    self.run_round(grid, watch);
                }
            },
        );
    }

    pub fn blocks_done(&self) -> u64 {
        self.next - self.running.iter().filter(|block| !block.has_ended()).count() as u64
    }

    #[inline(always)]
    fn run_round(&mut self, grid: &mut Grid, watch: Look) {
        let (changes, mut turn, done) = (grid.changes, Turn::Idle, self.next - self.running.len() as u64);
        for block in &mut self.running {
            for warp in block.warps.iter_mut().filter(|warp| warp.live != 0) {
                let before = grid.instructions_left;
                turn = turn.max(take_turn(grid, &mut block.common, warp));
                self.unchecked += before - grid.instructions_left;
                if self.unchecked >= CHECK_INTERVAL {
                    self.unchecked = 0;
                    check_budget(grid, done, watch);
                }
            }
            if grid.stop.is_some() {
                return;
            }
            if !block.common.barriers.is_empty() && pass_complete(grid, block) {
                turn = Turn::Ran;
            }
        }
        if grid.stop.is_none() {
            self.end_round(grid, turn == Turn::Ran || grid.changes != changes);
        }
    }

    fn end_round(&mut self, grid: &mut Grid, has_progressed: bool) {
        let before = self.running.len();
        if self.running.iter().any(Block::has_ended) {
            self.spare.extend(self.running.extract_if(.., |block| block.has_ended()));
        }
        let is_polling = std::mem::take(&mut grid.is_polling) && self.running.len() == before;
        self.polling_rounds = if is_polling { self.polling_rounds + 1 } else { 0 };
        self.stuck_rounds = if has_progressed { 0 } else { self.stuck_rounds + 1 };
        grid.clock.hurry(self.stuck_rounds);
        let is_waiting = !has_progressed || self.polling_rounds >= POLLING_ROUNDS;
        if is_waiting {
            grid.note_dependence_on_order();
        }
        if is_waiting && grid.stop.is_none() && self.start_more(grid) {
            (self.polling_rounds, self.stuck_rounds) = (0, 0);
        } else if grid.stop.is_none() && self.is_deadlocked() {
            self.report_deadlock(grid);
            grid.halt(Stop::Hangs);
        }
    }

    /// Doubles the blocks that are running, as far as there are more and they would fit on a GPU.
    fn start_more(&mut self, grid: &mut Grid) -> bool {
        let fit =
            MULTIPROCESSORS * MULTIPROCESSOR_BLOCKS.min(MULTIPROCESSOR_THREADS / u64::from(grid.records.block_threads));
        let running = self.running.len() as u64;
        let count = running.max(1).min(fit - running).min(grid.setup.launch.blocks() - self.next);
        if self.next + count > grid.records.max_blocks() {
            grid.halt(Stop::Unsupported { what: "over two billion threads".into(), line: 0 });
            return false;
        }
        for _ in 0..count {
            let mut block = self.spare.pop().unwrap_or_default();
            with_simd(
                #[inline(always)]
                || block.start(grid, self.next),
            );
            self.running.push(block);
            self.next += 1;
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
            (groups, &warp.registers.rows, &warp.stack.words).hash(&mut hasher);
        }
        self.last_fingerprint = earlier.is_none().then(|| hasher.finish());
        earlier == Some(hasher.finish())
    }

    fn report_deadlock(&mut self, grid: &mut Grid) {
        // Those that were dropped may be what the others wait for.
        if grid.has_dropped_threads {
            return;
        }
        let blocks_not_started = grid.setup.launch.blocks() - self.next;
        let mut waits = Vec::new();
        for block in &mut self.running {
            for warp in &mut block.warps {
                for mut group in warp.groups.clone() {
                    let (lanes, first_thread) = (group.lanes, warp.clock.first_thread);
                    let line = if group.state == State::Yielded {
                        group.last_branch_line
                    } else {
                        line_of(grid.program, &group)
                    };
                    let wait = match group.state {
                        State::AtWarpSync => Wait::Lanes(missing_lanes(&Path {
                            grid,
                            block: &mut block.common,
                            warp,
                            group: &mut group,
                        })),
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
        grid.log.note(Key { instruction: usize::MAX, detail: u64::MAX }, count, || found);
    }

    /// A launch that is merely large spreads its work over its blocks. One that is endless spends it in one loop.
    pub fn report_endless(&self, grid: &mut Grid, at_start: u64) {
        let undone = if grid.stop == Some(Stop::OutOfTime) { grid.setup.plan.undone_instructions } else { 0 };
        let (left, used) = (grid.instructions_left, at_start - grid.instructions_left + undone);
        let Some(block) = self.running.iter().find(|block| (block.started_with - left) * 2 > used) else { return };
        let code = &grid.program.code;
        let recent = left + (at_start - left) / 16;
        let loops = grid.loops.iter().filter(|(_, left)| left.is_some_and(|left| left <= recent)).map(|(at, _)| at);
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
            grid.log.note(Key { instruction: at, detail: 0 }, 1, || found);
        }
    }
}

#[inline(never)]
fn check_budget(grid: &mut Grid, blocks_done: u64, watch: Look) {
    if grid.is_out_of_memory() {
        grid.halt(Stop::OutOfMemory);
    } else if grid.setup.is_out_of_time() {
        grid.halt(Stop::OutOfTime);
    } else if grid.stop.is_none() && watch(blocks_done, grid.instructions_left).is_break() {
        grid.halt(Stop::Interrupted);
    }
}
