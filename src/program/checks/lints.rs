//! Copies and memsets that succeed, but not as their author meant. The numbers alone could be deliberate, so most
//! are only suspects until the run uses what they left.

use super::{consequences, memory, places, tell};
use crate::array::DType;
use crate::device::pieces;
use crate::explain::InProgram;
use crate::program::here::Here;
use crate::program::host::raw;
use crate::program::source::{is_count_in, pointer_text};
use crate::program::state::Runtime;
use crate::rules::{AllocationId, Mistake, Pointer, Space, Type};
use crate::toolchain::program::code::has_word;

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
        (room == bytes * dtype.size()).then_some((end, dtype)).filter(|_| !has_word(size_text, "sizeof"))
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
    let (ours, rest_bytes) = (to.place.moved(bytes as i64), room - bytes);
    let is_unwritten = memory::is_all_undefined(runtime, ours, rest_bytes);
    let source_has_more = from.map(|from| from.place.moved(bytes as i64)).is_none_or(|theirs| {
        !memory::is_all_undefined(runtime, theirs, rest_bytes)
            && (is_unwritten || memory::differ(runtime, [ours, theirs], rest_bytes))
    });
    if source_has_more && (is_in_source || is_unwritten) {
        let cause = runtime.device.causes.add_short_copy(here.at, mistake);
        for (offset, bytes) in pieces(rest_bytes) {
            let mut piece = memory::load(runtime, ours.moved(offset), bytes);
            piece.undefined.insert(0..piece.len(), cause);
            memory::store(runtime, here, ours.moved(offset), &piece, None);
        }
    }
}

/// A copy between `float` and `double` is a mistake only if the bytes were stored as the one, and are then loaded as the
/// other. Other pairs of types are often the same bits on purpose. `written` has the call's arguments.
pub fn copy_between_types(runtime: &mut Runtime, here: &Here, [to, from]: [Pointer; 2], written: &[String]) {
    let (Some(to_id), Some(from_id)) = (to.place.allocation(), from.place.allocation()) else { return };
    let declared =
        |id| runtime.names.allocation(id).dtype.filter(|it| matches!(it, Type::Number(DType::F32 | DType::F64)));
    let mistake = match (declared(to_id), declared(from_id), to.place.offset, from.place.offset) {
        (Some(to_type), Some(from_type), 0, 0) if to_type != from_type => {
            Some(Mistake::CopyBetweenTypes { to, from, to_type, from_type })
        }
        _ => None,
    };
    let sizes = runtime.record(from_id).float_sizes;
    let is_hosts = sizes == 0 && runtime.cuda.allocations[from_id].space.is_host_visible();
    let stored = if is_hosts { size_on_host(runtime, here, from_id, written.get(1)) } else { sizes };
    if matches!(runtime.cuda.allocations[to_id].space, Space::Host | Space::Pinned) {
        let loaded = size_on_host(runtime, here, to_id, written.first());
        if let Some(mistake) = mistake.filter(|_| stored != 0 && loaded != 0 && stored & loaded == 0) {
            tell::mistake(runtime, here.at, &mistake);
        }
    } else {
        let record = runtime.record(to_id);
        (record.float_sizes, record.doubtful_copy) = (stored, mistake.map(|mistake| (here.at, mistake)));
    }
}

/// Of the floating-point numbers that host code keeps there. Zero if it also reaches them as another type.
fn size_on_host(runtime: &mut Runtime, here: &Here, id: AllocationId, written: Option<&String>) -> u32 {
    let (start, declared) = (places::address_of(runtime, id), runtime.names.allocation(id).dtype);
    let is_float = |dtype: Option<Type>| matches!(dtype, Some(Type::Number(DType::F32 | DType::F64)));
    let mut pointers =
        here.variables(&runtime.debug).filter(|(_, it, _)| it.shape.bytes == 8 && is_float(it.shape.pointee));
    let has_other_view =
        pointers.any(|(address, it, _)| raw::read::<u64>(address) == start && it.shape.pointee != declared);
    let is_cast = written.is_some_and(|text| pointer_text(text) != Some(text) && !has_word(text, "void"));
    declared.filter(|_| is_float(declared) && !has_other_view && !is_cast).map_or(0, |dtype| dtype.size() as u32)
}

/// For a kernel that has used the allocation as floating-point numbers of these `sizes`.
pub fn note_float_use(runtime: &mut Runtime, id: AllocationId, sizes: u32, has_loaded: bool) {
    let record = runtime.record(id);
    let (stored, copy) = (std::mem::replace(&mut record.float_sizes, sizes), record.doubtful_copy.take());
    if let Some((at, mistake)) = copy.filter(|_| has_loaded && stored != 0 && stored & sizes == 0) {
        tell::mistake(runtime, at, &mistake);
    }
}

/// For a memset of no bytes.
pub fn swapped_memset(runtime: &mut Runtime, here: &Here, to: Pointer, value: i32) {
    let is_its_size = |&id: &_| value > 1 && runtime.cuda.allocations[id].bytes == i64::from(value);
    if let Some(id) = to.place.allocation().filter(is_its_size) {
        tell::in_program(runtime, here.at, &InProgram::SwappedMemset(id));
        consequences::leave_unwritten(runtime, here.at, [id]);
    }
}

/// Those who mean a pattern of bytes choose the largest, one that stands out in hex, or one with its high bit set that is
/// no round number.
pub fn memset_is_bytewise(runtime: &mut Runtime, here: &Here, to: Pointer, value: i32) {
    let is_pattern = matches!(value, -1 | 0x3f | 0x5a | 0x7f)
        || ((0x80..=0xff).contains(&value) && value % 50 != 0)
        || ((0..0x80).contains(&value) && value % 0x11 == 0);
    let is_repeated_byte = value.to_le_bytes() == [value as u8; 4];
    let declared = to.place.allocation().and_then(|id| runtime.names.allocation(id).dtype);
    if let Some(Type::Number(dtype)) = declared.filter(|dtype| dtype.size() > 1 && !is_pattern && !is_repeated_byte) {
        tell::mistake(runtime, here.at, &Mistake::MemsetIsBytewise { to, dtype, value: value.into() });
    }
}
