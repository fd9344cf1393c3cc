//! A JSON array, read as a request body is, in every dtype. What is accepted prints and parses back to the same bits,
//! and the fast path for long arrays reads just what the plain one does.
#![no_main]

mod parsers;

use parsers::array::{DType, Scalar, Values};
use parsers::document::{Object, Raw};
use parsers::*;
use strum::VariantArray;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    read_body(data);
    read_body(&[b"{\"data\":[", data, b"]}"].concat());
});

fn read_body(body: &[u8]) {
    let Ok(text) = document::decode(body) else { return };
    let text = document::quote_non_finite(&text);
    let Ok(Some(raw)) = Object::parse(&text).and_then(|mut object| object.take::<Raw>("data")) else { return };
    for dtype in DType::VARIANTS.iter().copied().map(Some).chain([None]) {
        let [fast, plain] =
            [2, usize::MAX].map(|piece_bytes| array::json::parse_in_pieces(raw, dtype, piece_bytes).ok());
        assert_eq!(fast, plain, "{} as {dtype:?}", raw.0);
        let Some((values, shape)) = plain else { continue };
        assert_eq!(values.bytes.len() as u64, shape.len() * values.dtype.size());
        let printed = serde_json::to_string(&values).expect("values print");
        let (again, _) = array::json::parse(Raw(&printed), Some(values.dtype)).expect("what was printed parses");
        assert_eq!(bits(&values), bits(&again), "{printed} as {}", values.dtype);
    }
}

/// `None` for a NaN, whose sign JSON does not carry.
fn bits(values: &Values) -> Vec<Option<u64>> {
    let scalars =
        values.bytes.chunks(values.dtype.size() as usize).map(|bytes| Scalar::from_bytes(values.dtype, bytes));
    scalars.map(|scalar| (!scalar.is_nan()).then_some(scalar.bits)).collect()
}
