//! The recording of an H100. Each line has a form's name, then a digest of its outcomes or, for an approximate form, a
//! sample of its results.

use super::forms::{Form, Outcome};
use super::operands::{Sources, mix};
use super::tolerance::is_within;

pub const PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/h100-arithmetic.txt");
/// For each form.
pub const OPERANDS: usize = 2048;

/// What follows the name.
pub fn record(form: &Form, outcomes: &[Outcome]) -> String {
    if form.is_approximate() {
        return sampled().map(|index| format!("{:x}", outcomes[index][0])).collect::<Vec<_>>().join(" ");
    }
    let digest = outcomes[..OPERANDS].iter().fold(1, |digest, [result, second]| mix(digest ^ result) ^ second);
    format!("{digest:016x}")
}

pub fn check(form: &Form, operands: &[Sources], recorded: &str) -> Result<(), String> {
    let ours = form.emulate(operands);
    if !form.is_approximate() {
        return if record(form, &ours) == recorded { Ok(()) } else { Err("differs from the recording".into()) };
    }
    let results: Vec<u64> = recorded.split(' ').map(|word| u64::from_str_radix(word, 16).unwrap()).collect();
    assert_eq!(results.len(), sampled().count(), "{}", form.name);
    sampled().zip(results).try_for_each(|(index, result)| compare(form, operands[index], ours[index], [result, 0]))
}

pub fn compare(form: &Form, sources: Sources, ours: Outcome, hardware: Outcome) -> Result<(), String> {
    if ours == hardware || (form.is_approximate() && is_within(form, sources[0], ours[0], hardware[0])) {
        return Ok(());
    }
    let sources: Vec<u64> = form.sources.iter().zip(sources).map(|(dtype, source)| source & dtype.mask()).collect();
    Err(format!("of {sources:x?} gives {ours:x?}, and the hardware {hardware:x?}"))
}

/// All the edge values of a single source, and a spread of the rest.
fn sampled() -> impl Iterator<Item = usize> {
    (0..32).chain((32..OPERANDS).step_by(7))
}
