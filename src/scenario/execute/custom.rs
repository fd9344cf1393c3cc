//! Runs and times a custom kernel on copies of the caller's buffers.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use super::Stage;
use crate::backend::cuda::driver::{self, DriverError, Module, Stream};
use crate::backend::cuda::fenced::Mapping;
use crate::backend::cuda::memory;
use crate::backend::cuda::timeline::Timeline;
use crate::backend::{Kind, Location, in_pieces};
use crate::scenario::custom::{Array, CustomLaunch};

type Failure = Box<dyn std::error::Error>;

impl Stage {
    /// Gives the time of each launch, or the error that the kernel met. `descriptors` are those of the arrays.
    pub fn run_custom(
        &self,
        custom: &CustomLaunch,
        cubin: &[u8],
        descriptors: &[File],
    ) -> Result<Result<Vec<Duration>, DriverError>, Failure> {
        let arrays = Vec::from_iter(custom.arrays.iter().zip(descriptors));
        let addresses: Vec<u64> = arrays.iter().map(|(array, file)| bring_in(array, file)).collect::<Result<_, _>>()?;
        let samples = self.time(custom, cubin, &addresses);
        for ((array, file), &address) in arrays.iter().zip(&addresses) {
            if samples.is_ok() && array.is_returned && !array.is_on_device {
                in_pieces(array.bytes, |offset, piece| {
                    move_piece(
                        array.kind,
                        (Location::Device, Location::Host),
                        piece.as_mut_ptr() as u64,
                        address + offset,
                        piece.len(),
                    )?;
                    file.write_all_at(piece, offset).map_err(Failure::from)
                })?;
            }
        }
        Ok(samples)
    }

    fn time(&self, custom: &CustomLaunch, cubin: &[u8], addresses: &[u64]) -> driver::Result<Vec<Duration>> {
        let launch = &custom.launch;
        let function = Module::load(cubin)?.function(&launch.lowered_name)?;
        if launch.shape().needs_shared_opt_in() {
            function.allow_shared_bytes(launch.shared_bytes)?;
        }
        let address = |pointer: &_| custom.index_of(pointer).map_or(0, |index| addresses[index]);
        let arguments = Vec::from_iter(launch.arguments.iter().map(|argument| argument.to_bytes(&address)));
        // SAFETY: the arguments match the signature. The kernel itself may do anything, which is why the runner is confined.
        let queue = |stream: &Stream| unsafe {
            stream.launch_any(function, launch.grid, launch.block, launch.shared_bytes, &arguments)
        };
        let mut timeline = Timeline::new(self.kernels.hold)?;
        // Its cost is not known, so it is timed as a large one is.
        let samples = (0..custom.repeat).map(|_| timeline.time_one(u64::MAX, queue)).collect();
        // This also delivers what it printed.
        driver::synchronize().and(samples)
    }
}

/// The memory is left to the end of the process.
fn bring_in(array: &Array, file: &File) -> Result<u64, Failure> {
    let as_failure = |error| crate::backend::Error::from(error);
    if array.is_on_device {
        let mapping = Mapping::import(file.as_fd(), array.bytes).map_err(as_failure)?;
        return Ok(std::mem::ManuallyDrop::new(mapping).start());
    }
    let allocate = match array.kind {
        Kind::Managed => memory::alloc_managed,
        Kind::Pinned => memory::alloc_pinned,
        Kind::Device | Kind::Heap => memory::alloc_device,
    };
    let address = allocate(array.bytes.max(1)).map_err(as_failure)?;
    in_pieces(array.bytes, |offset, piece| {
        file.read_exact_at(piece, offset)?;
        move_piece(array.kind, (Location::Host, Location::Device), address + offset, piece.as_ptr() as u64, piece.len())
    })?;
    driver::synchronize().map_err(as_failure)?;
    Ok(address)
}

/// The host fills managed memory itself, so that its pages start there, as a program's do.
fn move_piece(kind: Kind, sides: (Location, Location), to: u64, from: u64, bytes: usize) -> Result<(), Failure> {
    // SAFETY: one end is a borrowed piece, the other lies within the array's allocation, and no kernel is running.
    unsafe {
        match kind {
            Kind::Managed | Kind::Pinned => std::ptr::copy_nonoverlapping(from as *const u8, to as *mut u8, bytes),
            _ => memory::copy_between(sides, to, from, bytes as u64, None)
                .map_err(|error| io::Error::other(error.to_string()))?,
        }
    }
    Ok(())
}
