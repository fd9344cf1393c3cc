//! A user's kernel on their buffers: compile it, lend it copies, check and run it, and keep its results if all went well.

use std::sync::Arc;
use std::time::Duration;

use super::admission::Admission;
use super::compiles::{Compiles, architecture_of};
use super::{Charge, Error, Outcomes, Result};
use crate::engine::{Borrower, NotApplied, count_launches};
use crate::runner::{self, Custom, CustomRun, MAX_DESCRIPTORS, Runners, Turns};
use crate::scenario::custom::{Request, Timing, Verdict};
use crate::scenario::{self, Outcome, SourceReport};
use crate::toolchain::Rejection;
use crate::worker::Worker;

/// Where there is a GPU, the emulator gets buffers up to this much. A kernel that touches others is checked there.
const MAX_CHECKED_BYTES: u64 = 256 << 20;

pub struct CustomKernels {
    pub(super) admission: Arc<Admission>,
    pub(super) borrowing: Turns,
    pub(super) compiles: Arc<Compiles>,
    pub(super) worker: Worker,
    pub(super) runners: Arc<Runners>,
    pub(super) outcomes: Arc<Outcomes>,
}

pub struct CustomReport {
    pub verdict: Verdict,
    pub source: SourceReport,
    /// Only if it ran on a GPU.
    pub observed: Option<Observed>,
    /// The buffers that now hold its results, or why none does.
    pub applied: std::result::Result<Vec<String>, String>,
}

pub enum Observed {
    Ended(Vec<Duration>),
    /// With the driver's name for the error.
    Failed(String),
    TimedOut,
}

impl CustomKernels {
    pub async fn run(&self, charge: &Charge, request: Request) -> Result<CustomReport> {
        let (owner, has_gpu) = (charge.owner(), self.worker.device.attributes.is_some());
        let _admitted = self.admission.admit(owner)?;
        let repeat = count_launches(request.repeat).map_err(Error::Invalid)?;
        let compilation = self.compiles.compile(owner, request.unit(architecture_of(&self.worker.device))?).await;
        let compilation = compilation.map_err(|error| match error {
            runner::Error::Rejected(Rejection::UnknownKernel(name)) => {
                let reason = format!("`{name}` is not exactly one __global__ function of `source`; an overloaded name will not do, and a template needs its arguments, as in scale<float>");
                scenario::Error::invalid("kernel", reason).into()
            }
            other => Error::from(other),
        })?;
        if let Some(why) = &compilation.compiled.why_not_loadable {
            return Err(runner::Error::SourceUnsupported(why.clone()).into());
        }
        let source = compilation.report(request.source.clone());
        let launch = request.bind(&source.compiled)?;
        let wanted =
            Vec::from_iter(launch.handles().into_iter().map(|(id, may_write)| Borrower { id: id.into(), may_write }));
        if wanted.len() > MAX_DESCRIPTORS {
            let reason = format!("{} buffers are over the limit of {MAX_DESCRIPTORS}", wanted.len());
            return Err(scenario::Error::OverLimit(crate::document::Error::invalid("args", reason)).into());
        }
        if has_gpu {
            self.runners.check_admitted_by_gpu()?;
        }
        // Before the copies are made, so that requests which only wait hold none.
        let _turn = self.borrowing.wait(owner).await;
        let buffers =
            Arc::new(self.worker.lend(owner, wanted, if has_gpu { MAX_CHECKED_BYTES } else { u64::MAX }).await?);
        let custom =
            Custom { owner, launch, repeat, source: source.text.clone(), compiled: source.compiled.clone(), buffers };

        let mut verdict = self.runners.check_custom(&custom).await?;
        let observed = if has_gpu && verdict.may_run() { self.observe(&custom, &mut verdict).await? } else { None };
        let applied = match why_not_apply(&verdict, observed.as_ref()) {
            Some(why) => Err(why.into()),
            None => self.apply(custom).await?,
        };
        self.outcomes.count("custom", if applied.is_ok() { "applied" } else { "not_applied" });
        Ok(CustomReport { verdict, source, observed, applied })
    }

    async fn observe(&self, custom: &Custom, verdict: &mut Verdict) -> Result<Option<Observed>> {
        let Some(ran) = self.runners.run_custom(custom, verdict, &self.worker).await? else { return Ok(None) };
        verdict.emulated.output.clear();
        let CustomRun::Ended(Timing { samples, output }) = ran else { return Ok(Some(Observed::TimedOut)) };
        verdict.emulated.output = output;
        Ok(Some(samples.map_or_else(Observed::Failed, Observed::Ended)))
    }

    async fn apply(&self, Custom { buffers, .. }: Custom) -> Result<std::result::Result<Vec<String>, String>> {
        let written = buffers.loan.lent.iter().filter(|lent| lent.may_write).map(|lent| lent.info.id.clone()).collect();
        Ok(match self.worker.call_patiently(move |engine| engine.take_back(&buffers.loan)).await? {
            Some(NotApplied(id)) => Err(format!("`{id}` was written or deleted while the kernel ran")),
            None => Ok(written),
        })
    }
}

fn why_not_apply(verdict: &Verdict, observed: Option<&Observed>) -> Option<&'static str> {
    match observed {
        _ if verdict.has_error() => Some("the kernel has an error"),
        Some(Observed::Failed(_)) => Some("the kernel failed on the GPU"),
        Some(Observed::TimedOut) => Some("the kernel was still running at its deadline (--scenario-timeout)"),
        None if !verdict.has_results => Some("its check did not finish"),
        _ => (!verdict.emulated.is_wholly_checked).then_some("the kernel was not wholly checked"),
    }
}

impl Observed {
    pub fn outcome(&self) -> Outcome {
        match self {
            Self::Ended(_) => Outcome::Ok,
            Self::Failed(_) => Outcome::CudaError,
            Self::TimedOut => Outcome::Timeout,
        }
    }
}
