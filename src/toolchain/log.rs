//! Reads what the compiler writes for people: its messages, ptxas's resource report, and the variables in the PTX.

use std::collections::HashMap;

use super::{Diagnostic, FILE_NAME, Resources, Variable};

const MOST_DIAGNOSTICS: usize = 20;
const MOST_MESSAGE_CHARS: usize = 400;

pub fn diagnostics(log: &str, source: &str) -> Vec<Diagnostic> {
    let lines: Vec<&str> = log.lines().collect();
    let read = |(index, text): (usize, &&str)| {
        let (place, rest) = text.split_once("): ").or_else(|| text.strip_prefix("ptxas ").map(|rest| ("", rest)))?;
        let (label, message) = rest.split_once(':')?;
        let severity = if label.contains("error") || label.contains("fatal") {
            "error"
        } else {
            label.contains("warning").then_some("warning")?
        };
        let line = place.strip_prefix(FILE_NAME).and_then(|rest| rest.strip_prefix('(')?.parse::<u32>().ok());
        let written = line.and_then(|line| source.lines().nth(line.checked_sub(1)? as usize)).unwrap_or_default();
        let column = line.map(|_| column(written, message, &lines[index + 1..]));
        Some(Diagnostic { line, column, severity: severity.into(), message: advise(message.trim()) })
    };
    lines.iter().enumerate().filter_map(read).take(MOST_DIAGNOSTICS).collect()
}

/// Replaces the compiler's advice where a user here could not follow it.
fn advise(message: &str) -> String {
    if message.contains("default-device") {
        return "host code is not allowed; keep the __global__ and __device__ parts, since the steps do the host's work".into();
    }
    let message: String = message.chars().take(MOST_MESSAGE_CHARS).collect();
    if message.contains("open source file") {
        return format!(
            "{message}; only cuda_runtime.h and the usual C headers, such as stdio.h and math.h, can be included"
        );
    }
    message
}

/// Newer compilers echo the line with a caret under it. For older ones, the place of the word that the message quotes
/// has to do, or else the line's start.
fn column(written: &str, message: &str, after: &[&str]) -> u32 {
    let indent = |text: &str| text.chars().take_while(|c| c.is_whitespace()).count();
    let echoed = after.windows(2).take_while(|pair| !pair[0].is_empty()).find(|pair| pair[1].trim() == "^");
    let by_caret = echoed.and_then(|pair| (indent(pair[1]) + indent(written)).checked_sub(indent(pair[0])));
    let by_word = || {
        let word = message.split('"').nth(1)?;
        let is_name = |c: char| c.is_alphanumeric() || c == '_';
        let is_whole =
            |at: &usize| !written[..*at].ends_with(is_name) && !written[at + word.len()..].starts_with(is_name);
        written.match_indices(word).map(|(at, _)| at).find(is_whole).map(|at| written[..at].chars().count())
    };
    by_caret.or_else(by_word).unwrap_or(indent(written)) as u32 + 1
}

/// By lowered name.
pub fn resources(log: &str) -> HashMap<String, Resources> {
    let kernel = |section: &str| {
        let number = |unit: &str| {
            section.split_once(unit).and_then(|(before, _)| before.rsplit(' ').next()?.parse().ok()).unwrap_or(0)
        };
        let resources = Resources {
            registers: number(" registers"),
            shared_bytes: number(" bytes smem"),
            stack_bytes: number(" bytes stack frame"),
            spill_store_bytes: number(" bytes spill stores"),
            spill_load_bytes: number(" bytes spill loads"),
        };
        Some((section.split_once('\'')?.0.to_owned(), resources))
    };
    log.split("Compiling entry function '").skip(1).filter_map(kernel).collect()
}

/// From lines such as `.const .align 4 .b8 weights[12] = {0, 0, 128};`.
pub fn variables(ptx: &str) -> Vec<Variable> {
    let variable = |line: &str| {
        let line = line.strip_prefix(".visible ").unwrap_or(line);
        let declaration = line.strip_prefix(".global ").or(line.strip_prefix(".const "))?.split(['=', ';']).next()?;
        let mut words = declaration.split_whitespace().rev();
        let (name, bits) = (words.next()?, words.next()?.get(2..)?.parse::<u64>().ok()?);
        let (name, count) = name
            .split_once('[')
            .map_or((name, Some(1)), |(name, count)| (name, count.trim_end_matches(']').parse::<u64>().ok()));
        let is_the_users = !name.contains('$') && !name.starts_with("_Z") && !name.starts_with("__");
        is_the_users.then_some(Variable {
            name: name.into(),
            bytes: count?.saturating_mul(bits / 8),
            has_initializer: line.contains('='),
            is_managed: line.contains(".managed"),
        })
    };
    ptx.lines().filter_map(variable).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_come_from_the_caret_or_else_the_quoted_word() {
        let source = "void f() {\n    bb[i] = b;\n}";
        let message = "source.cu(2): error: identifier \"b\" is undefined\n";
        for log in [message.to_owned(), format!("{message}      bb[i] = b;\n              ^\n")] {
            assert_eq!(
                diagnostics(&log, source)[0].to_string(),
                "line 2, column 13: error: identifier \"b\" is undefined"
            );
        }
    }
}
