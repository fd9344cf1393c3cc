//! Runs the compilers in a build's folder, with an environment of their own.

use std::io::Read;
use std::path::Path;
use std::process::{Command, Stdio};

use super::Nvcc;
use super::outcome::BuildError;

/// In the build's folder, for all that the tools make on the way. No user's file has such a name.
pub const WORK: &str = "gpumem-work";

/// Under `WORK`: headers that are found before the system's.
const HEADERS: &str = "include";

/// From this version on, g++ defaults to C++20, while nvcc's front end may still assume C++17.
const FIRST_GCC_WITH_CPP20: u32 = 16;

pub const MATHCALLS: &str = include_str!("mathcalls.h");

const MAX_LOG_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy)]
pub struct Tools<'a> {
    pub nvcc: &'a Nvcc,
    pub folder: &'a Path,
}

/// What a tool said, on either stream.
pub struct Ran {
    pub succeeded: bool,
    pub log: String,
}

impl Tools<'_> {
    /// Writes what every run of nvcc needs.
    pub fn prepare(&self) -> std::io::Result<()> {
        let folder = self.folder.join(WORK).join(HEADERS).join("bits");
        std::fs::create_dir_all(&folder)?;
        std::fs::write(folder.join("mathcalls.h"), MATHCALLS)
    }

    pub fn nvcc(&self) -> Command {
        let mut command = self.command(&self.nvcc.path);
        // A g++ newer than the toolkit usually works, and where it does not, `build` says so.
        command.arg("-ccbin").arg(&self.nvcc.host_compiler).arg("-allow-unsupported-compiler");
        command.args(["-Wno-deprecated-gpu-targets", "-isystem", &format!("{WORK}/{HEADERS}")]);
        if self.nvcc.host_major >= FIRST_GCC_WITH_CPP20 {
            // A program's own -std comes later, and wins.
            command.arg("-std=c++17");
        }
        command
    }

    pub fn host_compiler(&self) -> Command {
        self.command(&self.nvcc.host_compiler)
    }

    /// Makes `library`, which finds the compiler's own libstdc++ when it is loaded.
    pub fn linker(&self, library: &str) -> Command {
        let mut command = self.host_compiler();
        command.args(["-shared", "-pthread", "-o", library]);
        if let Some(folder) = self.nvcc.cpp_library.as_deref().and_then(Path::parent) {
            command.args(["-Xlinker", "-rpath", "-Xlinker"]).arg(folder);
        }
        command
    }

    pub fn command(&self, tool: impl AsRef<Path>) -> Command {
        let own = [&self.nvcc.path, &self.nvcc.host_compiler].map(|tool| tool.parent().unwrap_or(tool));
        let path = std::env::join_paths(own.into_iter().chain(["/usr/bin", "/bin"].map(Path::new)));
        let mut command = Command::new(tool.as_ref());
        command.current_dir(self.folder).env_clear();
        command.env("PATH", path.unwrap_or_default()).env("TMPDIR", WORK).env("LC_ALL", "C");
        // nvcc adds a colon to this. Were it empty, the loader would look among the program's files.
        command.env("LD_LIBRARY_PATH", own[0]);
        command
    }

    /// Writes a file under `WORK`, and gives its name as the tools know it.
    pub fn write(&self, name: &str, text: &str) -> Result<String, BuildError> {
        let name = format!("{WORK}/{name}");
        std::fs::write(self.folder.join(&name), text)?;
        Ok(name)
    }
}

pub fn run(mut command: Command) -> Result<Ran, BuildError> {
    let (mut reader, writer) = std::io::pipe()?;
    let started = command.stdin(Stdio::piped()).stdout(writer.try_clone()?).stderr(writer).spawn();
    let tool = command.get_program().display().to_string();
    // It holds the pipe's other end open.
    drop(command);
    let mut child = started.map_err(|error| BuildError::Failed(format!("{tool} cannot be started: {error}")))?;
    drop(child.stdin.take());
    let mut log = Vec::new();
    reader.by_ref().take(MAX_LOG_BYTES).read_to_end(&mut log)?;
    std::io::copy(&mut reader, &mut std::io::sink())?;
    Ok(Ran { succeeded: child.wait()?.success(), log: String::from_utf8_lossy(&log).into_owned() })
}

/// Runs two jobs at once.
pub fn both<A: Send, B>(first: impl FnOnce() -> A + Send, second: impl FnOnce() -> B) -> (A, B) {
    std::thread::scope(|scope| {
        let first = scope.spawn(first);
        let second = second();
        (first.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), second)
    })
}

/// Does `job` for each item, a few at once, since every compiler takes hundreds of megabytes.
pub fn each<T: Sync, R: Send>(items: &[T], job: &(impl Fn(&T) -> R + Sync)) -> Vec<R> {
    const AT_ONCE: usize = 3;
    std::thread::scope(|scope| {
        let shares = items.chunks(items.len().div_ceil(AT_ONCE).max(1));
        let threads = Vec::from_iter(shares.map(|share| scope.spawn(move || Vec::from_iter(share.iter().map(job)))));
        threads.into_iter().flat_map(|it| it.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect()
    })
}
