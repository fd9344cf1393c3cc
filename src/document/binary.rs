//! Bytes in JSON, as base64.

use base64::display::Base64Display;
use base64::engine::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_PAD_INDIFFERENT};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// Bytes that are a base64 string in JSON. They are encoded as they are written out, so they are not copied first.
#[derive(Debug, Clone, PartialEq)]
pub struct Base64<T = Vec<u8>>(pub T);

/// Line breaks are skipped, since the `base64` command puts them in.
pub fn decode_base64(text: &str) -> Result<Vec<u8>, String> {
    let decoded = match memchr::memchr2(b'\n', b'\r', text.as_bytes()) {
        None => STANDARD_PAD_INDIFFERENT.decode(text),
        Some(_) => STANDARD_PAD_INDIFFERENT.decode(text.replace(['\n', '\r'], "")),
    };
    decoded.map_err(|error| format!("it is not base64: {error}"))
}

impl<T: AsRef<[u8]>> Serialize for Base64<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&Base64Display::new(self.0.as_ref(), &STANDARD))
    }
}

impl<'de> Deserialize<'de> for Base64 {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        decode_base64(&String::deserialize(deserializer)?).map(Self).map_err(de::Error::custom)
    }
}
