//! Launches that random ones do not come to: those near a limit of memory or time, and those that publish with a flag.

use std::ops::ControlFlow;

use super::grid::{Cuda, Grid, MAX_DEFERRED_ATOMICS, Plan, Setup};
use super::launch::{EmulatorBudget, Launch, Run, Stop};
use super::schedule::Scheduler;
use super::waves::run_as_planned;
use crate::emulator::memory::Loans;
use crate::emulator::{GlobalMemory, KernelMistake, Mark, PageMarks, Program, SourceFile, address_of, load};
use crate::rules::{Allocation, AllocationId, Context, Origin, Place, Platform, Shape, Site, Space};

const ARRAYS: usize = 8;
const BLOCKS: u32 = 128;
const BLOCK_THREADS: u32 = 64;
/// A thread's own word is the first of these.
const THREAD_BYTES: u32 = 16;
const BUDGET: EmulatorBudget =
    EmulatorBudget { instructions: 1 << 30, memory_bytes: 1 << 28, threads: 1, deadline: None };

struct Zeros;

impl GlobalMemory for Zeros {
    fn lend(&mut self, cuda: &Context, id: AllocationId) -> Option<Vec<u8>> {
        Some(vec![0; cuda.allocations[id].bytes as usize])
    }

    fn page_in(&mut self, _: &Context, _: AllocationId, _: usize, _: &mut [u8]) -> Option<PageMarks> {
        Some(PageMarks::Uniform(Mark::DEFINED))
    }
}

#[test]
fn a_helper_keeps_back_only_so_many_atomics() {
    let many = MAX_DEFERRED_ATOMICS as u32;
    // Too many in a wave, too many in each block, and too many in each block but the one that is sampled.
    for (in_first_block, in_others) in [(many / 8, many / 8), (many, many), (1, many)] {
        let body = format!(
            "setp.eq.u32 %p1, %block, 0; selp.u32 %r1, {in_first_block}, {in_others}, %p1; ld.param.u64 %rd1, [a0];
            setp.ne.u32 %p1, %laneid, 0; @%p1 ret;
            {}",
            repeated("red.global.add.u32 [%rd1], 1;")
        );
        let run = launch(&body, EmulatorBudget { threads: 3, ..BUDGET }, Plan::default());
        let sum = (in_first_block + (BLOCKS - 1) * in_others) * BLOCK_THREADS / 32;
        assert_eq!((run.stop, &run.touched[0].data[..4]), (None, &sum.to_le_bytes()[..]));
    }
}

#[test]
fn many_arrays_that_each_call_for_a_restart_do_not_all_get_shadows() {
    // No block updates an array in place until its trial of owners is over.
    let update = |array| {
        format!("{} ld.global.u32 %r1, [%rd1]; setp.gt.u32 %p1, %block, 0; @%p1 st.global.u32 [%rd1], 1;", own(array))
    };
    let late_fence = "setp.eq.u32 %p1, %block, 20; @%p1 membar.cta;";
    for (arrays, ending) in [(ARRAYS, ""), (ARRAYS - 1, late_fence)] {
        let body = String::from_iter((0..arrays).map(update)) + ending;
        let budget = |threads| EmulatorBudget { memory_bytes: 3 << 20, threads, ..BUDGET };
        let shadowed = launch(&body, budget(1), Plan { is_last: true, ..Plan::default() });
        assert_eq!(shadowed.stop, Some(Stop::OutOfMemory));
        for threads in [1, 3] {
            let run = launch(&body, budget(threads), Plan::default());
            assert_eq!((run.stop, run.found.len()), (None, 0), "{arrays} arrays, {threads} threads");
        }
    }
}

#[test]
fn a_loop_is_not_called_endless_when_earlier_attempts_took_the_time() {
    const INSTRUCTIONS: u64 = 200_000;
    let (program, launch, mut cuda) = prepare(&format!("mov.u32 %r1, {INSTRUCTIONS}; {}", repeated("")));
    for (undone_instructions, is_endless) in [(0, true), (10 * INSTRUCTIONS, false)] {
        let plan = Plan { undone_instructions, ..Plan::default() };
        let (setup, mut memory) =
            (Setup { program: &program, kernel: 0, launch: &launch, deadline: None, plan }, Zeros);
        let loans = Loans::new(&mut memory, &cuda, BUDGET.memory_bytes, launch.shape);
        let (mut grid, mut scheduler) =
            (Grid::new(&setup, Cuda::Main(&mut cuda), &loans, INSTRUCTIONS), Scheduler::default());
        scheduler.run_next(&mut grid, &|_, _| ControlFlow::Continue(()));
        // As if the deadline had come just here.
        grid.stop = Some(Stop::OutOfTime);
        scheduler.report_endless(&mut grid, INSTRUCTIONS);
        let (found, _) = grid.log.finish();
        assert_eq!(found.iter().any(|found| matches!(found.mistake, KernelMistake::Endless)), is_endless);
    }
}

#[test]
fn what_one_lane_may_read_of_another_block_does_not_excuse_the_next() {
    for (late_lanes, races) in [(0, 0), (16, 1)] {
        // The first block stores, publishes, and stores again in some lanes. The second reads the flag and then all.
        let body = format!(
            "ld.param.u64 %rd1, [a0]; mad.wide.u32 %rd1, %r1, 4, %rd1;
            setp.eq.u32 %p1, %block, 1; @%p1 bra read; setp.ne.u32 %p1, %block, 0; @%p1 ret;
            st.global.u32 [%rd1], 1; bar.sync 0; membar.gl; red.global.add.u32 [%rd1 + 4096], 1;
            setp.ge.u32 %p1, %r1, {}; @%p1 st.global.u32 [%rd1], 2; ret;
            read: atom.global.add.u32 %r1, [%rd1 + 4096], 0; bar.sync 0;
            ld.global.u32 %thread, [%rd1]; add.u32 %r1, %r1, %thread; st.global.u32 [%rd1 + 8192], %r1;",
            BLOCK_THREADS - late_lanes
        );
        let found = launch(&body, BUDGET, Plan::default()).found;
        assert!(found.iter().all(|it| matches!(it.mistake, KernelMistake::Race(_)) && it.count == 16), "{found:?}");
        assert_eq!(found.len(), races);
    }
}

/// As many times as `%r1` says.
fn repeated(step: &str) -> String {
    format!("again: {step} sub.u32 %r1, %r1, 1; setp.ne.u32 %p1, %r1, 0; @%p1 bra again;")
}

/// Points `%rd1` at the thread's word of that array.
fn own(array: usize) -> String {
    format!("ld.param.u64 %rd1, [a{array}]; mad.wide.u32 %rd1, %thread, {THREAD_BYTES}, %rd1;")
}

fn launch(body: &str, mut budget: EmulatorBudget, plan: Plan) -> Run {
    let (program, launch, mut cuda) = prepare(body);
    run_as_planned(&program, &launch, None, &mut cuda, &mut Zeros, &mut budget, plan)
}

fn prepare(body: &str) -> (Program, Launch<'static>, Context) {
    let parameters = Vec::from_iter((0..ARRAYS).map(|array| format!(".param .u64 a{array}"))).join(", ");
    let ptx = format!(
        ".file 1 \"k.cu\"
        .entry k({parameters}) {{
        .reg .pred %p1; .reg .b32 %r1, %block, %thread; .reg .b64 %rd1;
        .loc 1 1 0
        mov.u32 %block, %ctaid.x; mov.u32 %r1, %tid.x; mad.lo.u32 %thread, %block, {BLOCK_THREADS}, %r1;
        {body} ret; }}"
    );
    let (program, _) = load(&[&ptx], &SourceFile::only("k.cu", ""), &mut |_| unreachable!()).unwrap();
    let (mut cuda, bytes) = (Context::new(Platform::UNKNOWN), BLOCKS * BLOCK_THREADS * THREAD_BYTES);
    let array = Allocation::new(Space::Device, bytes.into(), Origin::Allocated(Site(0)));
    let ids = [(); ARRAYS].map(|()| cuda.allocations.add(array.clone()));
    let addresses = ids.map(|id| address_of(Place::start_of(id), &cuda.allocations).unwrap());
    let arguments = bytemuck::cast_slice(&addresses).to_vec();
    (program, Launch::new("k", Shape::linear(BLOCKS, BLOCK_THREADS), arguments, Site(0)), cuda)
}
