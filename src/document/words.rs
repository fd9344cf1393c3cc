//! How a message quotes a user's text.

/// Says that `given` is none of `known`, and which of them it most resembles.
pub fn unknown_name<S: AsRef<str>>(what: &str, given: &str, known: &[S]) -> String {
    const MOST_LISTED: usize = 24;
    let given = excerpt(given);
    let lower = given.to_lowercase();
    let likeness = |name: &&str| strsim::jaro_winkler(&lower, &name.to_lowercase());
    let names = || known.iter().map(AsRef::as_ref);
    let Some(nearest) = names().rev().max_by(|a, b| likeness(a).total_cmp(&likeness(b))) else {
        return format!("unknown {what} `{given}`; there is none to choose from here");
    };
    let mut message = format!("unknown {what} `{given}`; the nearest is `{nearest}`");
    if (2..=MOST_LISTED).contains(&known.len()) {
        message += &format!(" (known: {})", names().collect::<Vec<_>>().join(", "));
    }
    message
}

/// The start of a user's text, short enough to quote in a message.
pub fn excerpt(text: &str) -> String {
    cut_short(text, 64)
}

pub fn cut_short(text: &str, most_chars: usize) -> String {
    match text.char_indices().nth(most_chars) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}
