//! Puts a kernel's mistake on its launch, or on an earlier line, where that is its cause.

use super::{probes, report};
use crate::device::Launch;
use crate::emulator::{KernelMistake, Memory, Touch, Verb};
use crate::explain::launches::InLaunch;
use crate::explain::{self, FindingKind, InKernel, InProgram, Overrun, RaceCause, Severity};
use crate::program::state::Runtime;
use crate::rules::{MAX_BLOCK_THREADS, Shape, Site};

fn blame(runtime: &mut Runtime, at: Site, mistake: InLaunch) {
    report::in_program(runtime, at, &InProgram::InLaunch(mistake));
}

/// For an overrun or a race. True if it has been put down to something else, which is then the finding.
pub fn blame_cause(runtime: &mut Runtime, at: Site, launch: &Launch, written: &[String], mistake: &InKernel) -> bool {
    let (found, grade) = (&mistake.found, explain::classify_in_kernel(&mistake.found.mistake));
    if mistake.follows_race && mistake.race.is_some() {
        return true;
    }
    let used_at = if found.line == 0 { at } else { Site::at_line(found.line) };
    let stored = match found.mistake.touch() {
        Some(&Touch { memory: Memory::Global(id), verb, .. }) if verb != Verb::Load || mistake.race.is_some() => {
            Some(id)
        }
        _ => None,
    };
    let is_same_index = matches!(mistake.race, Some(RaceCause::SameIndex(_)));
    let mut wraps = probes::probed(runtime, launch).wraps.clone();
    wraps.retain(|(shape, ..)| *shape == launch.shape);
    if let Some(cause) =
        wraps.iter().position(|(.., accesses)| found.instruction.is_some_and(|it| accesses.contains(&it)))
    {
        wraps.swap(0, cause);
        let (wraps, shape) = (Vec::from_iter(wraps.into_iter().map(|(_, wrap, _)| wrap)), launch.shape);
        let (at, unwritten) = (Site::at_line(wraps[0].line), (FindingKind::UninitializedRead, Severity::Error));
        if let Some(id) = stored {
            runtime.record(id).left_out_by =
                Some((at, InLaunch::Wrapped { grade: unwritten, wraps: wraps.clone(), shape, used_at }));
        }
        blame(runtime, at, InLaunch::Wrapped { grade, wraps, shape, used_at });
        return true;
    }
    if let Some(id) = stored.filter(|_| is_same_index) {
        if grade.1 == Severity::Error {
            report::leave_unwritten(runtime, used_at, [id]);
        } else {
            let explain::Finding { fix, cure, .. } = explain::explain_in_kernel(runtime.scene(), at, mistake);
            runtime.record(id).left_out_by = Some((used_at, InLaunch::LeftOut { allocation: id, fix, cure }));
        }
    }
    let overrun = explain::cause_of_overrun(runtime.scene(), mistake);
    let is_overrun = matches!(found.mistake, KernelMistake::OutOfBounds { .. });
    let is_by_shape = matches!(overrun, Overrun::FewerThanThreads(_) | Overrun::FewerThanBlocks(_));
    if (is_overrun || (is_same_index && grade.1 == Severity::Error))
        && let Some((names, positions)) = crossed_arguments(launch, written, mistake)
    {
        blame(runtime, at, InLaunch::SwappedArguments { kind: grade.0, names, positions, used_at });
    } else if is_by_shape && is_swapped(runtime, at, launch.shape) {
        blame(runtime, at, InLaunch::SwappedShape { shape: launch.shape, used_at: Some(used_at) });
    } else if let (Overrun::TooSmall { told, wanted }, Some(&Touch { memory: Memory::Global(allocation), .. })) =
        (overrun, found.mistake.touch())
        && let Some(allocated_at) = runtime.cuda.allocations[allocation].allocated_at()
        && runtime.record(allocation).is_users
    {
        runtime.record(allocation).is_undersized = true;
        blame(runtime, allocated_at, InLaunch::TooSmall { allocation, told, wanted, launched_at: at, used_at });
    } else {
        return false;
    }
    true
}

/// Two sizes that differ, each passed under the name of the other's parameter.
fn crossed_arguments(launch: &Launch, written: &[String], mistake: &InKernel) -> Option<([String; 2], [usize; 2])> {
    let launched = launch.as_launched();
    let parameters = Vec::from_iter(launched.parameters().map(|(name, _)| name));
    let place_of = |argument: &String| parameters.iter().position(|name| name.eq_ignore_ascii_case(argument));
    let value = |position: usize| mistake.numbers.iter().find(|(name, _)| name == parameters[position]).map(|it| it.1);
    written.iter().take(parameters.len()).enumerate().find_map(|(one, argument)| {
        let other =
            place_of(argument).filter(|&other| other > one && written.get(other).and_then(place_of) == Some(one))?;
        (value(one)? != value(other)?).then(|| ([argument.clone(), written[other].clone()], [one, other]))
    })
}

/// Whether a launch that has gone wrong looks like <<<threads, blocks>>>, by its numbers or else by its names.
pub fn is_swapped(runtime: &Runtime, at: Site, shape: Shape) -> bool {
    let (grid, block) = (shape.blocks(), shape.block_threads());
    let [first, second] = runtime.source.launch_shape(at).map(|text| text.to_lowercase());
    let names_grid =
        |text: &str| ["grid", "blocks", "/"].iter().any(|it| text.contains(it)) && !text.contains("blocksize");
    let names_block = |text: &str| ["thread", "block"].iter().any(|it| text.contains(it)) && !names_grid(text);
    let by_numbers = grid % 32 == 0 && block % 32 != 0;
    (32..=MAX_BLOCK_THREADS).contains(&grid)
        && !names_grid(&first)
        && !names_block(&second)
        && (by_numbers || names_grid(&second) || names_block(&first))
}
