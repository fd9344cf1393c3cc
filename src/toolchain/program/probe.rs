//! Tells a broken toolchain from a broken program, by building an empty program after a build has failed.

use std::collections::BTreeSet;

use super::outcome::{BuildError, CompilerMessage};
use super::tools::{Tools, run};
use super::{Nvcc, SourceFile, Sources, code, log};
use crate::document::cut_short;
use crate::toolchain::code::directive;

const FILE: &str = "empty.cu";

/// Headers that compile by themselves in every dialect. Some pairs of nvcc and g++ fail only in one of them.
const STANDARD_HEADERS: &str = "algorithm array atomic chrono cmath complex condition_variable cstdint cstdio cstdlib \
    cstring deque fstream functional future iomanip iostream iterator limits list map memory mutex numeric queue random \
    regex set sstream stdexcept string thread tuple type_traits unordered_map unordered_set utility valarray vector \
    bits/stdc++.h";

/// The folders of Thrust, CUB and libcu++, and the standard headers that those bring in.
const TEMPLATE_LIBRARIES: [&str; 3] = ["thrust/", "cub/", "cuda/"];
const USED_BY_TEMPLATE_LIBRARIES: [&str; 5] = ["algorithm", "functional", "iterator", "memory", "tuple"];

/// An ordinary mistake is on a line of the program's own code, and should not have to wait for a second build.
pub fn may_be_of_toolchain(error: &BuildError) -> bool {
    let is_in_header = |error: &CompilerMessage| {
        error.line.is_none() || error.text.as_deref().is_some_and(|line| directive(line, "include").is_some())
    };
    match error {
        BuildError::Rejected(said) => said.iter().filter(|message| message.is_error()).any(is_in_header),
        BuildError::Failed(_) => true,
        BuildError::Unsupported(_) | BuildError::Toolchain(_) => false,
    }
}

/// Of `sources` it keeps only what cannot be a mistake: the dialect, and the standard headers.
pub fn empty_program(sources: &Sources) -> Sources {
    let mut included = BTreeSet::from_iter(sources.code().flat_map(|file| code::includes(&file.text)));
    if included.iter().any(|header| TEMPLATE_LIBRARIES.iter().any(|folder| header.starts_with(folder))) {
        included.extend(USED_BY_TEMPLATE_LIBRARIES);
    }
    let headers = STANDARD_HEADERS.split_whitespace().filter(|header| included.contains(header));
    let text = String::from_iter(headers.map(|header| format!("#include <{header}>\n"))) + "int main() {}\n";
    let dialect = sources.options.iter().filter(|option| option.trim_start_matches('-').starts_with("std="));
    Sources::new(vec![SourceFile { name: FILE.into(), text }], dialect.cloned().collect())
        .expect("its options have passed the same checks before")
}

/// The refusal, given that `empty` failed with `error` in the folder of `tools`.
pub fn refusal(tools: Tools, empty: &Sources, error: BuildError) -> BuildError {
    // The compiler's own line names the header at fault, which `error` leaves out.
    let mut command = tools.nvcc();
    command.args(&empty.options).args(["-c", FILE]);
    let log = tools.prepare().ok().and_then(|()| run(command).ok()).map(|ran| ran.log).unwrap_or_default();
    let first_error = match (log::first_error(&log), error) {
        (Some(line), _) => line.into(),
        (None, BuildError::Rejected(said)) if !said.is_empty() => said[0].message.clone(),
        (None, error) => error.to_string(),
    };
    let Nvcc { path, version, host_compiler, host_version, .. } = tools.nvcc;
    let dialect = String::from_iter(empty.options.iter().map(|option| format!(" under {option}")));
    let has_headers = !code::includes(&empty.files[0].text).is_empty();
    BuildError::Toolchain(format!(
        "the compilers are at fault, not the program: nvcc {version} ({}) with g++ {host_version} ({}) cannot build \
         an empty program{}{dialect}. The first error is: {}. {}",
        path.display(),
        host_compiler.display(),
        if has_headers { " that includes the same standard headers" } else { "" },
        cut_short(first_error.trim_end_matches('.'), 500),
        advice(tools.nvcc)
    ))
}

fn advice(nvcc: &Nvcc) -> String {
    match nvcc.newest_host_major {
        Some(newest) if nvcc.host_major > newest => format!(
            "This nvcc supports g++ up to {newest}, so install such a one (`apt install g++-{newest}`), or name one with \
             --host-compiler, or name a newer toolkit with --nvcc"
        ),
        _ => "Reinstall them, or name another g++ with --host-compiler, or another toolkit with --nvcc".into(),
    }
}

#[cfg(test)]
mod tests {
    use super::super::sources::tests::sources;
    use super::*;

    #[test]
    fn the_empty_program_has_only_standard_headers() {
        let text_for = |text| empty_program(&sources(&[("a.cu", text)]).unwrap()).files.remove(0).text;
        assert_eq!(text_for("#include <vectr>\n#include <map>\nint x;"), "#include <map>\nint main() {}\n");
        assert!(text_for("#include <thrust/sort.h>").contains("#include <functional>"));
    }

    #[test]
    fn a_mistake_on_a_line_of_code_costs_no_second_build() {
        let is_probed = |line, text: &str| {
            let error = CompilerMessage { text: Some(text.into()), ..CompilerMessage::error("a.cu", line, "".into()) };
            may_be_of_toolchain(&BuildError::Rejected(vec![error]))
        };
        assert!(!is_probed(Some(1), "int x = y;"));
        assert!(is_probed(Some(1), "#include <map>") && is_probed(None, ""));
    }
}
