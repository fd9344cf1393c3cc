//! What a rehearsal of the suspect blocks says about a whole launch.
//!
//! CUDA lets any blocks run first, so a mistake in a rehearsal is a true one. But only a rehearsal of every suspect,
//! each doing what it did on the GPU, shows that there is none.

use crate::emulator::{Found, KernelMistake, Lapse, Run, Stop, Wait};
use crate::rules::ByteSet;
use crate::screen::{Facts, Suspects};

pub enum Judgement {
    /// The GPU's results stand, with what the rehearsal adds.
    Keep(Run),
    /// They are dropped, and this is all that is known.
    Drop(Run),
    /// It shows neither a mistake nor that there is none. The results may stand, with this, if the doubt is owned to.
    InDoubt(Run),
    /// They cannot stand, for this reason.
    Emulate(&'static str),
    NeedsTime,
}

pub fn judge(mut rehearsal: Run, suspects: &Suspects, facts: &Facts) -> Judgement {
    let count = rehearsal.found.len();
    rehearsal.found.retain(|found| !may_be_from_rehearsing(found, suspects, facts));
    let is_whole = rehearsal.found.len() == count && rehearsal.stop.is_none();
    if !is_whole {
        // It may have been about to overwrite them.
        rehearsal.touched.iter_mut().for_each(|touched| touched.undefined.clear());
    }
    // A library's own lines have mistakes that the front end may excuse.
    let has_error = rehearsal.found.iter().any(|found| found.mistake.is_error() && found.line != 0);
    let are_all_alike = suspects.are_all && is_whole && !facts.may_differ_in_emulator;
    let is_exact = are_all_alike && !suspects.are_between_blocks && !suspects.has_halted;
    match &rehearsal.stop {
        Some(Stop::Interrupted | Stop::OutOfMemory | Stop::OutOfTime) => {}
        _ if has_error && !suspects.has_halted => {
            rehearsal.lapses.extend((!is_exact).then_some(Lapse::OnlySomeSuspects));
            return Judgement::Keep(Run { stop: None, ..rehearsal });
        }
        _ if has_error => {
            let hangs = rehearsal.found.iter().any(|found| matches!(found.mistake, KernelMistake::Deadlock { .. }));
            rehearsal.stop.take_if(|_| !hangs);
            rehearsal.lapses.push(Lapse::OnlySomeSuspects);
            rehearsal.has_dropped_threads = true;
        }
        _ if is_exact && !suspects.has_refused && !rehearsal.has_dropped_threads => return Judgement::Keep(rehearsal),
        _ if suspects.has_timed_out => return Judgement::NeedsTime,
        _ if suspects.has_halted => return Judgement::Emulate("it does something that only the emulator checks"),
        _ if suspects.has_printed && !are_all_alike => return Judgement::Emulate("only the emulator can print for it"),
        _ => return Judgement::InDoubt(rehearsal),
    }
    for touched in &mut rehearsal.touched {
        (touched.written, touched.undefined) = (ByteSet::default(), Vec::new());
    }
    Judgement::Drop(rehearsal)
}

/// The suspects may wait for a block that is not among them, and a rehearsal is cut short where a launch is not.
fn may_be_from_rehearsing(found: &Found, suspects: &Suspects, facts: &Facts) -> bool {
    match found.mistake {
        KernelMistake::Deadlock { wait: Wait::Spinning { .. }, .. } => true,
        KernelMistake::Endless => facts.may_wait_for_blocks || !suspects.has_timed_out,
        // It may have given up waiting.
        KernelMistake::Trap | KernelMistake::AssertionFailed(_) => facts.may_wait_for_blocks,
        _ => false,
    }
}

/// What is said of suspects that stay in doubt.
pub fn unconfirmed(suspects: &Suspects) -> Lapse {
    let line = suspects.lines.iter().copied().find(|&line| line != 0).unwrap_or(0);
    Lapse::Unconfirmed { line, is_bad_access: suspects.has_refused }
}
