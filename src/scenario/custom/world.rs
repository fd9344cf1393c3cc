//! The memory that an emulated custom kernel sees: the caller's buffers, and its source's variables.

use std::collections::HashMap;
use std::fs::File;
use std::os::unix::fs::FileExt;

use super::launch::CustomLaunch;
use crate::backend::Kind;
use crate::emulator::{self, Bytes, Launch, Program, Run, address_of};
use crate::explain::{AllocationName, Lineage, Names, OperandName, Scene};
use crate::rules::{Allocation, AllocationId, Context, Origin, Place, Platform, Pointer, Site, Space, Type};
use crate::scenario::plan;
use crate::toolchain::{Compiled, FILE_NAME};

/// There is only one place to be.
pub const HERE: Site = Site(0);

pub struct World<'a> {
    custom: &'a CustomLaunch,
    pub cuda: Context,
    pub names: Names,
    /// Of each array.
    pub ids: Vec<AllocationId>,
    /// Each is read when a kernel first touches it.
    files: HashMap<AllocationId, &'a File>,
    /// What has been touched, as the last launch left it, and the first bytes of the variables.
    pub contents: HashMap<AllocationId, Bytes>,
}

impl<'a> World<'a> {
    pub fn new(custom: &'a CustomLaunch, files: &'a [File], platform: Platform) -> Self {
        let (mut cuda, mut names) = (Context::new(platform), Names::new(|_| "the caller".into()));
        let (mut ids, mut given, mut files) = (Vec::new(), HashMap::new(), files.iter());
        for array in &custom.arrays {
            let space = match array.kind {
                Kind::Device | Kind::Heap => Space::Device,
                Kind::Managed => Space::Managed,
                Kind::Pinned => Space::Pinned,
            };
            let id = cuda.allocations.add(Allocation::new(space, array.bytes, Origin::Allocated(HERE)));
            names.name_allocation(
                id,
                AllocationName { name: array.handle.clone(), dtype: Some(Type::Number(array.dtype)) },
            );
            given.extend(array.is_given.then(|| files.next()).flatten().map(|file| (id, file)));
            ids.push(id);
        }
        Self { custom, cuda, names, ids, files: given, contents: HashMap::new() }
    }

    pub fn load(&mut self, compiled: &Compiled, source: &str) -> Result<Program, String> {
        if let Some(why) = &compiled.why_no_ptx {
            return Err(why.clone());
        }
        let mut place = |variable: emulator::GlobalVariable| {
            let id = self.cuda.allocations.add(Allocation::new(
                Space::Device,
                variable.bytes.min(i64::MAX as u64),
                Origin::Variable,
            ));
            self.names.name_allocation(id, AllocationName { name: variable.name, dtype: None });
            if variable.is_constant {
                self.names.note_constant(id);
            }
            (id, None)
        };
        let loaded =
            emulator::load(&compiled.ptx, &[emulator::SourceFile { name: FILE_NAME, text: source }], &mut place);
        let (program, initializers) = loaded.map_err(|error| format!("the emulator cannot load its PTX ({error})"))?;
        self.contents.extend(initializers.into_iter().map(|(id, first_bytes)| (id, Bytes::defined(first_bytes))));
        Ok(program)
    }

    pub fn scene(&self) -> Scene<'_> {
        Scene { names: &self.names, allocations: &self.cuda.allocations }
    }

    pub fn pointer(&mut self, written: &plan::Pointer) -> Pointer {
        let lineage = Lineage(self.custom.index_of(written).unwrap_or(usize::MAX));
        let name = OperandName { text: written.to_string(), lineage, held_by_variable: None };
        Pointer { place: self.place(written), operand: self.names.add_operand(name) }
    }

    /// One launch. What it touched stays in the run, until `keep` takes it.
    pub fn launch(&mut self, program: &Program, budget: &mut emulator::EmulatorBudget) -> Run {
        let launch = &self.custom.launch;
        let address = |pointer: &_| address_of(self.place(pointer), &self.cuda.allocations).unwrap_or(0);
        let mut arguments = Vec::new();
        for (argument, slot) in
            launch.arguments.iter().zip(program.parameters(&launch.lowered_name).unwrap_or_default())
        {
            arguments.resize(slot.offset as usize, 0);
            arguments.extend(argument.to_bytes(&address));
        }
        let call = Launch::new(&launch.lowered_name, launch.shape(), arguments, HERE);
        let Self { cuda, names, ids, files, contents, .. } = self;
        let mut fetch = |cuda: &Context, id| {
            let (allocation, len) = (&cuda.allocations[id], cuda.allocations[id].bytes as usize);
            match (contents.remove(&id), files.get(&id)) {
                (Some(bytes), _) if bytes.data.len() == len => Some(bytes),
                (_, Some(file)) => {
                    let mut data = vec![0; len];
                    file.read_exact_at(&mut data, 0).ok().map(|()| Bytes::defined(data))
                }
                _ if ids.contains(&id) => None,
                _ if allocation.space == Space::Heap => Some(Bytes::never_written(len)),
                (first_bytes, None) => {
                    let mut data = first_bytes.unwrap_or_default().data;
                    data.resize(len, 0);
                    Some(Bytes::defined(data))
                }
            }
        };
        let first_new = cuda.allocations.next_id();
        let run = emulator::run(program, &call, cuda, &mut fetch, budget);
        for (id, _) in cuda.allocations.iter().skip(first_new.index()) {
            names.name_heap_block(id);
        }
        run
    }

    /// Writes the arrays that are wanted back to their files.
    pub fn return_results(&self) -> std::io::Result<()> {
        let returned = self.custom.arrays.iter().zip(&self.ids).filter(|(array, _)| array.is_returned);
        let mut touched = returned.filter_map(|(_, id)| self.files.get(id).zip(self.contents.get(id)));
        touched.try_for_each(|(file, bytes)| file.write_all_at(&bytes.data, 0))
    }

    fn place(&self, pointer: &plan::Pointer) -> Place {
        self.custom.index_of(pointer).map_or(Place::NULL, |index| Place::start_of(self.ids[index]))
    }
}
