//! Messages for memory or a pointer that does not hold what the program assumes: uninitialised, of another type, partly
//! filled, stale or leaked.

use std::ops::Range;

use super::cure::Cure;
use super::finding::Words;
use super::names::{Scene, agent_and_verb};
use crate::array::{DType, Scalar};
use crate::rules::{Access, AllocationId, Loss, Operand, Pointer, Site, Type};

pub fn uninitialized_read(scene: Scene, access: &Access, bytes: &Range<i64>, origin: AllocationId) -> Words {
    let size = access.dtype.map_or(1, Type::size) as i64;
    let (first, last) = (bytes.start / size, (bytes.end - 1) / size);
    let elements = if first == last { format!("element {first}") } else { format!("elements {first} to {last}") };
    let history = if access.allocation() == Some(origin) {
        "nothing has written there since it was allocated".into()
    } else {
        format!("that came from {}, where nothing had been written", scene.memory(origin))
    };
    Words::new(
        format!(
            "{} {elements} at `{}`, but {history}. Fresh memory is not zero: it holds whatever was there before, which may be NaN.",
            agent_and_verb(access),
            scene.text(access.pointer)
        ),
        match scene.is_program() {
            true => give_values(scene, origin),
            false => {
                format!("Give `{}` its values first, with a write, a copy, a memset or a kernel.", scene.name(origin))
            }
        },
    )
}

pub(super) const PITCHED_ROW: &str = "For elements of type T, row `y` starts at `(T *)((char *)array + y * pitch)`.";

/// The fix for a program that uses an unwritten part of the allocation.
pub fn give_values(scene: Scene, id: AllocationId) -> String {
    let (name, allocation) = (scene.name(id), &scene.allocations[id]);
    match allocation.last_write.filter(|&at| at.line() != 0 && Some(at) != allocation.allocated_at()) {
        Some(at) if let Some(pitch) = scene.names.details(id).pitch => format!(
            "{} writes only part of `{name}`. Its rows start {pitch} bytes apart, whatever their width, so every copy and kernel must use that pitch. {PITCHED_ROW} If they do, check the grid and the sizes.",
            scene.site_capitalized(at)
        ),
        Some(at) => format!(
            "{} writes only part of `{name}`. If it is meant to write all, check its size, or its kernel's grid, index and tests. If not, give the rest values first, or use only what was written.",
            scene.site_capitalized(at)
        ),
        None => format!(
            "Give `{name}` its values before this. A cudaMemcpy to it may be missing, or the kernel that should write it may be given another pointer."
        ),
    }
}

pub fn reinterpreted(scene: Scene, pointer: Pointer, id: AllocationId, declared: Type, used_as: Type) -> Words {
    Words::new(
        format!(
            "`{}` holds {declared}, but this step treats it as {used_as}. Nothing converts the values: the same bytes are read another way.",
            scene.text(pointer)
        ),
        format!("Use {declared} here, or allocate `{}` as {used_as}.", scene.name(id)),
    )
}

/// A buffer that is passed to a custom kernel whose parameter has another element type.
pub fn reinterpreted_argument(index: usize, declared: DType, used_as: DType) -> Words {
    Words::new(
        format!(
            "`args[{index}]` holds {declared}, but the kernel takes it as {used_as}. Nothing converts the values: the same bytes are read another way."
        ),
        format!(
            "Change the parameter's type, or copy the buffer into one of {used_as} with `convert: true`. To use its bits on purpose, take a `void *` and cast that."
        ),
    )
}

pub fn copy_between_types(scene: Scene, (to, to_type): (Pointer, Type), (from, from_type): (Pointer, Type)) -> Words {
    let (to_type, from_type) = (scene.dtype(to_type), scene.dtype(from_type));
    Words::new(
        format!(
            "`{}` holds {from_type} and `{}` holds {to_type}. A copy moves bytes and converts nothing, so the values arrive scrambled.",
            scene.text(from),
            scene.text(to)
        ),
        format!(
            "Give both the same {}, or convert the {from_type} values in a loop or a kernel.",
            scene.scenario_or_program("dtype", "type")
        ),
    )
}

pub fn numbers_as_pointer(scene: Scene, slot: Pointer) -> Words {
    Words::new(
        format!(
            "The 8 bytes at `{}` are used as a pointer, but they were written as numbers. They are not the address of anything.",
            scene.text(slot)
        ),
        "Store a pointer there, with dtype ptr, before following it.",
    )
}

pub fn elements_for_bytes(scene: Scene, counted: Pointer, dtype: Type, bytes: u64, is_memset: bool) -> Words {
    let (size, call) = (dtype.size(), if is_memset { "memset" } else { "copy" });
    Words::new(
        format!(
            "`{}` has {bytes} elements of {}, and this {call} is of {bytes} bytes. The size is in bytes, so it covers only {} of the {bytes} elements, with no error.",
            scene.text(counted),
            scene.dtype(dtype),
            bytes / size
        ),
        format!("Multiply by the element's size: {bytes} * {size} = {} bytes.", bytes * size),
    )
    .cured_by(Cure::SizeInBytes { pointer: scene.text(counted).into() })
}

pub fn partly_filled(scene: Scene, id: AllocationId, bytes: u64, needed_at: Site) -> Words {
    let size = scene.names.allocation(id).dtype.map_or(1, Type::size);
    Words::new(
        format!(
            "This {} fills {bytes} bytes of `{}`, which is {} of its {}. {} then reads elements that never arrived, with no error.",
            scene.site_noun(),
            scene.name(id),
            bytes / size,
            scene.size(id),
            scene.site_capitalized(needed_at)
        ),
        format!("Give the size in bytes: the number of elements times {size}. The sizeof a pointer is always 8."),
    )
    .cured_by(Cure::SizeOfElement { pointer: scene.name(id).into(), whole: scene.names.details(id).size_text.clone() })
}

pub fn memset_is_bytewise(scene: Scene, to: Pointer, dtype: DType, value: i64) -> Words {
    let byte = value as u8;
    Words::new(
        format!(
            "A memset fills bytes, not elements. Every byte of `{}` becomes {byte:#04x}, so each {} reads {}, not {value}.",
            scene.text(to),
            scene.dtype(Type::Number(dtype)),
            Scalar::from_bytes(dtype, &[byte; 8])
        ),
        format!(
            "To set each element to {value}, use {} kernel. Keep memset for zero.",
            scene.scenario_or_program("the `fill`", "a")
        ),
    )
}

pub fn copy_still_null(scene: Scene, fresh: AllocationId, other: Operand, used_at: Site) -> Words {
    let (name, other) = (scene.name(fresh), &scene.names.operand(other).text);
    Words::new(
        format!(
            "This allocation changes `{name}` alone. `{other}` is a separate copy of that pointer, made earlier, so it is still null when {} uses it. This is what happens when a function allocates into a pointer that it took by value.",
            scene.site(used_at)
        ),
        format!(
            "Hand the new pointer on: set `{other}` from `{name}` after the allocation. In C++, return it, or take a pointer to the pointer."
        ),
    )
}

pub fn copy_still_old(scene: Scene, fresh: AllocationId, other: Operand, used_at: Site) -> Words {
    let (name, other) = (scene.name(fresh), &scene.names.operand(other).text);
    Words::new(
        format!(
            "An allocator does not convert the memory that `{name}` pointed to: it makes new {} memory and re-points `{name}` at it. `{other}` still points at the old memory, so {} and the steps that use `{name}` work on two different places, with no error.",
            scene.allocations[fresh].space,
            scene.site(used_at)
        ),
        format!("Allocate first, and then use `{name}` for every access, on the host and in kernels."),
    )
}

pub fn leak(scene: Scene, id: AllocationId, how: Loss) -> Words {
    let cause = match how {
        Loss::Repointed(variable) => format!("re-points `{}`, which was", scene.names.operand(variable).text),
        Loss::HolderFreed(holder) => format!("frees `{}`, which held", scene.name(holder)),
        Loss::HolderOverwritten(holder) => format!("overwrites `{}`, which held", scene.name(holder)),
    };
    Words::new(
        format!(
            "This step {cause} the last pointer to {}, {}. Nothing can free that memory now.",
            scene.memory(id),
            scene.size(id)
        ),
        format!("Free `{}` before this step, or keep another pointer to it.", scene.name(id)),
    )
}
