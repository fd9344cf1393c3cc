//! Makes a project's own build a checked one, whatever drives it.
//!
//! A build may name its compilers by any path, and give them any options. But in the end gcc and g++, under nvcc too,
//! start `cc1` or `cc1plus` for each file and `collect2` to link, and they look for those in `COMPILER_PATH` first. So
//! that is where gpumem steps in: `compile` and `link` stand in for them. `nvcc` only spares work and tunes the
//! architectures. `wrappers` makes the folder of scripts that lead to all three.

mod compile;
mod gcc;
mod link;
mod nvcc;
mod wrappers;

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitStatus};

pub use self::wrappers::{STEP_COMMAND, Wrappers};

/// Does what the tool of this name does, for a checked build.
pub fn run_step(wrappers: &Path, name: &str, arguments: Vec<OsString>) -> io::Result<ExitStatus> {
    if name == "nvcc" {
        return Err(nvcc::command(wrappers, arguments)?.exec());
    }
    let real = gcc::real_step(name)?;
    let is_for_another_machine = !real.to_string_lossy().contains("x86_64")
        || arguments
            .iter()
            .any(|it| ["-m32", "-mx32", "-m16", "elf_i386", "-ffreestanding"].map(OsStr::new).contains(&&**it));
    if is_for_another_machine {
        return Err(Command::new(real).args(arguments).exec());
    }
    let arguments = gcc::expanded(arguments)?;
    if name == "collect2" { link::run(wrappers, &real, arguments) } else { compile::run(&real, arguments) }
}
