//! Reading users' files, up to a limit.

use std::io::{self, Read};
use std::path::Path;

use crate::document;
use crate::toolchain::program::MOST_DATA_BYTES;
use crate::units::Bytes;

/// Above any server's limit, which the server itself reports.
const MOST_BYTES: u64 = 16 << 20;

/// `-` is standard input.
pub fn label(path: &Path) -> String {
    if path == Path::new("-") { "<stdin>".into() } else { path.display().to_string() }
}

/// For code and scenarios. It stops just past their limit, which `decode` then reports.
pub fn read_bytes(path: &Path) -> Result<Vec<u8>, String> {
    read_start(path, MOST_BYTES + 1)
}

/// Byte for byte.
pub fn read_data(path: &Path) -> Result<Vec<u8>, String> {
    let bytes = read_start(path, MOST_DATA_BYTES + 1)?;
    if bytes.len() as u64 > MOST_DATA_BYTES {
        return Err(cannot_read(
            path,
            format!("it is over the limit of {} for a program's data", Bytes(MOST_DATA_BYTES)),
        ));
    }
    Ok(bytes)
}

fn read_start(path: &Path, most_bytes: u64) -> Result<Vec<u8>, String> {
    let read = || {
        let source: Box<dyn Read> =
            if path == Path::new("-") { Box::new(io::stdin()) } else { Box::new(std::fs::File::open(path)?) };
        let mut bytes = Vec::new();
        source.take(most_bytes).read_to_end(&mut bytes).map(|_| bytes)
    };
    read().map_err(|error| cannot_read(path, error))
}

pub fn read(path: &Path) -> Result<String, String> {
    as_code(path, &read_bytes(path)?)
}

pub fn as_code(path: &Path, bytes: &[u8]) -> Result<String, String> {
    decode(bytes).map_err(|why| cannot_read(path, why))
}

pub fn cannot_read(path: &Path, why: impl std::fmt::Display) -> String {
    format!("cannot read {}: {why}", label(path))
}

pub fn decode(bytes: &[u8]) -> Result<String, String> {
    if bytes.len() as u64 > MOST_BYTES {
        return Err(format!("it is over the limit of {MOST_BYTES} bytes"));
    }
    document::decode_source(bytes).map(String::from).map_err(|error| error.to_string())
}
