//! Tells a kernel's overruns apart, by how far they go, which threads make them and what the launch was told.

use super::evidence::InKernel;
use super::race_causes::place_along;
use super::reporter::Reporter;
use crate::emulator::{KernelMistake, Memory, Touch, Verb};
use crate::explain::contents::PITCHED_ROW;
use crate::explain::cure::Cure;
use crate::explain::finding::Words;
use crate::explain::names::Scene;
use crate::rules::Site;

const TEST_THE_INDEX: &str = "Check the index against the array's length. The usual slips are <= for <, and no `if (i < n)` for the last block's spare threads.";

#[derive(Debug, Clone, PartialEq)]
pub enum Overrun {
    BeforeStart,
    /// The index is a value from memory.
    ByData,
    /// The kernel keeps to the parameter or the product that has this name and value, but the array is shorter.
    TooSmall {
        told: String,
        wanted: u64,
    },
    /// Every thread has an element, and there are more threads.
    NoGuard {
        threads: u64,
    },
    /// The last block's threads go on past the size in this parameter.
    NoGuardFor(String),
    /// Likewise in two or three dimensions.
    NoGuardInRows,
    /// The array has an element for each thread of a smaller block, or for each block of a smaller grid.
    FewerThanThreads(u64),
    FewerThanBlocks(u64),
    /// A block's shared array is given the thread's number in the whole grid.
    SharedByGrid,
    OnePast,
    /// The last threads reach for an element after their own.
    Neighbour,
    /// A pitch, which counts bytes, is used as a count of elements.
    PitchAsElements,
    /// It skips elements, and so runs out of them.
    RowLength,
    Unknown,
}

/// Of an array, and of an overrun of it.
struct Extent {
    len: u64,
    element_bytes: u64,
    /// The element that the finding's thread is at, and the number that the furthest needs.
    first: i64,
    needed: u64,
    pitch: Option<u64>,
}

/// For an `OutOfBounds`.
pub fn cause(scene: Scene, mistake: &InKernel) -> Overrun {
    let reporter = Reporter { scene, launch: Site(0), mistake, related: Vec::new() };
    let KernelMistake::OutOfBounds { touch, furthest } = &mistake.found.mistake else { return Overrun::Unknown };
    extent_of(&reporter, touch, *furthest).map_or(Overrun::Unknown, |extent| classify(mistake, touch, &extent))
}

fn bytes_of(reporter: &Reporter, memory: &Memory) -> u64 {
    match *memory {
        Memory::Global(id) => reporter.scene.allocations[id].bytes as u64,
        Memory::Shared { bytes, .. }
        | Memory::DynamicShared { bytes, .. }
        | Memory::Local { bytes, .. }
        | Memory::Parameters { bytes } => bytes,
    }
}

fn extent_of(reporter: &Reporter, touch: &Touch, furthest: i64) -> Option<Extent> {
    let size = reporter.element_bytes(touch)?;
    let (len, needed) =
        (bytes_of(reporter, &touch.memory) / size as u64, (furthest.max(0) as u64).div_ceil(size as u64));
    let pitch = if let Memory::Global(id) = touch.memory { reporter.scene.names.details(id).pitch } else { None };
    Some(Extent { len, element_bytes: size as u64, first: touch.offset.div_euclid(size), needed, pitch })
}

fn classify(mistake: &InKernel, touch: &Touch, extent: &Extent) -> Overrun {
    let &Extent { len, element_bytes, first, needed, pitch } = extent;
    let InKernel { index, shape, .. } = *mistake;
    let axes = Vec::from_iter((0..3).filter(|&axis| index.uses(axis) && shape.grid[axis].max(shape.block[axis]) > 1));
    let has_no_gap = mistake.longest_gap.is_some_and(|gap| gap < element_bytes);
    let is_global = matches!(touch.memory, Memory::Global(_));
    let sizes = sizes(&mistake.numbers);
    let is_told_len = sizes.iter().any(|(_, value)| *value == len);
    let told = sizes.iter().find(|(_, value)| *value == needed).filter(|_| is_global && !is_told_len);
    if first < 0 {
        return Overrun::BeforeStart;
    } else if index.has_data {
        return Overrun::ByData;
    } else if element_bytes > 1 && pitch.is_some_and(|pitch| needed + pitch > len * element_bytes) {
        // The index has come as far as the last row's first byte.
        return Overrun::PitchAsElements;
    } else if let Some((told, wanted)) = told.cloned() {
        return Overrun::TooSmall { told, wanted };
    }
    let cause = match axes[..] {
        [axis] if index.is_by_thread() && !index.has_loop => {
            let own = place_along(mistake.found.thread, axis, index, shape);
            let count = |is_used: bool, extents: [u32; 3]| if is_used { u64::from(extents[axis]) } else { 1 };
            let threads = count(index.threads[axis], shape.block) * count(index.blocks[axis], shape.grid);
            match (first as u64).checked_sub(own) {
                _ if touch.memory.is_shared() && index.blocks[axis] && index.threads[axis] => Overrun::SharedByGrid,
                Some(0) if needed == threads && !index.threads[axis] => Overrun::FewerThanBlocks(threads),
                Some(0) if needed == threads && !is_global => Overrun::FewerThanThreads(threads),
                Some(0) if needed == threads => Overrun::NoGuard { threads },
                Some(0) if needed == len + 1 => Overrun::OnePast,
                Some(ahead @ 1..) if needed <= len + ahead && ahead < len / 2 => Overrun::Neighbour,
                _ => Overrun::Unknown,
            }
        }
        _ if needed == len + 1 && axes.len() < 2 => Overrun::OnePast,
        [_, _, ..] if index.is_by_thread() && has_no_gap && !index.has_loop => Overrun::NoGuardInRows,
        [_, _, ..] if index.is_by_thread() && is_global => Overrun::RowLength,
        _ => Overrun::Unknown,
    };
    let is_spare = |&&(_, size): &&(String, i64)| {
        axes.iter().any(|&axis| {
            let last_block = i64::from(shape.grid[axis] - 1) * i64::from(shape.block[axis]);
            (last_block + 1..=place_along(mistake.found.thread, axis, index, shape) as i64).contains(&size)
        })
    };
    match mistake.numbers.iter().find(is_spare).filter(|_| cause == Overrun::Unknown && is_global && has_no_gap) {
        Some((name, _)) if shape.grid[1].max(shape.block[1]) == 1 => Overrun::NoGuardFor(name.clone()),
        Some(_) => Overrun::NoGuardInRows,
        None => cause,
    }
}

/// Each number, and each product of two, as a matrix's size is.
fn sizes(numbers: &[(String, i64)]) -> Vec<(String, u64)> {
    let mut sizes = Vec::from_iter(numbers.iter().map(|(name, value)| (name.clone(), *value as u64)));
    for (at, (one, a)) in numbers.iter().enumerate() {
        sizes.extend(numbers[at + 1..].iter().map(|(other, b)| (format!("{one} * {other}"), (a * b) as u64)));
    }
    sizes
}

pub fn words(reporter: &Reporter, thread: &str, touch: &Touch, furthest: i64) -> Words {
    if let Memory::DynamicShared { name, bytes } = &touch.memory
        && touch.offset >= 0
    {
        return too_little_shared(reporter, thread, touch, (name, *bytes), furthest as u64);
    }
    let (extent, bytes) = (extent_of(reporter, touch, furthest), bytes_of(reporter, &touch.memory));
    let size = match (&extent, &touch.memory) {
        (_, Memory::Local { variable: None, .. }) => format!("at most {}", bytes / u64::from(touch.element_bytes)),
        (Some(extent), _) => extent.len.to_string(),
        (None, _) => format!("{bytes} bytes"),
    };
    let effect = match (touch.verb, &touch.memory) {
        (_, Memory::Local { .. }) => "That is undefined, with no error: the compiler may even drop the code around it",
        (Verb::Load, _) => "A GPU seldom notices: it gets whatever lies there, and faults only if nothing does",
        _ => "A GPU seldom notices: it changes whatever lies there, and faults only if nothing does",
    };
    let (fix, cure) = extent.map_or((TEST_THE_INDEX.into(), None), |extent| advice(reporter, touch, &extent));
    Words::new(format!("{thread} {}, which has {size}. {effect}.", reporter.access(touch)), fix).cured_by(cure)
}

fn advice(reporter: &Reporter, touch: &Touch, extent: &Extent) -> (String, Option<Cure>) {
    let (mistake, array, &Extent { len, needed, .. }) = (reporter.mistake, reporter.array(&touch.memory), extent);
    let guard =
        reporter.name(&touch.memory).map(|array| Cure::Guard { array, len, parameters: mistake.numbers.clone() });
    let parameter = mistake.numbers.iter().find(|(_, value)| *value as u64 == len);
    let limit = parameter.map_or(len.to_string(), |(name, _)| name.clone());
    if matches!(touch.memory, Memory::Local { .. }) && extent.first >= 0 {
        let fix = format!(
            "Declare {array} with as many elements as its index reaches, or keep the index below {len}. Compare its size with the bounds of the loops here."
        );
        return (fix, (needed == len + 1).then_some(Cure::StrictBound));
    }
    let fix = match classify(mistake, touch, extent) {
        Overrun::NoGuard { threads } if threads - len < mistake.shape.block_threads() || parameter.is_some() => {
            let spare = threads - len;
            let fix = format!("The launch has {threads} threads for {len} elements. Keep the other {spare} away from {array} with a test such as `if (i < {limit})`, and leave any __syncthreads() outside it.");
            return (fix, guard);
        }
        Overrun::NoGuard { threads } => format!(
            "The launch has {threads} threads, which is whole blocks more than {array} has elements. If each is meant to have one, allocate {threads}. If not, launch fewer blocks, and test `if (i < {len})`."
        ),
        Overrun::NoGuardFor(size) => {
            let fix = format!("The last block has threads to spare. Keep them away from {array} with a test such as `if (i < {size})`, and leave any __syncthreads() outside it.");
            return (fix, guard);
        }
        Overrun::SharedByGrid => format!("Each block has its own {array}. Index it with threadIdx, and not with the thread's number in the whole grid."),
        Overrun::NoGuardInRows => {
            let fix = "The grid reaches past the matrix's edges. Test each coordinate against its own size, as in `if (x < width && y < height)`, with < and not <=.";
            return (fix.into(), guard);
        }
        Overrun::OnePast => {
            let fix = format!("This goes just one past the end. Make the test or the loop that leads here stop before `{limit}`, as with < for <=.");
            return (fix, Some(Cure::StrictBound));
        }
        Overrun::BeforeStart => "The index is negative. If it is a neighbour's, such as `i - 1`, treat the threads at the edge apart: skip them, or clamp the index.".into(),
        Overrun::ByData => format!(
            "This index is computed from a value in memory, which can be outside 0 to {}. Mend those values or the formula, test the index before its use, or make {array} as large as it gets ({needed} here).",
            len.saturating_sub(1)
        ),
        Overrun::TooSmall { told, wanted } => {
            format!("The kernel is told that `{told}` is {wanted}. Allocate that many elements for {array}, or pass the size that it has.")
        }
        Overrun::FewerThanThreads(threads) => {
            format!("Each of the block's {threads} threads uses an element. Declare {array} with {threads}, or launch blocks of {len}. Take both from one constant.")
        }
        Overrun::FewerThanBlocks(blocks) => format!("Each of the grid's {blocks} blocks uses an element. Give {array} that many."),
        Overrun::Neighbour => format!(
            "The index is ahead of the thread's own, so the last threads leave {array}. If they too need that element, as with a table of offsets, give {array} {needed} elements, and fill them all. If they have no neighbour, test that very index against `{limit}`. If no neighbour is meant, use the thread's own index."
        ),
        Overrun::PitchAsElements => format!("The pitch of {array} counts bytes, and this takes it for elements. {PITCHED_ROW}"),
        Overrun::RowLength => "In `row * width + column`, the factor must be the length of this array's own rows, and each coordinate must be tested against its own size. Check whether two sizes have changed places.".into(),
        Overrun::Unknown => format!("The index reaches {}, and must stay below {len}. Check its formula, and the tests and loop bounds that lead here. If it is right, make {array} that large.", needed - 1),
    };
    (fix, None)
}

fn too_little_shared(
    reporter: &Reporter,
    thread: &str,
    touch: &Touch,
    (name, bytes): (&str, u64),
    needed: u64,
) -> Words {
    let given = if bytes == 0 { "none".into() } else { format!("only {bytes} bytes") };
    let element_bytes = u64::from(touch.element_bytes);
    let hint =
        if element_bytes > 1 && bytes * element_bytes >= needed { " It counts bytes, not elements." } else { "" };
    Words::new(
        format!(
            "`{name}` is an extern __shared__ array, whose size comes from the launch, and this launch gives it {given}. {thread} {}.",
            reporter.access(touch)
        ),
        format!(
            "Give the launch at least {needed} {}, the third value in <<<…>>>.{hint} If that is more than was meant, check the index.",
            reporter.scene.scenario_or_program("`shared_bytes`", "bytes of shared memory")
        ),
    )
    .cured_by(is_launchs_size(touch, needed as i64).then_some(Cure::SharedBytes { bytes: needed, element_bytes }))
}

/// For an overrun of dynamic shared memory. Falling short by half or more is a wrong size, and by less most likely a
/// wrong index.
pub fn is_launchs_size(touch: &Touch, furthest: i64) -> bool {
    let Touch { memory: Memory::DynamicShared { bytes, .. }, offset: 0.., element_bytes, .. } = *touch else {
        return false;
    };
    let (needed, element_bytes) = (furthest as u64, u64::from(element_bytes));
    bytes == 0 || (bytes * element_bytes.min(2) <= needed && bytes < needed - element_bytes)
}
