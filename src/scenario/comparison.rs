//! Holds what a runner observed against the model's prediction.

use rangemap::RangeMap;

use super::limits;
use super::model::{Analysis, Cell, Prediction, Shown};
use super::observation::StepResult;
use super::plan::Action;
use super::status::StepStatus;
use crate::array::Scalar;
use crate::rules::Type;

/// What the model expected instead, if it rules this out.
pub fn mismatch(prediction: &Prediction, status: &StepStatus, values: &[Option<Shown>]) -> Option<String> {
    let expected = &prediction.expected;
    if *status != expected.status {
        return (!expected.may_also_be.contains(status)).then(|| format!("the model expected {}", expected.status));
    }
    let cells = prediction.cells.iter().flatten().zip(values).enumerate();
    cells.filter(|(_, (cell, _))| cell.is_promised && !cell.is_approximate).find_map(|(index, (cell, seen))| {
        let (promised, seen) = (cell.usual.as_ref()?, seen.as_ref()?);
        // By text too, so that all NaNs are alike.
        let differs = promised != seen && promised.to_string() != seen.to_string();
        differs.then(|| format!("the model expected {promised} at element {index}"))
    })
}

/// Where the allocations landed, to turn addresses back into the scenario's own names.
pub struct Addresses<'a> {
    results: &'a [StepResult],
    by_address: RangeMap<u64, (&'a str, u64)>,
}

impl<'a> Addresses<'a> {
    pub fn new(analysis: &'a Analysis, results: &'a [StepResult]) -> Self {
        let mut by_address = RangeMap::new();
        for (step, &StepResult { address, .. }) in analysis.plan.steps.iter().zip(results) {
            if let Action::Alloc { name, bytes, .. } = &step.action
                && let Some(end) = address.checked_add(bytes + 1).filter(|_| address != 0)
            {
                by_address.insert(address..end, (name.as_str(), address));
            }
        }
        Self { results, by_address }
    }

    pub fn show(&self, dtype: Type, elements: &[u64], prediction: &Prediction) -> Vec<Option<Shown>> {
        let cells = prediction.cells.iter().flatten().map(Some).chain(std::iter::repeat(None));
        let show = |(&bits, cell)| match dtype {
            Type::Number(dtype) => Shown::Number(Scalar { dtype, bits }),
            Type::Ptr => self.show_pointer(bits, cell),
        };
        elements.iter().zip(cells).map(show).map(Some).collect()
    }

    /// An address can have several spellings (freed and reused, or past an end), so the model's is tried first.
    fn show_pointer(&self, address: u64, cell: Option<&Cell>) -> Shown {
        if let Some(Cell { usual: Some(text), points_to: Some((step, offset)), .. }) = cell
            && self.results.get(step.0).is_some_and(|result| result.address.wrapping_add_signed(*offset) == address)
        {
            return text.clone();
        }
        let text = match self.by_address.get(&address) {
            Some(&(name, base)) if address == base => name.to_owned(),
            Some(&(name, base)) => format!("{name}+{}", address - base),
            None if address == 0 => "null".into(),
            None if address <= limits::REACH.most => format!("null+{address}"),
            None => format!("{address:#x}"),
        };
        Shown::Pointer(text.into())
    }
}
