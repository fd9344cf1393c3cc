//! What a program's debugging information says: which line and function an address of code is, and which variable one
//! of data. It reads as much of a C++ type as the checks need, and answers for the addresses that the library
//! is loaded at.

use std::cell::{Ref, RefCell};
use std::collections::HashMap;
use std::ops::Range;

use gimli::{AttributeValue, DwAt, EndianSlice, LittleEndian, Operation};
use object::{Object, ObjectSection, ObjectSymbol, SectionKind};
use rangemap::RangeSet;

use super::host::stack::Layout;
use crate::array::DType;
use crate::device::{StackFrame, Stacks};
use crate::ptx::{line_code, without_dots};
use crate::rules::{Site, Type};

/// Above a frame pointer lie the caller's own and the return address.
const FRAME_RECORD_BYTES: i64 = 16;
const FRAME_POINTER: gimli::Register = gimli::X86_64::RBP;

#[derive(Default)]
pub struct DebugInfo {
    /// Where the library is loaded.
    pub base: u64,
    lines: Lines,
    stacks: RefCell<Stacks>,
    /// Both in the order of their addresses.
    functions: Vec<Function>,
    statics: Vec<Variable>,
    writable: Vec<Range<u64>>,
    virtual_tables: Vec<Range<u64>>,
    /// The names that it needs from other libraries.
    pub imports: Vec<String>,
    /// The bytes of each member of `cudaDeviceProp`, which differ from one toolkit to the next.
    pub device_properties: HashMap<String, Range<u64>>,
}

impl DebugInfo {
    /// `paths` are those that the user's files had when it was built.
    pub fn read(library: &[u8], paths: &[String]) -> Result<Self, Box<dyn std::error::Error>> {
        let file = object::File::parse(library)?;
        let section = |id: gimli::SectionId| {
            let bytes = file.section_by_name(id.name()).map(|section| section.data()).transpose()?;
            Ok::<_, object::Error>(EndianSlice::new(bytes.unwrap_or_default(), LittleEndian))
        };
        let (dwarf, mut info) = (gimli::Dwarf::load(section)?, Self::default());
        for section in file.sections() {
            if matches!(section.kind(), SectionKind::Data | SectionKind::UninitializedData) {
                info.writable.push(section.address()..section.address() + section.size());
            }
        }
        for symbol in file.symbols() {
            match symbol.name()? {
                name if symbol.is_undefined() => info.imports.push(name.into()),
                name if name.starts_with("_ZTV") => {
                    info.virtual_tables.push(symbol.address()..symbol.address() + symbol.size())
                }
                _ => {}
            }
        }
        let mut headers = dwarf.units();
        while let Some(header) = headers.next()? {
            info.add_unit(dwarf.unit(header)?.unit_ref(&dwarf), paths)?;
        }
        info.functions.sort_by_key(|function| function.code.start);
        info.statics.sort_by_key(|variable| variable.offset);
        Ok(info)
    }

    fn add_unit<'a>(&mut self, unit: Unit<'a>, paths: &[String]) -> gimli::Result<()> {
        self.lines.add(unit, paths)?;
        let files = RefCell::new(HashMap::new());
        let site_of = |entry: &Entry<'a>| {
            let AttributeValue::FileIndex(index) = attribute(unit, entry, gimli::DW_AT_decl_file)? else { return None };
            let file = (*files.borrow_mut().entry(index).or_insert_with(|| users_file(unit, index, paths)))?;
            let line = attribute(unit, entry, gimli::DW_AT_decl_line)?.udata_value()?;
            Some(Site::at_line(line_code(file, line as u32)))
        };
        let (reader, mut entries) = (Reader { unit, site_of: &site_of }, unit.entries());
        while let Some(entry) = entries.next_dfs()? {
            match (entry.tag(), entry.attr_value(gimli::DW_AT_low_pc)) {
                (gimli::DW_TAG_subprogram, Some(AttributeValue::Addr(start))) if self.lines.site(start).is_some() => {
                    self.functions.extend(reader.function(entry));
                }
                (gimli::DW_TAG_variable, _) => self.statics.extend(reader.static_variable(entry)),
                (gimli::DW_TAG_structure_type, _) if name_of(unit, entry).as_deref() == Some("cudaDeviceProp") => {
                    let member = |member: &Entry<'a>| {
                        let start = number(member, gimli::DW_AT_data_member_location)?;
                        Some((name_of(unit, member)?, start..start + shape_of(unit, member)?.bytes))
                    };
                    self.device_properties.extend(children(unit, entry).iter().filter_map(member));
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// The line of the call that returns to `resumes_at`, if it is in the user's own code.
    pub fn site(&self, resumes_at: u64) -> Option<Site> {
        self.lines.site(resumes_at.wrapping_sub(self.base + 1))
    }

    /// The site of a whole stack, given the return addresses of the user's own frames, innermost first.
    pub fn stack_site(&self, return_addresses: impl Iterator<Item = u64>) -> Site {
        self.stacks.borrow_mut().intern(return_addresses, |resumes_at| StackFrame {
            function: self.function(resumes_at).map(|function| function.name.clone()).unwrap_or_default(),
            line: self.site(resumes_at).map_or(0, Site::line),
        })
    }

    pub fn stack(&self, site: Site) -> Ref<'_, [StackFrame]> {
        Ref::map(self.stacks.borrow(), |stacks| stacks.frames(site))
    }

    pub fn function(&self, resumes_at: u64) -> Option<&Function> {
        let code = resumes_at.wrapping_sub(self.base + 1);
        let index = self.functions.partition_point(|function| function.code.start <= code).checked_sub(1)?;
        Some(&self.functions[index]).filter(|function| function.code.contains(&code))
    }

    /// Those in scope there, innermost first, each with its address.
    pub fn locals(&self, resumes_at: u64, frame_base: u64) -> impl Iterator<Item = (u64, &Variable)> {
        let code = resumes_at.wrapping_sub(self.base + 1);
        let all = self.function(resumes_at).into_iter().flat_map(|function| function.variables.iter().rev());
        all.filter(move |(scope, _)| scope.contains(&code))
            .map(move |(_, it)| (frame_base.wrapping_add_signed(it.offset), it))
    }

    pub fn statics(&self) -> impl Iterator<Item = (u64, &Variable)> {
        self.statics.iter().map(|variable| (self.base.wrapping_add_signed(variable.offset), variable))
    }

    pub fn is_in_virtual_table(&self, address: u64) -> bool {
        self.virtual_tables.iter().any(|table| table.contains(&address.wrapping_sub(self.base)))
    }

    /// Of the user's functions, in the order of their addresses.
    pub fn layouts(&self) -> Vec<Layout> {
        let layout = |function: &Function| {
            let own = function.variables.iter().map(|(_, it)| it).filter(|it| !it.is_parameter);
            let variables = RangeSet::from_iter(own.map(|it| it.offset..it.offset + it.shape.bytes as i64));
            let code = self.base + function.code.start..self.base + function.code.end;
            Layout { code, variables: variables.into_iter().collect(), is_main: function.name == "main" }
        };
        self.functions.iter().map(layout).collect()
    }

    /// All the library's own data that can change.
    pub fn writable(&self) -> impl Iterator<Item = Range<u64>> {
        self.writable.iter().map(|range| self.base + range.start..self.base + range.end)
    }
}

/// Sorted by address. Each row lasts until the next, and has line zero where the code is not the user's.
#[derive(Default)]
pub struct Lines(Vec<(u64, u32)>);

impl Lines {
    /// `paths` are those of the user's files.
    pub fn add(&mut self, unit: Unit, paths: &[String]) -> gimli::Result<()> {
        let Some(program) = unit.line_program.clone() else { return Ok(()) };
        let (mut rows, mut files) = (program.rows(), HashMap::new());
        let (mut sequence, mut last_code) = (Vec::new(), None);
        while let Some((_, row)) = rows.next_row()? {
            let file = *files.entry(row.file_index()).or_insert_with(|| users_file(unit, row.file_index(), paths));
            let line = row.line().filter(|_| !row.end_sequence());
            let code = file.zip(line).map_or(0, |(file, line)| line_code(file, line.get() as u32));
            if last_code.replace(code) != Some(code) {
                sequence.push((row.address(), code));
            }
            if row.end_sequence() {
                // The linker leaves the functions that it dropped at address zero.
                if sequence[0].0 != 0 {
                    self.0.append(&mut sequence);
                }
                (sequence, last_code) = (Vec::new(), None);
            }
        }
        // Where one function ends and the next begins, the next must win.
        self.0.sort_by_key(|&(address, code)| (address, code != 0));
        Ok(())
    }

    pub fn site(&self, address: u64) -> Option<Site> {
        let row = self.0.partition_point(|&(start, _)| start <= address).checked_sub(1)?;
        Some(Site::at_line(self.0[row].1)).filter(|site| site.0 != 0)
    }
}

fn users_file(unit: Unit, index: u64, paths: &[String]) -> Option<usize> {
    let header = unit.line_program.as_ref()?.header();
    let file = header.file(index)?;
    let mut path = std::path::PathBuf::from(&*unit.comp_dir?.to_string_lossy());
    for part in file.directory(header).into_iter().chain([file.path_name()]) {
        path.push(&*unit.attr_string(part).ok()?.to_string_lossy());
    }
    let path = without_dots(path.to_str()?);
    paths.iter().position(|own| *own == path)
}

#[derive(Debug, Clone)]
pub struct Variable {
    pub name: String,
    pub shape: Shape,
    pub declared_at: Option<Site>,
    pub is_parameter: bool,
    /// From its function's frame pointer, or for a static variable from the start of the library.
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

pub struct Reader<'a, 'r> {
    pub unit: Unit<'a>,
    /// The user's line that an entry is declared at, if it is the user's.
    pub site_of: &'r dyn Fn(&Entry<'a>) -> Option<Site>,
}

impl<'a> Reader<'a, '_> {
    pub fn function(&self, entry: &Entry<'a>) -> Option<Function> {
        let code = self.code_of(entry).into_iter().next().filter(|code| code.start != 0)?;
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

    pub fn static_variable(&self, entry: &Entry<'a>) -> Option<Variable> {
        let Operation::Address { address: address @ 1.. } = self.sole_operation(entry, gimli::DW_AT_location)? else {
            return None;
        };
        self.variable(entry, address as i64).filter(|variable| variable.declared_at.is_some())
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
            declared_at: (self.site_of)(entry),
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
        std::iter::from_fn(|| ranges.next().ok()?).map(|range| range.begin..range.end).collect()
    }
}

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
fn shape_of<'a>(unit: Unit<'a>, variable: &Entry<'a>) -> Option<Shape> {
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

fn name_of<'a>(unit: Unit<'a>, entry: &Entry<'a>) -> Option<String> {
    Some(unit.attr_string(attribute(unit, entry, gimli::DW_AT_name)?).ok()?.to_string_lossy().into_owned())
}

pub fn number(entry: &Entry, name: DwAt) -> Option<u64> {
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
