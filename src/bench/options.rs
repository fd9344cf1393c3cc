//! The options that a user gives, held to their suite's limits before anything is allocated.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer};
use serde_json::Number;
use utoipa::ToSchema;

use super::settings::real;
use super::{Knob, Request, Setting, Settings, Suite};
use crate::document::{self, Raw};

/// Each suite takes some of these. `GET /benchmarks` says which, with their defaults and limits.
#[derive(Debug, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = BenchmarkOptions)]
pub struct Options {
    /// A number, or a size such as `64MiB`.
    #[schema(value_type = Option<crate::array::Literal>)]
    bytes: Option<Size>,
    len: Option<u64>,
    rounds: Option<u64>,
    seconds: Option<f64>,
    reuse: Option<u64>,
    fraction: Option<f64>,
    planted_errors: Option<u64>,
}

#[derive(Debug)]
struct Size(u64);

impl Options {
    /// `room` is the memory that the defaults should fit well inside.
    pub fn resolve(self, suite: Suite, room: u64) -> Result<Request, document::Error> {
        let known = (suite.definition().settings)(room);
        let mut values: BTreeMap<Knob, Number> =
            known.iter().map(|setting| (setting.name, setting.default.clone())).collect();
        let given = [
            (Knob::Bytes, self.bytes.map(|size| size.0.into())),
            (Knob::Len, self.len.map(Number::from)),
            (Knob::Rounds, self.rounds.map(Number::from)),
            (Knob::Seconds, self.seconds.map(real)),
            (Knob::Reuse, self.reuse.map(Number::from)),
            (Knob::Fraction, self.fraction.map(real)),
            (Knob::PlantedErrors, self.planted_errors.map(Number::from)),
        ];
        for (knob, value) in given.into_iter().filter_map(|(knob, value)| Some((knob, value?))) {
            let refuse = |reason| Err(document::Error::invalid(knob.to_string(), reason));
            let Some(Setting { min, max, .. }) = known.iter().find(|setting| setting.name == knob) else {
                let names: Vec<String> = known.iter().map(|setting| setting.name.to_string()).collect();
                return refuse(format!(
                    "`{suite}` has no such option; it has {}",
                    if names.is_empty() { "none".into() } else { names.join(", ") }
                ));
            };
            if !(min.as_f64()..=max.as_f64()).contains(&value.as_f64()) {
                return refuse(format!("{value} is outside the limits of {min} to {max}"));
            }
            values.insert(knob, value);
        }
        Ok(Request { suite, settings: Settings(values) })
    }
}

impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let raw = Raw::deserialize(deserializer)?;
        let bytes = raw.read().or_else(|_| crate::units::parse_size(&raw.unquoted()));
        bytes.map(Self).map_err(|_| serde::de::Error::custom(raw.expected("a size such as 1048576 or \"64MiB\"")))
    }
}
