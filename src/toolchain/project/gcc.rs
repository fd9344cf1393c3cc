//! How gcc and g++ start their own steps, and pass them their arguments.

use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

/// The gcc or g++ that has started this step, but with its own steps.
pub fn driver() -> io::Result<Command> {
    let driver = std::env::var_os("COLLECT_GCC").ok_or_else(|| io::Error::other("only gcc starts this step"))?;
    let mut command = Command::new(driver);
    command.env_remove("COMPILER_PATH");
    Ok(command)
}

pub fn real_step(name: &str) -> io::Result<PathBuf> {
    let mut path = driver()?.arg(format!("-print-prog-name={name}")).output()?.stdout;
    path.pop();
    Ok(OsString::from_vec(path).into())
}

/// gcc passes long command lines on in a file, one argument to a line, with a backslash before each special character.
pub fn expanded(arguments: Vec<OsString>) -> io::Result<Vec<OsString>> {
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
pub fn status_of(tool: &Path, arguments: &[OsString]) -> io::Result<ExitStatus> {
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
