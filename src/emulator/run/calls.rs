//! Calls and returns, and the functions that the driver provides.

use super::block::{Frame, Group};
use super::faults::{self, Resolved, Target};
use super::launch::{MOST_OUTPUT_BYTES, Stop};
use super::path::Path;
use super::printf;
use super::registers::Undefined;
use crate::emulator::address::{Window, has_addresses_for, skip_host_windows};
use crate::emulator::bytes::Mark;
use crate::emulator::lanes::{each_lane, first_lane, lanes_where};
use crate::emulator::mistake::{KernelMistake, Use, Verb};
use crate::emulator::program::{Action, Address, Call, Callee, MemoryOp, Op, PointerOrigin, Scope, Slot, Strength};
use crate::rules::{self, BadFree, Place, USUAL_STACK_BYTES};

/// Each call takes some of a GPU's stack, so this many overflow the usual one even where their sizes are not known.
const MOST_DEPTH: usize = 1024;
const MOST_STRING_BYTES: u64 = 1 << 20;

/// Lanes that point at other functions are left for later.
pub fn call(path: &mut Path, op: &Call) {
    let Some(number) = callee(path, op.callee) else { return };
    let (program, caller) = (path.grid.program, path.group.frame);
    let function = &program.functions[number];
    let Some(entry) = function.entry else {
        each_lane(path.group.lanes).for_each(|lane| call_driver(path, &function.name, op, lane));
        path.group.next += 1;
        return;
    };
    let (depth, gpu_stack_bytes) = (path.group.callers.len() + 1, caller.gpu_stack_bytes + function.gpu_frame_bytes);
    let limit = path.grid.launch.stack_bytes;
    if limit.map_or(depth > MOST_DEPTH, |bytes| u64::from(gpu_stack_bytes) > bytes) {
        path.report(
            path.group.lanes,
            KernelMistake::StackOverflow { depth, stack_bytes: limit.unwrap_or(USUAL_STACK_BYTES) },
        );
        return path.drop_lanes(path.group.lanes);
    } else if depth > MOST_DEPTH {
        let line = path.line();
        return path.grid.halt(Stop::Unsupported { what: "over a thousand nested calls".into(), line });
    }
    let own = &program.functions[caller.function];
    let frame = Frame {
        function: number,
        first_register: caller.first_register + own.registers,
        stack_start: caller.stack_start + own.frame_bytes,
        gpu_stack_bytes,
    };
    path.warp.make_room(path.grid, frame);
    if path.grid.stop.is_none() {
        copy_slots(path, (caller, &op.arguments), (frame, &function.parameters));
        path.group.callers.push((caller, path.group.next));
        (path.group.frame, path.group.next) = (frame, entry);
    }
}

/// False if there is no caller, so that the threads end.
pub fn return_to_caller(path: &mut Path) -> bool {
    let Some((caller, at)) = path.group.callers.pop() else { return false };
    let (program, frame) = (path.grid.program, path.group.frame);
    if let Op::Call(op) = &program.code[at].op {
        copy_slots(path, (frame, &program.functions[frame.function].results), (caller, &op.results));
    }
    (path.group.frame, path.group.next) = (caller, at + 1);
    true
}

fn callee(path: &mut Path, callee: Callee) -> Option<usize> {
    let source = match callee {
        Callee::Function(number) => return Some(number),
        Callee::Pointer(source) => source,
    };
    let lanes = Some(path.require_defined(source, path.group.lanes, Use::Address)).filter(|&lanes| lanes != 0)?;
    let address = path.values(source)[first_lane(lanes)];
    let same = lanes_where(lanes, |lane| path.values(source)[lane] == address);
    if same != lanes {
        path.warp.groups.push(Group { lanes: lanes & !same, ..path.group.clone() });
        path.group.lanes = same;
    }
    let (verb, origin) = (Verb::Load, PointerOrigin::Unknown);
    let is_callable = |number: i64| path.grid.program.functions.get(number as usize).is_some_and(|it| !it.is_kernel);
    let mistake = match Window::of(address, &path.grid.global.cuda.allocations) {
        Some((Window::Code, number)) if is_callable(number) => return Some(number as usize),
        Some((Window::Null, 0)) => KernelMistake::NullPointer { verb, origin },
        _ => KernelMistake::Wild { verb, origin, shared_name: None },
    };
    path.report(same, mistake);
    path.drop_lanes(same);
    None
}

fn copy_slots(path: &mut Path, (from_frame, from): (Frame, &[Slot]), (to_frame, to): (Frame, &[Slot])) {
    for (from, to) in from.iter().zip(to) {
        let (source, destination) =
            ((from_frame.stack_start + from.offset) as usize, (to_frame.stack_start + to.offset) as usize);
        let bytes = from.bytes.min(to.bytes) as usize;
        for lane in each_lane(path.group.lanes).filter(|_| bytes > 0) {
            let stack = &mut path.warp.stacks[lane];
            stack.data.copy_within(source..source + bytes, destination);
            for (index, mark) in stack.marks(source..source + bytes).to_vec().into_iter().enumerate() {
                stack.mark(destination + index..destination + index + 1, mark);
            }
        }
    }
}

fn call_driver(path: &mut Path, name: &str, op: &Call, lane: usize) {
    let start = path.group.frame.stack_start;
    let place = |slot: &Slot| ((start + slot.offset) as usize, slot.bytes.min(8) as usize);
    let (mut arguments, mut undefined) = (Vec::new(), Undefined::NONE);
    for (at, bytes) in op.arguments.iter().map(place).filter(|(_, bytes)| *bytes > 0) {
        let stack = &path.warp.stacks[lane];
        arguments.push(stack.read(at, bytes));
        undefined = undefined.or(Undefined::of_lane(lane, stack.mark_of(at..at + bytes)));
    }
    if undefined.lanes != 0 {
        path.report_use(undefined, Use::Address);
        return path.drop_lanes(1 << lane);
    }
    let result = match (name, &arguments[..]) {
        ("vprintf", &[format, packed]) => print(path, lane, format, packed),
        ("malloc", &[bytes]) => malloc(path, bytes),
        ("free", &[address]) => return free(path, lane, address),
        ("__assertfail", &[text, file, line, function, _]) => {
            return fail_assertion(path, lane, [text, file, function], line);
        }
        _ => {
            let is_runtime = name.starts_with("cuda") || name.starts_with("__cuda");
            let what = if is_runtime {
                "dynamic parallelism".into()
            } else {
                format!("the function `{name}`, which has no body")
            };
            let line = path.line();
            return path.grid.halt(Stop::Unsupported { what, line });
        }
    };
    if let Some((at, bytes @ 1..)) = op.results.first().map(place) {
        path.warp.stacks[lane].write(at, bytes, result, Mark::DEFINED);
    }
}

fn malloc(path: &mut Path, bytes: u64) -> u64 {
    skip_host_windows(&mut path.grid.global.cuda.allocations, path.grid.launch.at);
    if !has_addresses_for(path.grid.global.cuda.allocations.next_id()) {
        let line = path.line();
        path.grid.halt(Stop::Unsupported { what: "over eight million allocations".into(), line });
        return 0;
    }
    let id = rules::malloc_in_kernel(path.grid.global.cuda, path.grid.launch.at, bytes);
    if id.is_none() {
        path.grid.failed_malloc = Some((bytes, path.line()));
        // How much the heap keeps for its own records, and so which calls fail, is not documented.
        path.grid.is_inexact = true;
    }
    path.grid.global.bytes += size_of::<rules::Allocation>() as u64;
    id.map_or(0, |id| Window::Allocation(id).address(0))
}

fn free(path: &mut Path, lane: usize, address: u64) {
    let (line, global) = (path.line(), &mut path.grid.global);
    let (why, first_line) = match Window::of(address, &global.cuda.allocations) {
        Some((Window::Null, 0)) => return,
        Some((Window::Allocation(id), offset)) => {
            match rules::free_in_kernel(global.cuda, path.grid.launch.at, Place::start_of(id).moved(offset)) {
                Ok(()) => return global.close(id, line),
                Err(why) => (why, global.freed_lines.get(&id).copied()),
            }
        }
        _ => (BadFree::NeverAllocated, None),
    };
    path.report(1 << lane, KernelMistake::BadFree { why, first_line });
}

fn fail_assertion(path: &mut Path, lane: usize, strings: [u64; 3], line: u64) {
    let mut reader = Reader { path, lane, next: 0 };
    let [text, file, function] = strings.map(|address| {
        String::from_utf8_lossy(&printf::Arguments::string(&mut reader, address).unwrap_or_default()).into_owned()
    });
    let thread = path.thread(lane);
    let [block, index] = [thread.block, thread.index].map(|[x, y, z]| format!("[{x},{y},{z}]"));
    let message = format!("{file}:{line}: {function}: block: {block}, thread: {index} Assertion `{text}` failed.\n");
    // Every thread may fail alike, and the finding counts them.
    if path.grid.assertions.len() <= MOST_OUTPUT_BYTES {
        path.grid.assertions.extend(message.bytes());
    }
    path.report(1 << lane, KernelMistake::AssertionFailed(text));
    path.drop_lanes(1 << lane);
}

fn print(path: &mut Path, lane: usize, format: u64, packed: u64) -> u64 {
    let mut reader = Reader { path, lane, next: packed };
    let Some(format) = printf::Arguments::string(&mut reader, format) else { return u64::MAX };
    let (text, conversions) = printf::format(&format, &mut reader);
    let room = (path.grid.launch.most_output_bytes + 1).saturating_sub(path.grid.output.len());
    path.grid.output.extend(&text[..text.len().min(room)]);
    conversions
}

/// Reads one thread's memory for the driver, with the checks of any load.
struct Reader<'r, 'p, 'a> {
    path: &'r mut Path<'p, 'a>,
    lane: usize,
    next: u64,
}

impl Reader<'_, '_, '_> {
    fn read(&mut self, address: u64, bytes: usize) -> Option<u64> {
        let op = MemoryOp {
            action: Action::Load(Vec::new()),
            address: Address::Frame(0),
            element_bytes: bytes as u32,
            elements: 1,
            is_signed: false,
            is_float: false,
            is_read_only: false,
            is_async_copy: false,
            strength: Strength::Plain,
            scope: Scope::Device,
            releases: false,
            may_be_tile_memory: false,
            origin: PointerOrigin::Unknown,
        };
        let (path, lane) = (&mut *self.path, self.lane);
        let (memory, at) = match faults::resolve(path, &op, lane, address) {
            Resolved::In(Target::Global(id), offset) => (&path.grid.global.opened(id)?.bytes, offset as usize),
            Resolved::In(Target::Shared(variable), offset) => (&path.block.opened(variable)?.bytes, offset as usize),
            Resolved::Stack(offset) => (&path.warp.stacks[lane], offset),
            Resolved::Parameter(offset) => (&path.grid.arguments, offset),
            Resolved::Refused => return None,
        };
        let (value, mark) = (memory.read(at, bytes), memory.mark_of(at..at + bytes));
        if mark != Mark::DEFINED {
            path.report_use(Undefined::of_lane(lane, mark), Use::Printed);
        }
        Some(value)
    }
}

impl printf::Arguments for Reader<'_, '_, '_> {
    fn next(&mut self, bytes: usize) -> Option<u64> {
        let address = self.next.checked_next_multiple_of(bytes as u64)?;
        self.next = address.wrapping_add(bytes as u64);
        self.read(address, bytes)
    }

    fn string(&mut self, address: u64) -> Option<Vec<u8>> {
        let bytes =
            (0..MOST_STRING_BYTES).map(|index| self.read(address.wrapping_add(index), 1).map(|byte| byte as u8));
        bytes.take_while(|byte| *byte != Some(0)).collect()
    }
}
