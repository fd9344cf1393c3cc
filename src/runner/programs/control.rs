//! What governs a program's runs: the request's budget, its view of their progress, its wish to stop, and the time
//! limit of an emulated run, which is counted so that the machine's load does not change a verdict.
//!
//! Kernels are metered in instructions, so the clock is for host code alone. It counts the processor time that is not
//! the emulator's, and the time for which every thread is asleep or blocked. It does not count a wait for a core.
//!
//! The kernel keeps the processor time. Sleep is sampled: a period counts if no thread could run at its end. The
//! emulator's share is what the runner says it is, and a runner can lie, so that share has a generous limit too.

use std::fs;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use rustix::process::Pid;
use tokio::sync::watch;

use crate::program::Progress;
use crate::runner::{Error, Result};

pub struct Control {
    charge: Box<dyn Fn(i64) -> Result<()> + Send + Sync>,
    stage: watch::Sender<Stage>,
    is_stopped: watch::Sender<bool>,
    is_observing: watch::Sender<bool>,
    /// For the observed run to end, which is none of the emulated run's time.
    is_waiting: AtomicBool,
}

/// How far a program has got. A run on a GPU tells nothing, so this follows the emulated one.
#[derive(Clone)]
pub enum Stage {
    Building,
    /// For a runner.
    Waiting,
    /// With the latest word of its kernels, once there is one.
    Running(Option<Progress>),
    /// Its own runs are over, and each trial of a patch has a `Control` of its own.
    Patching,
}

impl Control {
    /// `charge` is told of the bytes of output and of files that the server takes on or lets go, and may refuse.
    pub fn new(charge: impl Fn(i64) -> Result<()> + Send + Sync + 'static) -> Self {
        let (stage, is_stopped) = (watch::Sender::new(Stage::Building), watch::Sender::new(false));
        let (is_observing, is_waiting) = (watch::Sender::new(false), AtomicBool::new(false));
        Self { charge: Box::new(charge), stage, is_stopped, is_observing, is_waiting }
    }

    pub(super) async fn while_observing<T>(&self, run: impl Future<Output = T>) -> T {
        self.is_observing.send_replace(true);
        let ran = run.await;
        self.is_observing.send_replace(false);
        ran
    }

    pub(super) async fn wait_for_observed_run(&self) {
        self.is_waiting.store(true, Relaxed);
        let _ = self.is_observing.subscribe().wait_for(|&is_observing| !is_observing).await;
        self.is_waiting.store(false, Relaxed);
    }

    pub fn stage(&self) -> Stage {
        self.stage.borrow().clone()
    }

    pub fn begin_patching(&self) {
        self.set_stage(Stage::Patching);
    }

    /// A run that has begun then reports what it has found so far.
    pub fn stop(&self) {
        self.is_stopped.send_replace(true);
    }

    /// For what comes before a run, and so has nothing to report.
    pub async fn unless_stopped<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            biased;
            () = self.stopped() => Err(Error::Stopped),
            outcome = work => outcome,
        }
    }

    pub(super) async fn stopped(&self) {
        let _ = self.is_stopped.subscribe().wait_for(|&is_stopped| is_stopped).await;
    }

    pub(super) fn is_stopped(&self) -> bool {
        *self.is_stopped.borrow()
    }

    pub(super) fn set_stage(&self, stage: Stage) {
        self.stage.send_replace(stage);
    }

    pub fn hold(&self, bytes: i64) -> Result<()> {
        (self.charge)(bytes)
    }
}

const PERIOD: Duration = Duration::from_millis(20);
/// A longer period means that the server itself was held up, as by Ctrl-Z, and one sample says little of it.
const LONGEST_PERIOD: Duration = Duration::from_millis(250);
/// The emulator takes some tens of nanoseconds for a slow instruction, and a launch has costs of its own.
const MAX_TIME_AN_INSTRUCTION: Duration = Duration::from_nanos(250);
const MAX_TIME_BESIDES: Duration = Duration::from_secs(60);

pub struct Clock {
    pub host_time: Duration,
    /// It covers the delay in hearing of the emulator's share.
    pub grace: Duration,
    pub instructions: u64,
}

impl Clock {
    /// Returns only once the time is up, and says which limit was passed.
    pub async fn watch(&self, pid: Pid, control: &Control) -> String {
        // Taking the program's files is the runner's work.
        let before = processor_time(pid).unwrap_or_default();
        let (mut used, mut asleep, mut last_look) = (Duration::ZERO, Duration::ZERO, Instant::now());
        let (mut emulating, mut asleep_in_launches) = (Duration::ZERO, Duration::ZERO);
        loop {
            tokio::time::sleep(PERIOD).await;
            let period = std::mem::replace(&mut last_look, Instant::now()).elapsed().min(LONGEST_PERIOD);
            if !can_run(pid) && !control.is_waiting.load(Relaxed) {
                asleep += period;
                // It may be waiting for the GPU.
                if matches!(control.stage(), Stage::Running(Some(it)) if it.blocks_done < it.blocks) {
                    asleep_in_launches += period;
                }
            }
            let used_earlier = used;
            used = processor_time(pid).map_or(used, |time| time.saturating_sub(before));
            emulating = match control.stage() {
                // Many threads use much time between two reports, so all is the emulator's until the launch has ended.
                Stage::Running(Some(progress)) if progress.blocks_done < progress.blocks => {
                    progress.emulator_time.max(emulating.saturating_add(used.saturating_sub(used_earlier)))
                }
                Stage::Running(Some(progress)) => progress.emulator_time,
                _ => Duration::ZERO,
            };
            if let Some(why) = self.excess(used + asleep, emulating.saturating_add(asleep_in_launches)) {
                return why;
            }
        }
    }

    fn excess(&self, all: Duration, emulating: Duration) -> Option<String> {
        let Self { host_time, grace, instructions } = *self;
        let max_emulating = MAX_TIME_AN_INSTRUCTION.mul_f64(instructions as f64) + MAX_TIME_BESIDES;
        if all.saturating_sub(emulating.min(max_emulating)) <= host_time + grace {
            None
        } else if emulating > max_emulating {
            Some(format!(
                "its kernels took far longer than {instructions} instructions should (--emulator-instructions)"
            ))
        } else {
            Some(format!("its host code passed the limit of {host_time:?} (--scenario-timeout)"))
        }
    }
}

/// Of all its threads, past and present.
fn processor_time(pid: Pid) -> Option<Duration> {
    // `utime` and `stime` in proc_pid_stat(5).
    let fields = stat_of(format!("/proc/{pid}").as_ref())?;
    let ticks: Option<u64> = fields.split(' ').skip(11).take(2).map(|field| field.parse::<u64>().ok()).sum();
    Some(Duration::from_secs_f64(ticks? as f64 / rustix::param::clock_ticks_per_second() as f64))
}

/// Whether some thread has a core, or waits for one.
fn can_run(pid: Pid) -> bool {
    let mut threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    threads.any(|thread| stat_of(&thread.path()).is_some_and(|fields| fields.starts_with('R')))
}

/// The fields after the name, which may hold any bytes.
fn stat_of(folder: &Path) -> Option<String> {
    let stat = fs::read(folder.join("stat")).ok()?;
    Some(String::from_utf8_lossy(&stat).rsplit_once(") ")?.1.into())
}

#[cfg(test)]
mod tests {

    use super::*;

    #[test]
    fn the_emulators_time_is_left_out_but_is_not_believed_without_end() {
        let seconds = Duration::from_secs;
        let clock = Clock { host_time: seconds(10), grace: seconds(2), instructions: 4_000_000_000 };
        assert_eq!(clock.excess(seconds(12), seconds(0)), None);
        assert_eq!(clock.excess(seconds(1000), seconds(990)), None);
        assert!(clock.excess(seconds(1000), seconds(980)).unwrap().contains("10s (--scenario-timeout)"));
        assert!(clock.excess(seconds(1100), Duration::MAX).unwrap().contains("--emulator-instructions"));
        assert_eq!(Clock { instructions: u64::MAX, ..clock }.excess(seconds(1100), Duration::MAX), None);
    }
}
