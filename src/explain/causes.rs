//! Decides which mistakes are reported. One bug often raises many, and the user should see only its root cause.
//!
//! A mistake is dropped if it repeats one of the same kind about the same `Subject`, unless it raises a warning to an
//! error. It is also dropped if it follows from an earlier one, as the use of a failed allocation's null pointer does.

use std::collections::{HashMap, HashSet};

use super::finding::{Finding, FindingKind, Severity, Words};
use super::graphs::{self, InGraph};
use super::kernel::{self, InKernel};
use super::libraries::InLibrary;
use super::mistake::{classify, explain};
use super::names::{Lineage, Names, Scene};
use crate::rules::{AllocationId, Missing, Mistake, Operand, Site};

#[derive(Default)]
pub struct RootCauses {
    kept: Vec<(Site, Mistake)>,
    kept_retold: Vec<(Site, Retold)>,
    kept_in_kernels: Vec<(Site, InKernel)>,
    /// The highest severity reported so far, and where, for each kind and subject.
    reported: HashMap<(FindingKind, Subject), (Severity, Site)>,
    left_unwritten: HashSet<AllocationId>,
    /// Allocations of zero bytes. Making one is only a warning, so using its null pointer is still reported.
    empty: HashSet<AllocationId>,
}

/// A mistake in the terms of a graph, or of a library's call.
pub enum Retold {
    InGraph(InGraph),
    InLibrary(InLibrary),
}

/// What a mistake is about. Two of one kind about the same thing are one mistake.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum Subject {
    Site(Site),
    Allocation(AllocationId),
    Lineage(Lineage),
    /// An allocation, and where an access to it ends.
    Overrun(AllocationId, i64),
}

/// How a finding stands to those that are kept already. One kind of mistake at one line is one finding.
pub enum Repeat {
    First,
    /// It is an error, and takes the place of the warning at this index.
    Graver(usize),
    /// It only adds to the count of the one at this index.
    Again(usize),
}

impl Repeat {
    pub fn among<Line: PartialEq>(
        kept: impl Iterator<Item = ((FindingKind, Severity), Line)>,
        ((kind, severity), line): ((FindingKind, Severity), Line),
    ) -> Self {
        match kept.enumerate().find(|(_, ((old_kind, _), old_line))| (*old_kind, old_line) == (kind, &line)) {
            None => Self::First,
            Some((index, ((_, Severity::Warning), _))) if severity == Severity::Error => Self::Graver(index),
            Some((index, _)) => Self::Again(index),
        }
    }
}

impl Retold {
    fn explain(&self, scene: Scene, at: Site) -> Finding {
        let (kind, Words { message, fix, cure }) = match self {
            Self::InLibrary(mistake) => (mistake.kind(), mistake.words(scene)),
            Self::InGraph(mistake) => {
                let explanation = graphs::explain(scene, mistake);
                (explanation.kind, explanation.words)
            }
        };
        Finding { kind, severity: Severity::Error, at, message, fix, cure, source: None }
    }
}

impl RootCauses {
    /// `at` is where it was caused.
    pub fn record(&mut self, at: Site, mistake: Mistake, names: &Names) {
        if self.admit(at, &mistake, names) {
            self.kept.push((at, mistake));
        }
    }

    /// For one that has been admitted, or that the rules do not know.
    pub fn record_retold(&mut self, at: Site, mistake: Retold) {
        self.kept_retold.push((at, mistake));
    }

    /// Notes the mistake, and returns whether to report it. A front end that words each mistake at once calls this in
    /// place of `record`.
    pub fn admit(&mut self, at: Site, mistake: &Mistake, names: &Names) -> bool {
        if self.is_consequence(mistake) {
            return false;
        }
        if let Mistake::EmptyAllocation(id) = *mistake {
            self.empty.insert(id);
        }
        let (kind, severity) = classify(mistake);
        let key = (kind, subject(at, mistake, names));
        let is_new = match self.reported.get(&key) {
            None => true,
            Some(&(reported, _)) => (reported, severity) == (Severity::Warning, Severity::Error),
        };
        if is_new {
            self.reported.insert(key, (severity, at));
        }
        is_new
    }

    /// For one that was not admitted: the kind and the site of the finding that it repeats, if that is why.
    pub fn repeated(&self, at: Site, mistake: &Mistake, names: &Names) -> Option<(FindingKind, Site)> {
        let kind = classify(mistake).0;
        let &(_, first) = self.reported.get(&(kind, subject(at, mistake, names)))?;
        (!self.is_consequence(mistake)).then_some((kind, first))
    }

    /// One line that goes wrong in many launches is one mistake, reported at the first launch with the total count.
    pub fn record_in_kernel(&mut self, at: Site, mistake: InKernel) {
        let key = |it: &InKernel| (kernel::classify(&it.found.mistake), it.found.line);
        let kept = self.kept_in_kernels.iter().map(|(_, old)| key(old));
        match Repeat::among(kept, key(&mistake)) {
            Repeat::First => self.kept_in_kernels.push((at, mistake)),
            Repeat::Graver(index) => self.kept_in_kernels[index] = (at, mistake),
            Repeat::Again(index) => {
                let (first_at, old) = &mut self.kept_in_kernels[index];
                if *first_at != at && mistake.used_at.is_none() {
                    old.found.count += mistake.found.count;
                }
            }
        }
    }

    /// A mistake kept something from writing this allocation, so a later uninitialised read of it is not reported.
    pub fn note_left_unwritten(&mut self, allocation: AllocationId) {
        self.left_unwritten.insert(allocation);
    }

    pub fn explains_unwritten(&self, allocation: AllocationId) -> bool {
        self.left_unwritten.contains(&allocation)
    }

    /// Whether this allocation's null result was reported as an error already, so that its uses need not be.
    pub fn explains_null(&self, allocation: AllocationId) -> bool {
        !self.empty.contains(&allocation)
    }

    /// Takes back a reported read, when its root cause is found only later.
    pub fn withdraw_uninitialized_read(&mut self, at: Site) {
        self.kept.retain(|(site, mistake)| *site != at || !matches!(mistake, Mistake::UninitializedRead { .. }));
        let is_read = |it: &Retold| matches!(it, Retold::InLibrary(it) if it.kind() == FindingKind::UninitializedRead);
        self.kept_retold.retain(|(site, mistake)| *site != at || !is_read(mistake));
    }

    pub fn count(&self) -> usize {
        self.kept.len() + self.kept_retold.len()
    }

    /// The findings of one site are in the order that they were found.
    pub fn findings(&self, scene: Scene) -> Vec<Finding> {
        let in_kernels =
            self.kept_in_kernels.iter().map(|(at, mistake)| kernel::explain_in_kernel(scene, *at, mistake));
        let retold = self.kept_retold.iter().map(|(at, mistake)| mistake.explain(scene, *at));
        self.kept.iter().map(|(at, mistake)| explain(scene, *at, mistake)).chain(retold).chain(in_kernels).collect()
    }

    fn is_consequence(&self, mistake: &Mistake) -> bool {
        match mistake {
            // The allocation that gave null is the cause.
            Mistake::NullPointer(access) => access.allocation().is_some_and(|id| self.explains_null(id)),
            Mistake::NoMemory { pointer, why: Missing::Null } => {
                pointer.place.allocation().is_some_and(|id| self.explains_null(id))
            }
            Mistake::UninitializedRead { access, origin, .. } => {
                access.allocation().into_iter().chain([*origin]).any(|id| self.explains_unwritten(id))
            }
            _ => false,
        }
    }
}

fn subject(at: Site, mistake: &Mistake, names: &Names) -> Subject {
    let lineage = |operand: Operand| Subject::Lineage(names.operand(operand).lineage);
    match *mistake {
        Mistake::NullPointer(access) => lineage(access.pointer.operand),
        Mistake::NullArgument(pointer) => lineage(pointer.operand),
        Mistake::CopyStillNull { other, .. } | Mistake::CopyStillOld { other, .. } => lineage(other),
        Mistake::UseAfterFree { freed: allocation, .. }
        | Mistake::HostAccessToDeviceMemory { allocation, .. }
        | Mistake::DeviceAccessToHostMemory { allocation, .. }
        | Mistake::UninitializedRead { origin: allocation, .. }
        | Mistake::Reinterpreted { allocation, .. }
        | Mistake::Leak { allocation, .. } => Subject::Allocation(allocation),
        Mistake::CopyBetweenTypes { to, .. } => to.place.allocation().map_or(Subject::Site(at), Subject::Allocation),
        Mistake::OutOfBounds { access, allocation, .. } => Subject::Overrun(allocation, access.range().end),
        Mistake::Unordered { with: work, .. }
        | Mistake::ImplicitSync { with: work, .. }
        | Mistake::EarlyUpload { writer: work, .. } => Subject::Site(work.queued_at),
        _ => Subject::Site(at),
    }
}
