//! The server that a command talks to: the one at `--url`, or a private one that lasts as long as the command.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Mutex;
use std::thread::JoinHandle;
use std::time::Duration;

use clap::parser::ValueSource;
use clap::{ArgMatches, Args, FromArgMatches, ValueEnum};
use tokio::sync::oneshot;

use super::client::{Client, parse_url};
use super::{Failure, serve};
use crate::backend::Choice;
use crate::parallel::lock;
use crate::toolchain::program::{fetch_library_headers, fetch_toolkit};

pub const LOCAL: &str = "Without --url";

#[derive(Args, Clone)]
#[group(skip)]
pub struct Target {
    /// A running server, by http or https; `check` takes many [default: none is needed; the work is done here]
    #[arg(long, env = "GPUMEM_URL", value_parser = parse_urls)]
    url: Vec<Urls>,
    /// That server's token
    #[arg(long, env = "GPUMEM_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// Where kernels run
    #[arg(long, env = "GPUMEM_BACKEND", value_enum, ignore_case = true, default_value_t = Choice::Auto, help_heading = LOCAL)]
    pub backend: Choice,
    /// Which GPU to use [default: the first; for `check`, each in turn]
    #[arg(long, env = "GPUMEM_DEVICE", value_name = "N", help_heading = LOCAL)]
    pub device: Option<u32>,
    /// Let scenarios bring CUDA C++ of their own, to be compiled and run confined
    #[arg(long, env = "GPUMEM_ALLOW_KERNEL_SOURCE", value_parser = clap::builder::BoolishValueParser::new(), help_heading = LOCAL)]
    allow_kernel_source: bool,
    /// NVRTC 12 or 13, or its folder [default: the library path, then /usr/local/cuda]
    #[arg(long, env = "GPUMEM_NVRTC", value_name = "PATH", help_heading = LOCAL)]
    nvrtc: Option<PathBuf>,
    /// nvcc 12 or 13 [default: on PATH, in /usr/local/cuda, in gpumem's Python environment, then in the user's cache folder]
    #[arg(long, env = "GPUMEM_NVCC", value_name = "PATH", help_heading = LOCAL)]
    nvcc: Option<PathBuf>,
    /// The g++ that nvcc uses [default: one that the toolkit supports]
    #[arg(long, env = "GPUMEM_HOST_COMPILER", value_name = "PATH", help_heading = LOCAL)]
    host_compiler: Option<PathBuf>,
    /// If nvcc or NVRTC is missing, fetch NVIDIA's pinned packages into the user's cache folder, with pip
    #[arg(long, env = "GPUMEM_FETCH_TOOLKIT", value_parser = clap::builder::BoolishValueParser::new(), help_heading = LOCAL)]
    fetch_toolkit: bool,
    /// More experiments: a folder with one YAML file for each, which names it
    #[arg(long, env = "GPUMEM_EXPERIMENTS", value_name = "FOLDER", help_heading = LOCAL)]
    experiments: Option<PathBuf>,
}

/// One `--url`, which may be a list with blank space between, as from a file of nodes.
#[derive(Clone)]
struct Urls(Vec<String>);

fn parse_urls(text: &str) -> Result<Urls, String> {
    let mut words = text.split_whitespace();
    let first = words.next().unwrap_or_default();
    [first].into_iter().chain(words).map(parse_url).collect::<Result<_, _>>().map(Urls)
}

/// What a command asks of a private server.
#[derive(Default)]
pub struct Needs {
    pub programs: bool,
    pub runners: Option<u32>,
    pub programs_at_once: Option<u32>,
    pub limits: Limits,
    pub is_unconfined: bool,
}

/// The server's flags that a report's notes can name. `run` has them too, and passes on those that were typed.
#[derive(Default, Clone)]
pub struct Limits(Vec<OsString>);

const LIMITS: [&str; 12] = [
    "scenario_timeout",
    "emulator_instructions",
    "threads",
    "program_memory",
    "build_timeout",
    "patch_timeout",
    "compile_timeout",
    "max_memory",
    "max_device_memory",
    "max_managed_memory",
    "max_pinned_memory",
    "heap_size",
];

impl Args for Limits {
    fn augment_args(command: clap::Command) -> clap::Command {
        let server = serve::Options::augment_args(clap::Command::new("gpumem"));
        let limits = server.get_arguments().filter(|arg| LIMITS.contains(&arg.get_id().as_str()));
        // The private server reads the variables itself, and with --url they must not matter.
        command.args(limits.map(|arg| arg.clone().env(None).help_heading("Limits, without --url")))
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Limits {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let flag = |id: &str| Some([flag_of(id).into(), matches.get_raw(id)?.next()?.into()]);
        Ok(Self(LIMITS.into_iter().filter(|id| is_typed(matches, id)).filter_map(flag).flatten().collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|limits| *self = limits)
    }
}

fn is_typed(matches: &ArgMatches, id: &str) -> bool {
    matches.ids().any(|known| known == id) && matches.value_source(id) == Some(ValueSource::CommandLine)
}

fn flag_of(id: &str) -> String {
    format!("--{}", id.replace('_', "-"))
}

/// Stops its private server, if it has one, when it is dropped.
pub struct Connection {
    pub client: Client,
    _server: Option<PrivateServer>,
}

struct PrivateServer {
    stop: Option<oneshot::Sender<()>>,
    thread: Option<JoinHandle<Result<(), String>>>,
}

/// What was typed but would be ignored, given `--url`. clap's own conflicts would count the environment too.
pub fn conflict(subcommand: &str, matches: &ArgMatches) -> Option<String> {
    let urls = matches.try_get_many::<Urls>("url").ok()??.flat_map(|urls| &urls.0);
    if urls.count() > 1 && subcommand != "check" {
        return Some(format!("`{subcommand}` takes one --url (or GPUMEM_URL); only `check` takes many"));
    }
    let local =
        ["backend", "device", "allow_kernel_source", "nvrtc", "nvcc", "host_compiler", "fetch_toolkit", "experiments"];
    let flag = flag_of(local.into_iter().chain(LIMITS).chain(["no_sandbox"]).find(|id| is_typed(matches, id))?);
    Some(format!("{flag} cannot change the server at --url (or GPUMEM_URL)"))
}

impl Target {
    /// A target for each different `--url`, with that URL.
    pub fn servers(&self) -> Vec<(String, Self)> {
        let mut seen = HashSet::new();
        let urls = self.url.iter().flat_map(|urls| &urls.0).filter(|url| seen.insert(*url));
        urls.map(|url| (url.clone(), Self { url: vec![Urls(vec![url.clone()])], ..self.clone() })).collect()
    }

    pub fn connect(&self) -> Result<Connection, Failure> {
        self.connect_for(Needs::default())
    }

    pub fn connect_for(&self, needs: Needs) -> Result<Connection, Failure> {
        match self.url.first().and_then(|urls| urls.0.first()) {
            Some(url) => Ok(Connection { client: Client::new(url.clone(), self.token.clone()), _server: None }),
            None => self.start_server(needs),
        }
    }

    /// For a program that is about to be sent. It does nothing without `--fetch-toolkit`, or with `--url`.
    pub fn fetch_headers(&self, is_included: impl Fn(&str) -> bool) {
        // Programs are sent at once, and should share one download.
        static TURN: Mutex<()> = Mutex::new(());
        if self.fetch_toolkit && self.url.is_empty() {
            let _turn = lock(&TURN);
            fetch_library_headers(self.nvcc.as_deref(), is_included);
        }
    }

    fn start_server(&self, needs: Needs) -> Result<Connection, Failure> {
        // Before any request, since a slow download would outlast its timeout.
        if self.fetch_toolkit {
            fetch_toolkit(self.nvcc.as_deref(), self.nvrtc.as_deref())?;
        }
        // Other users of this host can reach its loopback too.
        let token = format!("{:032x}", rand::random::<u128>());
        let options = self.server_options(&token, needs)?;
        let runtime = tokio::runtime::Runtime::new()?;
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))?;
        let client = Client::new(format!("http://{}", listener.local_addr()?), Some(token));
        let (stop, stopped) = oneshot::channel();
        let thread = std::thread::Builder::new().name("server".into()).spawn(move || {
            let open = options.opener();
            let outcome = runtime.block_on(serve::serve_on(listener, options, open, async { drop(stopped.await) }));
            runtime.shutdown_timeout(Duration::from_secs(1));
            outcome.map_err(|error| error.to_string())
        })?;
        let mut server = PrivateServer { stop: Some(stop), thread: Some(thread) };
        // The request waits in the listener's backlog until the server has started, or has given up.
        match client.get("/health/live") {
            Ok(_) => Ok(Connection { client, _server: Some(server) }),
            Err(failure) => Err(server.stop().map_or(failure, Into::into)),
        }
    }

    /// Parsed as `serve` parses them, so that its defaults and the variables that set its limits hold here too.
    fn server_options(&self, token: &str, needs: Needs) -> Result<serve::Options, Failure> {
        let backend = self.backend.to_possible_value().expect("every back end has a name");
        let device = self.device.unwrap_or(0).to_string();
        let flags =
            ["gpumem", "--spare-runners", "0", "--token", token, "--backend", backend.get_name(), "--device", &device];
        let mut flags = Vec::from(flags.map(OsString::from));
        flags.extend(self.allow_kernel_source.then(|| "--allow-kernel-source".into()));
        flags.extend(self.nvrtc.iter().flat_map(|path| ["--nvrtc".into(), path.into()]));
        flags.extend(self.nvcc.iter().flat_map(|path| ["--nvcc".into(), path.into()]));
        flags.extend(self.host_compiler.iter().flat_map(|path| ["--host-compiler".into(), path.into()]));
        flags.extend(self.experiments.iter().flat_map(|path| ["--experiments".into(), path.into()]));
        flags.extend(needs.programs.then(|| "--allow-programs".into()));
        flags.extend(needs.runners.map(|runners| format!("--max-runners={runners}").into()));
        flags.extend(needs.limits.0);
        let command = serve::Options::augment_args(clap::Command::new("gpumem"));
        let of_public_servers = ["listen", "token_file", "admin_token", "metrics_token"];
        let command = of_public_servers.iter().fold(command, |all, id| all.mut_arg(id, |arg| arg.env(None)));
        // With one client there is nobody to protect, and a program's data should meet no limit but its own.
        let roomy = [("max_body", "1GiB"), ("queue_bytes", "64GiB")];
        let command = roomy.iter().fold(command, |all, (id, size)| all.mut_arg(id, |arg| arg.default_value(size)));
        let matches = command.try_get_matches_from(flags).unwrap_or_else(|error| error.exit());
        let mut options = serve::Options::from_arg_matches(&matches)?;
        options.service.expect_programs_at_once(needs.programs_at_once);
        if needs.is_unconfined {
            options.service.leave_out_sandbox();
        }
        Ok(options)
    }
}

impl PrivateServer {
    /// Gives the server's error, if it had one.
    fn stop(&mut self) -> Option<String> {
        self.stop.take();
        self.thread.take()?.join().ok()?.err()
    }
}

impl Drop for PrivateServer {
    fn drop(&mut self) {
        self.stop();
    }
}
