//! Stands in for nvcc. A checked program runs on one device, so of a list of architectures only one is compiled.

use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::process::Command;

use super::wrappers::{HOST_COMPILER, REAL_NVCC, nvcc_options};
use crate::toolchain::code;
use crate::toolchain::program::{EMULATED, architectures_in};

const CHOOSE_ARCHITECTURES: [&str; 6] =
    ["-arch", "--gpu-architecture", "-code", "--gpu-code", "-gencode", "--generate-code"];
/// Kernels are always optimised, since they are then emulated several times faster, and each keeps its PTX.
const DROPPED: [&str; 4] = ["-G", "--device-debug", "-dlto", "--dlink-time-opt"];
/// With these, nvcc takes just a virtual architecture, or just a real one.
const MAKE_PTX: [&str; 4] = ["-ptx", "--ptx", "-optix-ir", "--optix-ir"];
const MAKE_CUBIN: [&str; 2] = ["-cubin", "--cubin"];

pub fn command(wrappers: &Path, arguments: Vec<OsString>) -> io::Result<Command> {
    let mut command = Command::new(wrappers.join(REAL_NVCC));
    let names_compiler =
        |it: &OsString| ["-ccbin", "--compiler-bindir"].iter().any(|name| it.to_string_lossy().starts_with(name));
    if !arguments.iter().any(names_compiler) && std::env::var_os("NVCC_CCBIN").is_none() {
        command.arg("-ccbin").arg(wrappers.join(HOST_COMPILER));
    }
    command
        .args(with_one_architecture(arguments))
        .args(["-allow-unsupported-compiler", "-isystem"])
        .arg(wrappers.join("headers"));
    command.arg("-include").arg(wrappers.join("headers/gpumem-removed.h"));
    // A build that was configured under `gpumem exec` stays a checked one outside it.
    if !std::env::var("NVCC_APPEND_FLAGS").is_ok_and(|flags| flags.contains(&nvcc_options(wrappers))) {
        command.args(nvcc_options(wrappers).split(' '));
    }
    Ok(command)
}

/// The oldest, which has the fewest special instructions. One that is older than the emulated device is raised to that.
fn with_one_architecture(arguments: Vec<OsString>) -> Vec<OsString> {
    let (mut kept, mut named, mut rest) = (Vec::new(), String::new(), arguments.into_iter());
    while let Some(argument) = rest.next() {
        let text = argument.to_string_lossy();
        let (name, value) = text.split_once('=').map_or((&*text, None), |(name, value)| (name, Some(value)));
        if CHOOSE_ARCHITECTURES.contains(&name) {
            let value =
                value.map_or_else(|| rest.next().unwrap_or_default().to_string_lossy().into_owned(), String::from);
            named += &(value + " ");
        } else if !DROPPED.contains(&name) {
            kept.push(argument);
        }
    }
    // As in `90a`. Of two with one number, that with the letter has more instructions.
    let number = |word: &&str| (architectures_in(word).next().unwrap_or(u32::MAX), std::cmp::Reverse(word.len()));
    let oldest = code::words(&named).filter(|word| word.starts_with("compute_")).min_by_key(number);
    let oldest =
        oldest.or(code::words(&named).min_by_key(number)).filter(|word| (EMULATED..u32::MAX).contains(&number(word).0));
    let chosen = oldest.and_then(|word| word.split_once('_')).map_or(EMULATED.to_string(), |(_, name)| name.into());
    let has = |options: &[&str]| kept.iter().any(|argument| options.iter().any(|option| argument == option));
    let kind = if has(&MAKE_PTX) { "compute" } else { "sm" };
    let is_one_kind = has(&MAKE_PTX) || has(&MAKE_CUBIN);
    kept.push(match is_one_kind {
        true => format!("-arch={kind}_{chosen}").into(),
        false => format!("-gencode=arch=compute_{chosen},code=[sm_{chosen},compute_{chosen}]").into(),
    });
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_architecture_that_is_emulated_is_chosen() {
        let check = |given: &str, expected: &str| {
            let arguments = with_one_architecture(given.split(' ').map(Into::into).collect());
            assert_eq!(arguments.join(" ".as_ref()), expected);
        };
        let both = |name| format!("a.cu -gencode=arch=compute_{name},code=[sm_{name},compute_{name}]");
        check("a.cu", &both("75"));
        check("-G -arch native a.cu", &both("75"));
        check("-gencode arch=compute_35,code=sm_35 -gencode=arch=compute_90,code=sm_90 a.cu", &both("75"));
        check(
            "--generate-code=arch=compute_100,code=[compute_100,sm_100] -gencode arch=compute_86,code=sm_86 a.cu",
            &both("86"),
        );
        check("-arch=sm_90a a.cu", &both("90a"));
        check("-ptx -arch=sm_80 a.cu", "-ptx a.cu -arch=compute_80");
    }
}
