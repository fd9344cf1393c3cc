//! The names of the suites.

use serde::{Deserialize, Serialize};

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
