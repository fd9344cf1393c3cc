//! Lays out functions and comments.

pub(super) const INDENT: &str = "    ";

pub(super) fn function(signature: &str, body: &[String]) -> String {
    let indented = |line: &String| if line.is_empty() { "\n".into() } else { format!("{INDENT}{line}\n") };
    format!("{signature} {{\n{}}}", body.iter().map(indented).collect::<String>())
}

/// Line comments that no text can escape from.
pub(super) fn comment(text: &str) -> Vec<String> {
    // Separators and direction marks would make an editor show something other than what the compiler reads.
    let is_invisible = |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let line = |line: &str| {
        let line = format!("// {}", line.replace(is_invisible, " "));
        let line = line.trim_end();
        // A final backslash, or the trigraph for one, would pull the next line into the comment.
        if line.ends_with('\\') || line.ends_with("??/") { format!("{line} //") } else { line.to_owned() }
    };
    text.trim().lines().flat_map(|line| line.split('\r')).map(line).collect()
}
