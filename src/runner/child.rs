//! The runner's own side: limit itself, open the GPU, do one job, and end.
#![expect(unsafe_code, reason = "sets process limits")]

use std::fs::File;
use std::io::{self, Write};
use std::mem::ManuallyDrop;
use std::os::fd::AsFd;

use super::protocol::{Assignment, Job, Message};
use crate::backend::cuda::{device, memory};
use crate::backend::{self, cpu};
use crate::engine::MANAGED_HEADROOM_BYTES;
use crate::scenario::execute::Stage;

/// For the driver, the compiler and the runner's own bookkeeping.
const OVERHEAD_BYTES: u64 = 2 << 30;

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// The GPU to open; none for work on the host alone
    #[arg(long)]
    device: Option<u32>,
    /// Get ready for a scenario, and not a benchmark
    #[arg(long)]
    scenario: bool,
}

struct Channel(File);

impl Channel {
    fn send(&mut self, message: &Message) {
        let mut line = serde_json::to_vec(message).expect("messages have only string keys");
        line.push(b'\n');
        if self.0.write_all(&line).is_err() {
            end();
        }
    }
}

pub fn run(options: &Options) -> io::Result<std::convert::Infallible> {
    let mut channel = Channel(io::stdout().as_fd().try_clone_to_owned()?.into());
    // SAFETY: plain system calls on this process. Stray output, from the driver say, must not land in the channel.
    unsafe {
        libc::dup2(libc::STDERR_FILENO, libc::STDOUT_FILENO);
        // Should the server have died already, its end of standard input is closed, which also ends the runner.
        libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
    }
    // One byte, and not zero, is what also stops a core from being piped to a crash collector.
    let _ = set_limit(libc::RLIMIT_CORE, 1);
    let _ = std::fs::write("/proc/self/oom_score_adj", "1000");
    let last_word = serve(options, &mut channel).unwrap_or_else(|error| Message::Failed(error.to_string()));
    channel.send(&last_word);
    end()
}

fn serve(options: &Options, channel: &mut Channel) -> Result<Message, Box<dyn std::error::Error>> {
    let (device, gpu) = match options.device.map(device::open).transpose()? {
        Some((device, gpu)) => (device, Some(gpu)),
        None => (cpu::describe(), None),
    };
    // Tearing down what a scenario has broken could hang, so it is left to the end of the process.
    let mut stage = ManuallyDrop::new(gpu.as_ref().filter(|_| options.scenario).map(Stage::new).transpose()?);
    channel.send(&Message::Ready);
    let Some(line) = io::stdin().lines().next() else { end() };
    let Assignment { job, needs, other_managed_bytes } = serde_json::from_str(&line?)?;

    // RLIMIT_AS would not do: CUDA reserves a huge address space. This counts only private, writable memory.
    set_limit(libc::RLIMIT_DATA, needs.host + needs.pinned + needs.managed + OVERHEAD_BYTES)?;
    if gpu.is_some() && needs.device + needs.managed > 0 {
        let wanted = needs.device + needs.managed;
        let free = memory::free_bytes()
            .map_err(backend::Error::from)?
            .saturating_sub(other_managed_bytes + MANAGED_HEADROOM_BYTES);
        if wanted > free {
            return Ok(Message::OutOfMemory(format!("this needs {wanted} bytes on the device, which has {free} free")));
        }
    }
    Ok(match job {
        Job::Scenario(plan) => {
            stage.as_mut().ok_or("a scenario needs a GPU")?.run(&plan, |result| channel.send(&Message::Step(result)));
            Message::Finished
        }
        Job::Benchmark(request) => {
            Message::Measured(Box::new(request.run(&device, &mut |done| channel.send(&Message::Progress(done)))?))
        }
    })
}

/// Lowers a limit for good. One that is already lower stays.
fn set_limit(resource: libc::__rlimit_resource_t, most: u64) -> io::Result<()> {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the pointers are to a local.
    let failed = unsafe {
        libc::getrlimit(resource, &mut limit);
        let most = most.min(limit.rlim_max);
        libc::setrlimit(resource, &libc::rlimit { rlim_cur: most, rlim_max: most })
    };
    if failed == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// Skips the driver's exit handlers, which wait for running kernels.
fn end() -> ! {
    // SAFETY: everything has been written unbuffered.
    unsafe { libc::_exit(0) }
}
