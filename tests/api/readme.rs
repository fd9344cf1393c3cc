//! Runs the README's walk-through, and holds what it prints against what the README says it prints.

use std::process::Command;

use crate::support::{Server, binary};

/// A line of the walk-through that starts with this quotes part of the output of the command above it.
const SHOWN: &str = "# ";

#[test]
fn the_walk_through_prints_what_it_says() {
    let readme = include_str!("../../README.md");
    let section = readme.split("\n## ").find(|section| section.starts_with("Walk-through")).unwrap();
    let script: String = section.split("```sh\n").skip(1).map(|block| block.split("```").next().unwrap()).collect();
    let server = Server::start();
    let path = format!("{}:{}", binary().parent().unwrap().display(), std::env::var("PATH").unwrap());
    let local = script.replace("localhost:8080", &server.address);
    let output = Command::new("sh").args(["-ec", &local]).env("PATH", path).env("no_proxy", "*").output().unwrap();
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
