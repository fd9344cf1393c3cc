//! Hints: what a program does that is legal, but seldom meant. They change no verdict.

use serde::{Deserialize, Serialize};

use super::launches::{ShortGrid, WIDEN, wrapped};
use super::names::{AXES, Scene};
use crate::emulator::Wrap;
use crate::rules::{AllocationId, Shape};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::VariantNames)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum HintKind {
    UnreadInput,
    UnusedResult,
    IndexOverflow,
}

pub enum Unusual {
    /// Of so many bytes that were uploaded, kernels used only `used_bytes`.
    UnreadInput {
        allocation: AllocationId,
        bytes: u64,
        used_bytes: u64,
        why: Option<WhyUnread>,
    },
    /// Nothing that the kernel wrote is ever read.
    UnusedResult {
        kernel: String,
        allocation: AllocationId,
        /// An upload replaces it.
        is_overwritten: bool,
    },
    IndexOverflow {
        wrap: Wrap,
        shape: Shape,
    },
}

#[derive(Clone)]
pub enum WhyUnread {
    /// The index adds `blockIdx` along this axis with no factor.
    UnscaledBlock(usize),
    ShortGrid(ShortGrid),
}

impl Unusual {
    pub fn kind(&self) -> HintKind {
        match self {
            Self::UnreadInput { .. } => HintKind::UnreadInput,
            Self::UnusedResult { .. } => HintKind::UnusedResult,
            Self::IndexOverflow { .. } => HintKind::IndexOverflow,
        }
    }

    pub fn message(&self, scene: Scene) -> String {
        match self {
            Self::UnreadInput { allocation, bytes, used_bytes, why } => {
                let name = scene.name(*allocation);
                let (size, unit) = scene.element_bytes(*allocation).map_or((1, "bytes"), |size| (size, "elements"));
                let what = match used_bytes {
                    0 => format!("`{name}` is uploaded, but no kernel reads it."),
                    _ => format!(
                        "Kernels read only {} of the {} {unit} that are uploaded to `{name}`.",
                        used_bytes / size,
                        bytes / size
                    ),
                };
                let why = match why {
                    Some(WhyUnread::UnscaledBlock(axis)) => format!(
                        "This index adds blockIdx.{0} with no factor, so all blocks read nearly the same elements. It is usually `blockIdx.{0} * blockDim.{0} + threadIdx.{0}`.",
                        AXES[*axis]
                    ),
                    Some(WhyUnread::ShortGrid(short)) => {
                        format!("This launch has too few blocks for the rest. {}", short.advice())
                    }
                    None if *used_bytes == 0 => "If it is meant as an input, check the launch's arguments.".into(),
                    None => {
                        "If all are meant to count, check the kernel's index, the size that it is given, and the grid."
                            .into()
                    }
                };
                format!("{what} {why}")
            }
            Self::UnusedResult { kernel, allocation, is_overwritten: true } => format!(
                "This copies to the device, over what `{kernel}` wrote to `{}`, and nothing ever reads that. To fetch the results, put the host's pointer first, and use cudaMemcpyDeviceToHost.",
                scene.name(*allocation)
            ),
            Self::UnusedResult { kernel, allocation, .. } => {
                let name = scene.name(*allocation);
                let to = scene.counterpart(*allocation).map_or("the host".into(), |own| format!("`{own}`"));
                format!(
                    "`{kernel}` writes `{name}`, but nothing ever reads that. The host has memory of its own: to see the results, copy `{name}` to {to} after the launch, with cudaMemcpyDeviceToHost."
                )
            }
            Self::IndexOverflow { wrap, shape } => {
                format!("{} An index or its bound comes from that. {WIDEN}", wrapped(wrap, *shape))
            }
        }
    }
}
