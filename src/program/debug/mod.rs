//! Names the program's addresses: which line and function an address of code is, and which variable one of data.
//!
//! A project can have hundreds of megabytes of debugging information, of which one test needs little. So `module` reads
//! an executable or a library one unit at a time, when its code first runs, and `entries` reads a function likewise.

mod entries;
mod module;

use std::cell::{Ref, RefCell};
use std::ops::Range;

use rustc_hash::FxHashMap;

pub use self::entries::{Function, Variable};
pub use self::module::Module;
use super::files::Files;
use super::host::loader;
use super::host::stack::Layout;
use crate::device::{StackFrame, Stacks};
use crate::rules::Site;

pub struct DebugInfo {
    files: &'static Files,
    /// Those that were built for checking, and those others that have called the runtime.
    modules: RefCell<Vec<&'static Module>>,
    /// By return address.
    lines: RefCell<FxHashMap<u64, u32>>,
    stacks: RefCell<Stacks>,
}

impl DebugInfo {
    pub fn new(files: &'static Files) -> Self {
        Self { files, modules: RefCell::default(), lines: RefCell::default(), stacks: RefCell::default() }
    }

    /// The module that holds the address, which is read if it is new.
    pub fn open(&self, address: u64) -> Option<&'static Module> {
        self.module(address).or_else(|| {
            let loaded = loader::all().into_iter().find(|loaded| loaded.addresses.contains(&address))?;
            let module = &*Box::leak(Box::new(Module::open(loaded, self.files)));
            self.modules.borrow_mut().push(module);
            self.lines.borrow_mut().clear();
            Some(module)
        })
    }

    fn module(&self, address: u64) -> Option<&'static Module> {
        self.modules.borrow().iter().copied().find(|module| module.loaded.addresses.contains(&address))
    }

    pub fn checked_modules(&self) -> impl Iterator<Item = &'static Module> + use<> {
        self.modules.borrow().clone().into_iter().filter(|module| module.is_checked)
    }

    /// Whether the call that returns there was compiled with checks.
    pub fn is_checked(&self, resumes_at: u64) -> bool {
        !self.files.are_on_disk() || self.module(resumes_at).is_some_and(|module| module.is_checked_at(resumes_at - 1))
    }

    /// The line of the call that returns to `resumes_at`, if it is in the user's own code.
    pub fn site(&self, resumes_at: u64) -> Option<Site> {
        let look_up = || self.module(resumes_at).map_or(0, |module| module.line(resumes_at - 1));
        let line = *self.lines.borrow_mut().entry(resumes_at).or_insert_with(look_up);
        (line != 0).then(|| Site::at_line(line))
    }

    /// The site of a whole stack, given the return addresses of the user's own frames, innermost first.
    pub fn stack_site(&self, return_addresses: impl Iterator<Item = u64>) -> Site {
        self.stacks.borrow_mut().intern(return_addresses, |resumes_at| {
            let function = self.function(resumes_at).map(|function| function.name.clone());
            let full_name = self.function_name(resumes_at);
            StackFrame {
                full_name: full_name.clone().or(function.clone()).unwrap_or_default(),
                function: function.or(full_name).unwrap_or_default(),
                line: self.site(resumes_at).map_or(0, Site::line),
            }
        })
    }

    /// With its namespaces and its class.
    pub fn function_name(&self, resumes_at: u64) -> Option<String> {
        self.module(resumes_at)?.function_name(resumes_at - 1)
    }

    pub fn stack(&self, site: Site) -> Ref<'_, [StackFrame]> {
        Ref::map(self.stacks.borrow(), |stacks| stacks.frames(site))
    }

    /// Only if it is the user's, and was compiled with checks.
    pub fn function(&self, resumes_at: u64) -> Option<&'static Function> {
        self.module(resumes_at)?.function(resumes_at - 1)
    }

    /// Those in scope there, innermost first, each with its address.
    pub fn locals(&self, resumes_at: u64, frame_base: u64) -> impl Iterator<Item = (u64, &Variable)> {
        let all = self.function(resumes_at).into_iter().flat_map(|function| function.variables.iter().rev());
        all.filter(move |(scope, _)| scope.contains(&(resumes_at - 1)))
            .map(move |(_, it)| (frame_base.wrapping_add_signed(it.offset), it))
    }

    /// Those of the units that have been read.
    pub fn statics(&self) -> impl Iterator<Item = (u64, &Variable)> {
        self.checked_modules().flat_map(Module::statics).map(|variable| (variable.offset as u64, variable))
    }

    /// Makes the static variables of the unit with this code known.
    pub fn read_statics_beside(&self, resumes_at: u64) {
        self.module(resumes_at).into_iter().for_each(|module| module.read_unit_at(resumes_at - 1));
    }

    /// Makes all those of the module with this address known, since a unit may have data and no code that has run.
    pub fn read_statics_around(&self, address: u64) {
        self.module(address).into_iter().for_each(Module::read_all_units);
    }

    pub fn is_in_virtual_table(&self, address: u64) -> bool {
        self.module(address).and_then(|module| module.symbol(address)).is_some_and(|(_, name)| name.starts_with("_ZTV"))
    }

    /// `None` if the function's start needs no attention.
    pub fn layout(&self, resumes_at: u64) -> Option<Layout> {
        let function = self.function(resumes_at)?;
        let own = function.variables.iter().map(|(_, it)| it).filter(|it| !it.is_parameter);
        let variables = rangemap::RangeSet::from_iter(own.map(|it| it.offset..it.offset + it.shape.bytes as i64));
        let layout = Layout { variables: variables.into_iter().collect(), is_main: function.name == "main" };
        (layout.is_main || !layout.variables.is_empty()).then_some(layout)
    }

    /// All the checked modules' own data that can change.
    pub fn writable(&self) -> impl Iterator<Item = Range<u64>> {
        self.checked_modules().flat_map(|module| module.writable.iter().cloned())
    }

    /// This thread's copy of the checked modules' `thread_local` variables.
    pub fn thread_locals(&self) -> Vec<Range<u64>> {
        self.checked_modules().map(|module| module.loaded.thread_locals()).collect()
    }
}
