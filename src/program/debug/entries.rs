//! Reads one unit of DWARF: its lines, its functions and their variables, and as much of a C++ type as the checks need.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::OnceLock;

use gimli::{AttributeValue, DwAt, EndianSlice, LittleEndian, Operation, UnitOffset};

use crate::array::DType;
use crate::program::files::Files;
use crate::ptx::line_code;
use crate::rules::{Site, Type};

/// Above a frame pointer lie the caller's own and the return address.
const FRAME_RECORD_BYTES: i64 = 16;
const FRAME_POINTER: gimli::Register = gimli::X86_64::RBP;

/// Sorted by address in the file. Each row lasts until the next, and has line zero where the code is not the user's.
#[derive(Default)]
pub struct Lines(Vec<(u64, u32)>);

impl Lines {
    pub fn at(&self, address: u64) -> u32 {
        self.0[..self.0.partition_point(|&(start, _)| start <= address)].last().map_or(0, |&(_, line)| line)
    }

    /// The latest of the user's lines within some code, or zero.
    pub fn last_in(&self, code: Range<u64>) -> u32 {
        let rows = self.0[..self.0.partition_point(|&(start, _)| start < code.end)].iter().rev();
        rows.take_while(|&&(start, _)| start >= code.start).map(|&(_, line)| line).find(|&line| line != 0).unwrap_or(0)
    }
}

/// The user's own, in one unit.
#[derive(Default)]
pub struct Entries {
    /// In order of where each starts.
    functions: Vec<(u64, UnitOffset, OnceLock<Option<Function>>)>,
    pub statics: Vec<Variable>,
}

impl Entries {
    pub fn function(&self, code: u64, reader: &Reader) -> Option<&Function> {
        let (_, offset, function) = self.functions[..self.functions.partition_point(|it| it.0 <= code)].last()?;
        let function = function.get_or_init(|| reader.function(&reader.unit.entry(*offset).ok()?));
        function.as_ref().filter(|function| function.code.contains(&code))
    }
}

#[derive(Debug, Clone)]
pub struct Variable {
    pub name: String,
    pub shape: Shape,
    pub declared_at: Option<Site>,
    pub is_parameter: bool,
    /// From its function's frame pointer, or for a static variable its address.
    pub offset: i64,
}

pub struct Function {
    pub name: String,
    pub code: Range<u64>,
    /// Each with the code in which it exists. Those of inner scopes come later.
    pub variables: Vec<(Range<u64>, Variable)>,
    /// The name of each, in order, without `this`.
    pub parameters: Vec<String>,
    has_hidden_variables: bool,
}

impl Function {
    /// Of all its variables, in scope or not. `None` if some lie elsewhere than at a known offset.
    pub fn lowest_address(&self, frame_base: u64) -> Option<u64> {
        let lowest = self.variables.iter().map(|(_, variable)| variable.offset).fold(0, i64::min);
        (!self.has_hidden_variables).then(|| frame_base.wrapping_add_signed(lowest))
    }
}

pub struct Reader<'a> {
    unit: Unit<'a>,
    files: &'static Files,
    /// What is added to the addresses in the file.
    base: u64,
    /// For each of the unit's own indexes, the number of that file if it is the user's.
    numbers: RefCell<HashMap<u64, Option<usize>>>,
}

impl<'a> Reader<'a> {
    pub fn new(unit: Unit<'a>, files: &'static Files, base: u64) -> Self {
        Self { unit, files, base, numbers: RefCell::default() }
    }

    /// The compiler, with its options.
    pub fn producer(&self) -> String {
        let root = self.unit.entry(self.unit.header.root_offset()).ok();
        let producer = root.and_then(|root| self.unit.attr_string(root.attr_value(gimli::DW_AT_producer)?).ok());
        producer.map(|text| text.to_string_lossy().into_owned()).unwrap_or_default()
    }

    pub fn lines(&self) -> gimli::Result<Lines> {
        let Some(program) = self.unit.line_program.clone() else { return Ok(Lines::default()) };
        let (mut rows, mut all, mut sequence) = (program.rows(), Vec::new(), Vec::<(u64, u32)>::new());
        while let Some((_, row)) = rows.next_row()? {
            let line = row.line().filter(|_| !row.end_sequence());
            let code =
                self.users_file(row.file_index()).zip(line).map_or(0, |(file, it)| line_code(file, it.get() as u32));
            if sequence.last().is_none_or(|&(_, last)| last != code) {
                sequence.push((row.address(), code));
            }
            if row.end_sequence() {
                // The linker leaves the functions that it dropped at address zero.
                if sequence[0].0 != 0 {
                    all.append(&mut sequence);
                }
                sequence.clear();
            }
        }
        // Where one function ends and the next begins, the next must win.
        all.sort_by_key(|&(address, code)| (address, code != 0));
        Ok(Lines(all))
    }

    /// Nearly all of a unit describes its headers' types and declarations, which are passed over undecoded.
    pub fn entries(&self, lines: &Lines) -> gimli::Result<Entries> {
        let (mut entries, mut raw) = (Entries::default(), self.unit.entries_raw(None)?);
        while !raw.is_empty() {
            let offset = raw.next_offset();
            let Some(abbreviation) = raw.read_abbreviation()? else { continue };
            raw.skip_attributes(abbreviation.attributes())?;
            let has = |name| abbreviation.attributes().iter().any(|it| it.name() == name);
            if abbreviation.tag() == gimli::DW_TAG_variable && has(gimli::DW_AT_location) {
                entries.statics.extend(self.static_variable(&self.unit.entry(offset)?));
            } else if abbreviation.tag() == gimli::DW_TAG_subprogram
                && has(gimli::DW_AT_low_pc)
                && let Some(AttributeValue::Addr(start)) = self.unit.entry(offset)?.attr_value(gimli::DW_AT_low_pc)
                && lines.at(start) != 0
            {
                entries.functions.push((self.base + start, offset, OnceLock::new()));
            }
        }
        entries.functions.sort_by_key(|function| function.0);
        entries.statics.sort_by_key(|variable| variable.offset);
        Ok(entries)
    }

    fn users_file(&self, index: u64) -> Option<usize> {
        let look_up = || {
            let header = self.unit.line_program.as_ref()?.header();
            let file = header.file(index)?;
            let mut path = std::path::PathBuf::from(&*self.unit.comp_dir?.to_string_lossy());
            for part in file.directory(header).into_iter().chain([file.path_name()]) {
                path.push(&*self.unit.attr_string(part).ok()?.to_string_lossy());
            }
            self.files.number_of(path.to_str()?)
        };
        *self.numbers.borrow_mut().entry(index).or_insert_with(look_up)
    }

    /// The line that an entry is declared at, if it is the user's.
    fn site_of(&self, entry: &Entry<'a>) -> Option<Site> {
        let AttributeValue::FileIndex(index) = attribute(self.unit, entry, gimli::DW_AT_decl_file)? else {
            return None;
        };
        let line = attribute(self.unit, entry, gimli::DW_AT_decl_line)?.udata_value()?;
        Some(Site::at_line(line_code(self.users_file(index)?, line as u32)))
    }

    fn function(&self, entry: &Entry<'a>) -> Option<Function> {
        let code = self.code_of(entry).into_iter().next()?;
        let name = name_of(self.unit, entry).unwrap_or_default();
        let is_written = |it: &&Entry<'a>| {
            it.tag() == gimli::DW_TAG_formal_parameter && attribute(self.unit, it, gimli::DW_AT_artificial).is_none()
        };
        let parameters = children(self.unit, entry)
            .iter()
            .filter(is_written)
            .map(|it| name_of(self.unit, it).unwrap_or_default())
            .collect();
        let mut function =
            Function { name, code: code.clone(), parameters, variables: Vec::new(), has_hidden_variables: false };
        if let Some(Operation::CallFrameCFA) = self.sole_operation(entry, gimli::DW_AT_frame_base) {
            self.add_scope(entry, &code, &mut function);
        } else {
            function.has_hidden_variables = true;
        }
        Some(function)
    }

    fn static_variable(&self, entry: &Entry<'a>) -> Option<Variable> {
        let Operation::Address { address: address @ 1.. } = self.sole_operation(entry, gimli::DW_AT_location)? else {
            return None;
        };
        self.site_of(entry).and_then(|_| self.variable(entry, (self.base + address) as i64))
    }

    fn add_scope(&self, scope: &Entry<'a>, code: &Range<u64>, function: &mut Function) {
        let children = children(self.unit, scope);
        function.variables.extend(children.iter().filter_map(|child| Some((code.clone(), self.local(child)?))));
        let is_hidden = |child: &Entry<'a>| {
            child.attr_value(gimli::DW_AT_location).is_some()
                && self.local(child).is_none()
                && self.static_variable(child).is_none()
        };
        function.has_hidden_variables |= children.iter().any(is_hidden);
        for inner in &children {
            if [gimli::DW_TAG_lexical_block, gimli::DW_TAG_inlined_subroutine].contains(&inner.tag()) {
                self.code_of(inner).iter().for_each(|code| self.add_scope(inner, code, function));
            }
        }
    }

    /// `None` too for one that is reached through a pointer, such as an array of variable length.
    fn local(&self, entry: &Entry<'a>) -> Option<Variable> {
        match self.sole_operation(entry, gimli::DW_AT_location)? {
            Operation::FrameOffset { offset } => self.variable(entry, offset + FRAME_RECORD_BYTES),
            Operation::RegisterOffset { register: FRAME_POINTER, offset, .. } => self.variable(entry, offset),
            _ => None,
        }
    }

    fn variable(&self, entry: &Entry<'a>, offset: i64) -> Option<Variable> {
        Some(Variable {
            name: name_of(self.unit, entry)?,
            shape: shape_of(self.unit, entry).filter(|shape| shape.bytes > 0)?,
            declared_at: self.site_of(entry),
            is_parameter: entry.tag() == gimli::DW_TAG_formal_parameter,
            offset,
        })
    }

    fn sole_operation(&self, entry: &Entry<'a>, name: gimli::DwAt) -> Option<Operation<Bytes<'a>>> {
        let mut operations = attribute(self.unit, entry, name)?.exprloc_value()?.operations(self.unit.encoding());
        operations.next().ok()?.filter(|_| matches!(operations.next(), Ok(None)))
    }

    fn code_of(&self, entry: &Entry<'a>) -> Vec<Range<u64>> {
        let Ok(mut ranges) = self.unit.die_ranges(entry) else { return Vec::new() };
        std::iter::from_fn(|| ranges.next().ok()?).map(|range| self.base + range.begin..self.base + range.end).collect()
    }
}

pub type Bytes<'a> = EndianSlice<'a, LittleEndian>;
type Unit<'a> = gimli::UnitRef<'a, Bytes<'a>>;
type Entry<'a> = gimli::DebuggingInformationEntry<Bytes<'a>>;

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
    pub is_array: bool,
}

/// `None` if its size is not fixed.
fn shape_of<'a>(unit: Unit<'a>, variable: &Entry<'a>) -> Option<Shape> {
    let of = type_of(unit, variable)?;
    let plain = |bytes, element| {
        Some(Shape { bytes, element, pointee: None, element_bytes: bytes, pointee_bytes: 0, is_array: false })
    };
    match of.tag() {
        gimli::DW_TAG_pointer_type => {
            let pointee = type_of(unit, &of).and_then(|it| element_of(unit, &it));
            let pointee_bytes = shape_of(unit, &of).map_or(0, |it| it.element_bytes);
            Some(Shape {
                bytes: 8,
                element: Some(Type::Ptr),
                pointee,
                element_bytes: 8,
                pointee_bytes,
                is_array: false,
            })
        }
        gimli::DW_TAG_array_type => {
            let element = shape_of(unit, &of)?;
            let extent = |range: Entry| number(&range, gimli::DW_AT_upper_bound)?.checked_add(1);
            let len = children(unit, &of).into_iter().try_fold(1_u64, |len, range| len.checked_mul(extent(range)?))?;
            Some(Shape { bytes: element.bytes.checked_mul(len)?, is_array: true, ..element })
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
fn attribute<'a>(unit: Unit<'a>, entry: &Entry<'a>, name: DwAt) -> Option<AttributeValue<Bytes<'a>>> {
    entry.attr_value(name).or_else(|| {
        let link = entry.attr_value(gimli::DW_AT_specification).or(entry.attr_value(gimli::DW_AT_abstract_origin));
        let AttributeValue::UnitRef(offset) = link? else { return None };
        attribute(unit, &unit.entry(offset).ok()?, name)
    })
}

fn name_of<'a>(unit: Unit<'a>, entry: &Entry<'a>) -> Option<String> {
    Some(unit.attr_string(attribute(unit, entry, gimli::DW_AT_name)?).ok()?.to_string_lossy().into_owned())
}

fn number(entry: &Entry, name: DwAt) -> Option<u64> {
    entry.attr_value(name)?.udata_value()
}

fn children<'a>(unit: Unit<'a>, parent: &Entry<'a>) -> Vec<Entry<'a>> {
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
