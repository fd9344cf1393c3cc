//! A step as its author wrote it, cut short, for reports to quote.

use crate::document::{Object, Raw, excerpt};

#[derive(Debug, Clone, Default)]
pub struct Quote {
    /// Where the step starts in the submitted text, from 1.
    pub line: Option<u32>,
    fields: Fields,
}

/// Names and values, in the order they were written. Each value is one short line.
#[derive(Debug, Clone, Default)]
pub struct Fields(pub Vec<(String, String)>);

impl Quote {
    pub fn new(step: &Object, line: Option<u32>) -> Self {
        let fields = step.entries().map(|(name, value)| (name.to_owned(), one_line(value)));
        Self { line, fields: Fields(fields.collect()) }
    }

    /// In YAML's flow style.
    pub fn text(&self) -> String {
        let fields: Vec<String> = self.fields.0.iter().map(|(name, value)| format!("{name}: {value}")).collect();
        format!("{{{}}}", fields.join(", "))
    }

    /// All but `op` and `note`, which a report gives by themselves.
    pub fn operands(&self) -> Fields {
        Fields(self.fields.0.iter().filter(|(name, _)| name != "op" && name != "note").cloned().collect())
    }
}

fn one_line(value: Raw) -> String {
    // More than an excerpt has room for, so that a long list is not copied only to be cut.
    const MOST_WORDS: usize = 40;
    excerpt(&value.unquoted().split_whitespace().take(MOST_WORDS).collect::<Vec<_>>().join(" "))
}
