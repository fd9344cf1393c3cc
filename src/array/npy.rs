//! The header of NumPy's `.npy` format, versions 1 to 3. The data after it is streamed elsewhere.
//!
//! It is parsed here and not by a crate because a general Python-literal parser recurses on what strangers send.

use strum::VariantArray;

use super::{DType, Shape};
use crate::document::{Error, excerpt};

pub const MAGIC: &[u8] = b"\x93NUMPY";
/// Enough of a file to find its header's length.
pub const PREAMBLE_BYTES: usize = 12;
const MAX_HEADER_BYTES: usize = 1 << 16;
/// What may come before the data. The preamble and the three keys, with no values, take the least.
pub const HEADER_BYTES: std::ops::RangeInclusive<u64> = 42..=(PREAMBLE_BYTES + MAX_HEADER_BYTES) as u64;

/// How a stream of bytes is to be understood.
#[derive(Debug, Clone, PartialEq)]
pub struct Layout {
    pub dtype: DType,
    pub shape: Shape,
    pub big_endian: bool,
    pub column_major: bool,
}

impl Layout {
    pub fn native(dtype: DType, shape: Shape) -> Self {
        Self { dtype, shape, big_endian: false, column_major: false }
    }

    pub fn bytes(&self) -> u64 {
        self.shape.len() * self.dtype.size()
    }
}

/// Where the header's text starts and ends. The data starts at its end.
pub fn header_range(start: &[u8]) -> Result<std::ops::Range<usize>, Error> {
    if start.starts_with(b"PK") {
        return Err(unreadable("it is a .npz archive; send one array, written by numpy.save"));
    }
    let (from, len) = match *start.strip_prefix(MAGIC).ok_or_else(|| unreadable("it does not start with \\x93NUMPY"))? {
        [1, _, a, b, ..] => (10, u16::from_le_bytes([a, b]).into()),
        [2 | 3, _, a, b, c, d, ..] => (12, u32::from_le_bytes([a, b, c, d]) as usize),
        [major @ (0 | 4..), minor, ..] => {
            return Err(unreadable(&format!("its version is {major}.{minor}, not 1 to 3")));
        }
        _ => return Err(cut_short("its header")),
    };
    if len > MAX_HEADER_BYTES {
        return Err(unreadable(&format!("its header has {len} bytes, and the limit is {MAX_HEADER_BYTES}")));
    }
    Ok(from..from + len)
}

/// Parses the header at the start of `file`. `expected` settles `V2`, which is how bfloat16 is saved.
pub fn parse_header(file: &[u8], expected: Option<DType>) -> Result<Layout, Error> {
    let header = file.get(header_range(file)?).ok_or_else(|| cut_short("its header"))?;
    let header = String::from_utf8_lossy(header).replace('"', "'");
    let value_of = |key: &str| {
        let value = header.split_once(&format!("'{key}'")).and_then(|(_, rest)| rest.trim_start().strip_prefix(':'));
        value.map(str::trim_start).ok_or_else(|| unreadable(&format!("its header has no '{key}'")))
    };
    let (dtype, big_endian) = parse_descr(value_of("descr")?, expected)?;
    let column_major = match value_of("fortran_order")? {
        value if value.starts_with("True") => true,
        value if value.starts_with("False") => false,
        _ => return Err(unreadable("its 'fortran_order' is neither True nor False")),
    };
    let dimensions =
        parse_tuple(value_of("shape")?).ok_or_else(|| unreadable("its 'shape' is not a tuple of sizes"))?;
    // The header is padded with spaces up to a final newline, so one that ends otherwise has lost bytes.
    if !header.trim_end_matches([' ', '\n']).ends_with('}') {
        return Err(cut_short("its header"));
    }
    let has_two_axes = dimensions.iter().filter(|&&extent| extent > 1).count() > 1;
    let shape = Shape::new(dimensions, dtype).map_err(|error| Error::invalid("shape", error))?;
    Ok(Layout { dtype, shape, big_endian, column_major: column_major && has_two_axes })
}

pub fn header(dtype: DType, shape: &Shape) -> Vec<u8> {
    let order = if dtype.size() == 1 { '|' } else { '<' };
    let extents: String = shape.dimensions().iter().map(|extent| format!("{extent}, ")).collect();
    let text = format!("{{'descr': '{order}{}', 'fortran_order': False, 'shape': ({extents}), }}", type_code(dtype));
    let len = (10 + text.len() + 1).next_multiple_of(64) - 10;
    [MAGIC, &[1, 0], &(len as u16).to_le_bytes(), format!("{text:<0$}\n", len - 1).as_bytes()].concat()
}

pub fn cut_short(part: &str) -> Error {
    unreadable(&format!(
        "{part} is cut short; with curl, use --data-binary @file, since -d drops line ends and NUL bytes"
    ))
}

fn type_code(dtype: DType) -> String {
    if dtype == DType::Bf16 { "V2".into() } else { format!("{}{}", &dtype.to_string()[..1], dtype.size()) }
}

fn parse_descr(value: &str, expected: Option<DType>) -> Result<(DType, bool), Error> {
    let refuse = |reason: &str| Error::invalid("descr", reason);
    let Some((descr, _)) = value.strip_prefix('\'').and_then(|rest| rest.split_once('\'')) else {
        return Err(refuse("structured dtypes are not supported; save one field, as in array['x']"));
    };
    let code = descr.strip_prefix(['<', '>', '|', '=']).unwrap_or(descr);
    match DType::VARIANTS.iter().copied().find(|&dtype| type_code(dtype) == code) {
        Some(DType::Bf16) if expected != Some(DType::Bf16) => {
            Err(refuse("V2 is two bytes of no stated type; if they are bfloat16, add ?dtype=bf16"))
        }
        Some(dtype) => Ok((dtype, descr.starts_with('>'))),
        None if code.starts_with('O') => {
            Err(refuse("object arrays hold pickles, not numbers; use astype(float) first"))
        }
        None if code == "b1" => Err(refuse("bool is not supported; use astype('uint8') first")),
        None => Err(refuse(&format!("`{}` is not an integer or float type of up to 8 bytes", excerpt(descr)))),
    }
}

fn parse_tuple(value: &str) -> Option<Vec<u64>> {
    let (items, _) = value.strip_prefix('(')?.split_once(')')?;
    // Python 2 wrote long integers as `3L`.
    items.trim().split_terminator(',').map(|item| item.trim().trim_end_matches('L').parse().ok()).collect()
}

fn unreadable(reason: &str) -> Error {
    Error::unreadable(format!("not a readable .npy file: {reason}"))
}
