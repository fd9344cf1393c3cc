use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex, mpsc};

use super::Client;

pub fn backend() -> String {
    std::env::var("GPUMEM_TEST_BACKEND").unwrap_or("cpu".into())
}

pub fn on_gpu() -> bool {
    backend() == "cuda"
}

/// For a test that is ignored with no GPU, should it be forced to run.
#[track_caller]
pub fn require_gpu() {
    assert!(on_gpu(), "this test needs a GPU, and GPUMEM_TEST_BACKEND=cuda");
}

/// A `gpumem` beside this test binary wins, so that the two can be copied to a machine with no Rust.
pub fn binary() -> PathBuf {
    let beside = std::env::current_exe().unwrap().with_file_name("gpumem");
    if beside.is_file() { beside } else { env!("CARGO_BIN_EXE_gpumem").into() }
}

pub fn command() -> Command {
    for_tests(Command::new(binary()))
}

/// Puts the binary on the back end under test and a free port, whatever the developer's shell has set.
pub fn for_tests(mut command: Command) -> Command {
    // With that one, a server under `gpumem exec` reports to it.
    for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("GPUMEM_") && name != "GPUMEM_EXEC") {
        command.env_remove(name);
    }
    command.env("GPUMEM_BACKEND", backend()).env("GPUMEM_LISTEN", "127.0.0.1:0").stdin(Stdio::null());
    command
}

pub struct Server {
    child: Child,
    client: Client,
    log: Arc<Mutex<String>>,
}

impl Server {
    pub fn start() -> Self {
        Self::with(&[])
    }

    pub fn with(flags: &[&str]) -> Self {
        Self::spawn(command().args(flags))
    }

    pub fn spawn(command: &mut Command) -> Self {
        let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(child.stderr.take().unwrap()).lines();
        let log = Arc::new(Mutex::new(String::new()));
        let (found, port) = mpsc::channel();
        let written = log.clone();
        std::thread::spawn(move || {
            for line in lines.map_while(Result::ok) {
                written.lock().unwrap().extend([&line, "\n"]);
                if let Some((_, rest)) = line.split_once("listening on http://") {
                    let address = rest.split([' ', '"']).next().unwrap();
                    found.send(address.rsplit(':').next().unwrap().to_owned()).unwrap();
                }
            }
        });
        let port = port.recv().unwrap_or_else(|_| panic!("the server did not start:\n{}", log.lock().unwrap()));
        Self { child, client: Client::new(format!("127.0.0.1:{port}")), log }
    }

    pub fn log(&self) -> String {
        self.log.lock().unwrap().clone()
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Its runners, unreaped ones included.
    pub fn children(&self) -> Vec<u32> {
        super::children_of(self.pid())
    }

    pub fn terminate(&mut self) {
        if self.child.try_wait().unwrap().is_none() {
            super::signal(self.pid(), "TERM");
        }
    }

    pub fn stop(&mut self) -> ExitStatus {
        self.terminate();
        self.child.wait().unwrap()
    }
}

impl std::ops::Deref for Server {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stop();
    }
}
