//! One executable or shared library of the process: its symbols, and the units of its debugging information.
//! All addresses here are those that it is loaded at.

use std::ops::Range;
use std::sync::{Mutex, OnceLock, PoisonError};

use gimli::{DebugInfoOffset, EndianSlice, LittleEndian};
use object::{Object, ObjectSection, ObjectSymbol, SectionKind, SymbolSection};

use super::entries::{Bytes, Entries, Function, Lines, Reader, Variable};
use crate::document::cut_short;
use crate::program::files::{Files, line_of_function};
use crate::program::host::loader::Loaded;
use crate::toolchain::program::instrument::{IMPORTED_BY_CHECKED, MARK_OF_CHECKED, MARK_OF_PLAIN_INPUT};
use crate::toolchain::symbols;

pub struct Module {
    pub loaded: Loaded,
    /// It was linked for checking, though some of its object files may not have been compiled for that.
    pub is_checked: bool,
    pub writable: Vec<Range<u64>>,
    /// The names that it needs from other libraries.
    pub imports: Vec<&'static str>,
    files: &'static Files,
    /// `None` if it cannot be read.
    object: Option<object::File<'static>>,
    dwarf: gimli::Dwarf<Bytes<'static>>,
    units: Vec<Unit>,
    /// In order. Each range of code, with the index of its unit.
    ranges: Vec<(Range<u64>, usize)>,
    /// Of the units that have been read.
    statics: Mutex<Vec<&'static [Variable]>>,
    /// In order.
    symbols: OnceLock<Vec<(Range<u64>, &'static str)>>,
}

/// What one source file was compiled to.
struct Unit {
    offset: DebugInfoOffset,
    head: OnceLock<Option<Head>>,
    entries: OnceLock<Entries>,
}

/// The part of a unit that is quick to read.
struct Head {
    unit: gimli::Unit<Bytes<'static>>,
    lines: Lines,
    is_checked: bool,
}

impl Module {
    /// What cannot be read of it stays unknown.
    pub fn open(loaded: Loaded, files: &'static Files) -> Self {
        let object = loaded.map_file().and_then(|bytes| object::File::parse(bytes).ok());
        let section = |id: gimli::SectionId| {
            let section = object.as_ref().and_then(|object| object.section_by_name(id.name()));
            let is_plain = |it: &object::Section| {
                it.compressed_file_range().is_ok_and(|range| range.format == object::CompressionFormat::None)
            };
            let bytes = section.filter(is_plain).and_then(|section| section.data().ok());
            Ok::<_, std::convert::Infallible>(EndianSlice::new(bytes.unwrap_or_default(), LittleEndian))
        };
        let Ok(dwarf) = gimli::Dwarf::load(section);
        let (units, ranges) = index(&dwarf, &loaded).unwrap_or_default();
        let sections = object.iter().flat_map(|object| object.sections());
        let writable = sections.filter(|it| matches!(it.kind(), SectionKind::Data | SectionKind::UninitializedData));
        let imports = object.iter().flat_map(|object| object.dynamic_symbols()).filter(|it| it.is_undefined());
        let imports = Vec::from_iter(imports.filter_map(|symbol| symbol.name().ok()));
        Self {
            is_checked: imports.contains(&IMPORTED_BY_CHECKED),
            writable: writable.map(|it| loaded.base + it.address()..loaded.base + it.address() + it.size()).collect(),
            statics: Mutex::default(),
            symbols: OnceLock::new(),
            loaded,
            imports,
            files,
            object,
            dwarf,
            units,
            ranges,
        }
    }

    /// A file of the project's own that was linked into it, but not compiled for checking.
    pub fn plain_input(&self) -> Option<&'static str> {
        let mut marks = self.object.as_ref()?.symbols().filter(|symbol| symbol.section() == SymbolSection::Absolute);
        marks.find_map(|symbol| symbol.name().ok()?.strip_prefix(MARK_OF_PLAIN_INPUT))
    }

    /// It has none if it was stripped.
    pub fn has_debugging_information(&self) -> bool {
        !self.units.is_empty()
    }

    pub fn is_checked_at(&self, code: u64) -> bool {
        let in_unit = self.unit_at(code).and_then(|unit| self.head(unit)).is_some_and(|head| head.is_checked);
        self.is_checked && (in_unit || !self.has_debugging_information())
    }

    /// Zero unless the code is the user's.
    pub fn line(&self, code: u64) -> u32 {
        let head = self.unit_at(code).and_then(|unit| self.head(unit));
        match head.map(|head| (head.lines.at(code - self.loaded.base), head.is_checked)) {
            Some((line @ 1.., _)) => line,
            Some((_, true)) => head.and_then(|head| self.line_around_inlined(head, code)).unwrap_or(0),
            // Optimised code of the user's may be in the middle of a header's function, which was inlined.
            _ if self.loaded.is_of_system() => 0,
            _ => self.line_of_function(code).unwrap_or(0),
        }
    }

    /// Even unoptimised code has some of a header's functions inlined into it, such as the SIMD intrinsics.
    fn line_around_inlined(&self, head: &Head, code: u64) -> Option<u32> {
        let [start, code] = [self.symbol(code)?.0.start, code].map(|address| address - self.loaded.base);
        (head.lines.at(start) != 0).then(|| head.lines.last_in(start..code + 1))
    }

    fn line_of_function(&self, code: u64) -> Option<u32> {
        let number = match self.symbol(code) {
            Some((_, symbol)) if symbols::is_of_library(symbol) => None,
            Some((_, symbol)) => self.files.number_of_function(symbol, || name_of(symbol)),
            None => {
                let place = format!("{}+{:#x}", self.loaded.name(), code - self.loaded.base);
                self.files.number_of_function(&place, || place.clone())
            }
        };
        number.map(line_of_function)
    }

    /// With its namespaces and its class.
    pub fn function_name(&self, code: u64) -> Option<String> {
        self.symbol(code).map(|(_, symbol)| name_of(symbol))
    }

    pub fn symbol(&self, address: u64) -> Option<&(Range<u64>, &'static str)> {
        let all = self.symbols.get_or_init(|| {
            let symbols = self.object.iter().flat_map(|object| object.symbols().chain(object.dynamic_symbols()));
            let defined = symbols.filter(|symbol| symbol.is_definition() && symbol.size() > 0);
            let mut all = Vec::from_iter(defined.filter_map(|symbol| {
                let start = self.loaded.base + symbol.address();
                Some((start..start + symbol.size(), symbol.name().ok()?))
            }));
            all.sort_by_key(|(range, _)| range.start);
            all
        });
        holding(all, address)
    }

    pub fn function(&'static self, code: u64) -> Option<&'static Function> {
        let unit = self.unit_at(code)?;
        let head = self.head(unit).filter(|head| {
            head.lines.at(code - self.loaded.base) != 0 || self.line_around_inlined(head, code).is_some()
        })?;
        self.entries(unit)?.function(code, &self.reader(head))
    }

    pub fn statics(&'static self) -> impl Iterator<Item = &'static Variable> {
        self.statics.lock().unwrap_or_else(PoisonError::into_inner).clone().into_iter().flatten()
    }

    pub fn read_unit_at(&'static self, code: u64) {
        self.unit_at(code).and_then(|unit| self.entries(unit));
    }

    pub fn read_all_units(&'static self) {
        self.units.iter().for_each(|unit| _ = self.entries(unit));
    }

    fn unit_at(&self, code: u64) -> Option<&Unit> {
        holding(&self.ranges, code).map(|&(_, index)| &self.units[index])
    }

    fn head<'a>(&self, unit: &'a Unit) -> Option<&'a Head> {
        let read = || {
            let unit = self.dwarf.unit(self.dwarf.debug_info.header_from_offset(unit.offset).ok()?).ok()?;
            let reader = Reader::new(unit.unit_ref(&self.dwarf), self.files, self.loaded.base);
            let (lines, is_checked) = (reader.lines().ok()?, reader.producer().contains(MARK_OF_CHECKED));
            Some(Head { unit, lines, is_checked })
        };
        unit.head.get_or_init(read).as_ref()
    }

    /// Optimised code keeps its variables where they cannot be followed, so only a checked unit has any.
    fn entries(&'static self, unit: &'static Unit) -> Option<&'static Entries> {
        let head = self.head(unit).filter(|head| head.is_checked)?;
        let is_new = unit.entries.get().is_none();
        let entries = unit.entries.get_or_init(|| self.reader(head).entries(&head.lines).unwrap_or_default());
        if is_new && !entries.statics.is_empty() {
            self.statics.lock().unwrap_or_else(PoisonError::into_inner).push(&entries.statics);
        }
        Some(entries)
    }

    fn reader(&'static self, head: &'static Head) -> Reader<'static> {
        Reader::new(head.unit.unit_ref(&self.dwarf), self.files, self.loaded.base)
    }
}

fn name_of(symbol: &str) -> String {
    // As in `main._omp_fn.0`, which the compiler has split off.
    cut_short(&symbols::demangle(symbol.split('.').next().unwrap_or(symbol)), 200)
}

/// The units, and which code each has.
type Index = (Vec<Unit>, Vec<(Range<u64>, usize)>);

fn index(dwarf: &gimli::Dwarf<Bytes>, loaded: &Loaded) -> gimli::Result<Index> {
    let (mut units, mut ranges, mut headers) = (Vec::new(), Vec::new(), dwarf.debug_aranges.headers());
    while let Some(header) = headers.next()? {
        let mut entries = header.entries();
        while let Some(entry) = entries.next_raw()? {
            let start = loaded.base.wrapping_add(entry.address());
            // The linker leaves the functions that it dropped at an address that no code has.
            if entry.length() > 0 && entry.address() > 1 && loaded.code.contains(&start) {
                ranges.push((start..start + entry.length(), units.len()));
            }
        }
        units.push(Unit { offset: header.debug_info_offset(), head: OnceLock::new(), entries: OnceLock::new() });
    }
    ranges.sort_by_key(|(range, _)| range.start);
    Ok((units, ranges))
}

/// `all` are in order of their starts.
fn holding<T>(all: &[(Range<u64>, T)], address: u64) -> Option<&(Range<u64>, T)> {
    all[..all.partition_point(|(range, _)| range.start <= address)].last().filter(|(range, _)| range.contains(&address))
}
