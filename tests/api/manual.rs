//! Holds the manual to the product: each example of a finding gets that finding, and each link leads somewhere.

use std::collections::BTreeSet;
use std::path::Path;

use include_dir::{Dir, include_dir};
use serde_json::{Value, json};

use crate::support::reports::column;
use crate::support::{Server, nvcc};

static DOCS: Dir = include_dir!("$CARGO_MANIFEST_DIR/docs");

/// Each kind in `findings.md`, with its example as a whole program.
fn examples() -> Vec<(&'static str, String)> {
    let rows = include_str!("../../docs/findings.md").lines().filter_map(|line| line.strip_prefix("| `"));
    let example = |row: &'static str| {
        let lines = row.trim_end_matches(" |").rsplit(" | ").next().unwrap().split("<br>");
        let (above, body): (Vec<_>, Vec<_>) = lines.map(|it| it.trim_matches('`')).partition(|it| it.starts_with("__"));
        let program = format!(
            "#include <cassert>\n#include <cstdio>\n{}\nint main() {{\nint h[4] = {{}}, *d;\ncudaMalloc(&d, sizeof h);\n\
             cudaMemset(d, 0, sizeof h);\n{}\ncudaDeviceSynchronize();\n}}\n",
            above.join("\n"),
            body.join("\n")
        );
        (row.split('`').next().unwrap(), program)
    };
    rows.map(example).collect()
}

#[test]
fn every_kind_of_finding_has_an_example() {
    let spec: Value = serde_saphyr::from_str(include_str!("../../openapi.yaml")).unwrap();
    let kinds = spec["components"]["schemas"]["FindingKind"]["enum"].as_array().unwrap();
    assert_eq!(
        BTreeSet::from_iter(examples().into_iter().map(|(kind, _)| kind)),
        BTreeSet::from_iter(kinds.iter().map(|kind| kind.as_str().unwrap()))
    );
}

#[test]
#[cfg_attr(not(has_nvcc), ignore = "needs nvcc: set GPUMEM_TEST_NVCC")]
fn every_example_gets_just_its_own_finding() {
    let server = Server::with(&["--allow-programs", "--nvcc", &nvcc(), "--emulator-instructions", "100000"]);
    for (kind, source) in examples() {
        // Two of the kernels never end, so none of this may reach a GPU.
        let reply = server.post("/programs?predict=true", json!({"source": source}));
        let kinds = match reply.status {
            422 => column(&reply.expect(422), "messages", "kind"),
            _ => column(&reply.ok(), "findings", "kind"),
        };
        assert_eq!(kinds, [kind], "{source}");
    }
}

/// As GitHub makes them.
fn anchors(page: &str) -> Vec<String> {
    let headings = page.lines().filter_map(|line| line.strip_prefix('#')?.trim_start_matches('#').strip_prefix(' '));
    let is_kept = |letter: &char| letter.is_alphanumeric() || "-_".contains(*letter);
    headings.map(|heading| heading.to_lowercase().replace(' ', "-").chars().filter(is_kept).collect()).collect()
}

#[test]
fn every_link_between_pages_leads_to_a_heading() {
    let in_docs = DOCS.files().filter_map(|file| Some(("", file.contents_utf8()?)));
    let at_top = [include_str!("../../README.md"), include_str!("../../CHANGELOG.md")].map(|page| ("docs/", page));
    let mut broken = Vec::new();
    for (prefix, page) in in_docs.chain(at_top) {
        for link in page.split("](").skip(1).map(|rest| rest.split(')').next().unwrap()) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = match file.strip_prefix(prefix) {
                _ if file.is_empty() => Some(page),
                Some(name) if name.ends_with(".md") && Path::new(name).components().count() == 1 => {
                    DOCS.get_file(name).and_then(|file| file.contents_utf8())
                }
                _ => continue,
            };
            if !target.is_some_and(|page| anchor.is_empty() || anchors(page).iter().any(|it| it == anchor)) {
                broken.push(link);
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}
