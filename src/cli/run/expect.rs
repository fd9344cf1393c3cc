//! Holds a program's output against what `--expect` names.

use crate::document;

/// Of a line that differs, this much is shown on each side of the first character that does.
const CONTEXT_CHARS: usize = 60;

/// Says where they first differ. Text may differ in its kind of line break, and in blank space at the end of a line or
/// of the whole. Binary data may not differ at all.
pub fn first_difference(expected: &[u8], printed: &[u8]) -> Option<String> {
    if expected == printed {
        return None;
    }
    // An editor may have saved it with a byte-order mark, or as UTF-16.
    let expected_text = document::decode(expected).map_or_else(|_| spelled_out(expected), String::from);
    if is_binary(expected_text.as_bytes()) {
        let at = expected.iter().zip(printed).take_while(|(a, b)| a == b).count();
        let show = |bytes: &[u8]| bytes.get(at).map_or("no more output".into(), |byte| format!("{byte:#04x}"));
        return Some(format!(
            "the output differs at offset {at}: expected {}, but found {}",
            show(expected),
            show(printed)
        ));
    }
    let printed_text = spelled_out(printed);
    let (mut expected, mut printed) = (lines(&expected_text), lines(&printed_text));
    let pairs = std::iter::repeat_with(|| (expected.next(), printed.next())).take_while(|pair| *pair != (None, None));
    let (number, (expected, printed)) = (1..).zip(pairs).find(|(_, (expected, printed))| expected != printed)?;
    let [ours, theirs] = [expected, printed].map(|line| line.unwrap_or_default().chars());
    let column = ours.zip(theirs).take_while(|(a, b)| a == b).count();
    let [expected, printed] = [expected, printed].map(|line| excerpt(line, column));
    Some(format!("line {number} of the output differs: expected {expected}, but found {printed}"))
}

/// Whether it has a control character that no text for a terminal has.
pub fn is_binary(bytes: &[u8]) -> bool {
    bytes.iter().any(|byte| matches!(byte, 0..=6 | 0x0e..=0x1a | 0x1c..=0x1f))
}

/// Bytes that are not UTF-8 stay apart, where one replacement character would make them all alike.
fn spelled_out(bytes: &[u8]) -> String {
    bytes.utf8_chunks().map(|chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii())).collect()
}

fn lines(text: &str) -> impl Iterator<Item = &str> {
    let text = text.trim_end();
    document::lines(text).filter(|_| !text.is_empty()).map(str::trim_end)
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
        let words = first_difference(expected.as_bytes(), printed.as_bytes())?;
        Some(words["line ".len()..].replace(" of the output differs: expected", ":").replace(", but found", " /"))
    }

    #[test]
    fn no_byte_of_data_is_forgiven() {
        let difference = first_difference(b"P5\n\0\r\n", b"P5\n\0\n").unwrap();
        assert_eq!(difference, "the output differs at offset 4: expected 0x0d, but found 0x0a");
        assert!(first_difference(b"\x01 ", b"\x01").unwrap().ends_with("but found no more output"));
        assert!(first_difference(b"caf\xe9", b"caf\xe8").unwrap().ends_with(r#"but found "caf\xe8""#));
        assert_eq!(first_difference(b"caf\xe9\r\n", b"caf\xe9"), None);
        assert_eq!(first_difference(b"\xff\xfea\0\r\0\n\0", b"a\n"), None);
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
