//! A scenario's steps as one line of text each, for quoting beside what the report says of them.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::document::{decode, excerpt, quote_non_finite, yaml_to_json};

#[derive(Default, Deserialize)]
pub struct Steps {
    steps: Vec<Box<RawValue>>,
}

impl Steps {
    /// The server is the judge of a scenario, so what cannot be read here is merely not quoted.
    pub fn read(scenario: &[u8]) -> Self {
        let text = decode(scenario).unwrap_or_default();
        let parse = |json: &str| serde_json::from_str(json).ok();
        parse(&quote_non_finite(&text)).or_else(|| parse(&yaml_to_json(&text).ok()?)).unwrap_or_default()
    }

    /// In YAML's flow style, with long values cut short.
    pub fn text(&self, index: usize) -> Option<String> {
        let fields: HashMap<String, &RawValue> = serde_json::from_str(self.steps.get(index)?.get()).ok()?;
        let mut fields = Vec::from_iter(fields);
        // The values are slices of one text, so their addresses give the order they were written in.
        fields.sort_by_key(|(_, value)| value.get().as_ptr());
        let show = |(name, value): (String, &RawValue)| {
            let value = serde_json::from_str::<String>(value.get()).unwrap_or_else(|_| value.get().to_owned());
            format!("{name}: {}", excerpt(&value.split_whitespace().collect::<Vec<_>>().join(" ")))
        };
        Some(format!("{{{}}}", fields.into_iter().map(show).collect::<Vec<_>>().join(", ")))
    }
}
