//! A custom kernel from the server's side. One runner emulates it. Where there is a GPU another runs it, and first checks
//! it there if it is too long for the emulator.

use std::fs::File;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::time::timeout;

use super::process::{Event, Process};
use super::protocol::{CheckCustom, Job, Message};
use super::tasks::{REPORTING_TIME, emulator_died};
use super::{Error, Result, Runners, frame};
use crate::backend::{Kind, Needs};
use crate::engine::{Lent, Owner};
use crate::scenario::custom::{Array, CustomLaunch, Timing, Verdict};
use crate::scenario::plan::SourceLaunch;
use crate::toolchain::Compiled;
use crate::worker::{OnLoan, Worker};

/// A compiled kernel with its arguments, and copies of their buffers.
pub struct Custom {
    pub owner: Owner,
    pub launch: SourceLaunch,
    pub repeat: u32,
    pub source: String,
    pub compiled: Arc<Compiled>,
    pub buffers: Arc<OnLoan>,
}

pub enum CustomRun {
    Ended(Timing),
    TimedOut,
}

impl Runners {
    /// With no GPU, this also leaves the results in the copies.
    pub async fn check_custom(self: &Arc<Self>, custom: &Custom) -> Result<Verdict> {
        let has_gpu = self.device.attributes.is_some();
        let time = if has_gpu { self.options.check_timeout } else { self.options.scenario_time() };
        let (launch, files) =
            custom.handed_over(!has_gpu, |lent| (lent.on_host.as_ref().filter(|_| lent.is_for_host), false));
        let job = Job::CheckCustom(self.check_of(custom, launch, time));
        let mut process = self.start_custom(custom, (job, Needs::default()), &files).await?;
        let event = timeout(time + REPORTING_TIME, process.next()).await.ok().transpose();
        process.end().await;
        let verdict = verdict_of(event?)?;
        Ok(verdict.unwrap_or_else(|why| Verdict { is_left_to_gpu: has_gpu, ..Verdict::unchecked(&why) }))
    }

    /// First checks it there, if `verdict` left that to the GPU. `None` if it was not run.
    pub async fn run_custom(
        self: &Arc<Self>,
        custom: &Custom,
        verdict: &mut Verdict,
        worker: &Worker,
    ) -> Result<Option<CustomRun>> {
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
        let (time, mut unreturned) = (self.options.scenario_time(), launch.clone());
        unreturned.arrays.iter_mut().for_each(|array| array.is_returned = false);
        let check = verdict.is_left_to_gpu.then(|| self.check_of(custom, unreturned, time));
        let job = Job::RunCustom(Box::new(launch), check, custom.compiled.cubin.clone());
        let mut process = self.start_custom(custom, (job, needs), &files).await?;
        let timing = async {
            if verdict.is_left_to_gpu {
                let checking = self.grant_until_verdict(&mut process, custom.owner, worker);
                let checked = verdict_of(timeout(time + REPORTING_TIME, checking).await.ok().transpose()?)?;
                let (is_alive, sample) = (checked.is_ok(), std::mem::take(&mut verdict.emulated.traffic));
                *verdict = checked.unwrap_or_else(|why| Verdict::unchecked(&why));
                if verdict.emulated.traffic.is_empty() {
                    verdict.emulated.traffic = sample;
                }
                if !is_alive || !verdict.may_run() {
                    return Ok(None);
                }
            }
            match timeout(time, process.next()).await.ok().transpose()? {
                Some(Event::Said(Message::CustomRan(timing)))
                    if !timing.samples.as_ref().is_ok_and(|samples| samples.len() != custom.repeat as usize) =>
                {
                    Ok(Some(CustomRun::Ended(timing)))
                }
                Some(Event::Said(_)) => Err(Error::out_of_turn()),
                Some(Event::Died(how)) => Err(Error::Failed(format!("it ended with {how}"))),
                None => Ok(Some(CustomRun::TimedOut)),
            }
        };
        let timing = timing.await;
        // Nothing may still be writing to the copies when this returns.
        process.end().await;
        timing
    }

    fn check_of(&self, custom: &Custom, launch: CustomLaunch, time: Duration) -> Box<CheckCustom> {
        let (source, compiled, gpu) =
            (custom.source.clone(), (*custom.compiled).clone(), self.device.attributes.clone());
        Box::new(CheckCustom {
            custom: launch,
            source,
            compiled,
            gpu,
            instructions: self.options.scenario_instructions(),
            time,
        })
    }

    async fn start_custom(
        self: &Arc<Self>,
        custom: &Custom,
        (job, needs): (Job, Needs),
        files: &[&File],
    ) -> Result<Process> {
        let mut process = self.assign(custom.owner, job, needs).await?;
        process.hold(custom.buffers.clone());
        let files = Vec::from_iter(files.iter().map(AsFd::as_fd));
        // If it has ended, its last word says why.
        let _ = frame::send_files(process.parts().1.get_ref(), &files).await;
        Ok(process)
    }

    /// The check's copies and shadows come out of the caller's budget.
    async fn grant_until_verdict(&self, process: &mut Process, owner: Owner, worker: &Worker) -> Result<Event> {
        let grants = self.grants(owner);
        process.hold(grants.clone());
        loop {
            match process.next().await? {
                Event::Said(Message::Reserve(bytes)) => {
                    let granted = grants.lock().await.ask(worker, Kind::Device, bytes).await?;
                    let _ = process.parts().1.write_all(&frame::encode(&granted)).await;
                }
                event => return Ok(event),
            }
        }
    }
}

/// Or why there is none. `event` is `None` after the deadline.
fn verdict_of(event: Option<Event>) -> Result<std::result::Result<Verdict, String>> {
    match event {
        Some(Event::Said(Message::CustomChecked(verdict))) => Ok(Ok(*verdict)),
        Some(Event::Said(_)) => Err(Error::out_of_turn()),
        Some(Event::Died(how)) => Ok(Err(emulator_died(&how))),
        None => Ok(Err("its check ran out of time (--scenario-timeout)".into())),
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
