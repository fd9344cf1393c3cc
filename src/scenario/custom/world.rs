//! The memory that an emulated custom kernel sees: the caller's buffers, and its source's variables.

use std::collections::HashMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use super::launch::CustomLaunch;
use crate::backend::Kind;
use crate::device::{Backing, Contents, DeviceMemory, Launch, Undefined, pieces};
use crate::emulator::{self, Program, Run};
use crate::explain::{AllocationName, Lineage, Names, OperandName, Scene};
use crate::rules::{
    Allocation, AllocationId, ByteSet, Context, Origin, Place, Platform, Pointer, Site, Space, StreamId, Type,
};
use crate::scenario::model::launch_command;
use crate::scenario::plan::{self, Argument};
use crate::toolchain::{Compiled, FILE_NAME};

/// There is only one place to be.
pub const HERE: Site = Site(0);

pub struct World<'a> {
    custom: &'a CustomLaunch,
    pub cuda: Context,
    pub names: Names,
    /// Of each array.
    pub ids: Vec<AllocationId>,
    files: Files<'a>,
    pub memory: DeviceMemory,
    /// What the launches have written, which goes back to the files.
    pub written: HashMap<AllocationId, ByteSet>,
}

/// Of the arrays that are given.
struct Files<'a>(HashMap<AllocationId, &'a File>);

impl Backing for Files<'_> {
    fn read(&mut self, _: &Context, id: AllocationId, at: usize, bytes: &mut [u8]) -> Option<Undefined> {
        self.0.get(&id)?.read_exact_at(bytes, at as u64).ok().map(|()| Undefined::default())
    }
}

impl<'a> World<'a> {
    pub fn new(custom: &'a CustomLaunch, files: &'a [File], platform: Platform, memory_bytes: u64) -> Self {
        let mut memory = DeviceMemory::new(memory_bytes);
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
            memory.add_unread(id, array.bytes as usize);
            ids.push(id);
        }
        Self { custom, cuda, names, ids, files: Files(given), memory, written: HashMap::new() }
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
            self.memory.add(id, Contents::filled(self.cuda.allocations[id].bytes as usize, 0));
            if variable.is_constant {
                self.names.note_constant(id);
            }
            (id, None)
        };
        let loaded =
            emulator::load(&compiled.ptx, &[emulator::SourceFile { name: FILE_NAME, text: source }], &mut place);
        let (program, initializers) = loaded.map_err(|error| format!("the emulator cannot load its PTX ({error})"))?;
        for (id, first_bytes) in initializers {
            let stored = self.memory.store(
                &self.cuda,
                &mut self.files,
                Place::start_of(id),
                &Contents::defined(first_bytes),
                None,
            );
            stored.map_err(|_| "its variables take more memory than the emulator has")?;
        }
        Ok(program)
    }

    pub fn scene(&self) -> Scene<'_> {
        Scene { names: &self.names, allocations: &self.cuda.allocations }
    }

    fn pointer(&mut self, written: &plan::Pointer) -> Pointer {
        let lineage = Lineage(self.custom.index_of(written).unwrap_or(usize::MAX));
        let name = OperandName { text: written.to_string(), lineage, held_by_variable: None };
        Pointer { place: self.place(written), operand: self.names.add_operand(name) }
    }

    pub fn command(&mut self, program: &Arc<Program>) -> Option<Launch> {
        let mut pointers = Vec::new();
        for (_, field) in self.custom.launch.arguments.iter().flat_map(Argument::scalars) {
            if let Argument::Pointer { pointer, .. } = field {
                pointers.push(self.pointer(pointer));
            }
        }
        launch_command(&self.custom.launch, program, StreamId::DEFAULT, pointers.into_iter(), &self.cuda.allocations)
    }

    pub fn launch(&mut self, launch: &Launch, budget: &mut emulator::EmulatorBudget) -> Run {
        let Self { cuda, names, files, memory, .. } = self;
        let first_new = cuda.allocations.next_id();
        let run = memory.launch(cuda, files, &launch.program, &launch.for_emulator(HERE), budget);
        for (id, _) in cuda.allocations.iter().skip(first_new.index()) {
            names.name_heap_block(id);
        }
        run
    }

    /// Writes the arrays that are wanted back to their files.
    pub fn return_results(&self) -> std::io::Result<()> {
        let returned = self.custom.arrays.iter().zip(&self.ids).filter(|(array, _)| array.is_returned);
        for (_, id) in returned {
            let (Some(file), Some(written), Some(contents)) =
                (self.files.0.get(id), self.written.get(id), self.memory.contents(*id))
            else {
                continue;
            };
            for pages in written.page_ranges() {
                for (offset, bytes) in pieces((pages.end.min(contents.len()) - pages.start) as u64) {
                    let at = pages.start + offset as usize;
                    file.write_all_at(&contents.slice(at..at + bytes as usize).to_vec(), at as u64)?;
                }
            }
        }
        Ok(())
    }

    fn place(&self, pointer: &plan::Pointer) -> Place {
        self.custom.index_of(pointer).map_or(Place::NULL, |index| Place::start_of(self.ids[index]))
    }
}
