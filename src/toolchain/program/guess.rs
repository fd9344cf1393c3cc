//! Tells C++ from a scenario.

/// Whether text that was sent as a scenario is really C++. A scenario's own `source` field holds C++, and is not.
pub fn looks_like_cpp(text: &str) -> bool {
    const SIGNS: [&str; 7] =
        ["#include", "__global__", "__device__", "int main", "void main", "<<<", "using namespace"];
    let text = text.trim_start_matches('\u{feff}').trim_start();
    let is_field = |line: &str| {
        let key = line.split_once(':').filter(|(_, value)| !value.starts_with(':')).map(|(key, _)| key.trim_end());
        key.is_some_and(|key| ["steps", "source"].contains(&key))
    };
    let is_document = text.starts_with('{') || text.starts_with('[') || text.lines().any(is_field);
    !is_document && SIGNS.iter().any(|sign| text.contains(sign))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn programs_are_told_from_scenarios_that_hold_kernels() {
        for program in ["\u{feff}#include <stdio.h>\n", "// note: adds\nint main() {}", "__global__ void k() {}"] {
            assert!(looks_like_cpp(program), "{program}");
        }
        for other in [r#" {"source": "__global__ void k() {}"}"#, "source: |\n  __global__ void k() {}\n", "hello", ""]
        {
            assert!(!looks_like_cpp(other), "{other}");
        }
    }
}
