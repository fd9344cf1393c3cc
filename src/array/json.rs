//! JSON arrays, flat or nested, parsed straight into a dtype with no tree of values.

use std::fmt::{Display, Write};

use super::{DType, Element, Shape, ValueError, Values, with_element};
use crate::document::{Error, Raw};
use crate::{decimal, parallel};

/// Reads `array` as `dtype`. With none it is `i64` when every value is written as an integer, else `f64`.
pub fn parse(array: Raw, dtype: Option<DType>) -> Result<(Values, Shape), Error> {
    parse_in_pieces(array, dtype, 256 << 10)
}

/// The size of a piece changes only how the work is shared out. Tests and the fuzzer hold it to that.
pub fn parse_in_pieces(array: Raw, dtype: Option<DType>, piece_bytes: usize) -> Result<(Values, Shape), Error> {
    let dtype = dtype.unwrap_or_else(|| natural_dtype(array.0));
    let (bytes, dimensions) = match parse_long_flat(array.0, dtype, piece_bytes) {
        Some(parsed) => parsed,
        None => parse_nested(array.0, dtype)?,
    };
    let shape = Shape::new(dimensions, dtype).map_err(|error| Error::invalid("", error))?;
    Ok((Values { dtype, bytes }, shape))
}

/// What `parse` allocates for `array`, without parsing it.
pub fn most_bytes(array: Raw, dtype: Option<DType>) -> u64 {
    most_values(array.0) as u64 * dtype.unwrap_or(DType::F64).size()
}

fn most_values(text: &str) -> usize {
    memchr::memchr_iter(b',', text.as_bytes()).count() + 1
}

fn natural_dtype(text: &str) -> DType {
    let mut numbers = text.split(['[', ']', ',']).map(str::trim).filter(|token| !token.is_empty()).peekable();
    let any = numbers.peek().is_some();
    let is_integer = |token| {
        decimal::is_written_as_integer(bare(token))
            || decimal::is_written_as_integer(Raw(token).unquoted().trim_ascii())
    };
    if any && numbers.all(is_integer) { DType::I64 } else { DType::F64 }
}

/// Quicker than `Raw::unquoted`, since it leaves escapes in. A token with one then reads as no number.
fn bare(token: &str) -> &str {
    let token = token.trim_ascii();
    token.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).map_or(token, str::trim_ascii)
}

/// The common large case, on every core. It declines anything irregular, which `parse_nested` then reads or explains.
fn parse_long_flat(text: &str, dtype: DType, piece_bytes: usize) -> Option<(Vec<u8>, Vec<u64>)> {
    let mut rest = text.strip_prefix('[')?.strip_suffix(']').filter(|inner| inner.len() > piece_bytes)?;
    let mut pieces = Vec::new();
    while let Some(comma) = rest.as_bytes().get(piece_bytes..).and_then(|tail| memchr::memchr(b',', tail)) {
        pieces.push(&rest[..piece_bytes + comma]);
        rest = &rest[piece_bytes + comma + 1..];
    }
    pieces.push(rest);
    // Each piece is parsed into its place, so that the values are never held twice.
    let mut bytes = vec![0; most_bytes(Raw(text), Some(dtype)) as usize];
    let mut room = bytes.as_mut_slice();
    let places =
        pieces.into_iter().map(|piece| (piece, room.split_off_mut(..most_values(piece) * dtype.size() as usize)));
    let parse_piece = with_element!(dtype, T => parse_numbers::<T>);
    parallel::map(places, |(piece, place)| parse_piece(piece, place?)).into_iter().collect::<Option<()>>()?;
    let len = bytes.len() / dtype.size() as usize;
    Some((bytes, vec![len as u64]))
}

fn parse_numbers<T: Element>(list: &str, place: &mut [u8]) -> Option<()> {
    for (token, element) in list.split(',').zip(place.chunks_exact_mut(size_of::<T>())) {
        element.copy_from_slice(bytemuck::bytes_of(&T::parse(bare(token)).ok()?));
    }
    Some(())
}

fn push_number<T: Element>(number: &str, bytes: &mut Vec<u8>) -> Result<(), ValueError> {
    bytes.extend_from_slice(bytemuck::bytes_of(&T::parse(number)?));
    Ok(())
}

/// The brackets and quotes of `text` are known to balance.
fn parse_nested(text: &str, dtype: DType) -> Result<(Vec<u8>, Vec<u64>), Error> {
    let push = with_element!(dtype, T => push_number::<T>);
    let mut nesting = Nesting::default();
    let mut bytes = Vec::with_capacity(most_bytes(Raw(text), Some(dtype)) as usize);
    let (mut rest, mut last) = (text, b'[');
    while let Some(first) = rest.bytes().next() {
        let mut token_len = 1;
        if matches!((last, first), (b'[' | b',', b',') | (b',', b']')) {
            return Err(Error::unreadable("not valid JSON: an array has a comma with no value beside it"));
        }
        last = if first.is_ascii_whitespace() { last } else { first };
        match first {
            b'[' => nesting.open()?,
            b']' => nesting.close()?,
            b',' | b' ' | b'\t' | b'\r' | b'\n' | b'\x0c' => {}
            b'{' => return Err(nesting.error("expected a number, but got an object")),
            _ => {
                token_len = match first {
                    b'"' => rest[1..].find('"').map(|end| end + 2),
                    _ => rest.bytes().position(|byte| matches!(byte, b',' | b']')),
                }
                .unwrap_or(rest.len());
                match Raw(rest[..token_len].trim_ascii()).unquoted().trim_ascii() {
                    "null" => return Err(nesting.error("null is not a number; write \"NaN\" for a missing float")),
                    number => push(number, &mut bytes).map_err(|error| nesting.error(error))?,
                }
                nesting.number()?;
            }
        }
        rest = &rest[token_len..];
    }
    Ok((bytes, nesting.extents.into_iter().flatten().collect()))
}

/// Follows the brackets, and holds every row to the length and depth of the first.
#[derive(Default)]
struct Nesting {
    /// The index reached in each open list.
    position: Vec<u64>,
    /// The length of the lists at each depth, once one has closed.
    extents: Vec<Option<u64>>,
    seen_number: bool,
}

impl Nesting {
    fn open(&mut self) -> Result<(), Error> {
        if self.position.len() == self.extents.len() {
            if self.seen_number {
                return Err(self.error("the array is ragged: a list stands where earlier rows have a number"));
            }
            if self.extents.len() == Shape::MAX_DIMENSIONS {
                let reason = format!("the nesting is over the limit of {} dimensions", Shape::MAX_DIMENSIONS);
                return Err(Error::invalid("", reason));
            }
            self.extents.push(None);
        }
        self.position.push(0);
        Ok(())
    }

    fn close(&mut self) -> Result<(), Error> {
        let Some(len) = self.position.pop() else { return Err(self.error("a bracket closes nothing")) };
        let expected = *self.extents[self.position.len()].get_or_insert(len);
        if len != expected {
            return Err(
                self.error(format!("the array is ragged: this row has {len} items and the first has {expected}"))
            );
        }
        self.advance();
        Ok(())
    }

    fn number(&mut self) -> Result<(), Error> {
        if self.position.len() != self.extents.len() {
            return Err(self.error("the array is ragged: a number stands where earlier rows have a list"));
        }
        self.seen_number = true;
        self.advance();
        Ok(())
    }

    fn advance(&mut self) {
        if let Some(index) = self.position.last_mut() {
            *index += 1;
        }
    }

    fn error(&self, reason: impl Display) -> Error {
        let mut path = String::new();
        for index in &self.position {
            let _ = write!(path, "[{index}]");
        }
        Error::invalid(path, reason)
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::seq::IndexedRandom;
    use rand::{RngExt, SeedableRng};
    use strum::VariantArray;

    use super::*;

    #[test]
    fn the_fast_path_reads_what_the_plain_one_does() {
        let parts = [
            "1", "7", "00", "+", "-", ".", "e", "inf", "NaN", "\"", "\"2\"", " ", "\n", "\u{c}", "\u{a0}", "\\u0031",
            "[]", "null",
        ];
        let (mut random, mut accepted) = (StdRng::seed_from_u64(1), 0);
        for _ in 0..20_000 {
            let mut token =
                || String::from_iter((0..random.random_range(1..3)).map(|_| *parts.choose(&mut random).unwrap()));
            let text = format!("[{},{}]", token(), token());
            let dtype = DType::VARIANTS.choose(&mut random).copied();
            let [fast, plain] = [1, usize::MAX].map(|piece_bytes| parse_in_pieces(Raw(&text), dtype, piece_bytes).ok());
            assert_eq!(fast, plain, "{text}");
            accepted += usize::from(plain.is_some());
        }
        assert!(accepted > 500, "{accepted}");
    }
}
