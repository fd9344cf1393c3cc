//! Encodings: from bytes, as editors and shells save them, to source text or to strict JSON; lines as editors and YAML
//! count them, each ended by LF, CRLF or a lone CR; and bytes in JSON, as base64.

use std::borrow::Cow;

use base64::display::Base64Display;
use base64::engine::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_PAD_INDIFFERENT};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::Error;

/// Decodes UTF-8, or the encoding that a byte-order mark names (PowerShell writes UTF-16).
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, Error> {
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) if !text.starts_with('\0') && !text.get(1..).is_some_and(|rest| rest.starts_with('\0')) => {
            Ok(text)
        }
        _ => Err(Error::unreadable(
            "the text is neither UTF-8 nor UTF-16 with a byte-order mark; save it as UTF-8. An array in a .npy file or raw bytes needs the type application/octet-stream",
        )),
    }
}

/// As `decode`, but a byte that is not UTF-8 becomes U+FFFD: a compiler never minds a comment in an old code page.
pub fn decode_source(bytes: &[u8]) -> Result<Cow<'_, str>, Error> {
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    if text.contains('\0') {
        return Err(Error::unreadable(
            "it holds NUL bytes, so it is not source text, but binary or UTF-16 with no byte-order mark; send UTF-8",
        ));
    }
    Ok(text)
}

/// What `decode` and `quote_non_finite` may allocate between them. They copy nothing of plain numbers.
pub fn most_copied_bytes(json: &[u8]) -> usize {
    if json.is_ascii() && memchr::memchr2(b'N', b'I', json).is_none() { 0 } else { 3 * json.len() }
}

/// Puts quotes around the bare `NaN`, `Infinity` and `-Infinity` that Python writes.
pub fn quote_non_finite(json: &str) -> Cow<'_, str> {
    if memchr::memchr2(b'N', b'I', json.as_bytes()).is_none() {
        return Cow::Borrowed(json);
    }
    let bytes = json.as_bytes();
    let mut quoted = String::new();
    let (mut copied, mut at, mut in_string) = (0, 0, false);
    while at < bytes.len() {
        match bytes[at] {
            b'"' => in_string = !in_string,
            b'\\' if in_string => at += 1,
            b'N' | b'I' | b'-' if !in_string => {
                let words = ["NaN", "Infinity", "-Infinity"];
                if let Some(word) = words.iter().find(|word| json[at..].starts_with(*word)) {
                    quoted.extend([&json[copied..at], "\"", word, "\""]);
                    copied = at + word.len();
                    at = copied - 1;
                }
            }
            _ => {}
        }
        at += 1;
    }
    if copied == 0 { Cow::Borrowed(json) } else { Cow::Owned(quoted + &json[copied..]) }
}

/// Finds the lines of parts of one text, in one pass over it.
pub struct LineFinder<'a> {
    /// From the start of the last part asked about.
    rest: &'a str,
    line: u32,
}

impl<'a> LineFinder<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { rest: text, line: 1 }
    }

    /// The line on which `part` starts. It must be a slice of the text, and no earlier than the last one.
    pub fn line_of(&mut self, part: &str) -> u32 {
        let (passed, rest) = self.rest.split_at(part.as_ptr().addr() - self.rest.as_ptr().addr());
        self.line += lines(passed).count() as u32 - 1;
        self.rest = rest;
        self.line
    }
}

/// Unlike `str::lines`, it gives the empty line after a last break.
pub fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.split("\r\n").flat_map(|piece| piece.split(['\n', '\r']))
}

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

#[cfg(test)]
mod tests {

    use super::*;

    #[test]
    fn source_is_read_as_editors_save_it_and_binary_data_is_refused() {
        let wide = |order: fn(u16) -> [u8; 2]| Vec::from_iter("\u{feff}// é".encode_utf16().flat_map(order));
        for bytes in ["// é".into(), "\u{feff}// é".into(), wide(u16::to_le_bytes), wide(u16::to_be_bytes)] {
            assert_eq!(decode_source(&bytes).unwrap(), "// é", "{bytes:?}");
        }
        assert_eq!(decode_source(b"// \xe9\nint a;").unwrap(), "// \u{fffd}\nint a;");
        assert!(decode_source(b"\x7fELF\x02\x01\x01\0").unwrap_err().to_string().contains("binary"));
    }

    #[test]
    fn quotes_bare_words_and_leaves_strings_alone() {
        let text = r#"{"NaN \" NaN":[NaN,-Infinity,-1,Infinity]}"#;
        assert_eq!(quote_non_finite(text), r#"{"NaN \" NaN":["NaN","-Infinity",-1,"Infinity"]}"#);
    }
}
