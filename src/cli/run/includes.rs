//! What C++ files are called, and which others they ask for. No preprocessor runs, so a name too many must do no harm.

use std::ffi::OsStr;
use std::path::Path;

use crate::document;

const SOURCES: [&str; 6] = ["cu", "cpp", "cc", "cxx", "c++", "c"];
const HEADERS: [&str; 10] = ["cuh", "h", "hpp", "hh", "hxx", "h++", "inl", "inc", "ipp", "tpp"];

pub fn is_source(path: &Path) -> bool {
    has_extension(path, &SOURCES)
}

pub fn is_code(path: &Path) -> bool {
    is_source(path) || has_extension(path, &HEADERS)
}

pub fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|found| extensions.iter().any(|extension| found.eq_ignore_ascii_case(extension)))
}

pub fn is_hidden(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".")
}

/// The relative names in lines such as `#include "name"`.
pub fn quoted(text: &str) -> impl Iterator<Item = &str> {
    document::lines(text).filter_map(|line| {
        let operand = line.trim_start().strip_prefix('#')?.trim_start().strip_prefix("include")?.trim_start();
        let (name, _) = operand.strip_prefix('"')?.split_once('"')?;
        (!name.starts_with('/')).then_some(name)
    })
}

pub fn mentions_main(text: &str) -> bool {
    text.match_indices("main").any(|(at, word)| {
        text[..at].ends_with(char::is_whitespace) && text[at + word.len()..].trim_start().starts_with('(')
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_quoted_relative_includes_are_followed() {
        let text = "#include \"a.h\"\r\n  #\u{a0}include\"../b c.h\" // \"x\"\n#include <d>\n// #include \"e\"\n#include \"/f.h\"";
        assert_eq!(Vec::from_iter(quoted(text)), ["a.h", "../b c.h"]);
    }
}
