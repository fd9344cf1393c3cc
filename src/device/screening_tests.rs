//! The screen, run on the emulator, beside the emulator alone. It may miss nothing, and must leave the same behind.

use std::ops::Range;
use std::sync::Arc;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::{Backing, Cause, Contents, Costs, DeviceMemory, Job, Screening, Undefined, Way};
use crate::emulator::{self, EmulatorBudget, KernelMistake, Lapse, Launch, Program, Run, SourceFile, Window};
use crate::rules::{Allocation, AllocationId, Context, Origin, Place, Platform, Shape, Site, Space};
use crate::screen::EmulatedCard;

/// It has the first array. The second is the device's own, and the third starts undefined.
struct Host(Vec<u8>);

impl Backing for Host {
    fn read(&mut self, _: &Context, _: AllocationId, at: usize, bytes: &mut [u8]) -> Option<Undefined> {
        bytes.copy_from_slice(&self.0[at..][..bytes.len()]);
        Some(Undefined::default())
    }

    fn write(&mut self, _: AllocationId, at: usize, from: &Contents, part: Range<usize>) {
        from.read(part.start, &mut self.0[at..][..part.len()]);
    }
}

struct Rig {
    cuda: Context,
    memory: DeviceMemory,
    host: Host,
    arrays: [AllocationId; 3],
    screening: Screening,
}

impl Rig {
    fn new(bytes: usize) -> Self {
        let (mut cuda, mut memory) = (Context::new(Platform::UNKNOWN), DeviceMemory::new(1 << 30));
        let arrays = [Space::Managed, Space::Device, Space::Device]
            .map(|space| cuda.allocations.add(Allocation::new(space, bytes as u64, Origin::Allocated(Site(0)))));
        let counting = || Vec::from_iter((0..bytes).map(|at| (at / 4 % 61) as u8));
        memory.add(arrays[1], Contents::defined(counting()));
        memory.add(arrays[2], Contents::undefined(bytes, Cause::Unwritten(arrays[2])));
        let screening = Screening::new(Box::new(|| Ok(Arc::new(EmulatedCard::default()))), Costs::OF_NO_EXACTNESS);
        Self { cuda, memory, host: Host(counting()), arrays, screening }
    }

    /// Also says whether the screen's results were kept.
    fn launch(&mut self, program: &Arc<Program>, shape: Shape, may_screen: bool) -> (Run, bool) {
        let Self { cuda, memory, host, arrays, screening } = self;
        let addresses = arrays.map(|id| Window::Allocation(id).address(0));
        let launch = &Launch::new("k", shape, bytemuck::cast_slice(&addresses).to_vec(), Site(0));
        let budget = &mut EmulatorBudget { instructions: 1 << 30, memory_bytes: 1 << 28, threads: 1, deadline: None };
        let (run, way) = match may_screen {
            true => screening.launch(Job { memory, cuda, backing: host, program, launch, watch: None, budget }),
            false => (memory.launch(cuda, host, program, launch, None, budget), Way::Emulated),
        };
        let work =
            crate::rules::Call::Mark(crate::rules::StreamId::DEFAULT).apply(Site(0), cuda, &mut Default::default());
        let by = work.map(|work| work.ticket);
        run.touched.iter().for_each(|touched| memory.commit(touched, |_| Some(Cause::Unknown), by));
        memory.deliver(host, None);
        (run, matches!(way, Way::Screened(_)))
    }

    /// Each array's undefined ranges, and its bytes with zeros there.
    fn state(&mut self) -> [(Vec<Range<usize>>, Vec<u8>); 3] {
        self.arrays.map(|id| {
            let all = self.memory.load(
                &self.cuda,
                &mut self.host,
                Place::start_of(id),
                self.cuda.allocations[id].bytes as u64,
            );
            let (undefined, mut bytes) = (Vec::from_iter(all.undefined.bytes().ranges()), all.to_vec());
            undefined.iter().for_each(|range| bytes[range.clone()].fill(0));
            (undefined, bytes)
        })
    }
}

fn load(ptx: &str, source: &str) -> Arc<Program> {
    Arc::new(emulator::load(&[ptx], &SourceFile::only("k.cu", source), &mut |_| unreachable!()).unwrap().0)
}

/// `%r1` is the thread's number in its block, `%r2` its block's, and `%rd0` to `%rd2` point at its own words. The source
/// says `return` on the body's line.
fn kernel(body: &str) -> Arc<Program> {
    let own = |array| format!("ld.param.u64 %rd{array}, [a{array}]; mad.wide.u32 %rd{array}, %r3, 4, %rd{array};");
    load(
        &format!(
            ".file 1 \"k.cu\"
        .extern .func (.param .b32 result) vprintf(.param .b64 format, .param .b64 values);
        .func branches() {{ .reg .pred %p1; .loc 1 9 0 setp.eq.u32 %p1, %laneid, 99; @%p1 bra end; end: ret; }}
        .entry k(.param .u64 a0, .param .u64 a1, .param .u64 a2) {{
        .reg .pred %p1; .reg .b32 %r<6>; .reg .b64 %rd<4>; .shared .align 4 .b8 tile[256];
        .loc 1 1 0
        mov.u32 %r1, %tid.x; mov.u32 %r2, %ctaid.x; mad.lo.u32 %r3, %r2, 64, %r1; {}
        .loc 1 2 0
        {body} ret; }}",
            String::from_iter([0, 1, 2].map(own))
        ),
        "\nreturn;",
    )
}

fn touched(run: &Run) -> String {
    let used = run.touched.iter().filter(|it| !it.read.is_empty() || !it.written.is_empty());
    let each = used.map(|it| {
        (it.id, [&it.read, &it.written].map(|bytes| Vec::from_iter(bytes.ranges())), it.is_only_atomic, it.float_sizes)
    });
    format!("{:?}", Vec::from_iter(each))
}

/// With `GPUMEM_TEST_KERNELS=N`, it tries that many.
#[test]
fn random_kernels_get_the_emulators_verdict_and_results() {
    let count = std::env::var("GPUMEM_TEST_KERNELS").map_or(150, |count| count.parse().unwrap());
    let (mut cleared, mut caught) = (0, 0);
    for seed in 0..count {
        let random = &mut StdRng::seed_from_u64(seed);
        let ptx = emulator::random_kernel(random);
        let shape = Shape::linear(random.random_range(2..5), *[64, 64, 80].choose(random).unwrap());
        let (program, bytes) = (load(&ptx, ""), *[1000, 9000, 40 << 10, 40 << 10].choose(random).unwrap());
        let [mut plain, mut screened] = [(); 2].map(|()| Rig::new(bytes));
        let ((wanted, _), (run, is_kept)) =
            (plain.launch(&program, shape, false), screened.launch(&program, shape, true));
        let context = format!("seed {seed}: {:?} and {:?}\n{ptx}", run.found, wanted.found);
        assert_eq!((run.has_error(), run.found.is_empty()), (wanted.has_error(), wanted.found.is_empty()), "{context}");
        if !run.has_error() {
            assert_eq!(touched(&run), touched(&wanted), "{context}");
            assert!(!wanted.found.is_empty() || wanted.is_inexact || plain.state() == screened.state(), "{context}");
        }
        cleared += u64::from(is_kept && !run.has_error());
        caught += u64::from(is_kept && run.has_error());
    }
    assert!(cleared > count / 5 && caught > count / 5, "of {count}, {cleared} were cleared and {caught} caught");
}

#[test]
fn arrays_stay_current_as_the_card_the_emulator_and_the_host_take_turns() {
    let step = kernel(
        "ld.global.u32 %r4, [%rd0]; ld.global.u32 %r5, [%rd1]; add.u32 %r4, %r4, %r5; st.global.u32 [%rd1], %r4; st.global.u32 [%rd0], %r5; st.global.u32 [%rd2], %r4;",
    );
    let random = &mut StdRng::seed_from_u64(0);
    let mut rigs = [(); 2].map(|()| Rig::new(3 * 4096 + 100));
    for turn in 0..40 {
        let (shape, may_screen) = (Shape::linear(random.random_range(1..48), 64), random.random_bool(0.6));
        let (array, at, len) = (random.random_range(0..3), random.random_range(0..9000), random.random_range(1..5000));
        let (is_fill, is_read) = (random.random_bool(0.5), random.random_bool(0.2));
        for (rig, may_screen) in rigs.iter_mut().zip([false, may_screen]) {
            assert_eq!(rig.launch(&step, shape, may_screen).1, may_screen);
            let stored = if is_fill { Contents::filled(len, turn) } else { Contents::defined(vec![turn; len]) };
            let to = Place::start_of(rig.arrays[array]).moved(at);
            rig.memory.store(&rig.cuda, &mut rig.host, to, &stored, None).unwrap();
        }
        assert!(!is_read || rigs[0].state() == rigs[1].state(), "turn {turn}");
    }
    assert!(rigs[0].state() == rigs[1].state());
}

#[test]
fn a_pointer_that_a_kernel_left_on_the_card_is_seen_and_followed() {
    let (mut rig, shape) = (Rig::new(8192), Shape::linear(1, 1));
    let hidden = rig.cuda.allocations.add(Allocation::new(Space::Device, 4, Origin::Allocated(Site(0))));
    rig.memory.add(hidden, Contents::filled(4, 0));
    let address = Window::Allocation(hidden).address(0);
    assert!(rig.launch(&kernel(&format!("st.global.u64 [%rd2], {address};")), shape, true).1);
    assert!(rig.memory.own_words(rig.arrays[2]).any(|word| word == address));
    assert!(rig.launch(&kernel("ld.global.u64 %rd3, [%rd2]; st.u32 [%rd3], 7;"), shape, true).1);
    assert_eq!(rig.memory.load(&rig.cuda, &mut rig.host, Place::start_of(hidden), 4).to_vec(), [7, 0, 0, 0]);
}

#[test]
fn a_mistake_is_counted_in_full_only_if_few_blocks_make_it() {
    for (wrong_blocks, lapses) in [("eq", &[][..]), ("ne", &[Lapse::OnlySomeSuspects])] {
        let program =
            kernel(&format!("setp.{wrong_blocks}.u32 %p1, %r2, 200; @%p1 st.global.u32 [%rd1 + 1000000], 1;"));
        let (run, is_kept) = Rig::new(300 * 256).launch(&program, Shape::linear(300, 2), true);
        assert!(is_kept && matches!(run.found[0].mistake, KernelMistake::OutOfBounds { .. }), "{:?}", run.found);
        assert_eq!(run.lapses, lapses);
        assert_eq!(run.found[0].thread.block[0], if lapses.is_empty() { 200 } else { 0 });
    }
}

#[test]
fn threads_that_would_wait_for_ever_are_stopped_and_named() {
    let only_some = "setp.lt.u32 %p1, %r1, 16; @%p1 bar.warp.sync -1; bar.sync 0;";
    let spinning = "again: ld.volatile.global.u32 %r4, [%rd1]; setp.ne.u32 %p1, %r4, 99; @%p1 bra again;";
    for body in [only_some, spinning] {
        let (run, _) = Rig::new(256).launch(&kernel(body), Shape::linear(1, 32), true);
        assert!(matches!(run.found[0].mistake, KernelMistake::Deadlock { .. }), "{:?}", run.found);
    }
}

#[test]
fn a_branch_in_a_callee_does_not_pass_for_a_return() {
    let program =
        kernel("setp.ge.u32 %p1, %r1, 40; @%p1 bra around; .loc 1 3 0 bar.sync 0; ret; around: call branches;");
    for may_screen in [false, true] {
        let (run, _) = Rig::new(256).launch(&program, Shape::linear(1, 64), may_screen);
        assert!(matches!(run.found[..], [emulator::Found { mistake: KernelMistake::DivergentBarrier(_), .. }]));
    }
}

#[test]
fn a_block_is_not_blamed_for_waiting_on_one_that_was_not_rehearsed() {
    // The second block is suspect for a load that it does not use.
    let program = kernel(
        "ld.param.u64 %rd3, [a1]; setp.eq.u32 %p1, %r2, 0; @%p1 red.global.add.u32 [%rd3], 1; @%p1 ret;
        ld.global.u32 %r4, [%rd2]; mov.u32 %r5, 0;
        again: add.u32 %r5, %r5, 1; setp.eq.u32 %p1, %r5, 3; @%p1 trap;
        atom.global.add.u32 %r4, [%rd3], 0; setp.eq.u32 %p1, %r4, 0; @%p1 bra again;",
    );
    assert!(Rig::new(512).launch(&program, Shape::linear(2, 1), true).0.found.is_empty());
}

#[test]
fn what_printf_gives_is_the_emulators() {
    let call = "{ .param .b64 format; .param .b64 values; .param .b32 result; st.param.b64 [format], %rd1;
        st.param.b64 [values], %rd1; call (result), vprintf, (format, values); ld.param.b32 %r4, [result]; }";
    for (then, is_kept) in [("", true), ("st.global.u32 [%rd2], %r4;", false)] {
        assert_eq!(Rig::new(256).launch(&kernel(&format!("{call} {then}")), Shape::linear(1, 1), true).1, is_kept);
    }
}
