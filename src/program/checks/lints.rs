//! Copies and memsets that succeed, but not as their author meant. Each needs the source or the types to agree, since
//! the numbers alone could be deliberate.

use super::{memory, tell};
use crate::array::DType;
use crate::explain::InProgram;
use crate::program::contents::{Cause, Contents};
use crate::program::here::Here;
use crate::program::source::is_count_in;
use crate::program::state::Runtime;
use crate::rules::{Mistake, Pointer, Type};

/// A copy, or with no `from` a memset, that has just been made.
pub struct Sized<'a> {
    pub to: Pointer,
    pub from: Option<Pointer>,
    pub bytes: u64,
    pub size_text: Option<&'a String>,
}

/// If the size looks like a count of elements, or like the size of a pointer, what it left out becomes undefined.
/// So it is only a finding once that part is used.
pub fn short_copy(runtime: &mut Runtime, here: &Here, Sized { to, from, bytes, size_text }: Sized) {
    let ends = Vec::from_iter(from.into_iter().chain([to]).filter_map(|end| Some((end, end.place.allocation()?))));
    let Some(destination) = to.place.allocation().filter(|_| ends.iter().all(|(end, _)| end.place.offset == 0)) else {
        return;
    };
    let room = ends.iter().map(|&(_, id)| runtime.cuda.allocations[id].bytes as u64).min().unwrap_or(0);
    let size_text = size_text.map_or("", String::as_str);
    let counts_all = |&(end, id): &(Pointer, _)| {
        let dtype = runtime.names.allocation(id).dtype.filter(|dtype| dtype.size() > 1)?;
        (room == bytes * dtype.size()).then_some((end, dtype)).filter(|_| !size_text.contains("sizeof"))
    };
    let is_size_of_pointer =
        |(end, _): &(Pointer, _)| size_text == format!("sizeof({})", runtime.names.operand(end.operand).text);
    let (mistake, is_in_source) = if let Some((counted, dtype)) = ends.iter().find_map(counts_all) {
        let mut sizes = ends.iter().filter_map(|(_, id)| runtime.memory.records.get(id)?.size_text.as_ref());
        let is_in_source = bytes != dtype.size() && sizes.any(|size| is_count_in(size_text, size));
        (
            Mistake::ElementsForBytes { counted, dtype, bytes, is_memset: from.is_none(), may_be_update: false },
            is_in_source,
        )
    } else if bytes == 8 && room > bytes && ends.iter().any(is_size_of_pointer) {
        (Mistake::PartlyFilled { allocation: destination, bytes, needed_at: here.at }, true)
    } else {
        return;
    };
    let rest = |runtime: &mut Runtime, end: Pointer| {
        memory::load(runtime, here.at, end.place.moved(bytes as i64), room - bytes)
    };
    let (ours, theirs) = (rest(runtime, to), from.map(|from| rest(runtime, from)));
    let source_has_more =
        theirs.is_none_or(|theirs| !theirs.is_all_undefined() && (theirs.data != ours.data || ours.is_all_undefined()));
    if source_has_more && (is_in_source || ours.is_all_undefined()) {
        let cause = runtime.memory.causes.add(Cause::LeftOut(here.at, mistake));
        let left_out = Contents { causes: vec![cause; ours.len()], data: ours.data };
        memory::store(runtime, here, to.place.moved(bytes as i64), left_out, None);
    }
}

/// Other pairs of types are often the same bits on purpose.
pub fn copy_between_types(runtime: &mut Runtime, here: &Here, to: Pointer, from: Pointer) {
    let declared = |end: Pointer| runtime.names.allocation(end.place.allocation()?).dtype;
    let is_wide_float = |dtype: &Type| matches!(dtype, Type::Number(DType::F32 | DType::F64));
    if let [Some(to_type), Some(from_type)] = [to, from].map(|end| declared(end).filter(is_wide_float))
        && to_type != from_type
        && [to, from].iter().all(|end| end.place.offset == 0)
    {
        tell::mistake(runtime, here.at, &Mistake::CopyBetweenTypes { to, from, to_type, from_type });
    }
}

/// For a memset of no bytes.
pub fn swapped_memset(runtime: &mut Runtime, here: &Here, to: Pointer, value: i32) {
    let is_its_size = |&id: &_| value > 1 && runtime.cuda.allocations[id].bytes == i64::from(value);
    if let Some(id) = to.place.allocation().filter(is_its_size) {
        tell::in_program(runtime, here.at, &InProgram::SwappedMemset(id));
        runtime.suspects.has_skipped_work = true;
    }
}

/// Those who mean a pattern of bytes write it in hex, or use the largest.
pub fn memset_is_bytewise(runtime: &mut Runtime, here: &Here, to: Pointer, value: i32, written: Option<&String>) {
    let is_pattern =
        [0, -1, 63, 127, 128, 255].contains(&value) || written.is_none_or(|text| text.contains(['x', 'X', '\'']));
    let is_repeated_byte = value.to_le_bytes() == [value as u8; 4];
    let declared = to.place.allocation().and_then(|id| runtime.names.allocation(id).dtype);
    if let Some(Type::Number(dtype)) = declared.filter(|dtype| dtype.size() > 1 && !is_pattern && !is_repeated_byte) {
        tell::mistake(runtime, here.at, &Mistake::MemsetIsBytewise { to, dtype, value: value.into() });
    }
}
