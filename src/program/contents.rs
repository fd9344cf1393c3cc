//! Bytes on the device or on their way, and for each undefined one, why it is.

use std::ops::Range;

use crate::emulator::{Bytes, Mark};
use crate::explain::InKernel;
use crate::rules::{AllocationId, Mistake, Site};

#[derive(Debug, Default, Clone)]
pub struct Contents {
    pub data: Vec<u8>,
    /// Empty if all are defined.
    pub causes: Vec<CauseId>,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Hash)]
pub struct CauseId(u16);

/// Why a value is undefined. It only becomes a finding if the value is used.
#[derive(Clone)]
pub enum Cause {
    Unwritten(AllocationId),
    /// The launch at this site was the first to load it.
    Loaded(Site, Box<InKernel>),
    /// The call at this site should have written it, but for this mistake.
    LeftOut(Site, Mistake),
    /// A race, or another mistake that has been told, left it so.
    Told,
}

pub struct Causes(Vec<Cause>);

impl CauseId {
    pub const DEFINED: Self = Self(0);
    pub const TOLD: Self = Self(1);
}

impl Default for Causes {
    fn default() -> Self {
        Self(vec![Cause::Told])
    }
}

impl Causes {
    /// There is room for only so many.
    pub fn add(&mut self, cause: Cause) -> Option<CauseId> {
        let id = u16::try_from(self.0.len() + 1).ok()?;
        self.0.push(cause);
        Some(CauseId(id))
    }

    pub fn get(&self, id: CauseId) -> Option<&Cause> {
        self.0.get(usize::from(id.0).checked_sub(1)?)
    }
}

impl Contents {
    pub fn defined(data: Vec<u8>) -> Self {
        Self { data, causes: Vec::new() }
    }

    /// Zeros, which is what fresh memory usually holds.
    pub fn fresh(len: usize, cause: CauseId) -> Self {
        Self { data: vec![0; len], causes: if cause == CauseId::DEFINED { Vec::new() } else { vec![cause; len] } }
    }

    pub fn len(&self) -> usize {
        self.data.len()
    }

    pub fn cause_at(&self, offset: usize) -> CauseId {
        self.causes.get(offset).copied().unwrap_or_default()
    }

    pub fn is_all_undefined(&self) -> bool {
        !self.causes.is_empty() && !self.causes.contains(&CauseId::DEFINED)
    }

    pub fn slice(&self, range: Range<usize>) -> Self {
        let causes = self.causes.get(range.clone()).filter(|causes| any_undefined(causes)).unwrap_or_default();
        Self { data: self.data[range].to_vec(), causes: causes.to_vec() }
    }

    pub fn write(&mut self, start: usize, from: &Self) {
        self.write_part(start, from, 0..from.len());
    }

    pub fn write_part(&mut self, start: usize, from: &Self, part: Range<usize>) {
        let range = start..start + part.len();
        self.data[range.clone()].copy_from_slice(&from.data[part.clone()]);
        if !from.causes.is_empty() {
            self.causes.resize(self.len(), CauseId::DEFINED);
            self.causes[range].copy_from_slice(&from.causes[part]);
        } else if range.len() == self.len() {
            self.causes = Vec::new();
        } else if let Some(causes) = self.causes.get_mut(range) {
            causes.fill(CauseId::DEFINED);
        }
    }

    /// Each run of undefined bytes in `part` that have one cause.
    pub fn undefined(&self, part: Range<usize>) -> impl Iterator<Item = (Range<usize>, CauseId)> {
        let mut end = part.start;
        let runs = self.causes.get(part).unwrap_or_default().chunk_by(|a, b| a == b).map(move |run| {
            end += run.len();
            (end - run.len()..end, run[0])
        });
        runs.filter(|(_, cause)| *cause != CauseId::DEFINED)
    }

    /// For a launch. The causes stay behind, for `from_launch`.
    pub fn into_launch(self) -> (Bytes, Vec<CauseId>) {
        let mark = |&cause: &CauseId| if cause == CauseId::DEFINED { Mark::DEFINED } else { Mark::NEVER_WRITTEN };
        (Bytes::with_marks(self.data, self.causes.iter().map(mark).collect()), self.causes)
    }

    /// `loaded` has the cause of each of the launch's own undefined values.
    pub fn from_launch(bytes: Bytes, mut causes: Vec<CauseId>, loaded: &[CauseId]) -> Self {
        let marks = bytes.marks(0..bytes.data.len());
        causes.resize(marks.len(), CauseId::DEFINED);
        for (cause, mark) in causes.iter_mut().zip(marks).filter(|(_, mark)| **mark != Mark::NEVER_WRITTEN) {
            *cause = mark.value().and_then(|index| loaded.get(index).copied()).unwrap_or_default();
        }
        if !any_undefined(&causes) {
            causes = Vec::new();
        }
        Self { data: bytes.data, causes }
    }
}

fn any_undefined(causes: &[CauseId]) -> bool {
    causes.iter().fold(0, |all, cause| all | cause.0) != 0
}
