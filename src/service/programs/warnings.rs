//! Makes findings of the compiler's warnings about memory.

use crate::explain::{FindingKind, explain_compiled};
use crate::program::{Line, ProgramFinding};
use crate::toolchain::program::{CompilerMessage, MemoryMistake, SourceFile};

/// Gives a note if that takes the place of findings of the run.
pub fn add_findings(
    findings: &mut Vec<ProgramFinding>,
    warnings: &[CompilerMessage],
    files: &[SourceFile],
) -> Option<String> {
    let before = findings.len();
    // The compiler puts null or nothing in place of such a function's result, and the run only sees what follows.
    if warnings.iter().any(|warning| matches!(warning.mistake, Some(MemoryMistake::ReturnsLocal { .. }))) {
        findings.retain(|finding| !matches!(finding.kind, FindingKind::UninitializedRead | FindingKind::NullPointer));
    }
    let note = "Null pointers and undefined values are put down to the function that returns a local's address, and not reported.";
    let note = (findings.len() < before).then(|| note.into());
    findings.extend(findings_from(warnings, files, findings));
    note
}

/// Leaves out those that the run has found too, since the run knows more.
fn findings_from(warnings: &[CompilerMessage], files: &[SourceFile], of_run: &[ProgramFinding]) -> Vec<ProgramFinding> {
    let finding = |warning: &CompilerMessage| {
        let (kind, severity, words) = explain_compiled(warning.mistake.as_ref()?);
        let file = files.iter().position(|file| file.name == warning.file);
        let line = file.zip(warning.line).map(|(file, number)| Line { file, number });
        let variable = words.message.split('`').nth(1);
        if of_run.iter().any(|found| is_about(found, line, variable)) {
            return None;
        }
        let (message, fix) = (words.message, words.fix);
        Some(ProgramFinding {
            kind,
            severity,
            line,
            message,
            fix,
            related: Vec::new(),
            race: None,
            thread: None,
            block: None,
            count: None,
        })
    };
    warnings.iter().filter_map(finding).collect()
}

fn is_about(finding: &ProgramFinding, line: Option<Line>, variable: Option<&str>) -> bool {
    let mut lines = finding.line.iter().chain(finding.related.iter().map(|(line, _)| line));
    // Only code is searched, or a variable called `a` would be found in any sentence.
    let code = finding.message.split('`').skip(1).step_by(2);
    let mut names = code.flat_map(|code| code.split(|it: char| !it.is_alphanumeric() && it != '_'));
    lines.any(|&other| Some(other) == line) || names.any(|name| Some(name) == variable)
}
