//! Memory of one dtype used as another.

use crate::array::DType;
use crate::explain::Names;
use crate::rules::{Access, Mistake, Place, Pointer, Type};

pub fn declared(names: &Names, place: Place) -> Option<Type> {
    names.allocation(place.allocation()?).dtype
}

pub fn reinterpreted(names: &Names, access: &Access) -> Option<Mistake> {
    let (allocation, used_as) = (access.allocation()?, access.dtype?);
    let declared = names.allocation(allocation).dtype.filter(|declared| !declared.may_alias(used_as))?;
    Some(Mistake::Reinterpreted { pointer: access.pointer, allocation, declared, used_as })
}

/// Copying to or from plain bytes is fair.
pub fn copy_between_types(names: &Names, to: Pointer, from: Pointer) -> Option<Mistake> {
    let (to_type, from_type) = (declared(names, to.place)?, declared(names, from.place)?);
    let scrambles = !from_type.may_alias(to_type) && from_type.size().min(to_type.size()) > 1;
    scrambles.then_some(Mistake::CopyBetweenTypes { to, from, to_type, from_type })
}

pub fn memset_is_bytewise(to: Pointer, dtype: DType, value: i64) -> Option<Mistake> {
    let is_meant = match value as u8 {
        _ if !(-128..=255).contains(&value) => false,
        _ if dtype.size() == 1 => true,
        // All zeros and all ones are the two patterns that people set on purpose. As floats, all ones are not -1.
        0 => true,
        0xff => !(dtype.is_float() && value < 0),
        _ => false,
    };
    (!is_meant).then_some(Mistake::MemsetIsBytewise { to, dtype, value })
}
