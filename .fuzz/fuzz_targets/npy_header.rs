//! A `.npy` header. What is accepted has a size that fits, and is written and read back unchanged.
#![no_main]

mod parsers;

use parsers::array::{DType, npy};
use parsers::*;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    read(data);
    // The same bytes as a header's text, and as its shape, which blind mutation would seldom reach.
    read(&framed(data));
    read(&framed(&[b"{'descr': '<f4', 'fortran_order': True, 'shape': (", data, b"), }\n"].concat()));
    read(&framed(&[b"{'descr': '", data, b"', 'fortran_order': False, 'shape': (2, 3), }\n"].concat()));
});

fn framed(text: &[u8]) -> Vec<u8> {
    [npy::MAGIC, &[2, 0], &(text.len() as u32).to_le_bytes(), text].concat()
}

fn read(file: &[u8]) {
    let Ok(layout) = npy::parse_header(file, Some(DType::Bf16)) else { return };
    assert!(i64::try_from(layout.bytes()).is_ok());
    assert_eq!(layout.shape.column_major_axes().len(), layout.shape.dimensions().len());
    let written = npy::header(layout.dtype, &layout.shape);
    assert_eq!(written.len() % 64, 0);
    assert_eq!(npy::header_range(&written).expect("it has a preamble").end, written.len());
    let again = npy::parse_header(&written, Some(layout.dtype)).expect("what was written parses");
    assert_eq!(again, npy::Layout::native(layout.dtype, layout.shape));
}
