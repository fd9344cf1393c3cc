//! The PTX parser, which may refuse any text but must not panic. `../kernels/ptx` makes a good seed corpus.
#![no_main]

#[path = "../../src/ptx/mod.rs"]
#[allow(dead_code, unused_imports, reason = "the decoder, which reads the syntax, is not here")]
mod ptx;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let _ = ptx::parse(text, &[("source.cu", 0)]);
});
