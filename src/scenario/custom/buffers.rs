//! A custom kernel's memory: the caller's buffers, read from their files page by page, and its source's variables.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use super::request::{Array, CustomLaunch};
use crate::backend::Kind;
use crate::backend::card::CardMemory;
use crate::device::{Backing, Contents, DeviceMemory, Job, Launch, Screening, Undefined, Way, pieces};
use crate::emulator::{self, EmulatorBudget, Extent, Program, Run};
use crate::explain::{AllocationName, Lineage, Names, OperandName, Scene};
use crate::rules::{
    Allocation, AllocationId, ByteSet, Context, Origin, Place, Platform, Pointer, Site, Space, StreamId, Type,
};
use crate::scenario::model::launch_command;
use crate::scenario::plan::{self, Argument};
use crate::toolchain::{Compiled, FILE_NAME, Kernel};

/// There is only one place to be.
pub const CALLER: Site = Site(0);

pub struct Buffers<'a> {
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

impl<'a> Buffers<'a> {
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
            let id = cuda.allocations.add(Allocation::new(space, array.bytes, Origin::Allocated(CALLER)));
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

    /// For launches on the GPU, which need whole arrays. `borrow` maps the device memory that a descriptor stands for.
    pub fn bring_to_card(&mut self, borrow: &dyn Fn(&Array, &File) -> io::Result<CardMemory>) -> io::Result<()> {
        for (array, &id) in self.custom.arrays.iter().zip(&self.ids).filter(|(array, _)| array.bytes > 0) {
            let (file, len) = (self.files.0[&id], array.bytes as usize);
            if array.is_on_device {
                self.memory.add_on_card(id, borrow(array, file)?, len);
            } else {
                let mut bytes = vec![0; len];
                file.read_exact_at(&mut bytes, 0)?;
                self.memory.add(id, Contents::defined(bytes));
            }
        }
        Ok(())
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
        let loaded = emulator::load(&[&compiled.ptx], &emulator::SourceFile::only(FILE_NAME, source), &mut place);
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

    /// A handle means nothing to a kernel's author, so a buffer takes the name of the first pointer to it.
    fn pointer(&mut self, written: &plan::Pointer, text: String) -> Pointer {
        let index = self.custom.index_of(written);
        if let Some((id, array)) = index.map(|index| (self.ids[index], &self.custom.arrays[index]))
            && self.names.allocation(id).name == array.handle
        {
            self.names
                .name_allocation(id, AllocationName { name: text.clone(), dtype: Some(Type::Number(array.dtype)) });
        }
        let name = OperandName { text, lineage: Lineage(index.unwrap_or(usize::MAX)), held_by_variable: None };
        Pointer { place: self.place(written), operand: self.names.add_operand(name) }
    }

    pub fn command(&mut self, program: &Arc<Program>, kernel: &Kernel) -> Option<Launch> {
        let (arguments, mut pointers) = (&self.custom.launch.arguments, Vec::new());
        let parameters = program.signatures.parameters(&kernel.lowered_name, arguments.len());
        for (index, argument) in arguments.iter().enumerate() {
            let whole = parameters.map_or(format!("args[{index}]"), |names| names[index].clone());
            let fields = kernel.layouts.get(&index).into_iter().flatten().flatten();
            for (offset, field) in argument.scalars() {
                let member = fields.clone().find(|field| field.offset == offset);
                if let Argument::Pointer { pointer, .. } = field {
                    pointers
                        .push(self.pointer(pointer, member.map_or(whole.clone(), |it| format!("{whole}.{}", it.path))));
                }
            }
        }
        launch_command(&self.custom.launch, program, StreamId::DEFAULT, pointers.into_iter(), &self.cuda.allocations)
    }

    pub fn launch(
        &mut self,
        command: &Launch,
        extent: Extent,
        screening: Option<&mut Screening>,
        budget: &mut EmulatorBudget,
    ) -> (Run, Way) {
        let Self { cuda, names, files: backing, memory, .. } = self;
        let (first_new, program) = (cuda.allocations.next_id(), &command.program);
        let launch = &emulator::Launch { extent, ..command.for_emulator(CALLER) };
        let ran = match screening {
            Some(screening) => screening.launch(Job {
                memory,
                cuda,
                backing,
                program,
                launch,
                is_of_library: false,
                watch: None,
                budget,
            }),
            None => (memory.launch(cuda, backing, program, launch, None, budget), Way::Emulated),
        };
        for (id, _) in cuda.allocations.since(first_new) {
            names.name_heap_block(id);
        }
        ran
    }

    /// Writes the arrays that are wanted back to their files.
    pub fn return_results(&self) -> io::Result<()> {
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
