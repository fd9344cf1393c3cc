//! Seeded random kernels, most of which race or nearly do. No shortcut may change what a launch gives: neither the
//! number of threads, nor leaving out the shadows.

use std::fmt::Write;
use std::ops::Range;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::grid::Plan;
use super::launch::{EmulatorBudget, Launch, Run};
use super::waves::run_as_planned;
use crate::emulator::{GlobalMemory, Mark, PageMarks, SourceFile, address_of, load};
use crate::rules::{Allocation, AllocationId, Context, Origin, Place, Platform, Shape, Site, Space};

const ARRAYS: usize = 3;
const ARRAY_BYTES: usize = 40 << 10;
const SHARED_BYTES: usize = 6 << 10;

/// Each sets `%r9` from the thread's number in its block, `%r1`, its block's, `%r2`, and its own in the grid, `%r3`.
const INDICES: [&str; 13] = [
    "mov.u32 %r9, OWN;",
    "mov.u32 %r9, OWN;",
    "mov.u32 %r9, OWN;",
    "xor.b32 %r9, OWN, 1;",
    "xor.b32 %r9, OWN, 32;",
    "add.u32 %r9, OWN, 1;",
    "add.u32 %r9, OWN, 1280;",
    "shr.u32 %r9, OWN, 1;",
    "shl.b32 %r9, OWN, 1;",
    "shr.u32 %r9, OWN, 5;",
    "mul.lo.u32 %r9, OWN, 77; and.b32 %r9, %r9, 2047;",
    "mov.u32 %r9, %r2;",
    "mov.u32 %r9, 5;",
];
const GUARDS: [&str; 6] = [
    "setp.lt.u32 %p1, %r1, 16;",
    "setp.ge.u32 %p1, %r1, 32;",
    "setp.eq.u32 %p1, %r1, 5;",
    "setp.eq.u32 %p1, %r2, 9;",
    "setp.eq.u32 %p1, %r3, 700;",
    "mul.lo.u32 %r9, %r3, 2654435761; setp.lt.s32 %p1, %r9, 0;",
];
const MEETINGS: [&str; 7] = [
    "membar.gl;",
    "bar.sync 0;",
    "bar.sync 0;",
    "bar.sync 0;",
    "bar.warp.sync -1;",
    "bar.warp.sync -1;",
    "shfl.sync.bfly.b32 %r4, %r4, 1, 31, -1;",
];

/// The first is a mirror, the second is current as it is lent, and the last starts undefined.
struct Arrays;

impl GlobalMemory for Arrays {
    fn lend(&mut self, _: &Context, id: AllocationId) -> Option<Vec<u8>> {
        Some(vec![id.index() as u8; ARRAY_BYTES])
    }

    fn current_mark(&self, id: AllocationId, _: Range<usize>) -> Option<Mark> {
        (id.index() == 1).then_some(Mark::DEFINED)
    }

    fn page_in(&mut self, _: &Context, id: AllocationId, page: usize, bytes: &mut [u8]) -> Option<PageMarks> {
        bytes.iter_mut().enumerate().for_each(|(at, byte)| *byte = ((page + at / 4) % 61) as u8);
        Some(PageMarks::Uniform(if id.index() == ARRAYS - 1 { Mark::NEVER_WRITTEN } else { Mark::DEFINED }))
    }

    fn is_mirror(&self, id: AllocationId) -> bool {
        id.index() == 0
    }
}

/// With `GPUMEM_TEST_KERNELS=N`, it tries that many.
#[test]
fn results_depend_neither_on_threads_nor_on_what_is_watched() {
    let count = std::env::var("GPUMEM_TEST_KERNELS").map_or(300, |count| count.parse().unwrap());
    let mut with_findings = 0;
    for seed in 0..count {
        let random = &mut StdRng::seed_from_u64(seed);
        let (ptx, block) = (kernel(random), *[64, 64, 80].choose(random).unwrap());
        let shadowed = launch(&ptx, block, 1, Plan { is_last: true, ..Plan::default() });
        with_findings += u64::from(!shadowed.found.is_empty());
        let expected = outcome(shadowed);
        for threads in [1, 3] {
            let (text, data) = outcome(launch(&ptx, block, threads, Plan::default()));
            assert_eq!(text, expected.0, "seed {seed}, {threads} threads:\n{ptx}");
            assert!(data == expected.1, "seed {seed}, {threads} threads: the arrays differ\n{ptx}");
        }
    }
    assert!((count / 4..count * 3 / 4).contains(&with_findings), "{with_findings} of {count} have findings");
}

/// It is `k`, and takes three arrays.
pub fn kernel(random: &mut StdRng) -> String {
    let mut ptx = format!(
        ".file 1 \"k.cu\"
        .entry k(.param .u64 a0, .param .u64 a1, .param .u64 a2) {{
        .reg .pred %p<2>; .reg .b32 %r<10>; .reg .b64 %rd<4>;
        .shared .align 16 .b8 tile[{SHARED_BYTES}];
        mov.u32 %r1, %tid.x; mov.u32 %r2, %ctaid.x; mov.u32 %r5, %ntid.x; mad.lo.u32 %r3, %r2, %r5, %r1;
        mov.u32 %r4, %r3; mov.u32 %r5, 0; mov.u32 %r6, 0;\n"
    );
    // Kernels that keep to one or two pieces of memory come back to the same bytes.
    let memories = [(); 2].map(|()| *[None, None, Some(0), Some(0), Some(1), Some(2)].choose(random).unwrap());
    let (usual_bytes, rounds) = (*[1, 2, 4, 4, 4, 8, 16].choose(random).unwrap(), random.random_range(1..3));
    ptx += "again:\n";
    for line in 1..random.random_range(3..9) {
        writeln!(ptx, ".loc 1 {line} 0").unwrap();
        let bytes = if random.random_bool(0.85) { usual_bytes } else { *[1, 4, 8].choose(random).unwrap() };
        match random.random_bool(0.3) {
            true => ptx += MEETINGS.choose(random).unwrap(),
            false => ptx += &access(*memories.choose(random).unwrap(), bytes, random),
        }
        ptx += "\n";
    }
    ptx + &format!("add.u32 %r6, %r6, 1; setp.lt.u32 %p1, %r6, {rounds}; @%p1 bra again; ret; }}")
}

/// To an array, or with none to shared memory.
fn access(array: Option<usize>, bytes: usize, random: &mut StdRng) -> String {
    let (test, guard) = if random.random_bool(0.3) { (*GUARDS.choose(random).unwrap(), "@%p1") } else { ("", "") };
    let index = INDICES.choose(random).unwrap().replace("OWN", if array.is_some() { "%r3" } else { "%r1" });
    let (space, base) = match array {
        Some(array) => ("global", format!("ld.param.u64 %rd1, [a{array}];")),
        None => ("shared", "mov.u64 %rd1, tile;".into()),
    };
    let (dtype, values) = match bytes {
        8 => ("v2.u32".into(), "{%r4, %r5}"),
        16 => ("v4.u32".into(), "{%r4, %r5, %r7, %r8}"),
        _ => (format!("u{}", 8 * bytes), "%r4"),
    };
    let operation = match random.random_range(0..30) {
        0 if bytes >= 4 => format!("red.{space}.add.f32 [%rd2], %r3"),
        1 if bytes >= 4 => format!("red.{space}.max.u32 [%rd2], %r3"),
        2 if bytes >= 4 => format!("atom.{space}.add.u32 %r4, [%rd2], 1"),
        3 if array.is_some() => format!("ld.global.nc.{dtype} {values}, [%rd2]"),
        4 => format!("st.volatile.{space}.{dtype} [%rd2], {values}"),
        5 if bytes >= 4 => format!("red.{space}.cta.add.u32 [%rd2], %r3"),
        6 => format!("ld.relaxed.gpu.{space}.{dtype} {values}, [%rd2]"),
        7 => format!("st.relaxed.gpu.{space}.{dtype} [%rd2], {values}"),
        8..11 => {
            format!("ld.{space}.{dtype} {values}, [%rd2]; add.u32 %r4, %r4, 1; st.{space}.{dtype} [%rd2], {values}")
        }
        ..20 => format!("st.{space}.{dtype} [%rd2], {values}"),
        _ => format!("ld.{space}.{dtype} {values}, [%rd2]"),
    };
    format!("{test} {index} {base} mad.wide.u32 %rd2, %r9, {bytes}, %rd1; {guard} {operation}; add.u32 %r4, %r4, 3;")
}

fn launch(ptx: &str, block: u32, threads: usize, plan: Plan) -> Run {
    let (program, _) = load(&[ptx], &SourceFile::only("k.cu", ""), &mut |_| unreachable!()).unwrap();
    let mut cuda = Context::new(Platform::UNKNOWN);
    let array = Allocation::new(Space::Device, ARRAY_BYTES as u64, Origin::Allocated(Site(0)));
    let ids = [(); ARRAYS].map(|()| cuda.allocations.add(array.clone()));
    let addresses = ids.map(|id| address_of(Place::start_of(id), &cuda.allocations).unwrap());
    let shape = Shape { grid: [14, 1, 1], block: [block, 1, 1], static_shared_bytes: 0, dynamic_shared_bytes: 0 };
    let launch = Launch::new("k", shape, bytemuck::cast_slice(&addresses).to_vec(), Site(0));
    let mut budget = EmulatorBudget { instructions: 1 << 30, memory_bytes: 1 << 28, threads, deadline: None };
    run_as_planned(&program, &launch, None, &mut cuda, &mut Arrays, &mut budget, plan)
}

/// All that a front end could tell apart: the arrays, and the rest as text.
fn outcome(mut run: Run) -> (String, Vec<Vec<u8>>) {
    let Run { found, undefined, traffic, progress, stop, has_dropped_threads, is_inexact, .. } = &run;
    let mut text = format!("{:#?}", (found, undefined, traffic, progress, stop, has_dropped_threads, is_inexact));
    run.touched.retain(|it| !it.read.is_empty() || !it.written.is_empty());
    for it in &run.touched {
        let [read, written] = [&it.read, &it.written].map(|bytes| Vec::from_iter(bytes.ranges()));
        writeln!(text, "{:?}", (it.id, read, written, &it.undefined, it.is_only_atomic, it.float_sizes)).unwrap();
    }
    (
        text,
        run.touched.iter().map(|it| it.written.ranges().flat_map(|range| &it.data[range]).copied().collect()).collect(),
    )
}
