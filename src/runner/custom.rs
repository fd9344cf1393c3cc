//! A custom kernel from the server's side: one runner checks it, and where there is a GPU another runs it.

use std::fs::File;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;

use super::process::Event;
use super::protocol::{CheckCustom, Job, Message};
use super::tasks::{REPORTING_TIME, emulator_died};
use super::{Error, Result, Runners, descriptors};
use crate::backend::{Kind, Needs};
use crate::engine::{Lent, Owner};
use crate::scenario::custom::{Array, CustomLaunch, Timing, Verdict};
use crate::scenario::plan::SourceLaunch;
use crate::toolchain::Compiled;
use crate::worker::OnLoan;

/// A compiled kernel with its arguments, and copies of their buffers.
pub struct Custom {
    pub owner: Owner,
    pub launch: SourceLaunch,
    pub repeat: u32,
    pub source: String,
    pub compiled: Arc<Compiled>,
    pub buffers: Arc<OnLoan>,
}

impl Runners {
    /// With no GPU, this also leaves the results in the copies.
    pub async fn check_custom(self: &Arc<Self>, custom: &Custom) -> Result<Verdict> {
        let gpu = self.device.attributes.clone();
        let time = if gpu.is_some() { self.options.check_timeout } else { self.options.scenario_time() };
        let (launch, files) =
            custom.handed_over(gpu.is_none(), |lent| (lent.on_host.as_ref().filter(|_| lent.is_for_host), false));
        let (source, compiled) = (custom.source.clone(), (*custom.compiled).clone());
        let job = CheckCustom {
            custom: launch,
            source,
            compiled,
            gpu,
            instructions: self.options.scenario_instructions(),
            time,
        };
        let job = (Job::CheckCustom(Box::new(job)), Needs::default());
        Ok(match self.follow_custom(custom, job, &files, time + REPORTING_TIME).await? {
            Some(Event::Said(Message::CustomChecked(verdict))) => *verdict,
            Some(Event::Said(_)) => return Err(Error::out_of_turn()),
            Some(Event::Died(how)) => Verdict::unchecked(&emulator_died(&how)),
            None => Verdict::unchecked("the emulator ran out of time"),
        })
    }

    /// `None` if it was still running at its deadline.
    pub async fn run_custom(self: &Arc<Self>, custom: &Custom) -> Result<Option<Timing>> {
        let (launch, files) = custom.handed_over(true, |lent| match &lent.on_device {
            Some(descriptor) => (Some(descriptor), true),
            None => (lent.on_host.as_ref(), false),
        });
        let bytes_of =
            |kind| launch.arrays.iter().filter(|it| it.kind == kind && !it.is_on_device).map(|it| it.bytes).sum();
        let needs = Needs {
            host: 0,
            pinned: bytes_of(Kind::Pinned),
            device: bytes_of(Kind::Device),
            managed: bytes_of(Kind::Managed),
        };
        let job = (Job::RunCustom(Box::new(launch), custom.compiled.cubin.clone()), needs);
        match self.follow_custom(custom, job, &files, self.options.scenario_time()).await? {
            Some(Event::Said(Message::CustomRan(timing)))
                if !timing.samples.as_ref().is_ok_and(|samples| samples.len() != custom.repeat as usize) =>
            {
                Ok(Some(timing))
            }
            Some(Event::Said(_)) => Err(Error::out_of_turn()),
            Some(Event::Died(how)) => Err(Error::Failed(format!("it ended with {how}"))),
            None => Ok(None),
        }
    }

    /// The runner is gone when this returns, so nothing can still be writing to the copies.
    async fn follow_custom(
        self: &Arc<Self>,
        custom: &Custom,
        (job, needs): (Job, Needs),
        files: &[&File],
        time: Duration,
    ) -> Result<Option<Event>> {
        let mut process = self.assign(custom.owner, job, needs).await?;
        process.hold(custom.buffers.clone());
        let files = Vec::from_iter(files.iter().map(AsFd::as_fd));
        // If it has ended, its last word says why.
        let _ = descriptors::send(process.parts().1.get_ref(), &files).await;
        let event = timeout(time, process.next()).await.ok().transpose();
        process.end().await;
        event
    }
}

impl Custom {
    /// `choose` gives the descriptor that the runner gets of a buffer, if any, and whether that is of device memory.
    fn handed_over(
        &self,
        returns_results: bool,
        choose: impl Fn(&Lent) -> (Option<&File>, bool),
    ) -> (CustomLaunch, Vec<&File>) {
        let (mut arrays, mut files) = (Vec::new(), Vec::new());
        for lent in &self.buffers.loan.lent {
            let (file, is_on_device) = choose(lent);
            files.extend(file);
            arrays.push(Array {
                handle: lent.info.id.clone(),
                kind: lent.info.kind,
                dtype: lent.info.dtype,
                bytes: lent.info.bytes(),
                is_returned: returns_results && lent.may_write,
                is_given: file.is_some(),
                is_on_device,
            });
        }
        (CustomLaunch { launch: self.launch.clone(), repeat: self.repeat, arrays }, files)
    }
}
