//! YAML to JSON. Whatever is accepted comes out as valid JSON. `../experiments` makes a good seed corpus.
#![no_main]

mod parsers;

use parsers::*;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Ok(text) = document::decode(data) else { return };
    let Ok(json) = document::yaml_to_json(&text) else { return };
    if let Err(error) = serde_json::from_str::<serde_json::Value>(&json) {
        panic!("{json} is not JSON: {error}");
    }
});
