//! Reads a library's debugging information, and answers for the addresses that it is loaded at.

use std::cell::{Ref, RefCell};
use std::collections::HashMap;
use std::ops::Range;

use gimli::{AttributeValue, EndianSlice, LittleEndian};
use object::{Object, ObjectSection, ObjectSymbol, SectionKind};
use rangemap::RangeSet;

use super::lines::{Lines, users_file};
use super::types::{Entry, Unit, attribute, children, name_of, number, shape_of};
use super::variables::{Function, Reader, Variable};
use crate::device::{StackFrame, Stacks};
use crate::emulator::line_code;
use crate::program::host::stack::Layout;
use crate::rules::Site;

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
