//! What is asked for: a suite, the options that it declares with their defaults and limits, and a value for each. A
//! user's options are held to those limits before anything is allocated.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Number;
use utoipa::ToSchema;

use crate::document::{self, Raw};

#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    utoipa::ToSchema,
    strum::Display,
    strum::EnumString,
    strum::VariantArray,
    strum::VariantNames,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Suite {
    Stream,
    Transfer,
    Latency,
    Access,
    Managed,
    Alloc,
    Strategy,
    Memtest,
    Check,
}

impl Suite {
    pub fn named(name: &str) -> std::result::Result<Self, String> {
        name.parse()
            .map_err(|_| crate::document::unknown_name("benchmark", name, <Self as strum::VariantNames>::VARIANTS))
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Request {
    pub suite: Suite,
    pub settings: Settings,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Knob {
    Bytes,
    Len,
    Rounds,
    Seconds,
    Reuse,
    Fraction,
    PlantedErrors,
}

/// One option of one suite.
#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct Setting {
    pub name: Knob,
    pub about: &'static str,
    #[schema(value_type = f64)]
    pub default: Number,
    #[schema(value_type = f64)]
    pub min: Number,
    #[schema(value_type = f64)]
    pub max: Number,
}

/// A value for every option of a suite.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Settings(pub(super) BTreeMap<Knob, Number>);

impl Knob {
    /// A whole-number option. The default is brought within the limits.
    pub(super) fn count(self, about: &'static str, default: u64, [min, max]: [u64; 2]) -> Setting {
        Setting { name: self, about, default: default.clamp(min, max).into(), min: min.into(), max: max.into() }
    }

    pub(super) fn real(self, about: &'static str, default: f64, [min, max]: [f64; 2]) -> Setting {
        Setting { name: self, about, default: real(default), min: real(min), max: real(max) }
    }
}

impl Settings {
    pub(super) fn count(&self, knob: Knob) -> u64 {
        self.0[&knob].as_u64().expect("this option is a whole number")
    }

    pub(super) fn real(&self, knob: Knob) -> f64 {
        self.0[&knob].as_f64().unwrap_or_default()
    }
}

pub(super) fn real(value: f64) -> Number {
    Number::from_f64(value).expect("the reader refuses what is not finite")
}

/// The greatest power of two that is at most `bytes`.
pub(super) fn power_of_two_within(bytes: u64) -> u64 {
    1 << bytes.max(1).ilog2()
}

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
