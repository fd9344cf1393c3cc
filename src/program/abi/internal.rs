//! The functions that only nvcc's own code calls: to register a module, and to launch with `<<<>>>`.

use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;

use super::entry::{caller, exports, per_thread_names, runtime, unlisted};
use crate::program::call_site::CallSite;
use crate::program::calls::kernels::{self, Configuration};
use crate::program::calls::{Caller, call, driver_modules, modules};
use crate::program::checks::report;
use crate::program::codes::{self, Code, Outcome};
use crate::program::findings::Stopped;
use crate::program::host::raw;
use crate::rules::Site;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Dim3(pub [u32; 3]);

thread_local! {
    /// An argument of one launch may make another, so they stack up. Each has the line of its `<<<>>>`.
    /// It is never dropped, since a static object's destructor may launch after a thread's own would have run.
    static CONFIGURATIONS: ManuallyDrop<RefCell<Vec<(Configuration, Site)>>> = const { ManuallyDrop::new(RefCell::new(Vec::new())) };
    static POPPED_AT: Cell<Option<Site>> = const { Cell::new(None) };
}

// Every other function of the runtime and of the driver ends the run, by its name.
#[cfg(target_arch = "x86_64")]
std::arch::global_asm!(include_str!("unsupported.s"), include_str!("unsupported_driver.s"), options(att_syntax));

exports! {
    fn __cudaRegisterFatBinary(wrapper: u64) -> u64 {
        modules::register_fat_binary(&mut runtime(), wrapper)
    }

    fn __cudaRegisterFunction(module: u64, stub: u64, _same: u64, symbol: u64) {
        modules::register_kernel(&mut runtime(), module, stub, raw::text(symbol));
    }

    fn __cudaRegisterVar(module: u64, stand_in: u64, _same: u64, symbol: u64, _is_extern: i32, bytes: u64) {
        unlisted("", |c| modules::register_variable(c, module, stand_in, symbol, bytes));
    }

    fn __cudaRegisterManagedVar(module: u64, out: u64, _same: u64, symbol: u64, _is_extern: i32, bytes: u64) {
        unlisted("", |c| modules::register_managed_variable(c, module, out, symbol, bytes));
    }

    fn __cudaRegisterHostVar() {}

    fn __cudaRegisterFatBinaryEnd() {}

    fn __cudaUnregisterFatBinary() {}

    fn __cudaInitModule() -> u8 {
        1
    }

    fn __cudaPushCallConfiguration(grid: Dim3, block: Dim3, shared_bytes: u64, stream: u64) -> u32 {
        let configuration = Configuration { grid: grid.0, block: block.0, shared_bytes, stream, is_cooperative: false };
        let at = CallSite::of_any_code(&runtime().debug, "", caller()).at;
        CONFIGURATIONS.with(|all| all.borrow_mut().push((configuration, at)));
        0
    }

    fn __cudaPopCallConfiguration(grid: u64, block: u64, shared_bytes: u64, stream: u64) -> u32 {
        let Some((configuration, at)) = CONFIGURATIONS.with(|all| all.borrow_mut().pop()) else {
            return Code::MissingConfiguration as u32;
        };
        POPPED_AT.set(Some(at));
        raw::write(grid, configuration.grid);
        raw::write(block, configuration.block);
        raw::write(shared_bytes, configuration.shared_bytes);
        raw::write(stream, configuration.stream);
        0
    }

    fn __cudaGetKernel(out: u64, stub: u64) -> u32 {
        raw::write(out, stub);
        0
    }

    fn __cudaLaunchKernel(stub: u64, grid: Dim3, block: Dim3, arguments: u64, shared_bytes: u64, stream: u64) -> u32 {
        cudaLaunchKernel::body(stub, grid, block, arguments, shared_bytes, stream)
    }

    fn cudaLaunchKernel(stub: u64, grid: Dim3, block: Dim3, arguments: u64, shared_bytes: u64, stream: u64) -> u32 {
        let configuration = Configuration { grid: grid.0, block: block.0, shared_bytes, stream, is_cooperative: false };
        let popped_at = POPPED_AT.take();
        unlisted("cudaLaunchKernel", |c| {
            popped_at.into_iter().for_each(|at| c.move_to_launch(at, stub));
            codes::number(call::in_context(c, |c| kernels::launch(c, stub, configuration, arguments)))
        })
    }

    fn gpumem_compiled(cubin: u64, cubin_bytes: u64, ptx: u64) {
        driver_modules::note_compiled(raw::bytes(cubin..cubin + cubin_bytes).into(), raw::text(ptx));
    }

    fn gpumem_unsupported(name: u64) {
        let (name, mut runtime) = (raw::text(name), runtime());
        let at = CallSite::of_any_code(&runtime.debug, "", caller()).at;
        report::stop(&mut runtime, Stopped::Unchecked, at, &format!("{name} is not supported"))
    }
}

per_thread_names!(__cudaLaunchKernel cudaLaunchKernel);

/// For a launch whose arguments come as one array, so that the source does not show them one by one.
pub fn launch_as(caller: &mut Caller, stub: u64, configuration: Configuration, arguments: u64) -> Outcome {
    caller.written.clear();
    kernels::launch(caller, stub, configuration, arguments)
}
