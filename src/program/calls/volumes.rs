//! 3D copies and memsets, as a 2D one for each slice.

use super::copies::{self, Rows};
use super::{Caller, memsets};
use crate::program::codes::{Code, Outcome};
use crate::program::host::raw;

/// `parameters` is the address of a `cudaMemcpy3DParms`.
pub fn copy(caller: &mut Caller, parameters: u64, stream: Option<u64>) -> Outcome {
    caller.require(parameters != 0, Code::InvalidValue, "its parameters are null")?;
    let ([from, to], [width, height, depth, kind]): ([[u64; 8]; 2], [u64; 4]) =
        (raw::read(parameters), raw::read(parameters + 128));
    // An end's CUDA array comes first, and no call that makes one is supported.
    caller.require(from[0] == 0 && to[0] == 0, Code::InvalidValue, "its parameters were not zeroed first")?;
    let slice = |[_, x, y, z, start, pitch, _, rows]: [u64; 8], index: u64| {
        let row = z.wrapping_add(index).wrapping_mul(rows).wrapping_add(y);
        [start.wrapping_add(row.wrapping_mul(pitch)).wrapping_add(x), pitch]
    };
    caller.written.clear();
    (0..depth).take_while(|_| width > 0 && height > 0).try_for_each(|index| {
        let ([to, to_pitch], [from, from_pitch]) = (slice(to, index), slice(from, index));
        copies::pitched(caller, [to, to_pitch, from, from_pitch], Rows { width, height }, kind as u32, stream)
    })
}

pub fn memset(
    caller: &mut Caller,
    [start, pitch, _, rows]: [u64; 4],
    value: i32,
    [width, height, depth]: [u64; 3],
    stream: Option<u64>,
) -> Outcome {
    (0..depth).take_while(|_| width > 0 && height > 0).try_for_each(|index| {
        let to = start.wrapping_add(index.wrapping_mul(rows).wrapping_mul(pitch));
        memsets::pitched(caller, to, pitch, value, Rows { width, height }, stream)
    })
}
