//! Runs forms on the first GPU.

#![expect(unsafe_code, reason = "launching a kernel is unsafe")]

use cudarc::driver::{CudaContext, DriverError, LaunchConfig, PushKernelArg};
use cudarc::nvrtc::Ptx;

use super::forms::{Form, Outcome};
use super::kernel::{self, BLOCK_THREADS};
use super::operands::Sources;

/// Gives `visit` each form's outcomes, with the result extended by its type as ours are.
pub fn run(forms: &[&Form], operands: &[Sources], mut visit: impl FnMut(&Form, &[Outcome])) -> Result<(), DriverError> {
    let context = CudaContext::new(0)?;
    let stream = context.new_stream()?;
    let module = context.load_module(Ptx::from_src(kernel::module(forms)))?;
    let sources = stream.clone_htod(operands.as_flattened())?;
    let blocks = operands.len() as u32 / BLOCK_THREADS;
    let config = LaunchConfig { grid_dim: (blocks, 1, 1), block_dim: (BLOCK_THREADS, 1, 1), shared_mem_bytes: 0 };
    for (index, form) in forms.iter().enumerate() {
        let function = module.load_function(&format!("form_{index}"))?;
        let mut results = stream.alloc_zeros::<u64>(2 * operands.len())?;
        // SAFETY: the kernel takes these two arrays, and there are no more threads than either has elements.
        unsafe { stream.launch_builder(&function).arg(&sources).arg(&mut results).launch(config) }?;
        let mut words = stream.clone_dtoh(&results)?;
        stream.synchronize()?;
        let outcomes = words.as_chunks_mut().0;
        for [result, _] in outcomes.iter_mut() {
            *result = form.result.extension().apply(*result);
        }
        visit(form, outcomes);
    }
    Ok(())
}
