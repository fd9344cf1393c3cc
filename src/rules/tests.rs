//! The rules on their own, with no front end but the few lines here.

use super::waits::{Memory, Until};
use super::*;
use crate::array::DType;

const H100: Platform =
    Platform { pageable_access: Some(false), max_shared_bytes: Some(227 << 10), ..Platform::UNKNOWN };
const ONE_THREAD: Shape = Shape { grid: [1; 3], block: [1; 3], static_shared_bytes: 0, dynamic_shared_bytes: 0 };
const NULL: Pointer = Pointer { place: Place::NULL, operand: Operand(0) };

struct Program {
    cuda: Context,
    calls: usize,
}

impl Program {
    fn on(platform: Platform) -> Self {
        Self { cuda: Context::new(platform), calls: 0 }
    }

    fn site(&mut self) -> Site {
        self.calls += 1;
        Site(self.calls)
    }

    fn alloc(&mut self, space: Space, bytes: u64) -> Pointer {
        let at = self.site();
        Pointer {
            place: Place::start_of(allocate(&mut self.cuda, at, space, bytes, false, &mut Effect::default())),
            ..NULL
        }
    }

    fn call(&mut self, call: Call) -> (Statuses, Vec<Mistake>) {
        self.make(call, None)
    }

    /// A kernel that stores four bytes.
    fn launch(&mut self, to: Pointer, stream: StreamId) -> (Statuses, Vec<Mistake>) {
        self.make(Call::Launch { shape: ONE_THREAD, stream }, Some(Access::write(Agent::Kernel, to, 4)))
    }

    fn make(&mut self, call: Call, access: Option<Access>) -> (Statuses, Vec<Mistake>) {
        let (at, mut effect) = (self.site(), Effect::default());
        call.check(&self.cuda, &mut effect);
        access.iter().for_each(|access| check_access(&self.cuda, access, &mut effect));
        if effect.failure.is_none()
            && let (Some(queued), Some(access)) = (call.apply(at, &mut self.cuda, &mut effect), access)
        {
            queued.note(&mut self.cuda, &access);
        }
        (self.cuda.errors.statuses(at, &effect, &self.cuda.order), effect.mistakes)
    }

    fn check(&self, access: Access) -> Effect {
        let mut effect = Effect::default();
        check_access(&self.cuda, &access, &mut effect);
        effect
    }

    /// For each piece of work that a host read is not promised to follow, whether it usually does.
    fn host_read_follows(&self, from: Pointer) -> Vec<bool> {
        let host = self.cuda.order.host();
        let conflicts = self.cuda.pending.conflicts(&Access::read(Agent::Host, from, 4), host);
        conflicts.iter().map(|conflict| host.has_seen(conflict.with)).collect()
    }
}

/// One way to use a new stream in each iteration. It gets the program, an array, and how many streams came before.
type Iteration = fn(&mut Program, Pointer, StreamId, i64);

/// The nodes of clocks that are visited. Each ticket that is looked at counts too.
fn work_of(iterations: i64, is_blocking: bool, iteration: Iteration) -> u64 {
    let mut program = Program::on(H100);
    let (array, before) = (program.alloc(Space::Device, 4 * iterations as u64), vector_clock::WORK.get());
    for index in 0..iterations {
        let stream = program.cuda.order.add_stream(is_blocking);
        iteration(&mut program, array, stream, index);
    }
    vector_clock::WORK.get() - before
}

fn launch_in_order(program: &mut Program, access: Access, stream: StreamId) {
    assert_eq!(program.cuda.pending.conflicts(&access, &program.cuda.order.before(stream)), []);
    program.make(Call::Launch { shape: ONE_THREAD, stream }, Some(access));
}

#[test]
fn ten_times_the_streams_take_about_ten_times_the_work() {
    fn write(program: &mut Program, to: Pointer, stream: StreamId) {
        launch_in_order(program, Access::write(Agent::Kernel, to, 4), stream);
    }
    let iterations: [Iteration; 6] = [
        |program, array, stream, _| {
            write(program, array, stream);
            program.call(Call::StreamSync(stream));
        },
        |program, array, stream, index| write(program, moved(array, 4 * index), stream),
        |program, array, stream, _| launch_in_order(program, Access::read(Agent::Kernel, array, 4), stream),
        |program, array, stream, _| {
            let event = program.cuda.order.once_empty(StreamId(stream.0 - 1));
            program.cuda.order.stream_waits_for(stream, &event);
            write(program, array, stream);
        },
        |program, array, stream, _| {
            write(program, array, stream);
            program.call(Call::StreamSync(stream));
            write(program, array, StreamId::DEFAULT);
            program.call(Call::DeviceSync);
        },
        |program, _, stream, _| {
            let scratch = program.alloc(Space::Device, 4);
            write(program, scratch, stream);
            program.call(Call::StreamSync(stream));
            program.call(free(scratch, Space::Device));
        },
    ];
    for (index, iteration) in iterations.into_iter().enumerate() {
        for is_blocking in [false, true] {
            let [few, many] = [500, 5000].map(|count| work_of(count, is_blocking, iteration));
            assert!(many < 16 * few, "pattern {index}: {few}, then {many}");
        }
    }
}

#[test]
fn a_race_is_found_however_many_streams_came_between() {
    let mut program = Program::on(H100);
    let array = program.alloc(Space::Pinned, 4000);
    let streams = Vec::from_iter((0..1000).map(|_| program.cuda.order.add_stream(false)));
    for (index, &stream) in (0..).zip(&streams) {
        program.launch(moved(array, 4 * index), stream);
        if index != 7 {
            program.call(Call::StreamSync(stream));
        }
    }
    let racing = |program: &Program, offset| program.host_read_follows(moved(array, offset)).len();
    assert_eq!([24, 25, 28, 31, 32].map(|offset| racing(&program, offset)), [0, 1, 1, 1, 0]);
    // Work that itself races with the first does not stand for it.
    program.launch(moved(array, 28), streams[999]);
    program.call(Call::StreamSync(streams[999]));
    assert_eq!(racing(&program, 28), 1);
    program.call(Call::StreamSync(streams[7]));
    assert_eq!(racing(&program, 28), 0);
}

fn moved(pointer: Pointer, bytes: i64) -> Pointer {
    Pointer { place: pointer.place.moved(bytes), ..pointer }
}

fn free(pointer: Pointer, deallocator: Space) -> Call {
    Call::Free { pointer, deallocator }
}

#[test]
fn each_agent_reaches_its_own_spaces() {
    use Space::*;
    for (agent, reachable) in [
        (Agent::Host, &[Host, Pinned, Managed][..]),
        (Agent::Kernel, &[Pinned, Device, Managed, Heap]),
        (Agent::Driver, &[Host, Pinned, Device, Managed]),
    ] {
        for space in [Host, Pinned, Device, Managed, Heap] {
            let mut program = Program::on(H100);
            let pointer = program.alloc(space, 4);
            let effect = program.check(Access::write(agent, pointer, 4));
            let works = effect.failure.is_none() && effect.fault.is_none();
            assert_eq!([effect.mistakes.is_empty(), works], [reachable.contains(&space); 2], "{agent:?} {space}");
        }
    }
}

#[test]
fn whether_a_kernel_reaches_pageable_memory_depends_on_the_machine() {
    for (pageable_access, odds) in [(Some(false), Some(Odds::Certain)), (None, Some(Odds::Likely)), (Some(true), None)]
    {
        let mut program = Program::on(Platform { pageable_access, ..H100 });
        let pointer = program.alloc(Space::Host, 4);
        let effect = program.check(Access::read(Agent::Kernel, pointer, 4));
        assert_eq!((effect.fault.map(|(_, odds)| odds), effect.mistakes.len()), (odds, 1));
        program.call(Call::Register { pointer, bytes: 4 });
        assert_eq!(program.check(Access::read(Agent::Kernel, pointer, 4)).mistakes, []);
    }
}

#[test]
fn on_wsl_a_registered_address_serves_copies_but_not_kernels() {
    let mut program = Program::on(Platform { registered_needs_device_pointer: true, ..H100 });
    let pointer = program.alloc(Space::Host, 4);
    program.call(Call::Register { pointer, bytes: 4 });
    assert_eq!(program.check(Access::read(Agent::Driver, pointer, 4)).mistakes, []);
    let effect = program.check(Access::read(Agent::Kernel, pointer, 4));
    assert_eq!(effect.fault, Some((Status::IllegalAddress, Odds::Likely)));
    assert!(matches!(effect.mistakes[..], [Mistake::DeviceAccessToHostMemory { works_here: false, .. }]));
}

#[test]
fn an_overrun_lands_in_the_padding_and_then_in_the_neighbour() {
    let mut program = Program::on(H100);
    let (a, b) = (program.alloc(Space::Device, 400), program.alloc(Space::Device, 4));
    let overrun = |agent, offset| match program.check(Access::write(agent, moved(a, offset), 4)).mistakes[..] {
        [Mistake::OutOfBounds { then, .. }] => Some(then),
        _ => None,
    };
    assert_eq!(overrun(Agent::Kernel, 396), None);
    assert_eq!(overrun(Agent::Kernel, 400), Some(Overrun::KernelInPadding));
    assert_eq!(overrun(Agent::Kernel, 512), Some(Overrun::InDeviceMemory { neighbour: b.place.allocation() }));
    assert_eq!(overrun(Agent::Kernel, -4), Some(Overrun::InDeviceMemory { neighbour: None }));
    assert_eq!(overrun(Agent::Driver, 398), Some(Overrun::Refused));
}

#[test]
fn only_a_kernel_faults_on_a_misaligned_address() {
    let mut program = Program::on(H100);
    let odd = moved(program.alloc(Space::Managed, 8), 1);
    let fault = |agent| program.check(Access::read(agent, odd, 4).of(Type::Number(DType::I32))).fault;
    assert_eq!((fault(Agent::Host), fault(Agent::Kernel)), (None, Some((Status::MisalignedAddress, Odds::Certain))));
}

#[test]
fn nothing_is_said_of_a_pointer_that_is_not_known() {
    let (mut program, unknown) = (Program::on(H100), Pointer { place: Place::UNKNOWN, ..NULL });
    assert_eq!(program.check(Access::write(Agent::Host, unknown, 4)).mistakes, []);
    assert_eq!(program.call(free(unknown, Space::Device)).1, []);
}

#[test]
fn a_free_needs_the_very_pointer_and_its_own_deallocator_once() {
    let mut program = Program::on(H100);
    let managed = program.alloc(Space::Managed, 8);
    let variable = program.cuda.allocations.add(Allocation::new(Space::Device, 8, Origin::Variable));
    let id = managed.place.allocation().unwrap();
    for (pointer, deallocator, expected) in [
        (NULL, Space::Device, None),
        (moved(NULL, 8), Space::Device, Some(BadFree::NeverAllocated)),
        (Pointer { place: Place::start_of(variable), ..NULL }, Space::Device, Some(BadFree::Variable(variable))),
        (managed, Space::Pinned, Some(BadFree::WrongDeallocator(id))),
        (moved(managed, 4), Space::Managed, Some(BadFree::Interior(id))),
        (managed, Space::Device, None),
        (managed, Space::Device, Some(BadFree::Again { first_at: Site(7), may_be_reused: false })),
    ] {
        let (statuses, mistakes) = program.call(free(pointer, deallocator));
        assert_eq!(mistakes, Vec::from_iter(expected.map(|why| Mistake::BadFree { pointer, deallocator, why })));
        assert_eq!(statuses.usual, if expected.is_some() { Status::InvalidValue } else { Status::Ok });
    }
}

#[test]
fn registrations_may_not_overlap() {
    let mut program = Program::on(H100);
    let host = program.alloc(Space::Host, 8192);
    let mut status = |call| program.call(call).0.usual;
    assert_eq!(status(Call::Register { pointer: moved(host, 4096), bytes: 4096 }), Status::Ok);
    assert_eq!(status(Call::Register { pointer: host, bytes: 4097 }), Status::AlreadyRegistered);
    assert_eq!(status(Call::Unregister(host)), Status::NotRegistered);
    assert_eq!(status(Call::Unregister(moved(host, 4096))), Status::Ok);
    assert_eq!(status(Call::Register { pointer: host, bytes: 4097 }), Status::Ok);
}

#[test]
fn a_fault_may_surface_early_and_then_sticks() {
    let mut program = Program::on(H100);
    let (stream, other) = (program.cuda.order.add_stream(false), program.cuda.order.add_stream(false));
    let early = Statuses { usual: Status::Ok, others: vec![Status::IllegalAddress] };
    let stuck = Statuses { usual: Status::IllegalAddress, others: vec![] };
    assert_eq!(program.launch(NULL, stream).0, early);
    assert_eq!(program.call(Call::StreamSync(other)).0, early);
    assert_eq!(program.call(Call::StreamSync(stream)).0, stuck);
    assert_eq!(program.call(free(NULL, Space::Device)).0, stuck);
    let later = program.alloc(Space::Pinned, 4);
    assert!(program.check(Access::read(Agent::Host, later, 4)).crashes_host());
}

#[test]
fn a_wait_that_is_not_promised_may_miss_a_fault() {
    let mut program = Program::on(H100);
    let (first, second) = (program.alloc(Space::Device, 4), program.alloc(Space::Device, 4));
    let stuck = |others| Statuses { usual: Status::IllegalAddress, others };
    program.launch(NULL, StreamId::DEFAULT);
    assert_eq!(program.call(free(first, Space::Device)).0, stuck(vec![Status::Ok]));
    assert_eq!(program.call(free(second, Space::Device)).0, stuck(vec![]));
}

#[test]
fn the_default_stream_waits_for_blocking_streams_alone() {
    for (is_blocking, unfinished) in [(true, vec![]), (false, vec![false])] {
        let mut program = Program::on(H100);
        let (flag, stream) = (program.alloc(Space::Pinned, 4), program.cuda.order.add_stream(is_blocking));
        program.launch(flag, stream);
        program.call(Call::StreamSync(StreamId::DEFAULT));
        assert_eq!(program.host_read_follows(flag), unfinished);
    }
}

#[test]
fn a_wait_that_is_only_usual_stays_so_through_other_streams() {
    let mut program = Program::on(H100);
    let (flag, spare) = (program.alloc(Space::Pinned, 4), program.alloc(Space::Device, 4));
    let (first, second) = (program.cuda.order.add_stream(false), program.cuda.order.add_stream(false));
    program.launch(flag, first);
    assert_eq!(program.host_read_follows(flag), [false]);
    program.call(free(spare, Space::Device));
    program.call(Call::Launch { shape: ONE_THREAD, stream: second });
    program.call(Call::StreamSync(second));
    assert_eq!(program.host_read_follows(flag), [true]);
    let (writer, _) = program.cuda.pending.users(flag.place.allocation().unwrap()).next().unwrap();
    assert_eq!(program.cuda.order.unpromised_wait_for(writer), Some((Site(4), Waiter::Free)));
    program.call(Call::StreamSync(first));
    assert_eq!(program.host_read_follows(flag), [true; 0]);
}

#[test]
fn no_copy_promises_more_than_it_usually_does() {
    let all = [Memory::Pageable, Memory::Pinned, Memory::Device, Memory::Managed];
    let rank = |until| [Until::Nothing, Until::EarlierWork, Until::StreamIsEmpty].iter().position(|it| *it == until);
    for (from, to) in all.into_iter().flat_map(|from| all.map(|to| (from, to))) {
        for (bytes, is_async) in [(4, false), (4, true), (1 << 20, false), (1 << 20, true)] {
            let wait = Waiter::copy(from, to, bytes, is_async).wait();
            assert!(rank(wait.promised).unwrap() <= rank(wait.usual).unwrap(), "{from:?} to {to:?}");
        }
    }
}

#[test]
fn a_launch_is_refused_just_past_each_limit() {
    let shared =
        |static_shared_bytes, dynamic_shared_bytes| Shape { static_shared_bytes, dynamic_shared_bytes, ..ONE_THREAD };
    for (most, too_much, why) in [
        (Shape::linear(1, 1024), Shape { block: [5, 5, 41], ..ONE_THREAD }, BadLaunch::TooManyThreads),
        (ONE_THREAD, Shape::linear(0, 1), BadLaunch::Empty),
        (
            Shape { grid: [i32::MAX as u32, 65_535, 2], ..ONE_THREAD },
            Shape::linear(1 << 31, 1),
            BadLaunch::TooManyBlocks,
        ),
        (Shape { block: [1, 1, 64], ..ONE_THREAD }, Shape { grid: [1, 65_536, 1], ..ONE_THREAD }, BadLaunch::LongAxis),
        (
            shared(1024, 226 << 10),
            shared(1025, 226 << 10),
            BadLaunch::TooMuchShared { most_bytes: 227 << 10, is_of_this_gpu: true },
        ),
    ] {
        assert_eq!((most.refusal(H100), too_much.refusal(H100)), (None, Some(why)));
    }
}

#[test]
fn the_device_heap_runs_out_and_recovers() {
    let mut program = Program::on(H100);
    let is_live = |program: &Program, pointer: Pointer| program.cuda.allocations.of(pointer.place).unwrap().is_live();
    let [first, second] = [(); 2].map(|()| program.alloc(Space::Heap, 5 << 20));
    assert_eq!((is_live(&program, first), is_live(&program, second)), (true, false));
    program.call(free(first, Space::Heap));
    let third = program.alloc(Space::Heap, 5 << 20);
    assert!(is_live(&program, third));
}
