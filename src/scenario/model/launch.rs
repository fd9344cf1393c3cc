//! A launch's fields and shape: which kernel takes what, and whether its threads cover the array.

use serde::Deserialize;

use super::fate::{INVALID_VALUE, Odds};
use super::{Model, Result};
use crate::backend::LaunchShape;
use crate::document::unknown_name;
use crate::scenario::finding::FindingKind::{IncompleteLaunch, InvalidLaunch};
use crate::scenario::plan::{Action, Bounds};
use crate::scenario::syntax::Launch;
use crate::scenario::{Error, limits};

/// The same on every GPU since 2010.
const MOST_BLOCK_THREADS: u64 = 1024;
const MOST_GRID_BLOCKS: u64 = (1 << 31) - 1;
const USUAL_BLOCK_THREADS: u64 = 256;

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Builtin {
    Scale,
    Multiply,
    Write,
    Iota,
    Fill,
    Copy,
    Count,
    Delay,
}

impl Builtin {
    fn own_fields(self) -> &'static [&'static str] {
        match self {
            Self::Scale => &["factor", "addend"],
            Self::Multiply => &["by", "symbol"],
            Self::Write => &["value", "index"],
            Self::Iota => &["start", "step"],
            Self::Fill => &["value"],
            Self::Copy => &["from"],
            Self::Count => &["atomic"],
            Self::Delay => &["ms"],
        }
    }
}

impl Model {
    pub(super) fn launch(&mut self, step: &Launch) -> Result<Action> {
        if let Some(compiled) = self.compiled.clone().filter(|_| step.could_be_of_source()) {
            return self.launch_source(step, &compiled.kernels[&step.kernel]).map(Action::LaunchSource);
        }
        if let Some((field, _)) = [("grid", step.grid), ("block", step.block)]
            .iter()
            .find(|(_, given)| given.is_some_and(|given| given.0[1..] != [1, 1]))
        {
            return Err(Error::invalid(field, "the built-in kernels have one dimension"));
        }
        let known = <Builtin as strum::VariantNames>::VARIANTS;
        let kernel: Builtin = step
            .kernel
            .trim()
            .parse()
            .map_err(|_| Error::invalid("kernel", unknown_name("kernel", &step.kernel, known)))?;
        let shared: &[&str] = if kernel == Builtin::Delay { &[] } else { &["buffer", "len", "dtype", "guard", "loop"] };
        check_fields(step, &[kernel.own_fields(), shared].concat())?;
        if kernel != Builtin::Delay {
            return self.launch_builtin(kernel, step).map(Action::Launch);
        }
        let ms = *required("ms", &step.ms)?;
        self.totals.delay_ms = limits::DELAY.check("ms", self.totals.delay_ms.saturating_add(ms))?;
        let ((stream_id, stream), shape) = (self.stream(&step.stream)?, shape(step, 1));
        self.check_shape(shape)?;
        self.commit(Some(stream_id));
        Ok(Action::Delay { ms, shape, stream })
    }

    /// Returns the number of threads, which is zero if the driver refuses the launch.
    pub(super) fn check_shape(&mut self, shape: LaunchShape) -> Result<u64> {
        let (grid, block) = (u64::from(shape.grid), u64::from(shape.block));
        let (what, fix) = if block > MOST_BLOCK_THREADS {
            let blocks = (grid.max(1) * block).div_ceil(USUAL_BLOCK_THREADS).min(MOST_GRID_BLOCKS);
            (
                format!("A block holds at most {MOST_BLOCK_THREADS} threads, and this launch asks for {block}"),
                format!("Use more blocks: {blocks} of {USUAL_BLOCK_THREADS} threads cover as many."),
            )
        } else if grid == 0 || block == 0 {
            (
                format!(
                    "A launch needs at least one block and one thread, and this has a grid of {grid} and a block of {block}"
                ),
                "Round the grid up, (len + block - 1) / block, and skip the launch when there is nothing to do.".into(),
            )
        } else if grid > MOST_GRID_BLOCKS {
            (
                format!("A grid holds at most {MOST_GRID_BLOCKS} blocks, and this launch asks for {grid}"),
                "Use fewer blocks, and a grid-stride loop.".into(),
            )
        } else {
            return limits::THREADS.check("grid", grid * block);
        };
        self.refuse_launch(&what, fix);
        Ok(0)
    }

    pub(super) fn check_dimensions(&mut self, grid: [u32; 3], block: [u32; 3]) -> Result<()> {
        let product = |extents: [u32; 3]| extents.into_iter().fold(1, u32::saturating_mul);
        if grid[1].max(grid[2]) > 65_535 || block[2] > 64 {
            let what = format!(
                "A grid's y and z go up to 65535, and a block's z to 64, but this has a grid of {grid:?} and a block of {block:?}"
            );
            self.refuse_launch(&what, "Put the long dimension in x.".into());
            return Ok(());
        }
        self.check_shape(LaunchShape { grid: product(grid), block: product(block) }).map(drop)
    }

    pub(super) fn refuse_launch(&mut self, what: &str, fix: String) {
        self.verdict.fail(INVALID_VALUE, Odds::Certain);
        let message = format!(
            "{what}. The kernel never runs. Only the launch itself reports this (cudaGetLastError); a sync after it succeeds."
        );
        self.error(InvalidLaunch, message, fix);
    }

    /// How many indices the launch handles, from 0 up.
    pub(super) fn covered(&mut self, shape: LaunchShape, threads: u64, len: u64, bounds: Bounds) -> Result<u64> {
        if bounds == Bounds::Loop && threads > 0 {
            limits::LOOP.check("loop", len.div_ceil(threads))?;
            return Ok(len);
        }
        if (1..len).contains(&threads) {
            let LaunchShape { grid, block } = shape;
            let message = format!(
                "A grid of {grid} with blocks of {block} is {threads} threads, and each handles one element, but there are {len}. Elements {threads} to {} are left as they were, with no error.",
                len - 1
            );
            self.error(
                IncompleteLaunch,
                message,
                format!(
                    "Use a grid of {}, which is (len + block - 1) / block. Or let each thread loop.",
                    len.div_ceil(block.into())
                ),
            );
        }
        Ok(if bounds == Bounds::Guarded { threads.min(len) } else { threads })
    }
}

/// The step's shape, with what it leaves out chosen to cover `len`.
pub fn shape(step: &Launch, len: u64) -> LaunchShape {
    let [grid, block] = [step.grid, step.block].map(|given| given.map(|extents| extents.0[0]));
    let block = block.map(u64::from).unwrap_or_else(|| match grid {
        Some(grid) => len.div_ceil(u64::from(grid).max(1)).clamp(1, MOST_BLOCK_THREADS),
        None => len.clamp(1, USUAL_BLOCK_THREADS),
    });
    let grid = grid.unwrap_or_else(|| u32::try_from(len.div_ceil(block.max(1)).max(1)).unwrap_or(u32::MAX));
    LaunchShape { grid, block: block as u32 }
}

pub fn required<'a, T>(field: &str, value: &'a Option<T>) -> Result<&'a T> {
    value.as_ref().ok_or_else(|| Error::invalid(field, "this kernel needs this field"))
}

/// Every kernel takes `grid`, `block` and `stream`.
pub fn check_fields(step: &Launch, allowed: &[&str]) -> Result<()> {
    let given = [
        ("buffer", step.buffer.is_some()),
        ("factor", step.factor.is_some()),
        ("addend", step.addend.is_some()),
        ("by", step.by.is_some()),
        ("symbol", step.symbol.is_some()),
        ("value", step.value.is_some()),
        ("index", step.index.is_some()),
        ("start", step.start.is_some()),
        ("step", step.step.is_some()),
        ("from", step.from.is_some()),
        ("atomic", step.atomic.is_some()),
        ("ms", step.ms.is_some()),
        ("len", step.len.is_some()),
        ("dtype", step.dtype.is_some()),
        ("guard", step.guard.is_some()),
        ("loop", step.r#loop.is_some()),
        ("args", step.args.is_some()),
        ("shared_bytes", step.shared_bytes.is_some()),
    ];
    match given.into_iter().find(|(field, is_given)| *is_given && !allowed.contains(field)) {
        Some((field, _)) => Err(Error::invalid(
            field,
            format!("the kernel `{}` takes no such field; it takes {}", step.kernel, allowed.join(", ")),
        )),
        None => Ok(()),
    }
}
