//! Words for mistakes in launching kernels from kernels.

use super::names::HEAP_BLOCK_NAME;
use super::{FindingKind, Scene, Words, calls};
use crate::emulator::{RefusedChild, Role};
use crate::rules::{AllocationId, Site};

const FEWER_LAUNCHES: &str =
    "Launch fewer and larger children, or first raise cudaLimitDevRuntimePendingLaunchCount with cudaDeviceSetLimit.";

#[derive(Debug, Clone)]
pub enum InChildren {
    /// With the limit on pending launches.
    Refused(RefusedChild, u64),
    /// More launches are made than this limit, though enough of them may end in time.
    MayFill(u64),
    /// A child uses a pointer that it was given within a struct. It is to local memory, or else to shared memory.
    UsedParentsMemory { is_local: bool },
    /// The parent's access meets one by the child from that launch, or by a descendant of it.
    RaceWithParent(Meeting, Site),
    /// This launch's grids meet those of that one, in another stream.
    RaceOfStreams(Meeting, Site),
    /// Likewise in the same stream, where nothing orders the two launches.
    RaceOfLaunches(Meeting, Site),
}

/// A byte that two grids use, and what each does with it, in the order that they ran here.
#[derive(Debug, Clone, Copy)]
pub struct Meeting {
    pub allocation: AllocationId,
    pub byte: usize,
    pub earlier: Role,
    pub later: Role,
    /// Both store, and the later one leaves the value as it was.
    pub is_same_value: bool,
}

impl Meeting {
    fn place(self, scene: Scene) -> String {
        match scene.name(self.allocation) {
            HEAP_BLOCK_NAME => format!("byte {} of {}", self.byte, scene.memory(self.allocation)),
            name => format!("byte {} of `{name}`", self.byte),
        }
    }

    /// For two children.
    fn shared(self, scene: Scene) -> String {
        let what = if self.later == Role::Free { "one frees it" } else { "at least one changes it" };
        format!("use {}, and {what}", self.place(scene))
    }
}

impl InChildren {
    pub fn kind(&self) -> FindingKind {
        use RefusedChild::*;
        match self {
            Self::Refused(Shape(..) | TooManyPending, _) | Self::MayFill(_) => FindingKind::InvalidLaunch,
            Self::Refused(OwnMemory { .. } | Direction | ForeignStream | DestroyedStream, _)
            | Self::UsedParentsMemory { .. } => FindingKind::InvalidArgument,
            Self::RaceWithParent(..) | Self::RaceOfStreams(..) | Self::RaceOfLaunches(..) => FindingKind::DataRace,
        }
    }

    pub fn is_warning(&self) -> bool {
        match self {
            Self::RaceWithParent(meeting, _) | Self::RaceOfStreams(meeting, _) => meeting.is_same_value,
            _ => matches!(self, Self::MayFill(_)),
        }
    }

    pub fn related(&self) -> Vec<(Site, &'static str)> {
        match *self {
            Self::Refused(..) | Self::MayFill(_) | Self::UsedParentsMemory { .. } => Vec::new(),
            Self::RaceWithParent(_, launched_at) => vec![(launched_at, "the child is launched here")],
            Self::RaceOfStreams(_, launched_at) | Self::RaceOfLaunches(_, launched_at) => {
                vec![(launched_at, "the other child is launched here")]
            }
        }
    }

    pub fn words(&self, scene: Scene) -> Words {
        match *self {
            Self::Refused(RefusedChild::Shape(shape, why), _) => calls::invalid_launch(scene, shape, why),
            Self::Refused(RefusedChild::TooManyPending, limit) => Words::new(
                format!(
                    "More child launches are made here than the {limit} that the runtime has room for, and faster than they can be expected to end. Those that find no room fail, and their threads do not look at the error, so their work is never done."
                ),
                FEWER_LAUNCHES,
            ),
            Self::MayFill(limit) => Words::new(
                format!(
                    "More child launches are made here than the {limit} that the runtime has room for. That works only while earlier children end soon enough. Otherwise launches fail or stall, and this thread does not look at the error."
                ),
                FEWER_LAUNCHES,
            ),
            Self::Refused(RefusedChild::Direction, _) => Words::new(
                "A kernel can only copy from device to device. This call fails with cudaErrorInvalidMemcpyDirection, and copies nothing.".into(),
                "Pass cudaMemcpyDeviceToDevice.",
            ),
            Self::Refused(RefusedChild::OwnMemory { is_local }, _) => Words::new(
                format!(
                    "This launch passes a pointer to {} memory, which a child grid cannot reach. What the child does with it is undefined.",
                    if is_local { "the thread's local" } else { "the block's shared" }
                ),
                "Pass the value itself, or keep the data in global memory.",
            ),
            Self::UsedParentsMemory { is_local: true } => Words::new(
                "This launch passes a struct or a lambda that holds a pointer or a reference to the thread's local memory. The child uses it, but cannot reach that memory, so what it does is undefined.".into(),
                "Pass the value itself, as a lambda does that captures with [=], or keep the data in global memory.",
            ),
            Self::UsedParentsMemory { is_local: false } => Words::new(
                "This launch passes a struct or a lambda that holds a pointer to the block's shared memory. The child uses it, but cannot reach that memory, so what it does is undefined.".into(),
                "Keep the data in global memory.",
            ),
            Self::Refused(RefusedChild::ForeignStream, _) => Words::new(
                "This uses a stream that its own grid did not create. One from the host or from another grid is undefined in a kernel. On an H100 such a launch fails with cudaErrorInvalidValue, and its child never runs.".into(),
                "Create the stream in this kernel with cudaStreamCreateWithFlags, or use stream 0.",
            ),
            Self::Refused(RefusedChild::DestroyedStream, _) => Words::new(
                "This uses a stream that has been destroyed. That is undefined, though it may seem to work.".into(),
                "Destroy the stream once, after the last launch into it.",
            ),
            Self::RaceWithParent(meeting, _) | Self::RaceOfStreams(meeting, _) if meeting.is_same_value => Words::new(
                format!(
                    "Grids that may run at once store the same value to {}. That is a race, but a harmless one as long as the values stay the same.",
                    meeting.place(scene)
                ),
                "Store it with atomicExch, or from one grid only.",
            ),
            Self::RaceWithParent(meeting, _) if meeting.later == Role::Free => Words::new(
                format!(
                    "This uses {}, which a child grid frees, and nothing makes it come before the child's launch.",
                    meeting.place(scene)
                ),
                "Free it in a kernel that is launched into cudaStreamTailLaunch.",
            ),
            Self::RaceWithParent(meeting, _) if !meeting.earlier.is_load() => Words::new(
                format!(
                    "This changes {}, which a child grid uses, and nothing makes it come before the child's launch. The child may run before it or after it, with no error.",
                    meeting.place(scene)
                ),
                "Store before the launch, with __syncthreads() between if other threads of the block store, even those of the same warp. For stores of other blocks, launch into cudaStreamTailLaunch.",
            ),
            Self::RaceWithParent(meeting, _) => Words::new(
                format!(
                    "This loads {}, which a child grid changes. A parent never waits for its children, so it may get the old value or the new, with no error.",
                    meeting.place(scene)
                ),
                "Use the child's results in another kernel, launched into cudaStreamTailLaunch. For the old value, load it before the launch, with __syncthreads() between if other threads load.",
            ),
            Self::RaceOfStreams(meeting, _) => Words::new(
                format!(
                    "Two child grids in different streams {}. They may run in either order, or at once, with no error.",
                    meeting.shared(scene)
                ),
                "Launch the one that must come last into cudaStreamTailLaunch. Or launch both from one thread into one stream, order them with an event, or give each its own part. Each block has its own stream 0.",
            ),
            Self::RaceOfLaunches(meeting, _) => Words::new(
                format!(
                    "Two child grids in one stream {}. Different threads launch them, and nothing orders the two launches, so either may run first, with no error.",
                    meeting.shared(scene)
                ),
                "Launch both from one thread, or within a block put __syncthreads() between the launches. Or give each its own part.",
            ),
        }
    }
}
