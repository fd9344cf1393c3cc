//! The flags that say what runners may do, and within which limits.

use std::path::PathBuf;
use std::time::Duration;

use clap::value_parser;

use super::confine::Sandbox;
use super::shares::default_memory_bytes;
use crate::backend::cpu::host_memory;
use crate::units::{parse_seconds, parse_size};

#[derive(clap::Args, Clone)]
#[group(skip)]
pub struct Options {
    /// Scenarios and programs that may run at once, each in a process of its own
    #[arg(long, env = "GPUMEM_MAX_RUNNERS", default_value_t = 4, value_parser = value_parser!(u32).range(1..=256), value_name = "N")]
    pub max_runners: u32,
    /// Runners kept warm, since a CUDA context takes about 200 ms to make
    #[arg(long, env = "GPUMEM_SPARE_RUNNERS", default_value_t = 1, value_parser = value_parser!(u32).range(..=16), value_name = "N")]
    pub spare_runners: u32,
    /// Seconds that a scenario, a custom kernel or a program may run, not counting a program's emulated kernels
    /// [default: 10; for a program, 60]
    #[arg(long, env = "GPUMEM_SCENARIO_TIMEOUT", value_parser = parse_seconds, value_name = "SECONDS")]
    scenario_timeout: Option<Duration>,
    /// Take kernels in CUDA C++, for scenarios and buffers, to be compiled and run confined
    #[arg(long, env = "GPUMEM_ALLOW_KERNEL_SOURCE", value_parser = clap::builder::BoolishValueParser::new())]
    pub allow_kernel_source: bool,
    /// NVRTC 12 or 13, or its folder [default: the library path, then /usr/local/cuda]
    #[arg(long, env = "GPUMEM_NVRTC", value_name = "PATH")]
    pub nvrtc: Option<PathBuf>,
    /// Instructions, each of one warp, that the kernels of a scenario or a program may run on the emulator
    /// [default: 2000000000; for a program, 10000000000]
    #[arg(long, env = "GPUMEM_EMULATOR_INSTRUCTIONS", value_name = "N")]
    emulator_instructions: Option<u64>,
    /// Threads for the emulator, shared equally by all that run at once; no result depends on it [default: one a core]
    #[arg(long, env = "GPUMEM_THREADS", value_parser = value_parser!(u32).range(1..=1024), value_name = "N")]
    threads: Option<u32>,
    /// Seconds that the emulator may spend on a custom kernel, before it is checked on the GPU instead
    #[arg(long, env = "GPUMEM_CHECK_TIMEOUT", default_value = "1", value_parser = parse_seconds, value_name = "SECONDS")]
    pub check_timeout: Duration,
    /// Seconds that compiling a scenario's source may take
    #[arg(long, env = "GPUMEM_COMPILE_TIMEOUT", default_value = "10", value_parser = parse_seconds, value_name = "SECONDS")]
    pub compile_timeout: Duration,
    /// Take whole CUDA programs, to be built and run confined; implies --allow-kernel-source
    #[arg(long, env = "GPUMEM_ALLOW_PROGRAMS", value_parser = clap::builder::BoolishValueParser::new())]
    pub allow_programs: bool,
    /// nvcc 12 or 13 [default: on PATH, in /usr/local/cuda, in gpumem's Python environment, then in the user's cache folder]
    #[arg(long, env = "GPUMEM_NVCC", value_name = "PATH")]
    pub nvcc: Option<PathBuf>,
    /// The g++ that nvcc uses [default: one that the toolkit supports]
    #[arg(long, env = "GPUMEM_HOST_COMPILER", value_name = "PATH")]
    pub host_compiler: Option<PathBuf>,
    /// Seconds that building a program may take
    #[arg(long, env = "GPUMEM_BUILD_TIMEOUT", default_value = "120", value_parser = parse_seconds, value_name = "SECONDS")]
    pub build_timeout: Duration,
    /// Seconds that trying patches may add to one program
    #[arg(long, env = "GPUMEM_PATCH_TIMEOUT", default_value = "180", value_parser = parse_seconds, value_name = "SECONDS")]
    pub patch_timeout: Duration,
    /// Host memory that one run of a program may use, with what checking it takes
    /// [default: 75% of what is available, divided among the runs that there can be at once]
    #[arg(long, env = "GPUMEM_PROGRAM_MEMORY", value_parser = parse_size, value_name = "SIZE")]
    program_memory: Option<u64>,
    /// A command's private server knows how many programs it will be given at once.
    #[arg(skip)]
    pub programs_at_once: Option<u32>,
    /// A server has no flag for it.
    #[arg(skip)]
    pub sandbox: Sandbox,
}

impl Options {
    /// For a custom kernel too.
    pub fn scenario_time(&self) -> Duration {
        self.scenario_timeout.unwrap_or(Duration::from_secs(10))
    }

    pub fn program_time(&self) -> Duration {
        self.scenario_timeout.unwrap_or(Duration::from_secs(60))
    }

    /// For a custom kernel too.
    pub fn scenario_instructions(&self) -> u64 {
        self.emulator_instructions.unwrap_or(2_000_000_000)
    }

    /// Enough for homework at its real size, such as the product of two matrices of 2,048 by 2,048.
    pub fn program_instructions(&self) -> u64 {
        self.emulator_instructions.unwrap_or(10_000_000_000)
    }

    /// The default heeds a cgroup's limit and the process's affinity.
    pub fn threads(&self) -> usize {
        self.threads.map_or_else(|| std::thread::available_parallelism().map_or(1, usize::from), |it| it as usize)
    }

    /// The default goes by what is available now. With a GPU, each program has two runs at once.
    pub fn program_memory_bytes(&self, has_gpu: bool) -> u64 {
        let runs = self.programs_at_once.map_or(u32::MAX, |programs| if has_gpu { 2 * programs } else { programs });
        let default = || default_memory_bytes(host_memory().available_bytes, runs.min(self.max_runners));
        self.program_memory.unwrap_or_else(default)
    }

    pub fn allows_kernel_source(&self) -> bool {
        self.allow_kernel_source || self.allow_programs
    }
}
