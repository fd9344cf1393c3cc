//! Reading users' files: bounded, and in whatever encoding an editor chose.

use std::io::{self, Read};
use std::path::Path;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

/// Above any server's limit, which the server itself reports.
const MOST_BYTES: u64 = 16 << 20;

/// `-` is standard input.
pub fn label(path: &Path) -> String {
    if path == Path::new("-") { "<stdin>".into() } else { path.display().to_string() }
}

pub fn read_bytes(path: &Path) -> Result<Vec<u8>, String> {
    let read = || {
        let source: Box<dyn Read> =
            if path == Path::new("-") { Box::new(io::stdin()) } else { Box::new(std::fs::File::open(path)?) };
        let mut bytes = Vec::new();
        source.take(MOST_BYTES + 1).read_to_end(&mut bytes).map(|_| bytes)
    };
    read().map_err(|error| cannot_read(path, error))
}

pub fn read(path: &Path) -> Result<String, String> {
    decode(&read_bytes(path)?).map_err(|why| cannot_read(path, why))
}

pub fn cannot_read(path: &Path, why: impl std::fmt::Display) -> String {
    format!("cannot read {}: {why}", label(path))
}

pub fn decode(bytes: &[u8]) -> Result<String, String> {
    if bytes.len() as u64 > MOST_BYTES {
        return Err(format!("it is over the limit of {MOST_BYTES} bytes"));
    }
    // A byte-order mark overrides the guess.
    let (text, ..) = guess_encoding(bytes).decode(bytes);
    if text.contains('\0') {
        return Err("it is binary, and only text can be sent".into());
    }
    Ok(text.into_owned())
}

fn guess_encoding(bytes: &[u8]) -> &'static Encoding {
    let is_plain = |byte: u8| byte.is_ascii_graphic() || byte.is_ascii_whitespace();
    match *bytes {
        [a, 0, b, 0, ..] if is_plain(a) && is_plain(b) => UTF_16LE,
        [0, a, 0, b, ..] if is_plain(a) && is_plain(b) => UTF_16BE,
        _ if std::str::from_utf8(bytes).is_ok() => UTF_8,
        // It includes Latin-1.
        _ => WINDOWS_1252,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_editors_save_is_read_and_binary_data_is_refused() {
        let wide = |text: &str, order: fn(u16) -> [u8; 2]| Vec::from_iter(text.encode_utf16().flat_map(order));
        for bytes in [
            "// é".into(),
            "\u{feff}// é".into(),
            b"// \xe9".to_vec(),
            wide("\u{feff}// é", u16::to_le_bytes),
            wide("\u{feff}// é", u16::to_be_bytes),
            wide("// é", u16::to_le_bytes),
            wide("// é", u16::to_be_bytes),
        ] {
            assert_eq!(decode(&bytes).unwrap(), "// é", "{bytes:?}");
        }
        assert!(decode(b"\x7fELF\x02\x01\x01\0").unwrap_err().contains("binary"));
    }
}
