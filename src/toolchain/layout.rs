//! The fields of the structs that a kernel takes by value, and each function's local variables, read from the debugging
//! information of a `-G` compile.
//!
//! Only that gives true offsets, whatever `alignas`, packing, base classes and constructors a struct has.

use std::collections::BTreeMap;

use gimli::{AttributeValue, EndianSlice, LittleEndian, UnitOffset};
use serde::{Deserialize, Serialize};

use super::{Parameter, ValueType};
use crate::array::DType;
use crate::document::cut_short;

/// For each kernel. They bound what a compile sends back.
const MAX_FIELDS: usize = 1024;
const MAX_NAME_CHARS: usize = 64;
const MAX_DEPTH: usize = 16;

/// A struct's numbers and pointers in order, or why they are not known.
pub type Layout = Result<Vec<Field>, String>;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Field {
    /// As in `corners[1].x`.
    pub path: String,
    pub offset: u64,
    pub kind: Parameter,
}

/// One that is kept in memory.
pub struct LocalVariable {
    pub name: String,
    /// In its function's depot.
    pub offset: u64,
    pub bytes: u64,
    /// For an array.
    pub element_bytes: Option<u64>,
}

type Bytes<'a> = EndianSlice<'a, LittleEndian>;
type Entry<'a> = gimli::DebuggingInformationEntry<Bytes<'a>>;

pub struct DebugInfo {
    entries: Vec<u8>,
    abbreviations: Vec<u8>,
}

#[derive(Debug, thiserror::Error)]
enum Unknown {
    #[error("the compiler does not describe it")]
    Undescribed,
    #[error("it has {0}")]
    Has(&'static str),
    #[error("the kernel's structs have over {MAX_FIELDS} fields, or are nested over {MAX_DEPTH} deep")]
    TooLarge,
}

impl From<gimli::Error> for Unknown {
    fn from(_: gimli::Error) -> Self {
        Self::Undescribed
    }
}

impl DebugInfo {
    pub fn new(ptx: &str) -> Self {
        let mut sections = crate::ptx::outline(ptx).sections;
        let [entries, abbreviations] =
            ["debug_info", "debug_abbrev"].map(|name| sections.remove(name).unwrap_or_default());
        Self { entries, abbreviations }
    }

    /// One for each struct among `parameters`, by its index.
    pub fn layouts(&self, lowered_name: &str, parameters: &[Parameter]) -> BTreeMap<usize, Layout> {
        let mut layouts = BTreeMap::new();
        let mut room = MAX_FIELDS;
        for (index, parameter) in parameters.iter().enumerate() {
            if let Parameter::Value(ValueType::Other { bytes }) = *parameter {
                let layout = self.layout(lowered_name, parameters.len(), index, bytes, room);
                room -= layout.as_ref().map_or(0, Vec::len);
                layouts.insert(index, layout.map_err(|why| why.to_string()));
            }
        }
        layouts
    }

    /// By each function's lowered name. Those that cannot be read are left out.
    pub fn locals(&self) -> BTreeMap<String, Vec<LocalVariable>> {
        let (mut locals, mut function) = (BTreeMap::<_, Vec<_>>::new(), None);
        let Ok(types) = self.types() else { return locals };
        let mut entries = types.header.entries(&types.abbreviations);
        while let Ok(Some(entry)) = entries.next_dfs() {
            if entry.tag() == gimli::DW_TAG_subprogram {
                function = symbol(&types.declaration(entry));
            } else if let Some((function, local)) = function.zip(types.local(entry)) {
                locals.entry(function.into()).or_default().push(local);
            }
        }
        locals
    }

    /// The name and the size of each array of structs, with the size of one.
    pub fn struct_arrays(&self) -> BTreeMap<(String, u64), u64> {
        let mut arrays = BTreeMap::new();
        let Ok(types) = self.types() else { return arrays };
        let mut entries = types.header.entries(&types.abbreviations);
        while let Ok(Some(entry)) = entries.next_dfs() {
            arrays.extend(types.struct_array(entry));
        }
        arrays
    }

    fn types(&self) -> Result<Types<'_>, Unknown> {
        let header = gimli::DebugInfo::new(&self.entries, LittleEndian).units().next()?.ok_or(Unknown::Undescribed)?;
        let abbreviations = header.abbreviations(&gimli::DebugAbbrev::new(&self.abbreviations, LittleEndian))?;
        Ok(Types { header, abbreviations })
    }

    fn layout(&self, kernel: &str, count: usize, index: usize, bytes: u64, room: usize) -> Result<Vec<Field>, Unknown> {
        let types = self.types()?;
        let parameters = types.children(&types.function(kernel)?, &[gimli::DW_TAG_formal_parameter])?;
        let parameter = parameters.get(index).filter(|_| parameters.len() == count).ok_or(Unknown::Undescribed)?;
        let whole = types.type_of(parameter)?.entry.filter(|whole| size(whole) == Some(bytes));
        let fields = types.fields(&whole.ok_or(Unknown::Undescribed)?, 0)?;
        if fields.len() > room {
            return Err(Unknown::TooLarge);
        }
        let fits = |field: &Field| field.offset + field.kind.bytes() <= bytes;
        if fields.iter().all(fits) { Ok(fields) } else { Err(Unknown::Undescribed) }
    }
}

struct Types<'a> {
    header: gimli::UnitHeader<Bytes<'a>>,
    abbreviations: gimli::Abbreviations,
}

/// A type with its typedefs and qualifiers taken off.
struct Bare<'a> {
    /// None for `void`.
    entry: Option<Entry<'a>>,
    is_const: bool,
}

impl<'a> Types<'a> {
    fn function(&self, lowered_name: &str) -> Result<Entry<'a>, Unknown> {
        let mut entries = self.header.entries(&self.abbreviations);
        while let Some(entry) = entries.next_dfs()? {
            if entry.tag() == gimli::DW_TAG_subprogram && symbol(entry) == Some(lowered_name) {
                return Ok(entry.clone());
            }
        }
        Err(Unknown::Undescribed)
    }

    /// What a method's definition, or an inlined variable, takes its name from. Any other entry is its own.
    fn declaration(&self, entry: &Entry<'a>) -> Entry<'a> {
        let links = [gimli::DW_AT_specification, gimli::DW_AT_abstract_origin];
        let link = links.into_iter().find_map(|name| self.reference(entry, name));
        link.and_then(|offset| self.header.entry(&self.abbreviations, offset).ok()).unwrap_or_else(|| entry.clone())
    }

    fn struct_array(&self, entry: &Entry<'a>) -> Option<((String, u64), u64)> {
        let name = text(entry, gimli::DW_AT_name).filter(|_| entry.tag() == gimli::DW_TAG_variable)?;
        let array = self.type_of(entry).ok()?.entry.filter(|of| of.tag() == gimli::DW_TAG_array_type)?;
        let is_struct = |it: &Entry| [gimli::DW_TAG_structure_type, gimli::DW_TAG_class_type].contains(&it.tag());
        let element_bytes = size(&self.type_of(&array).ok()?.entry.filter(is_struct)?).filter(|&bytes| bytes > 0)?;
        Some(((name.into(), self.bytes(&array).ok()?), element_bytes))
    }

    /// Its place is given as the depot's address plus a number.
    fn local(&self, entry: &Entry<'a>) -> Option<LocalVariable> {
        let place = entry.attr_value(gimli::DW_AT_location).filter(|_| entry.tag() == gimli::DW_TAG_variable)?;
        let mut operations = place.exprloc_value()?.operations(self.header.encoding());
        let (gimli::Operation::Address { .. }, gimli::Operation::PlusConstant { value: offset }) =
            (operations.next().ok()??, operations.next().ok()??)
        else {
            return None;
        };
        let declared = self.declaration(entry);
        let of = self.type_of(&declared).ok()?.entry?;
        let element = self.type_of(&of).ok()?.entry.filter(|_| of.tag() == gimli::DW_TAG_array_type);
        let element_bytes = element.and_then(|element| self.bytes(&element).ok()).filter(|&bytes| bytes > 0);
        let name = cut_short(text(&declared, gimli::DW_AT_name)?, MAX_NAME_CHARS);
        Some(LocalVariable { name, offset, bytes: self.bytes(&of).ok()?, element_bytes })
    }

    /// With paths and offsets that start from `of`.
    fn fields(&self, of: &Entry<'a>, depth: usize) -> Result<Vec<Field>, Unknown> {
        if depth > MAX_DEPTH {
            return Err(Unknown::TooLarge);
        }
        let scalar = |kind| Ok(vec![Field { path: String::new(), offset: 0, kind }]);
        match (of.tag(), self.value_type(of)?) {
            (_, ValueType::Pointer) => {
                let Bare { entry, is_const } = self.type_of(of)?;
                let to = entry.map_or(Ok(ValueType::Other { bytes: 0 }), |entry| self.value_type(&entry))?;
                scalar(Parameter::Pointer { to, is_const })
            }
            (_, number @ ValueType::Number(_)) => scalar(Parameter::Value(number)),
            (gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type, _) => self.members(of, depth),
            (gimli::DW_TAG_array_type, _) => self.elements(of, depth),
            (gimli::DW_TAG_union_type, _) => Err(Unknown::Has("a union")),
            _ => Err(Unknown::Has("a field of a type with no dtype")),
        }
    }

    fn members(&self, of: &Entry<'a>, depth: usize) -> Result<Vec<Field>, Unknown> {
        let mut fields = Vec::new();
        for member in self.children(of, &[gimli::DW_TAG_member, gimli::DW_TAG_inheritance])? {
            let name = text(&member, gimli::DW_AT_name).unwrap_or_default();
            if member.attr_value(gimli::DW_AT_bit_size).is_some() {
                return Err(Unknown::Has("a bit-field"));
            }
            if name.starts_with("__vptr") {
                return Err(Unknown::Has("virtual functions"));
            }
            // The compiler makes a base class into a member with such a name.
            let name = if name.starts_with("__b_") { String::new() } else { cut_short(name, MAX_NAME_CHARS) };
            let start = self.offset(&member)?;
            let of = self.type_of(&member)?.entry.ok_or(Unknown::Undescribed)?;
            fields.extend(self.fields(&of, depth + 1)?.iter().map(|field| field.within(&name, start)));
            if fields.len() > MAX_FIELDS {
                return Err(Unknown::TooLarge);
            }
        }
        Ok(fields)
    }

    fn elements(&self, array: &Entry<'a>, depth: usize) -> Result<Vec<Field>, Unknown> {
        let element = self.type_of(array)?.entry.ok_or(Unknown::Undescribed)?;
        let mut fields = self.fields(&element, depth + 1)?;
        let mut stride = self.bytes(&element)?;
        for count in self.extents(array)?.into_iter().rev() {
            if count.saturating_mul(fields.len().max(1) as u64) > MAX_FIELDS as u64 {
                return Err(Unknown::TooLarge);
            }
            let row = |index| fields.iter().map(move |field| field.within(&format!("[{index}]"), index * stride));
            fields = (0..count).flat_map(row).collect();
            stride *= count;
        }
        Ok(fields)
    }

    fn extents(&self, array: &Entry<'a>) -> Result<Vec<u64>, Unknown> {
        let extent = |range: &Entry| {
            let last = || number(range, gimli::DW_AT_upper_bound)?.checked_add(1);
            number(range, gimli::DW_AT_count).or_else(last).ok_or(Unknown::Undescribed)
        };
        self.children(array, &[gimli::DW_TAG_subrange_type])?.iter().map(extent).collect()
    }

    fn bytes(&self, of: &Entry<'a>) -> Result<u64, Unknown> {
        match of.tag() {
            gimli::DW_TAG_pointer_type => Ok(8),
            gimli::DW_TAG_array_type => {
                let element = self.type_of(of)?.entry.ok_or(Unknown::Undescribed)?;
                Ok(self.extents(of)?.into_iter().fold(self.bytes(&element)?, u64::saturating_mul))
            }
            _ => size(of).ok_or(Unknown::Undescribed),
        }
    }

    fn value_type(&self, of: &Entry<'a>) -> Result<ValueType, Unknown> {
        let bytes = size(of).unwrap_or(0);
        let letter = match (of.tag(), text(of, gimli::DW_AT_name), of.attr_value(gimli::DW_AT_encoding)) {
            (gimli::DW_TAG_pointer_type, ..) => return Ok(ValueType::Pointer),
            (_, Some("__half"), _) => return Ok(ValueType::Number(DType::F16)),
            (_, Some("__nv_bfloat16"), _) => return Ok(ValueType::Number(DType::Bf16)),
            (gimli::DW_TAG_enumeration_type, ..) => self.sign_of_enum(of)?,
            (.., Some(AttributeValue::Encoding(encoding))) => match encoding {
                gimli::DW_ATE_signed | gimli::DW_ATE_signed_char => 'i',
                gimli::DW_ATE_unsigned | gimli::DW_ATE_unsigned_char | gimli::DW_ATE_boolean => 'u',
                gimli::DW_ATE_float => 'f',
                _ => return Ok(ValueType::Other { bytes }),
            },
            _ => return Ok(ValueType::Other { bytes }),
        };
        Ok(ValueType::number(letter, bytes))
    }

    /// The underlying type is not recorded, so this is the sign that holds every enumerator.
    fn sign_of_enum(&self, of: &Entry<'a>) -> Result<char, Unknown> {
        let is_negative =
            |it: &Entry| matches!(it.attr_value(gimli::DW_AT_const_value), Some(AttributeValue::Sdata(..0)));
        Ok(if self.children(of, &[gimli::DW_TAG_enumerator])?.iter().any(is_negative) { 'i' } else { 'u' })
    }

    fn offset(&self, member: &Entry<'a>) -> Result<u64, Unknown> {
        let location = member.attr_value(gimli::DW_AT_data_member_location).ok_or(Unknown::Undescribed)?;
        let Some(expression) = location.exprloc_value() else {
            return location.udata_value().ok_or(Unknown::Undescribed);
        };
        match expression.operations(self.header.encoding()).next()? {
            Some(gimli::Operation::PlusConstant { value }) => Ok(value),
            _ => Err(Unknown::Undescribed),
        }
    }

    fn type_of(&self, of: &Entry<'a>) -> Result<Bare<'a>, Unknown> {
        let (mut next, mut is_const) = (self.reference(of, gimli::DW_AT_type), false);
        while let Some(offset) = next {
            let entry = self.header.entry(&self.abbreviations, offset)?;
            match entry.tag() {
                gimli::DW_TAG_const_type => is_const = true,
                gimli::DW_TAG_typedef | gimli::DW_TAG_volatile_type | gimli::DW_TAG_restrict_type => {}
                _ => return Ok(Bare { entry: Some(entry), is_const }),
            }
            next = self.reference(&entry, gimli::DW_AT_type);
        }
        Ok(Bare { entry: None, is_const })
    }

    fn reference(&self, of: &Entry<'a>, name: gimli::DwAt) -> Option<UnitOffset> {
        match of.attr_value(name)? {
            AttributeValue::UnitRef(offset) => Some(offset),
            AttributeValue::DebugInfoRef(offset) => offset.to_unit_offset(&self.header),
            _ => None,
        }
    }

    fn children(&self, of: &Entry<'a>, tags: &[gimli::DwTag]) -> Result<Vec<Entry<'a>>, Unknown> {
        let mut tree = self.header.entries_tree(&self.abbreviations, Some(of.offset()))?;
        let (mut children, mut found) = (tree.root()?.children(), Vec::new());
        while let Some(child) = children.next()? {
            found.extend(tags.contains(&child.entry().tag()).then(|| child.entry().clone()));
        }
        Ok(found)
    }
}

impl Field {
    /// The members that lead to it, without indices.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.path.split('.').filter_map(|part| part.split('[').next())
    }

    fn within(&self, outer: &str, start: u64) -> Self {
        let dot = if outer.is_empty() || self.path.is_empty() || self.path.starts_with('[') { "" } else { "." };
        Self { path: format!("{outer}{dot}{}", self.path), offset: start + self.offset, kind: self.kind }
    }
}

fn symbol<'a>(function: &Entry<'a>) -> Option<&'a str> {
    text(function, gimli::DW_AT_MIPS_linkage_name).or(text(function, gimli::DW_AT_linkage_name))
}

fn text<'a>(entry: &Entry<'a>, name: gimli::DwAt) -> Option<&'a str> {
    let AttributeValue::String(bytes) = entry.attr_value(name)? else { return None };
    bytes.to_string().ok()
}

fn number(entry: &Entry, name: gimli::DwAt) -> Option<u64> {
    entry.attr_value(name)?.udata_value()
}

fn size(entry: &Entry) -> Option<u64> {
    number(entry, gimli::DW_AT_byte_size)
}
