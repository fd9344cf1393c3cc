//! Users' text made safe for a terminal.

/// Spells out controls and changes of direction. The spelling is JSON's, so JSON keeps its meaning.
pub fn inert(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        let turns_text = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if turns_text || (c.is_control() && !matches!(c, '\n' | '\t')) {
            safe += &format!("\\u{:04x}", u32::from(c));
        } else {
            safe.push(c);
        }
    }
    safe
}
