//! Makes a project's own build a checked one, whatever drives it.
//!
//! A build may name its compilers by any path, and give them any options. But in the end gcc and g++, under nvcc too,
//! start `cc1` or `cc1plus` for each file and `collect2` to link, and they look for those in `COMPILER_PATH` first. So
//! that is where gpumem steps in: `compile` and `link` stand in for them. `nvcc` only spares work and tunes the
//! architectures. `wrappers` makes the folder of scripts that lead to all three.

mod compile;
mod link;
mod nvcc;
mod wrappers;

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

pub use self::wrappers::Wrappers;

/// The first argument of a `gpumem` that a wrapper has started. Its folder, the step's name and its arguments follow.
pub const STEP_COMMAND: &str = "build-step";

/// Does what the tool of this name does, for a checked build.
pub fn run_step(wrappers: &Path, name: &str, arguments: Vec<OsString>) -> io::Result<ExitStatus> {
    if name == "nvcc" {
        return Err(nvcc::command(wrappers, arguments)?.exec());
    }
    let real = real_step(name)?;
    let is_for_another_machine = !real.to_string_lossy().contains("x86_64")
        || arguments
            .iter()
            .any(|it| ["-m32", "-mx32", "-m16", "elf_i386", "-ffreestanding"].map(OsStr::new).contains(&&**it));
    if is_for_another_machine {
        return Err(Command::new(real).args(arguments).exec());
    }
    let arguments = expanded(arguments)?;
    if name == "collect2" { link::run(wrappers, &real, arguments) } else { compile::run(&real, arguments) }
}

/// The gcc or g++ that has started this step, but with its own steps.
fn driver() -> io::Result<Command> {
    let driver = std::env::var_os("COLLECT_GCC").ok_or_else(|| io::Error::other("only gcc starts this step"))?;
    let mut command = Command::new(driver);
    command.env_remove("COMPILER_PATH");
    Ok(command)
}

fn real_step(name: &str) -> io::Result<PathBuf> {
    let mut path = driver()?.arg(format!("-print-prog-name={name}")).output()?.stdout;
    path.pop();
    Ok(OsString::from_vec(path).into())
}

/// gcc passes long command lines on in a file, one argument to a line, with a backslash before each special character.
fn expanded(arguments: Vec<OsString>) -> io::Result<Vec<OsString>> {
    let mut all = Vec::new();
    for argument in arguments {
        match argument.to_str().and_then(|it| it.strip_prefix('@')).map(std::fs::read) {
            Some(Ok(text)) => {
                let unreadable = || io::Error::other(format!("{} has an unclosed quote", argument.display()));
                all.extend(shlex::bytes::split(&text).ok_or_else(unreadable)?.into_iter().map(OsString::from_vec));
            }
            _ => all.push(argument),
        }
    }
    Ok(all)
}

/// With its arguments in a file, if they might not fit on a command line.
fn status_of(tool: &Path, arguments: &[OsString]) -> io::Result<ExitStatus> {
    const LONGEST_LINE: usize = 100_000;
    if arguments.iter().map(|argument| argument.len() + 1).sum::<usize>() < LONGEST_LINE {
        return Command::new(tool).args(arguments).status();
    }
    let escaped =
        |argument: &OsString| Vec::from_iter(argument.as_encoded_bytes().iter().flat_map(|&byte| [b'\\', byte]));
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, Vec::from_iter(arguments.iter().map(escaped)).join(&b'\n'))?;
    Command::new(tool).arg(format!("@{}", file.path().display())).status()
}
