//! Runs the README's commands, and holds what they print against what the README says they print.

use std::process::Command;

use crate::support::{Server, backend, binary};

/// A line that starts with this quotes part of the output of the command above it.
const SHOWN: &str = "# ";

#[test]
fn the_walk_through_prints_what_it_says() {
    let readme = include_str!("../../README.md");
    // The first block starts the server and runs these tests.
    let script: String = readme.split("```sh\n").skip(2).map(|block| block.split("```").next().unwrap()).collect();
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
