//! The three ways to silence a finding: by its kind, by a comment at its line, and by a baseline of known ones.
//!
//! A baseline knows a finding by its fingerprint. That is made of what stays the same as code around it is edited: the
//! kind, the file's name, the function, the words of the line, and which of the function's identical lines it is.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::findings::ProgramFinding;
use crate::explain::FindingKind;
use crate::toolchain::code::{self, Token};

const COMMENT: &str = "gpumem:";

#[derive(Debug, Default, Clone, Serialize, Deserialize)]
pub struct Silence {
    pub kinds: Vec<FindingKind>,
    pub baseline: HashSet<Known>,
}

/// A finding of a baseline.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Known {
    /// As the report names it. Empty for a finding with no line.
    #[serde(default)]
    pub file: String,
    pub fingerprint: String,
}

#[derive(Clone)]
pub struct Verdict {
    pub fingerprint: String,
    pub is_silenced: bool,
}

impl Silence {
    /// `file` is the name and the text of the one that holds the finding's line, if it has a line.
    pub fn judge(&self, finding: &ProgramFinding, file: Option<(&str, &str)>) -> Verdict {
        let (kind, line) = (<&str>::from(finding.kind), finding.line.map_or(0, |line| line.number));
        let (name, text) = file.unwrap_or_default();
        let innermost = finding.stack.first().map_or("", |frame| &frame.function);
        let place =
            place_in(text, line).unwrap_or_else(|| format!("{innermost} {}", if file.is_some() { line } else { 0 }));
        let digest = Sha256::digest([kind, name.rsplit('/').next().unwrap_or(name), &place].join("\n"));
        let fingerprint = String::from_iter(digest[..8].iter().map(|byte| format!("{byte:02x}")));
        let is_known = self.baseline.contains(&Known { file: name.into(), fingerprint: fingerprint.clone() });
        Verdict {
            fingerprint,
            is_silenced: is_known || self.kinds.contains(&finding.kind) || is_ignored_at(text, line, kind),
        }
    }
}

/// `None` if the line has no code.
fn place_in(text: &str, line: u32) -> Option<String> {
    let bare = code::bare(text);
    let tokens = Vec::from_iter(code::in_functions(&bare).take_while(|(token, _)| token.line <= line));
    let describe = |on_line: &[(Token, Option<Token>)]| {
        let function = on_line.iter().find_map(|(_, function)| *function).map_or("", |function| function.text);
        Vec::from_iter([function].into_iter().chain(on_line.iter().map(|(token, _)| token.text))).join(" ")
    };
    tokens.last().filter(|(token, _)| token.line == line)?;
    let mut lines = tokens.chunk_by(|a, b| a.0.line == b.0.line).rev().map(describe);
    let own = lines.next()?;
    Some(format!("{own} {}", lines.filter(|earlier| *earlier == own).count()))
}

/// A comment on the line above counts only if it stands alone there, since otherwise it belongs to that line's code.
fn is_ignored_at(text: &str, line: u32, kind: &str) -> bool {
    let code = code::without_comments(text);
    let mut lines = (1..).zip(text.lines().zip(code.lines()));
    lines.any(|(number, (whole, code))| {
        let applies = number == line || (number + 1 == line && code.trim().is_empty());
        let is_in_comment = |at: usize| code.as_bytes().get(at).is_none_or(|&byte| byte == b' ');
        applies
            && whole.match_indices(COMMENT).filter(|&(at, _)| is_in_comment(at)).any(|(at, _)| {
                let mut words = code::words(&whole[at + COMMENT.len()..]);
                words.next() == Some("ignore") && words.any(|word| word == kind)
            })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_comment_silences_its_own_kind_on_its_own_line() {
        let text = "// gpumem: ignore leak, data_race (meant)\na();\nb(); /* gpumem: ignore leak */\nc();\nputs(\"// gpumem: ignore leak\");";
        assert_eq!([2, 3, 4, 5].map(|line| is_ignored_at(text, line, "leak")), [true, true, false, false]);
        assert_eq!(["data_race", "out_of_bounds"].map(|kind| is_ignored_at(text, 2, kind)), [true, false]);
    }

    #[test]
    fn a_place_outlasts_edits_elsewhere_and_tells_identical_lines_apart() {
        let before = "void f() {\n  a[i] = 0;\n  a[i] = 0;\n}\nTEST(Sums, OfNone) {\n  a[i] = 0;\n}";
        let after =
            "void g() {\n a[i] = 0;\n}\n__global__ void __launch_bounds__(64) f(int n)\n{\n\ta[ i ]=0; // new\n}";
        let places = [2, 3, 6].map(|line| place_in(before, line).unwrap());
        assert_eq!(places, ["f a [ i ] = 0 ; 0", "f a [ i ] = 0 ; 1", "OfNone a [ i ] = 0 ; 0"]);
        assert_eq!(place_in(after, 6).as_ref(), Some(&places[0]));
    }
}
