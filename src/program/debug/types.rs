//! As much of a C++ type as the checks need.

use gimli::{AttributeValue, DwAt, EndianSlice, LittleEndian};

use crate::array::DType;
use crate::rules::Type;

pub type Bytes<'a> = EndianSlice<'a, LittleEndian>;
pub type Unit<'a> = gimli::UnitRef<'a, Bytes<'a>>;
pub type Entry<'a> = gimli::DebuggingInformationEntry<Bytes<'a>>;

#[derive(Debug, Clone, Copy)]
pub struct Shape {
    pub bytes: u64,
    /// Of a number or a pointer, or of an array's elements.
    pub element: Option<Type>,
    /// What that element points to.
    pub pointee: Option<Type>,
    /// Of one element of an array, and of what a pointer points to, structs included. Zero if that is not known.
    pub element_bytes: u64,
    pub pointee_bytes: u64,
}

/// `None` if its size is not fixed.
pub fn shape_of<'a>(unit: Unit<'a>, variable: &Entry<'a>) -> Option<Shape> {
    let of = type_of(unit, variable)?;
    let plain = |bytes, element| Some(Shape { bytes, element, pointee: None, element_bytes: bytes, pointee_bytes: 0 });
    match of.tag() {
        gimli::DW_TAG_pointer_type => {
            let pointee = type_of(unit, &of).and_then(|it| element_of(unit, &it));
            let pointee_bytes = shape_of(unit, &of).map_or(0, |it| it.element_bytes);
            Some(Shape { bytes: 8, element: Some(Type::Ptr), pointee, element_bytes: 8, pointee_bytes })
        }
        gimli::DW_TAG_array_type => {
            let element = shape_of(unit, &of)?;
            let extent = |range: Entry| number(&range, gimli::DW_AT_upper_bound)?.checked_add(1);
            let len = children(unit, &of).into_iter().try_fold(1_u64, |len, range| len.checked_mul(extent(range)?))?;
            Some(Shape { bytes: element.bytes.checked_mul(len)?, ..element })
        }
        _ => plain(number(&of, gimli::DW_AT_byte_size)?, element_of(unit, &of)),
    }
}

fn element_of<'a>(unit: Unit<'a>, of: &Entry<'a>) -> Option<Type> {
    if of.tag() == gimli::DW_TAG_pointer_type {
        return Some(Type::Ptr);
    }
    let letter = match attribute(unit, of, gimli::DW_AT_encoding).filter(|_| of.tag() == gimli::DW_TAG_base_type)? {
        AttributeValue::Encoding(gimli::DW_ATE_float) => 'f',
        AttributeValue::Encoding(gimli::DW_ATE_signed | gimli::DW_ATE_signed_char) => 'i',
        _ => 'u',
    };
    format!("{letter}{}", number(of, gimli::DW_AT_byte_size)? * 8).parse::<DType>().ok().map(Type::Number)
}

/// Through typedefs and qualifiers.
fn type_of<'a>(unit: Unit<'a>, entry: &Entry<'a>) -> Option<Entry<'a>> {
    let AttributeValue::UnitRef(offset) = attribute(unit, entry, gimli::DW_AT_type)? else { return None };
    let of = unit.entry(offset).ok()?;
    let aliases =
        [gimli::DW_TAG_typedef, gimli::DW_TAG_const_type, gimli::DW_TAG_volatile_type, gimli::DW_TAG_restrict_type];
    if aliases.contains(&of.tag()) { type_of(unit, &of) } else { Some(of) }
}

/// Its own, or that of the declaration that it completes.
pub fn attribute<'a>(unit: Unit<'a>, entry: &Entry<'a>, name: DwAt) -> Option<AttributeValue<Bytes<'a>>> {
    entry.attr_value(name).or_else(|| {
        let link = entry.attr_value(gimli::DW_AT_specification).or(entry.attr_value(gimli::DW_AT_abstract_origin));
        let AttributeValue::UnitRef(offset) = link? else { return None };
        attribute(unit, &unit.entry(offset).ok()?, name)
    })
}

pub fn name_of<'a>(unit: Unit<'a>, entry: &Entry<'a>) -> Option<String> {
    Some(unit.attr_string(attribute(unit, entry, gimli::DW_AT_name)?).ok()?.to_string_lossy().into_owned())
}

pub fn number(entry: &Entry, name: DwAt) -> Option<u64> {
    entry.attr_value(name)?.udata_value()
}

pub fn children<'a>(unit: Unit<'a>, parent: &Entry<'a>) -> Vec<Entry<'a>> {
    let mut children = Vec::new();
    if let Ok(mut tree) = unit.entries_tree(Some(parent.offset()))
        && let Ok(root) = tree.root()
    {
        let mut nodes = root.children();
        while let Ok(Some(node)) = nodes.next() {
            children.push(node.entry().clone());
        }
    }
    children
}
