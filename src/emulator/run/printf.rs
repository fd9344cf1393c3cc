//! Device `printf`, which the host's C library formats on a GPU too.
#![expect(unsafe_code, reason = "calls snprintf")]

use std::ffi::{CString, c_char, c_int};

/// The most of a width, and of a precision.
const MAX_WIDTH: i64 = 4096;

/// Where the arguments are packed, each aligned to its size.
pub trait Arguments {
    /// `None` if that cannot be read.
    fn next(&mut self, bytes: usize) -> Option<u64>;
    fn string(&mut self, address: u64) -> Option<Vec<u8>>;
}

/// Gives the text, as far as the arguments could be read, and the number of conversions.
pub fn format(mut format: &[u8], arguments: &mut impl Arguments) -> (Vec<u8>, u64) {
    let (mut text, mut conversions) = (Vec::new(), 0);
    while let Some(percent) = format.iter().position(|&byte| byte == b'%') {
        text.extend(&format[..percent]);
        format = &format[percent + 1..];
        if let [b'%', rest @ ..] = format {
            text.push(b'%');
            format = rest;
            continue;
        }
        let Some(converted) = convert(&mut format, arguments) else { return (text, conversions) };
        text.extend(converted);
        conversions += 1;
    }
    text.extend(format);
    (text, conversions)
}

/// Takes one conversion from just after its `%`.
fn convert(format: &mut &[u8], arguments: &mut impl Arguments) -> Option<Vec<u8>> {
    let mut spec = format!("%{}", take(format, b"-+ #0").escape_ascii());
    spec.extend(number(format, arguments)?.map(|width| width.to_string()));
    if !take(format, b".").is_empty() {
        spec.extend(Some(number(format, arguments)?.unwrap_or(0)).filter(|it| *it >= 0).map(|it| format!(".{it}")));
    }
    let length = take(format, b"hlzjtL");
    let (&letter, rest) = format.split_first()?;
    *format = rest;
    let is_long = length.iter().any(|modifier| b"lzjt".contains(modifier));
    let with = |length: &str| CString::new(format!("{spec}{length}{}", char::from(letter))).ok();
    let mut buffer = vec![0_u8; 2 * MAX_WIDTH as usize + 512];
    let (to, room) = (buffer.as_mut_ptr().cast::<c_char>(), buffer.len());
    // SAFETY: each format is one conversion that was put together here, and gets one argument of the type it names.
    let written = unsafe {
        match letter {
            b'd' | b'i' | b'u' | b'o' | b'x' | b'X' if is_long => {
                libc::snprintf(to, room, with("ll")?.as_ptr(), arguments.next(8)?)
            }
            b'd' | b'i' | b'u' | b'o' | b'x' | b'X' | b'c' => {
                let length = if length.starts_with(b"h") && letter != b'c' { &"hh"[..length.len().min(2)] } else { "" };
                libc::snprintf(to, room, with(length)?.as_ptr(), arguments.next(4)? as c_int)
            }
            b'f' | b'F' | b'e' | b'E' | b'g' | b'G' | b'a' | b'A' => {
                libc::snprintf(to, room, with("")?.as_ptr(), f64::from_bits(arguments.next(8)?))
            }
            b'p' => libc::snprintf(to, room, with("")?.as_ptr(), arguments.next(8)? as usize),
            b's' => {
                let address = arguments.next(8)?;
                let string =
                    CString::new(if address == 0 { b"(null)".to_vec() } else { arguments.string(address)? }).ok()?;
                libc::snprintf(to, room, with("")?.as_ptr(), string.as_ptr())
            }
            _ => return Some([spec.as_bytes(), length, &[letter]].concat()),
        }
    };
    buffer.truncate(usize::try_from(written).ok()?.min(room - 1));
    Some(buffer)
}

fn take<'f>(format: &mut &'f [u8], allowed: &[u8]) -> &'f [u8] {
    let (taken, rest) = format.split_at(format.iter().take_while(|byte| allowed.contains(byte)).count());
    *format = rest;
    taken
}

/// A width or a precision, if one is written.
fn number(format: &mut &[u8], arguments: &mut impl Arguments) -> Option<Option<i64>> {
    let number = match take(format, b"*") {
        [] => str::from_utf8(take(format, b"0123456789")).ok()?.parse().ok(),
        _ => Some(i64::from(arguments.next(4)? as i32)),
    };
    Some(number.map(|number: i64| number.clamp(-MAX_WIDTH, MAX_WIDTH)))
}
