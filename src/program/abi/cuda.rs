//! The runtime API, with each function's arguments as its header has them. Pointers and handles are plain numbers.

use std::ffi::c_char;
use std::time::Duration;

use super::entry::{call, caller, exports, per_thread_names, runtime, unlisted};
use super::hooks;
use super::host_functions::{self, Waited};
use super::internal::{Dim3, launch_as};
use crate::program::calls::allocations::{self, Destination};
use crate::program::calls::kernels::{self, Configuration};
use crate::program::calls::streams::HostCall;
use crate::program::calls::{Caller, call, contexts, copies, queries, streams};
use crate::program::checks::memory;
use crate::program::codes::{self, Code};
use crate::program::driver::PRIMARY;
use crate::program::gpu::PCI_BUS_ID;
use crate::program::graphs::Running;
use crate::program::host::{raw, stack};
use crate::program::state::Runtime;
use crate::program::threads::own_number;
use crate::rules::{Queued, Space};

/// Each body gets the `Caller`, under the name in bars, and gives an `Outcome`.
macro_rules! api {
    ($($name:ident($($argument:ident: $Type:ty),*) |$caller:ident| $body:expr;)*) => {
        exports! { $(fn $name($($argument: $Type),*) -> u32 { call(without_version(stringify!($name)), |$caller| $body) })* }
        per_thread_names!($($name)*);
    };
}
pub(super) use api;

/// How long a host function may wait for another thread before the one that queued it goes on.
const HOST_FUNCTION_PATIENCE: Duration = Duration::from_millis(200);

/// A `cudaExtent`.
#[repr(C)]
pub struct Extent(pub [u64; 3]);

/// A `cudaPitchedPtr`.
#[repr(C)]
pub struct PitchedPointer([u64; 4]);

api! {
    cudaMalloc(out: u64, bytes: u64) |c| allocations::malloc(c, out, bytes);
    cudaMallocManaged(out: u64, bytes: u64, flags: u32) |c| allocations::malloc_managed(c, out, bytes, flags);
    cudaMallocHost(out: u64, bytes: u64) |c| allocations::malloc_host(c, out, bytes, 0);
    cudaHostAlloc(out: u64, bytes: u64, flags: u32) |c| allocations::malloc_host(c, out, bytes, flags);
    cudaMallocPitch(out: u64, pitch: u64, width: u64, height: u64) |c| allocations::malloc_pitch(c, out, pitch, width, height);
    cudaMalloc3D(out: u64, extent: Extent) |c| allocations::malloc_3d(c, out, extent.0);
    cudaMallocAsync(out: u64, bytes: u64, stream: u64) |c| allocations::malloc_in_stream_order(c, out, bytes, stream);
    cudaMallocFromPoolAsync(out: u64, bytes: u64, _pool: u64, stream: u64) |c| allocations::malloc_in_stream_order(c, out, bytes, stream);
    cudaDeviceGetDefaultMemPool(out: u64, device: i32) |c| queries::check_device(c, device).and_then(|()| c.give(out, 1_u64));
    cudaDeviceGetMemPool(out: u64, device: i32) |c| queries::check_device(c, device).and_then(|()| c.give(out, 1_u64));
    cudaMemPoolSetAttribute() |_c| Ok(());
    cudaMemPoolTrimTo() |_c| Ok(());
    cudaFree(address: u64) |c| allocations::free(c, address, Space::Device);
    cudaFreeHost(address: u64) |c| allocations::free(c, address, Space::Pinned);
    cudaFreeAsync(address: u64, stream: u64) |c| allocations::free_in_stream_order(c, address, stream);
    cudaHostRegister(address: u64, bytes: u64, flags: u32) |c| allocations::register(c, address, bytes, flags);
    cudaHostUnregister(address: u64) |c| allocations::unregister(c, address);
    cudaHostGetDevicePointer(out: u64, address: u64, flags: u32) |c| queries::device_pointer_of_host(c, out, address, flags);
    cudaDeviceReset() |c| contexts::end(c, PRIMARY);

    cudaMemcpy(to: u64, from: u64, bytes: u64, kind: u32) |c| copies::plain(c, [to, from, bytes], kind, None);
    cudaMemcpyPeer(to: u64, to_device: i32, from: u64, from_device: i32, bytes: u64)
        |c| queries::check_device(c, to_device | from_device).and_then(|()| copies::plain(c, [to, from, bytes], copies::ON_DEVICE, None));
    cudaMemcpyPeerAsync(to: u64, to_device: i32, from: u64, from_device: i32, bytes: u64, stream: u64)
        |c| queries::check_device(c, to_device | from_device).and_then(|()| copies::plain(c, [to, from, bytes], copies::ON_DEVICE, Some(stream)));
    cudaMemcpyAsync(to: u64, from: u64, bytes: u64, kind: u32, stream: u64) |c| copies::plain(c, [to, from, bytes], kind, Some(stream));
    cudaMemcpy2D(to: u64, to_pitch: u64, from: u64, from_pitch: u64, width: u64, height: u64, kind: u32)
        |c| copies::pitched(c, [to, to_pitch, from, from_pitch], [width, height], kind, None);
    cudaMemcpy2DAsync(to: u64, to_pitch: u64, from: u64, from_pitch: u64, width: u64, height: u64, kind: u32, stream: u64)
        |c| copies::pitched(c, [to, to_pitch, from, from_pitch], [width, height], kind, Some(stream));
    cudaMemcpyToSymbol(symbol: u64, from: u64, bytes: u64, offset: u64, kind: u32)
        |c| copies::to_symbol(c, [symbol, from, bytes, offset], kind, None);
    cudaMemcpyToSymbolAsync(symbol: u64, from: u64, bytes: u64, offset: u64, kind: u32, stream: u64)
        |c| copies::to_symbol(c, [symbol, from, bytes, offset], kind, Some(stream));
    cudaMemcpyFromSymbol(to: u64, symbol: u64, bytes: u64, offset: u64, kind: u32)
        |c| copies::from_symbol(c, [to, symbol, bytes, offset], kind, None);
    cudaMemcpyFromSymbolAsync(to: u64, symbol: u64, bytes: u64, offset: u64, kind: u32, stream: u64)
        |c| copies::from_symbol(c, [to, symbol, bytes, offset], kind, Some(stream));
    cudaMemset(to: u64, value: i32, bytes: u64) |c| copies::memset(c, to, value, bytes, None);
    cudaMemsetAsync(to: u64, value: i32, bytes: u64, stream: u64) |c| copies::memset(c, to, value, bytes, Some(stream));
    cudaMemset2D(to: u64, pitch: u64, value: i32, width: u64, height: u64)
        |c| copies::memset_pitched(c, to, pitch, value, [width, height], None);
    cudaMemset2DAsync(to: u64, pitch: u64, value: i32, width: u64, height: u64, stream: u64)
        |c| copies::memset_pitched(c, to, pitch, value, [width, height], Some(stream));
    cudaMemcpy3D(parameters: u64) |c| copies::volume(c, parameters, None);
    cudaMemcpy3DAsync(parameters: u64, stream: u64) |c| copies::volume(c, parameters, Some(stream));
    cudaMemset3D(to: PitchedPointer, value: i32, extent: Extent) |c| copies::memset_volume(c, to.0, value, extent.0, None);
    cudaMemset3DAsync(to: PitchedPointer, value: i32, extent: Extent, stream: u64)
        |c| copies::memset_volume(c, to.0, value, extent.0, Some(stream));

    // CUDA 13 gave the plain names to the forms that CUDA 12 calls `_v2`.
    cudaMemPrefetchAsync(address: u64, bytes: u64, to: u64, fourth: u64, fifth: u64) |c| match c.runtime.job.cuda_major {
        ..13 => allocations::prefetch(c, address, bytes, Destination::Device(to as i32), fourth),
        _ => allocations::prefetch(c, address, bytes, Destination::location(to), fifth),
    };
    cudaMemPrefetchAsync_v2(address: u64, bytes: u64, to: u64, _flags: u32, stream: u64)
        |c| allocations::prefetch(c, address, bytes, Destination::location(to), stream);
    cudaMemAdvise(address: u64, bytes: u64, advice: u32, about: u64) |c| match c.runtime.job.cuda_major {
        ..13 => allocations::advise(c, address, bytes, advice, Destination::Device(about as i32)),
        _ => allocations::advise(c, address, bytes, advice, Destination::location(about)),
    };
    cudaMemAdvise_v2(address: u64, bytes: u64, advice: u32, about: u64)
        |c| allocations::advise(c, address, bytes, advice, Destination::location(about));
    cudaStreamAttachMemAsync(stream: u64, address: u64) |c| allocations::attach(c, stream, address);

    cudaDeviceSynchronize() |c| streams::synchronize_device(c);
    cudaThreadSynchronize() |c| streams::synchronize_device(c);
    cudaThreadExit() |c| contexts::end(c, PRIMARY);
    cudaStreamCreate(out: u64) |c| streams::create(c, out, 0, 0);
    cudaStreamCreateWithFlags(out: u64, flags: u32) |c| streams::create(c, out, flags, 0);
    cudaStreamCreateWithPriority(out: u64, flags: u32, priority: i32) |c| streams::create(c, out, flags, priority);
    cudaStreamDestroy(stream: u64) |c| streams::destroy(c, stream);
    cudaStreamSynchronize(stream: u64) |c| streams::synchronize(c, stream);
    cudaStreamQuery(stream: u64) |c| streams::query(c, stream);
    cudaStreamGetFlags(stream: u64, out: u64) |c| streams::flags(c, stream, out);
    cudaStreamGetPriority(stream: u64, out: u64) |c| streams::priority(c, stream, out);
    cudaStreamGetDevice(stream: u64, out: u64) |c| streams::identify(c, stream).and_then(|_| c.give(out, 0_i32));
    cudaStreamSetAttribute(stream: u64) |c| streams::identify(c, stream).map(drop);
    cudaStreamWaitEvent(stream: u64, event: u64, flags: u32) |c| streams::make_stream_wait(c, stream, event, flags);
    cudaEventCreate(out: u64) |c| streams::create_event(c, out, 0);
    cudaEventCreateWithFlags(out: u64, flags: u32) |c| streams::create_event(c, out, flags);
    cudaEventDestroy(event: u64) |c| streams::destroy_event(c, event);
    cudaEventRecord(event: u64, stream: u64) |c| streams::record_event(c, event, stream, 0);
    cudaEventRecordWithFlags(event: u64, stream: u64, flags: u32) |c| streams::record_event(c, event, stream, flags);
    cudaEventSynchronize(event: u64) |c| streams::synchronize_event(c, event);
    cudaEventQuery(event: u64) |c| streams::query_event(c, event);
    cudaEventElapsedTime(out: u64, start: u64, stop: u64) |c| streams::elapsed_time(c, out, [start, stop]);
    cudaEventElapsedTime_v2(out: u64, start: u64, stop: u64) |c| streams::elapsed_time(c, out, [start, stop]);

    cudaLaunchCooperativeKernel(stub: u64, grid: Dim3, block: Dim3, arguments: u64, shared_bytes: u64, stream: u64)
        |c| launch_as(c, stub, Configuration { grid: grid.0, block: block.0, shared_bytes, stream, is_cooperative: true }, arguments);
    cudaFuncGetAttributes(out: u64, stub: u64) |c| queries::kernel_attributes(c, out, stub);
    cudaFuncSetAttribute(stub: u64, attribute: u32, value: i32) |c| queries::set_kernel_attribute(c, stub, attribute, value);
    cudaFuncSetCacheConfig(stub: u64) |c| kernels::find_kernel(c, stub).map(drop);
    cudaFuncSetSharedMemConfig(stub: u64) |c| kernels::find_kernel(c, stub).map(drop);
    cudaOccupancyMaxActiveBlocksPerMultiprocessor(out: u64, stub: u64, threads: i32, shared_bytes: u64)
        |c| queries::occupancy(c, out, stub, threads, shared_bytes);
    cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(out: u64, stub: u64, threads: i32, shared_bytes: u64)
        |c| queries::occupancy(c, out, stub, threads, shared_bytes);

    cudaGetDeviceCount(out: u64) |c| c.give(out, 1_i32);
    cudaGetDevice(out: u64) |c| c.give(out, 0_i32);
    cudaSetDevice(device: i32) |c| queries::check_device(c, device);
    cudaInitDevice(device: i32) |c| queries::check_device(c, device);
    cudaChooseDevice(out: u64) |c| c.give(out, 0_i32);
    cudaSetDeviceFlags(flags: u32) |c| c.require(flags <= 0xff, Code::InvalidValue, "its flags are not those of a device");
    cudaGetDeviceFlags(out: u64) |c| c.give(out, 8_u32);
    cudaGetDeviceProperties(out: u64, device: i32) |c| queries::device_properties(c, out, device, 1);
    cudaGetDeviceProperties_v2(out: u64, device: i32) |c| queries::device_properties(c, out, device, 0);
    cudaDeviceGetAttribute(out: u64, attribute: u32, device: i32) |c| queries::device_attribute(c, out, attribute, device);
    cudaDeviceCanAccessPeer(out: u64, device: i32, peer: i32)
        |c| [device, peer].into_iter().try_for_each(|it| queries::check_device(c, it)).and_then(|()| c.give(out, 0_i32));
    cudaDeviceEnablePeerAccess() |c| c.require(false, Code::InvalidDevice, "there is no other device");
    cudaDeviceGetStreamPriorityRange(least: u64, greatest: u64)
        |c| c.give_unless_null(least, 0_i32).and_then(|()| c.give_unless_null(greatest, streams::GREATEST_PRIORITY));
    cudaDeviceGetLimit(out: u64, which: u32) |c| queries::limit(c, which).and_then(|value| c.give(out, value));
    cudaDeviceSetLimit(which: u32, value: u64) |c| queries::set_limit(c, which, value);
    cudaDeviceSetCacheConfig() |_c| Ok(());
    cudaDeviceGetCacheConfig(out: u64) |c| c.give(out, 0_i32);
    cudaDeviceSetSharedMemConfig() |_c| Ok(());
    cudaDeviceGetSharedMemConfig(out: u64) |c| c.give(out, 1_i32);
    cudaCtxResetPersistingL2Cache() |_c| Ok(());
    cudaDeviceGetPCIBusId(out: u64, room: i32, device: i32)
        |c| queries::check_device(c, device).and_then(|()| contexts::give_text(c, out, room, PCI_BUS_ID));
    cudaMemGetInfo(free: u64, total: u64) |c| queries::memory_info(c, free, total);
    cudaPointerGetAttributes(out: u64, address: u64) |c| queries::pointer_attributes(c, out, address);
    cudaGetSymbolAddress(out: u64, symbol: u64) |c| queries::symbol_address(c, out, symbol);
    cudaGetSymbolSize(out: u64, symbol: u64) |c| queries::symbol(c, symbol).and_then(|[_, bytes]| c.give(out, bytes));
    cudaDriverGetVersion(out: u64) |c| queries::version(c, out);
    cudaRuntimeGetVersion(out: u64) |c| queries::version(c, out);
    cudaProfilerStart() |_c| Ok(());
    cudaProfilerStop() |_c| Ok(());
}

exports! {
    fn cudaGetLastError() -> u32 {
        unlisted("cudaGetLastError", |c| codes::number(call::last_error(c, true)))
    }

    fn cudaPeekAtLastError() -> u32 {
        unlisted("cudaPeekAtLastError", |c| codes::number(call::last_error(c, false)))
    }

    fn cudaGetErrorName(number: u32) -> *const c_char {
        codes::texts(number)[0].as_ptr()
    }

    fn cudaGetErrorString(number: u32) -> *const c_char {
        codes::texts(number)[1].as_ptr()
    }

    fn cudaLaunchKernelExC(configuration: u64, stub: u64, arguments: u64) -> u32 {
        call("cudaLaunchKernelEx", |c| launch_as(c, stub, read_configuration(configuration), arguments))
    }

    fn cudaLaunchHostFunc(stream: u64, function: u64, data: u64) -> u32 {
        queue_host_function("cudaLaunchHostFunc", stream, HostCall::plain(function, data))
    }

    fn cudaStreamAddCallback(stream: u64, function: u64, data: u64) -> u32 {
        queue_host_function("cudaStreamAddCallback", stream, HostCall::callback(function, data, stream))
    }
}

per_thread_names!(cudaLaunchKernelExC cudaLaunchHostFunc cudaStreamAddCallback);

pub fn queue_host_function(name: &'static str, stream: u64, function: HostCall) -> u32 {
    let mut queued = None;
    let status = call(name, |c| streams::launch_host_function(c, stream, function).map(|work| queued = work));
    if let Some(work) = queued {
        run_host_function(work, function, None);
    }
    status
}

/// Starts one that has been queued, perhaps as a graph's `node`, and waits for it within reason.
pub fn run_host_function(work: Queued, call: HostCall, node: Option<Running>) {
    let mut held = runtime();
    let Runtime { cuda, threads, .. } = &mut *held;
    let fault = cuda.errors.sticky_error().filter(|_| cuda.errors.has_struck_by(&work.after)).and_then(Code::of);
    let [first, second, third] = match (call.stream_for_callback, fault) {
        (Some(stream), _) => [stream, codes::number(fault.map_or(Ok(()), Err)).into(), call.data],
        (None, None) => [call.data, 0, 0],
        (None, Some(_)) => return,
    };
    threads.begin_spawn(&cuda.order, &cuda.order.once_empty(work.ticket.stream));
    let run = move || {
        runtime().threads.own().cleared = Some(Vec::new());
        runtime().graphs.running.extend(node.map(|node| (own_number(), node)));
        memory::deliver(&mut runtime());
        hooks::trace_accesses();
        stack::call_as_outermost(first, second, third, call.function);
        runtime().graphs.running.remove(&own_number());
        runtime().threads.own().cleared.take().unwrap_or_default()
    };
    let ticket = work.ticket;
    threads.end_spawn(host_functions::start(work, run));
    drop(held);
    match host_functions::wait_for(Some(ticket), HOST_FUNCTION_PATIENCE) {
        Waited::UntilReturn => {
            let mut held = runtime();
            let mut caller = Caller::new(&mut held, "", caller(), 0);
            host_functions::note_accesses(&mut caller);
            // The wait for it was none of the program's.
            caller.note_work_queued();
        }
        Waited::UntilItWaits => {}
        Waited::InVain => {
            let why = "A host function ran for so long that the program went on beside it, unchecked against it.";
            runtime().findings.lapse(why.into());
        }
    }
}

/// From a `cudaLaunchConfig_t`.
pub fn read_configuration(address: u64) -> Configuration {
    const ATTRIBUTE_BYTES: u64 = 72;
    const COOPERATIVE: u32 = 2;
    let ([grid, block], [shared_bytes, stream, attributes]): ([[u32; 3]; 2], [u64; 3]) =
        (raw::read(address), raw::read(address + 24));
    let mut attributes =
        (0..raw::read::<u32>(address + 48)).map(|index| attributes + u64::from(index) * ATTRIBUTE_BYTES);
    let is_cooperative = attributes.any(|it| raw::read::<u32>(it) == COOPERATIVE && raw::read::<u32>(it + 8) != 0);
    Configuration { grid, block, shared_bytes, stream, is_cooperative }
}

pub fn without_version(name: &'static str) -> &'static str {
    name.split_once("_v").map_or(name, |(plain, _)| plain)
}
