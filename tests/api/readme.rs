//! Runs the README's commands, and holds what they print against what the README says they print.

use std::process::Command;

use crate::support::{Server, backend, binary, command, nvcc};

/// A line that starts with this quotes part of the output of the command above it.
const SHOWN: &str = "# ";

#[test]
fn the_walk_through_prints_what_it_says() {
    let readme = include_str!("../../README.md");
    // The first two blocks build the project, start the server and run these tests.
    let script: String = readme.split("```sh\n").skip(3).map(|block| block.split("```").next().unwrap()).collect();
    let server = Server::start();
    let path = format!("{}:{}", binary().parent().unwrap().display(), std::env::var("PATH").unwrap());
    let local = script.replace("localhost:8080", &server.address);
    let output = Command::new("sh")
        .args(["-ec", &local])
        .env("PATH", path)
        .env("GPUMEM_BACKEND", backend())
        .env("no_proxy", "*")
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));

    let printed = String::from_utf8(output.stdout).unwrap();
    let shown = script.lines().filter_map(|line| line.strip_prefix(SHOWN));
    let pieces: Vec<&str> = shown.flat_map(|line| line.split('…')).map(str::trim).collect();
    assert!(pieces.len() > 5);
    let mut rest = printed.as_str();
    for piece in pieces {
        rest = rest.split_once(piece).unwrap_or_else(|| panic!("`{piece}` is not in what remains:\n{rest}")).1;
    }
}

#[test]
#[cfg_attr(not(has_nvcc), ignore = "needs nvcc: set GPUMEM_TEST_NVCC")]
fn the_first_screens_program_gets_that_diagnosis() {
    let readme = include_str!("../../README.md");
    let block = |language: &str| readme.split_once(&format!("```{language}\n")).unwrap().1.split("```").next().unwrap();
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join("examples")).unwrap();
    std::fs::write(folder.path().join("examples/still-123.cu"), block("cpp")).unwrap();
    assert_eq!(block("cpp"), include_str!("../../examples/still-123.cu"));
    let output =
        command().args(["run", "--nvcc", &nvcc(), "examples/still-123.cu"]).current_dir(&folder).output().unwrap();
    let words = |text: &str| Vec::from_iter(text.split_whitespace()).join(" ");
    let printed = words(std::str::from_utf8(&output.stdout).unwrap());
    assert!(printed.starts_with(&words(block("text"))), "{printed}");
}
