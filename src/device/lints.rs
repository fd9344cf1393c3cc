//! Mistakes that break no rule of CUDA's: a copy or a fill that succeeds, but not as its author meant, and lost memory.
//!
//! Each rule here says whether sizes and types fit a mistake. What the run must show before that is a finding is the
//! front end's to supply. A scenario's dtypes are binding, since its steps load and store by them, while a program's
//! declared types only hint at what it does.

use std::collections::HashSet;

use super::command::Memset;
use crate::array::DType;
use crate::explain::Names;
use crate::rules::{Access, AllocationId, Context, Mistake, Place, Pointer, Type};

/// A plain copy, or with no `from` a fill, whose size was given in bytes.
#[derive(Clone, Copy)]
pub struct SizedInBytes {
    pub to: Pointer,
    pub from: Option<Pointer>,
    pub bytes: u64,
}

impl SizedInBytes {
    pub fn ends(self) -> impl Iterator<Item = Pointer> {
        self.from.into_iter().chain([self.to])
    }

    /// How many bytes it could have moved.
    pub fn room(self, cuda: &Context) -> u64 {
        self.ends().map(|end| rest(cuda, end)).min().unwrap_or(0)
    }

    /// The type of an end's elements, if there was room to move `bytes` of those.
    pub fn could_count(self, cuda: &Context, names: &Names, end: Pointer) -> Option<Type> {
        declared(names, end.place).filter(|dtype| dtype.size() > 1 && self.room(cuda) >= self.bytes * dtype.size())
    }

    /// The end that has just `bytes` elements left, and their type.
    pub fn counts_elements(self, cuda: &Context, names: &Names) -> Option<(Pointer, Type)> {
        self.ends().find_map(|end| {
            let dtype = self.could_count(cuda, names, end)?;
            (rest(cuda, end) == self.bytes * dtype.size()).then_some((end, dtype))
        })
    }
}

/// From the pointer to the end of its allocation.
fn rest(cuda: &Context, pointer: Pointer) -> u64 {
    cuda.allocations.of(pointer.place).map_or(0, |it| (it.bytes - pointer.place.offset).max(0) as u64)
}

pub fn declared(names: &Names, place: Place) -> Option<Type> {
    names.allocation(place.allocation()?).dtype
}

pub fn reinterpreted(names: &Names, access: &Access) -> Option<Mistake> {
    let (allocation, used_as) = (access.allocation()?, access.dtype?);
    let declared = names.allocation(allocation).dtype.filter(|declared| !declared.may_alias(used_as))?;
    Some(Mistake::Reinterpreted { pointer: access.pointer, allocation, declared, used_as })
}

/// Copying to or from plain bytes is fair, and so is a change of sign.
pub fn copy_between_types(names: &Names, to: Pointer, from: Pointer) -> Option<Mistake> {
    let (to_type, from_type) = (declared(names, to.place)?, declared(names, from.place)?);
    let scrambles = !from_type.may_alias(to_type) && from_type.size().min(to_type.size()) > 1;
    scrambles.then_some(Mistake::CopyBetweenTypes { to, from, to_type, from_type })
}

/// Those who mean a pattern of bytes choose the largest, one that stands out in hex, or one with its high bit set that
/// is no round number.
pub fn memset_is_bytewise(&Memset { to, value, .. }: &Memset, dtype: DType) -> Option<Mistake> {
    let is_meant = match value {
        -128..=255 if dtype.size() == 1 => true,
        -1 | 0x3f | 0x5a | 0x7f => true,
        0..0x80 => value % 0x11 == 0,
        0x80..=0xff => value % 50 != 0,
        _ => (value as i32).to_le_bytes() == [value as u8; 4],
    };
    (!is_meant).then_some(Mistake::MemsetIsBytewise { to: to.start, dtype, value })
}

/// The roots, and then what the pointers in live allocations lead to, each once. It searches no further than it is
/// asked to.
pub fn reachable<Pointers: Iterator<Item = AllocationId>>(
    cuda: &Context,
    mut roots: impl Iterator<Item = AllocationId>,
    mut pointers_in: impl FnMut(AllocationId) -> Pointers,
) -> impl Iterator<Item = AllocationId> {
    let (mut seen, mut unsearched, mut searched) = (HashSet::new(), Vec::new(), None::<Pointers>);
    std::iter::from_fn(move || {
        loop {
            match roots.next().or_else(|| searched.as_mut()?.next()) {
                Some(id) if seen.insert(id) => {
                    unsearched.extend(cuda.allocations[id].is_live().then_some(id));
                    return Some(id);
                }
                Some(_) => {}
                None => searched = Some(pointers_in(unsearched.pop()?)),
            }
        }
    })
}
