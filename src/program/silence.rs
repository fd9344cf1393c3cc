//! The three ways to silence a finding: by its kind, by a comment at its line, and by a baseline of known ones.
//!
//! A baseline knows a finding by its fingerprint. That is made of what stays the same as code around it is edited: the
//! kind, the file's name, the function, the words of the line, and which of the function's identical lines it is.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use strum::VariantNames;

use super::findings::{Line, ProgramFinding};
use crate::explain::{FindingKind, Severity};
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
    /// Those of the other lines that make the same mistake. A baseline holds them too.
    pub fingerprints_of_repeats: Vec<String>,
    pub is_silenced: bool,
    /// Such lines that are not silenced, if the finding's own is. They are then why it shows.
    pub unsilenced_repeats: Vec<Line>,
}

impl Silence {
    /// `file_of` gives the name and the text of the file that holds a line, unless a function stands for that.
    pub fn judge<'a>(&self, finding: &ProgramFinding, file_of: impl Fn(Line) -> Option<(String, &'a str)>) -> Verdict {
        let kind = <&str>::from(finding.kind);
        let innermost = finding.stack.first().map_or("", |frame| &frame.function);
        let judge_line = |line: Option<Line>| {
            let file = line.and_then(&file_of);
            let number = line.filter(|_| file.is_some()).map_or(0, |line| line.number);
            let (name, text) = file.unwrap_or_default();
            let place = place_in(text, number).unwrap_or_else(|| format!("{innermost} {number}"));
            let digest = Sha256::digest([kind, name.rsplit('/').next().unwrap_or(&name), &place].join("\n"));
            let fingerprint = String::from_iter(digest[..8].iter().map(|byte| format!("{byte:02x}")));
            (fingerprint, is_ignored_at(text, number, kind), name)
        };
        let (fingerprint, has_comment, file) = judge_line(finding.line);
        let is_known = |fingerprint: &String| {
            self.baseline.contains(&Known { file: file.clone(), fingerprint: fingerprint.clone() })
        };
        let is_own_silenced = has_comment || is_known(&fingerprint);
        let (mut fingerprints_of_repeats, mut unsilenced_repeats) = (Vec::new(), Vec::new());
        for &line in &finding.repeated_at {
            let (fingerprint, has_comment, _) = judge_line(Some(line));
            unsilenced_repeats.extend((is_own_silenced && !has_comment && !is_known(&fingerprint)).then_some(line));
            fingerprints_of_repeats.push(fingerprint);
        }
        let is_silenced = self.kinds.contains(&finding.kind) || (is_own_silenced && unsilenced_repeats.is_empty());
        Verdict { fingerprint, fingerprints_of_repeats, is_silenced, unsilenced_repeats }
    }
}

/// For a run in which a kernel faulted: the note that makes it only partly checked, unless an error still shows.
pub fn note_on_silenced_fault<'a>(
    mut judged: impl Iterator<Item = (&'a ProgramFinding, &'a Verdict)>,
) -> Option<String> {
    let why = "A kernel's fault was silenced. It still ends the context, so the work after it did not run, and was not checked.";
    judged.all(|(finding, verdict)| verdict.is_silenced || finding.severity != Severity::Error).then(|| why.into())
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
                words.next() == Some("ignore")
                    && words.take_while(|word| FindingKind::VARIANTS.contains(word)).any(|word| word == kind)
            })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_comment_silences_its_own_kind_on_its_own_line() {
        let text = "// gpumem: ignore leak, data_race (not out_of_bounds)\na();\nb(); /* gpumem: ignore leak */\nc();\nputs(\"// gpumem: ignore leak\");";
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
