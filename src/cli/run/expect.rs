//! Holds a program's output against what `--expect` names.

use crate::document;

/// Of a line that differs, this much is shown on each side of the first character that does.
const CONTEXT_CHARS: usize = 60;

pub struct Difference {
    /// From 1.
    pub line: usize,
    pub expected: String,
    pub printed: String,
}

/// The kind of line break, and blank space at the end of a line or of the text, make no difference.
pub fn first_difference(expected: &str, printed: &str) -> Option<Difference> {
    let [expected, printed] = [expected, printed].map(lines);
    let index = (0..expected.len().max(printed.len())).find(|&index| expected.get(index) != printed.get(index))?;
    let [expected, printed] = [expected.get(index).copied(), printed.get(index).copied()];
    let [ours, theirs] = [expected, printed].map(|line| line.unwrap_or_default().chars());
    let column = ours.zip(theirs).take_while(|(a, b)| a == b).count();
    Some(Difference { line: index + 1, expected: excerpt(expected, column), printed: excerpt(printed, column) })
}

fn lines(text: &str) -> Vec<&str> {
    let text = text.trim_end();
    document::lines(text).filter(|_| !text.is_empty()).map(str::trim_end).collect()
}

fn excerpt(line: Option<&str>, column: usize) -> String {
    let Some(line) = line else { return "no more output".into() };
    let skipped = column.saturating_sub(CONTEXT_CHARS);
    let mut rest = line.chars().skip(skipped);
    let shown: String = rest.by_ref().take(2 * CONTEXT_CHARS).collect();
    let dots = |is_cut| if is_cut { "…" } else { "" };
    format!("{}\"{shown}\"{}", dots(skipped > 0), dots(rest.next().is_some()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn compare(expected: &str, printed: &str) -> Option<String> {
        first_difference(expected, printed).map(|it| format!("{}: {} / {}", it.line, it.expected, it.printed))
    }

    #[test]
    fn only_line_breaks_and_trailing_space_are_forgiven() {
        assert_eq!(compare("a b\r\n\r\nc", "a b \t\n\nc\n\n"), None);
        assert_eq!(compare("", "\n"), None);
        assert_eq!(compare("a\nb c", "a\nb  c").unwrap(), r#"2: "b c" / "b  c""#);
        assert_eq!(compare("a", " a").unwrap(), r#"1: "a" / " a""#);
        assert_eq!(compare("a\nb", "a\n").unwrap(), r#"2: "b" / no more output"#);
        assert_eq!(compare("", "a").unwrap(), r#"1: no more output / "a""#);
    }

    #[test]
    fn a_long_line_is_shown_where_it_differs() {
        let line = |middle| format!("{0}{middle}{0}", "é".repeat(500));
        let shown = compare(&line('1'), &line('2')).unwrap();
        assert!(shown.contains("é1é") && shown.contains("é2é") && shown.chars().count() < 300, "{shown}");
    }
}
