//! Dynamic parallelism: the runtime's functions with which a kernel launches others. `kernels/device_runtime.cu` has the
//! rest. A launch asks for a buffer, fills it with the arguments, and hands it back.

use super::faults::{self, Resolved};
use super::heap;
use super::launch::Stop;
use super::nursery::{Nursery, TOO_MANY_PENDING};
use super::path::Path;
use crate::emulator::address::Window;
use crate::emulator::offspring::{Child, ChildStream, RefusedChild};
use crate::emulator::program::{Action, Address, Call, MemoryOp, Slot};
use crate::ptx::RUNTIME_PREFIX;
use crate::rules::Shape;

const INVALID_CONFIGURATION: u64 = 9;

/// Gives the result, or `None` for a function that is not supported. The grid has a nursery.
pub fn call(path: &mut Path, name: &str, op: &Call, lane: usize, arguments: &[u64]) -> Option<u64> {
    let thread = path.warp.clock.first_thread + lane as u32;
    Some(match (name.strip_prefix(RUNTIME_PREFIX).unwrap_or(name), arguments) {
        ("GetParameterBufferV2", &[function, _, _, shared_bytes]) => {
            let [grid, block] = [1, 2].map(|index| dimensions(path, lane, op.arguments[index]));
            let shape = Shape { grid, block, static_shared_bytes: 0, dynamic_shared_bytes: shared_bytes };
            begin(path, thread, function, shape)?
        }
        ("LaunchDeviceV2", &[buffer, stream]) => launch(path, lane, buffer, stream)?,
        ("LaunchDeviceV2_ptsz", &[buffer, stream]) => launch(path, lane, buffer, if stream == 0 { 2 } else { stream })?,
        ("GetLastError", []) => nursery(path).errors.remove(&thread).map_or(0, |(code, _)| code),
        ("PeekAtLastError", []) => nursery(path).errors.get(&thread).map_or(0, |&(code, _)| code),
        ("StreamDestroy", _) => 0,
        ("gpumem_new_stream", []) => {
            nursery(path).streams += 1;
            nursery(path).streams << 8
        }
        _ => return None,
    })
}

fn nursery<'p>(path: &'p mut Path) -> &'p mut Nursery {
    path.grid.nursery.get_or_insert_default()
}

fn dimensions(path: &Path, lane: usize, slot: Slot) -> [u32; 3] {
    let start = (path.group.frame.stack_start + slot.offset) as usize;
    [0, 4, 8].map(|at| path.warp.stack.read(lane, start + at, 4) as u32)
}

/// Gives the buffer, or null if the launch is refused.
fn begin(path: &mut Path, thread: u32, function: u64, shape: Shape) -> Option<u64> {
    let (program, line, room) = (path.grid.program, path.line(), path.grid.setup.launch.max_children?);
    let (Window::Code, number) = Window::of(function, &path.grid.device.cuda.allocations)? else { return None };
    let kernel = program.functions.get(number as usize).filter(|it| it.is_kernel && it.entry.is_some())?;
    let shape = Shape { static_shared_bytes: kernel.shared_bytes, ..shape };
    let refusal = shape.refusal(path.grid.device.cuda.platform).or(program.over_launch_bounds(&kernel.name, shape));
    let Nursery { children, begun, refused, errors, .. } = nursery(path);
    if let Some(why) = refusal {
        refused.entry(line).or_insert(RefusedChild::Shape(shape, why));
        errors.insert(thread, (INVALID_CONFIGURATION, line));
        return Some(0);
    } else if (children.len() + begun.len()) as u64 >= room {
        errors.insert(thread, (TOO_MANY_PENDING, line));
        // A GPU may have ended some by now.
        path.grid.is_inexact = true;
        return Some(0);
    }
    let buffer = heap::malloc(path, argument_bytes(&kernel.parameters).max(1) as u64);
    if buffer == 0 {
        path.grid.halt(Stop::Unsupported { what: "a launch while the heap is full".into(), line });
    }
    nursery(path).begun.insert(buffer, (number as usize, shape));
    Some(buffer)
}

fn argument_bytes(parameters: &[Slot]) -> usize {
    parameters.last().map_or(0, |last| (last.offset + last.bytes) as usize)
}

fn launch(path: &mut Path, lane: usize, buffer: u64, stream: u64) -> Option<u64> {
    let ((number, shape), launched) = (nursery(path).begun.remove(&buffer)?, path.moment());
    let kernel = &path.grid.program.functions[number];
    let first_byte = MemoryOp::plain(Action::Load(Vec::new()), Address::Frame(0), 1);
    let Resolved::In(target, _) = faults::resolve(path, &first_byte, lane, buffer) else { return None };
    let contents = &path.region(target).0.buffer;
    let arguments = Vec::from_iter((0..argument_bytes(&kernel.parameters)).map(|at| contents.read(at, 1) as u8));
    heap::free(path, lane, buffer);

    let words = kernel.parameters.iter().filter(|slot| slot.bytes == 8).map(|slot| slot.offset as usize);
    let words = words.map(|at| bytemuck::pod_read_unaligned::<u64>(&arguments[at..at + 8]));
    let own_memory = words.into_iter().find_map(|word| match Window::of(word, &path.grid.device.cuda.allocations)? {
        (window @ (Window::Local | Window::Shared), 0..=0xffff_ffff) => Some(window == Window::Local),
        _ => None,
    });
    let Nursery { children, refused, .. } = nursery(path);
    let stream = match stream {
        0 | 1 => ChildStream::OfBlock(launched.block),
        2 => ChildStream::OfThread(launched.warp + lane as u32),
        3 => ChildStream::Tail,
        4 => ChildStream::Single(children.len()),
        handle => ChildStream::Named(handle),
    };
    match own_memory {
        Some(is_local) => drop(refused.insert(launched.line, RefusedChild::OwnMemory { is_local })),
        None => children.push(Child { kernel: kernel.name.clone(), shape, arguments, stream, launched }),
    }
    Some(0)
}
