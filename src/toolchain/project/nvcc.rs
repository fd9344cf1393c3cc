//! Stands in for nvcc. A checked program runs on one device, so of a list of architectures only one is compiled.

use std::cmp::Reverse;
use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::process::Command;

use super::wrappers::{HOST_COMPILER, REAL_NVCC, nvcc_options};
use crate::toolchain::program::{EMULATED, architectures_in};
use crate::toolchain::{USUAL_ARCHITECTURE, architecture_under_exec, code};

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
    let mut device = architecture_under_exec().unwrap_or(USUAL_ARCHITECTURE);
    if device > USUAL_ARCHITECTURE {
        // The GPU may be newer than the toolkit.
        let listed = Command::new(wrappers.join(REAL_NVCC)).arg("--list-gpu-arch").output()?.stdout;
        let known = architectures_in(&String::from_utf8_lossy(&listed)).filter(|&it| it <= device).max();
        device = known.unwrap_or(USUAL_ARCHITECTURE);
    }
    command
        .args(with_one_architecture(arguments, device))
        .args(["-allow-unsupported-compiler", "-isystem"])
        .arg(wrappers.join("headers"));
    command.arg("-include").arg(wrappers.join("headers/gpumem-removed.h"));
    // A build that was configured under `gpumem exec` stays a checked one outside it.
    if !std::env::var("NVCC_APPEND_FLAGS").is_ok_and(|flags| flags.contains(&nvcc_options(wrappers))) {
        command.args(nvcc_options(wrappers).split(' '));
    }
    Ok(command)
}

/// The newest that the `device` can run, as it would choose, or else the oldest. One that is too old to be emulated is raised.
fn with_one_architecture(arguments: Vec<OsString>, device: u32) -> Vec<OsString> {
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
    let all = code::words(&named).filter_map(|word| Some((architectures_in(word).next()?, word.split_once('_')?)));
    // Only a virtual one says what the code is compiled from.
    let best = all.max_by_key(|&(number, (kind, name))| {
        (kind == "compute", number <= device, Reverse(number.abs_diff(device)), name.len())
    });
    let chosen = match best {
        Some((EMULATED.., (_, name))) => name.to_owned(),
        Some(_) => EMULATED.to_string(),
        None => device.max(EMULATED).to_string(),
    };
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
    fn the_architecture_is_chosen_as_the_device_would() {
        let check = |given: &str, expected: &str| {
            let arguments = with_one_architecture(given.split(' ').map(Into::into).collect(), 80);
            assert_eq!(arguments.join(" ".as_ref()), expected);
        };
        let both = |name| format!("a.cu -gencode=arch=compute_{name},code=[sm_{name},compute_{name}]");
        check("a.cu", &both("80"));
        check("-G -arch native a.cu", &both("80"));
        check("-gencode arch=compute_75,code=sm_75 -gencode arch=compute_80,code=[sm_80,sm_86] a.cu", &both("80"));
        check("-gencode arch=compute_35,code=sm_35 -gencode=arch=compute_90,code=sm_90 a.cu", &both("75"));
        check(
            "--generate-code=arch=compute_100,code=[compute_100,sm_100] -gencode arch=compute_86,code=sm_86 a.cu",
            &both("86"),
        );
        check("-arch=sm_90a a.cu", &both("90a"));
        check("-ptx -arch=sm_80 a.cu", "-ptx a.cu -arch=compute_80");
    }
}
