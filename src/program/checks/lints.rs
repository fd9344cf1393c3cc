//! The evidence for the device's lints. A program's sizes and declared types could be deliberate, so most copies are
//! only suspects until the run uses what they left.

use super::{memory, places, report};
use crate::array::DType;
use crate::device::lints::{self, SizedInBytes, declared};
use crate::device::{Memset, Rows, pieces};
use crate::emulator::{PAGE_BYTES, Touched};
use crate::explain::InProgram;
use crate::program::call_site::CallSite;
use crate::program::host::raw;
use crate::program::source::{is_count_in, pointer_text};
use crate::program::state::Runtime;
use crate::rules::{AllocationId, Mistake, Place, Pointer, Space, Type};
use crate::toolchain::closed::ClosedLibrary;
use crate::toolchain::program::code::has_word;

/// If the size looks like a count of elements, or like the size of a pointer, what it left out becomes undefined.
/// So it is only a finding once that part is used.
pub fn short_copy(runtime: &mut Runtime, call_site: &CallSite, call: SizedInBytes, size_text: Option<&String>) {
    let (SizedInBytes { to, from, bytes }, room) = (call, call.room(&runtime.cuda));
    let (Some(destination), true) = (to.place.allocation(), call.ends().all(|end| end.place.offset == 0)) else {
        return;
    };
    let size_text = size_text.map_or("", String::as_str);
    let is_size_of = |end: Pointer| size_text == format!("sizeof({})", runtime.names.operand(end.operand).text);
    let (mistake, is_in_source) = match call.counts_elements(&runtime.cuda, &runtime.names) {
        Some((counted, dtype)) if !has_word(size_text, "sizeof") => {
            let ends = call.ends().filter_map(|end| Some(runtime.names.details(end.place.allocation()?)));
            let is_count = ends.flat_map(|it| &it.size_text).any(|size| is_count_in(size_text, size));
            let is_memset = from.is_none();
            let mistake = Mistake::ElementsForBytes { counted, dtype, bytes, is_memset, may_be_update: false };
            (mistake, bytes != dtype.size() && is_count)
        }
        _ if bytes == 8 && room > bytes && call.ends().any(is_size_of) => {
            (Mistake::PartlyFilled { allocation: destination, bytes, needed_at: call_site.at }, true)
        }
        _ => return,
    };
    let (ours, rest_bytes) = (to.place.moved(bytes as i64), room - bytes);
    let is_unwritten = memory::is_all_undefined(runtime, ours, rest_bytes);
    let source_has_more = from.map(|from| from.place.moved(bytes as i64)).is_none_or(|theirs| {
        !memory::is_all_undefined(runtime, theirs, rest_bytes)
            && (is_unwritten || memory::differ(runtime, [ours, theirs], rest_bytes))
    });
    if source_has_more && (is_in_source || is_unwritten) {
        let cause = runtime.device.causes.add_short_copy(call_site.at, mistake);
        for (offset, bytes) in pieces(rest_bytes) {
            let mut piece = memory::load(runtime, ours.moved(offset), bytes);
            piece.undefined.insert(0..piece.len(), cause);
            memory::store(runtime, call_site, ours.moved(offset), &piece, None);
        }
    }
}

/// `written` has the arguments as `cudaMemcpy2D` takes them. A width that looks like a count of elements is only blamed
/// once something unwritten is used.
pub fn pitched_copy(runtime: &mut Runtime, call_site: &CallSite, [to, from]: [Rows; 2], written: &[String]) {
    let Some(id) = to.start.place.allocation() else { return };
    let array_of = |end: Rows| runtime.textures.arrays.get(&end.start.place.allocation()?);
    let texel_bytes = array_of(to).or(array_of(from)).map(|array| array.format.texel_bytes());
    let element_bytes = texel_bytes.unwrap_or(runtime.names.details(id).element_bytes);
    // These calls do take a number of elements.
    let wants_count =
        ClosedLibrary::of(call_site.callee).is_some() || (texel_bytes.is_some() && call_site.callee.contains("3D"));
    let is_count = !wants_count && element_bytes > 1 && [to.pitch, from.pitch].contains(&(to.width * element_bytes));
    let is_row_start = (to.start.place.offset as u64).is_multiple_of(to.pitch);
    runtime.record(id).narrow_copy = (is_count && is_row_start).then_some((call_site.at, to.width, element_bytes));
    // A volume's later slices say no more than its first.
    if to.start.place.offset == 0 {
        let ends = [written.first(), written.get(2)];
        copy_between_types(runtime, call_site, [to.start, from.start], to.width * to.height, ends);
    }
}

/// A copy between `float` and `double` is an error if the bytes were stored as the one, and are then loaded as the
/// other. Integers are often copied to floats for their bits, so that is only a warning, and only if they are too small
/// to be the bits of ordinary floats. `written` has the two ends as the source does.
pub fn copy_between_types(
    runtime: &mut Runtime,
    call_site: &CallSite,
    [to, from]: [Pointer; 2],
    bytes: u64,
    written: [Option<&String>; 2],
) {
    use DType::{F32, F64, I32, U32};
    let (Some(to_id), Some(from_id)) = (to.place.allocation(), from.place.allocation()) else { return };
    let sizes = runtime.record(from_id).float_sizes;
    let is_hosts = sizes == 0 && runtime.cuda.allocations[from_id].space.is_host_visible();
    let stored = if is_hosts { size_on_host(runtime, call_site, from_id, written[1]) } else { sizes };
    let mistake = lints::copy_between_types(&runtime.names, to, from);
    let is_doubtful = match mistake {
        _ if to.place.offset != 0 || from.place.offset != 0 => false,
        Some(Mistake::CopyBetweenTypes { to_type: Type::Number(to), from_type: Type::Number(from), .. }) => {
            match (from, to) {
                (F32 | F64, F32 | F64) => stored != 0,
                (I32 | U32, F32) => {
                    let is_whole = bytes as i64 == runtime.cuda.allocations[to_id].bytes;
                    stored == 0 && is_whole && holds_small_integers(runtime, to_id)
                }
                _ => false,
            }
        }
        _ => false,
    };
    let mistake = if is_doubtful { mistake } else { None };
    if matches!(runtime.cuda.allocations[to_id].space, Space::Host | Space::Pinned) {
        let loaded = size_on_host(runtime, call_site, to_id, written[0]);
        if let Some(mistake) = mistake
            && stored != 0
            && loaded != 0
            && stored & loaded == 0
        {
            report::mistake(runtime, call_site.at, &mistake);
        }
    } else {
        let record = runtime.record(to_id);
        (record.float_sizes, record.doubtful_copy) = (stored, mistake.map(|mistake| (call_site.at, mistake)));
    }
}

/// Settles a doubtful copy by how a kernel has used its destination.
pub fn note_kernel_use(runtime: &mut Runtime, touched: &Touched) {
    let record = runtime.record(touched.id);
    let (stored, used, has_loaded) = (record.float_sizes, touched.float_sizes, !touched.read.is_empty());
    // Floats may be moved as integers, which says nothing of them.
    if used == 0 && stored != 0 && touched.written.is_empty() {
        return;
    }
    record.float_sizes = used;
    let Some((at, mistake)) = record.doubtful_copy.take() else { return };
    if has_loaded && used != 0 && stored != 0 && stored & used == 0 {
        report::mistake(runtime, at, &mistake);
    } else if has_loaded && used == 4 && stored == 0 && holds_small_integers(runtime, touched.id) {
        // It has not converted them in place either.
        report::warning(runtime, at, &mistake);
    }
}

/// Whether its first page holds integers that as floats are subnormal or NaN, and more than flags or zeros.
fn holds_small_integers(runtime: &mut Runtime, id: AllocationId) -> bool {
    let bytes = memory::load(runtime, Place::start_of(id), PAGE_BYTES as u64).to_vec();
    let values = || bytes.as_chunks().0.iter().map(|word| i32::from_le_bytes(*word));
    values().all(|value| value.unsigned_abs() < 1 << (f32::MANTISSA_DIGITS - 1)) && values().any(|value| value > 1)
}

/// Of the floating-point numbers that host code keeps there. Zero if it also reaches them as another type.
fn size_on_host(runtime: &mut Runtime, call_site: &CallSite, id: AllocationId, written: Option<&String>) -> u32 {
    let (start, declared) = (places::address_of(runtime, id), runtime.names.allocation(id).dtype);
    let is_float = |dtype: Option<Type>| matches!(dtype, Some(Type::Number(DType::F32 | DType::F64)));
    let mut pointers =
        call_site.variables(&runtime.debug).filter(|(_, it, _)| it.shape.bytes == 8 && is_float(it.shape.pointee));
    let has_other_view =
        pointers.any(|(address, it, _)| raw::read::<u64>(address) == start && it.shape.pointee != declared);
    let is_cast = written.is_some_and(|text| pointer_text(text) != Some(text) && !has_word(text, "void"));
    declared.filter(|_| is_float(declared) && !has_other_view && !is_cast).map_or(0, |dtype| dtype.size() as u32)
}

/// For a memset of no bytes.
pub fn swapped_memset(runtime: &mut Runtime, call_site: &CallSite, &Memset { to, value, .. }: &Memset) {
    let is_its_size = |&id: &_| value > 1 && runtime.cuda.allocations[id].bytes == value;
    if let Some(id) = to.start.place.allocation().filter(is_its_size) {
        report::in_program(runtime, call_site.at, &InProgram::SwappedMemset(id));
        report::leave_unwritten(runtime, call_site.at, [id]);
    }
}

pub fn memset_is_bytewise(runtime: &mut Runtime, call_site: &CallSite, memset: &Memset) {
    if let Some(Type::Number(dtype)) = declared(&runtime.names, memset.to.start.place)
        && let Some(mistake) = lints::memset_is_bytewise(memset, dtype)
    {
        report::mistake(runtime, call_site.at, &mistake);
    }
}
