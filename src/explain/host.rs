//! Mistakes of host code whose symptom would point to the wrong fix: their data and their messages.

use super::cure::Cure;
use super::finding::{FindingKind, Words};
use super::names::Scene;
use crate::rules::{AllocationId, Pointer, Site};

#[derive(Debug, Clone)]
pub enum OnHost {
    /// One copy is as long as so many allocations, of which it is given only one.
    SeparateRows {
        row: Pointer,
        rows: u64,
        allocated_at: Site,
    },
    /// A copy's size is the `sizeof` of this pointer, which is more than the allocation has.
    SizeOfPointer {
        pointer: String,
        allocation: AllocationId,
    },
    /// A function of the C++ library or of Thrust runs on the host, and is given device memory.
    HostAlgorithm {
        function: String,
        allocation: AllocationId,
    },
    /// A kernel calls a virtual function of an object that the host constructed.
    HostBuiltObject {
        launched_at: Site,
    },
    /// The host reads the stand-in for a `__device__` pointer, which on the device points to `target`.
    ReadsDevicePointer {
        variable: AllocationId,
        target: AllocationId,
    },
    /// `len` is not known of an array of variable length.
    IndexOutsideArray {
        /// Those in the statement that it may be.
        names: Vec<String>,
        index: i64,
        len: Option<u64>,
        declared_at: Option<Site>,
    },
    DivisionByZero,
}

impl OnHost {
    pub fn kind(&self) -> FindingKind {
        match self {
            Self::SeparateRows { .. } | Self::SizeOfPointer { .. } | Self::IndexOutsideArray { .. } => {
                FindingKind::OutOfBounds
            }
            Self::HostAlgorithm { .. } | Self::ReadsDevicePointer { .. } => FindingKind::HostAccessToDeviceMemory,
            Self::HostBuiltObject { .. } => FindingKind::DeviceAccessToHostMemory,
            Self::DivisionByZero => FindingKind::DivisionByZero,
        }
    }

    pub fn related(&self, scene: Scene) -> Vec<(Site, &'static str)> {
        let place = match *self {
            Self::SeparateRows { allocated_at, .. } => Some((allocated_at, "each row is allocated here")),
            Self::SizeOfPointer { allocation, .. }
            | Self::HostAlgorithm { allocation, .. }
            | Self::ReadsDevicePointer { target: allocation, .. } => {
                scene.allocations[allocation].allocated_at().map(|at| (at, "allocated here"))
            }
            Self::HostBuiltObject { launched_at } => Some((launched_at, "launched here")),
            Self::IndexOutsideArray { declared_at, .. } => declared_at.map(|at| (at, "declared here")),
            Self::DivisionByZero => None,
        };
        Vec::from_iter(place)
    }

    pub fn words(&self, scene: Scene) -> Words {
        match self {
            Self::SeparateRows { row, rows, allocated_at } => Words::new(
                format!(
                    "This copies {rows} rows at once, but `{}` is only one. {} allocates each row by itself, so they do not lie side by side, and the copy runs on into whatever follows.",
                    scene.text(*row),
                    scene.site_capitalized(*allocated_at)
                ),
                "Keep all the rows in one allocation, and index it as `row * width + column`. Or copy row by row, each to its own offset.",
            ),
            Self::SizeOfPointer { pointer, allocation } => Words::new(
                format!(
                    "`sizeof({pointer})` is the size of a pointer, 8 bytes, and not of what it points to. So this goes past the end of `{}`, which has {}.",
                    scene.name(*allocation),
                    scene.size(*allocation)
                ),
                format!("Use `sizeof(*{pointer})`, times the number of elements."),
            )
            .cured_by(Cure::SizeOfElement { pointer: pointer.clone(), whole: None }),
            Self::HostAlgorithm { function, allocation } => {
                let name = scene.name(*allocation);
                let fix = match function.strip_prefix("thrust::") {
                    Some(_) => format!(
                        "Thrust takes a plain pointer for the host's. Pass thrust::device, from <thrust/execution_policy.h>, as the first argument, or wrap `{name}` in thrust::device_pointer_cast."
                    ),
                    None => format!(
                        "Copy `{name}` to host memory with cudaMemcpy, and call it on that copy. To do the work on the GPU, use Thrust's function with thrust::device."
                    ),
                };
                Words::new(
                    format!(
                        "`{function}` runs on the host here, and is given {}. That address means nothing to the CPU, so the process crashes with a segmentation fault.",
                        scene.memory(*allocation)
                    ),
                    fix,
                )
            }
            Self::HostBuiltObject { .. } => Words::new(
                "This calls a virtual function of an object that was constructed on the host. Wherever the object lies, even in managed memory, it points to the host's table of those functions, so the kernel faults.".into(),
                "Construct the object in a kernel, with new or placement new, or do without virtual functions.",
            ),
            Self::ReadsDevicePointer { variable, target } => {
                let (old, new) = (scene.name(*variable), scene.name(*target));
                Words::new(
                    format!("`{old}` lives on the device. Host code that names it reads a stand-in, which does not hold the pointer that was copied there."),
                    format!("Use `{new}` here: it is the same pointer, and the host has it already."),
                )
                .cured_by(Cure::Argument { old: old.into(), new: new.into() })
            }
            Self::IndexOutsideArray { names, index, len, .. } => {
                let name = names.join("` or `");
                let is_one_past = *len == Some(*index as u64);
                let has = len.map_or("is outside it".into(), |len| format!("has {len}"));
                Words::new(
                    format!("The host uses element {index} of `{name}`, which {has}. Nothing checks that: it reads or changes whatever lies there, often another variable."),
                    match index {
                        ..0 => "The index is negative. Check how it is computed.".into(),
                        _ => format!("Keep the index below the array's length, with < and not <=. If all those elements are meant, declare `{name}` larger."),
                    },
                )
                .cured_by(is_one_past.then_some(Cure::StrictBound))
            }
            Self::DivisionByZero => Words::new(
                "The host divides an integer by zero, so the process crashes with SIGFPE.".into(),
                "Find why the divisor is 0. If it rightly can be, test it before dividing.",
            ),
        }
    }
}
