//! The mistakes that show in a kernel, but whose cause is its launch or an earlier line: their data and their messages.

use super::cure::Cure;
use super::finding::{FindingKind, Severity, Words};
use super::names::{AXES, Scene, capitalized, coordinates, thread};
use crate::emulator::Wrap;
use crate::rules::{AllocationId, Shape, Site};

#[derive(Debug, Clone)]
pub enum InLaunch {
    ShortGrid(ShortGrid),
    /// A `dim3` of the launch is given `(a, b)`, and so part of this allocation is left out.
    CommaInShape(AllocationId),
    /// The grid and the block have changed places. `used_at` is the kernel's line, unless the launch was refused.
    SwappedShape {
        shape: Shape,
        used_at: Option<Site>,
    },
    /// Each of two arguments has the name of the other's parameter.
    SwappedArguments {
        kind: FindingKind,
        names: [String; 2],
        positions: [usize; 2],
        used_at: Site,
    },
    /// The kernel keeps to the size that it is `told`, but the allocation has fewer elements.
    TooSmall {
        allocation: AllocationId,
        told: String,
        wanted: u64,
        launched_at: Site,
        used_at: Site,
    },
    /// The first of `wraps` gives the index that goes wrong at `used_at`.
    Wrapped {
        grade: (FindingKind, Severity),
        wraps: Vec<Wrap>,
        shape: Shape,
        used_at: Site,
    },
    /// Threads that compute the same index leave part of the allocation unwritten. `fix` is that of their race.
    LeftOut {
        allocation: AllocationId,
        fix: String,
        cure: Option<Cure>,
    },
}

/// A launch whose kernel would do more, within its own tests, if it had more blocks.
#[derive(Debug, Clone)]
pub struct ShortGrid {
    pub shape: Shape,
    pub needed: [u32; 3],
    pub allocation: AllocationId,
    /// The first that it leaves out.
    pub first_byte: u64,
}

impl InLaunch {
    pub fn grade(&self) -> (FindingKind, Severity) {
        let kind = match *self {
            Self::ShortGrid(_) | Self::CommaInShape(_) => FindingKind::IncompleteLaunch,
            Self::SwappedShape { used_at: None, .. } => FindingKind::InvalidLaunch,
            Self::SwappedShape { .. } | Self::TooSmall { .. } => FindingKind::OutOfBounds,
            Self::SwappedArguments { kind, .. } => kind,
            Self::Wrapped { grade, .. } => return grade,
            Self::LeftOut { .. } => FindingKind::UninitializedRead,
        };
        (kind, Severity::Error)
    }

    pub fn related(&self) -> Vec<(Site, &'static str)> {
        match *self {
            Self::ShortGrid(_) | Self::CommaInShape(_) | Self::LeftOut { .. } => Vec::new(),
            Self::SwappedShape { used_at, .. } => Vec::from_iter(used_at.map(|at| (at, "this goes past the end"))),
            Self::SwappedArguments { used_at, .. } => vec![(used_at, "the kernel goes wrong here")],
            Self::TooSmall { launched_at, used_at, .. } => {
                vec![(used_at, "this goes past its end"), (launched_at, "launched here")]
            }
            Self::Wrapped { ref wraps, used_at, .. } => {
                let others = wraps[1..].iter().map(|wrap| (Site::at_line(wrap.line), "this product wraps too"));
                others.chain([(used_at, "the index is used here")]).collect()
            }
        }
    }

    /// `at` is the finding's own line.
    pub fn words(&self, scene: Scene, at: Site) -> Words {
        match self {
            Self::ShortGrid(short) => short.words(scene),
            Self::CommaInShape(allocation) => Words::new(
                format!(
                    "The grid or the block is given as `(a, b)`, which in C++ is just `b`. So the launch lacks a dimension, and part of `{}` is left as it was, with no error.",
                    scene.name(*allocation)
                ),
                "Write `dim3 block(a, b)`, or `dim3(a, b)`, for both the grid and the block.",
            )
            .cured_by(Cure::CommaInShape),
            Self::SwappedShape { shape, used_at } => {
                let [grid, block] = [shape.grid, shape.block].map(|extents| coordinates(extents, extents));
                let so = match used_at {
                    Some(at) => format!("{} then goes past the end of its array.", scene.site_capitalized(*at)),
                    None => "A block cannot be that large, so the kernel never runs. Only cudaGetLastError reports that.".into(),
                };
                Words::new(
                    format!("This launches a grid of {grid} with blocks of {block} threads, which looks like the wrong way round. {so}"),
                    "Swap the two: the order is <<<blocks in the grid, threads in a block>>>.",
                )
                .cured_by(Cure::SwapShape { line: at.line() })
            }
            Self::SwappedArguments { kind, names: [one, other], positions, used_at } => Words::new(
                format!(
                    "This passes `{one}` as the kernel's `{other}`, and `{other}` as its `{one}`. At {}, {}.",
                    scene.site(*used_at),
                    effect(*kind)
                ),
                "Swap the two arguments, to match the order of the kernel's parameters.",
            )
            .cured_by(Cure::SwapArguments { line: at.line(), positions: *positions }),
            Self::TooSmall { allocation, told, wanted, launched_at, used_at } => {
                let name = scene.name(*allocation);
                Words::new(
                    format!(
                        "`{name}` has room for only {}, but {} tells the kernel that `{told}` is {wanted}. So {} goes past its end.",
                        scene.size(*allocation),
                        scene.site(*launched_at),
                        scene.site(*used_at)
                    ),
                    format!("Allocate {wanted} elements for `{name}`, and copy as many. If its size is right, the launch passes the wrong one."),
                )
            }
            Self::Wrapped { grade, wraps, shape, used_at } => Words::new(
                format!("{} At {}, {}.", wrapped(&wraps[0], *shape), scene.site(*used_at), effect(grade.0)),
                WIDEN,
            )
            .cured_by(Cure::Widen),
            Self::LeftOut { allocation, fix, cure } => Words::new(
                format!(
                    "Threads compute the same index here, so part of `{}` is never written, and the program goes on to use it.",
                    scene.name(*allocation)
                ),
                fix,
            )
            .cured_by(cure.clone()),
        }
    }
}

impl ShortGrid {
    fn words(&self, scene: Scene) -> Words {
        let (name, Shape { grid, block, .. }) = (scene.name(self.allocation), self.shape);
        let first = match scene.element_bytes(self.allocation) {
            Some(size) => format!("element {}", self.first_byte / size),
            None => format!("byte {}", self.first_byte),
        };
        let dimensions = [0, 1, 2].map(|axis| grid[axis].max(block[axis]));
        let message = format!(
            "A grid of {} with blocks of {} is too few threads for what the kernel is written to cover. Part of `{name}`, such as {first}, is left as it was, with no error.",
            coordinates(grid, dimensions),
            coordinates(block, dimensions)
        );
        Words::new(message, self.advice()).cured_by(Cure::Grid { blocks: self.needed })
    }

    pub fn advice(&self) -> String {
        let Shape { grid, block, .. } = self.shape;
        let needed = coordinates(self.needed, self.needed);
        match (1..3).find(|&axis| self.needed[axis] > 1 && grid[axis].max(block[axis]) == 1) {
            Some(axis) => format!(
                "The kernel also uses {}, but the launch has no such dimension. Give the grid and the block as dim3, such as a grid of {needed} for these blocks.",
                AXES[axis]
            ),
            None if self.needed[1..] == [1, 1] => {
                format!("Use a grid of {needed}: round up, as in (n + block - 1) / block.")
            }
            None => format!(
                "Use a grid of {needed}: round each dimension up by its own size, as in (width + block.x - 1) / block.x."
            ),
        }
    }
}

pub(super) const WIDEN: &str = "Compute the product in 64 bits, by casting its first factor to size_t or long long. Do so on every line that has such a product.";

/// A sentence.
pub(super) fn wrapped(&Wrap { thread: by, factors: [a, b], .. }: &Wrap, shape: Shape) -> String {
    format!(
        "{} computes {a} * {b} in 32 bits, which does not fit, and wraps with no error.",
        capitalized(thread(by, shape))
    )
}

fn effect(kind: FindingKind) -> &'static str {
    match kind {
        FindingKind::DataRace => "two threads then come to the same element",
        FindingKind::UninitializedRead => "part of the array is then never written, and the program goes on to use it",
        _ => "the index then leaves its array",
    }
}
