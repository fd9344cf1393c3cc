//! How the emulator borrows allocations for a launch, and how its results are taken in.

use std::ops::Range;

use super::{Array, Backing, DeviceMemory, Source, note_loss};
use crate::device::{Cause, Contents};
use crate::emulator::{
    self, EmulatorBudget, GlobalMemory, Launch, Mark, PAGE_BYTES, PageMarks, Program, Run, Touched, Watch,
};
use crate::rules::{AllocationId, Context, Ticket};

/// The memory, while a launch runs.
pub(super) struct Lender<'a> {
    memory: &'a mut DeviceMemory,
    backing: &'a mut dyn Backing,
    lent: Vec<AllocationId>,
}

impl DeviceMemory {
    /// Runs a kernel. Afterwards the contents have its values, but are undefined where they were before it, so that
    /// its loads can be traced. `commit` brings that up to date.
    pub fn launch(
        &mut self,
        cuda: &mut Context,
        backing: &mut dyn Backing,
        program: &Program,
        launch: &Launch,
        watch: Watch,
        budget: &mut EmulatorBudget,
    ) -> Run {
        let first_new = cuda.allocations.next_id();
        let mut lender = Lender::new(self, backing);
        let mut run = emulator::run(program, launch, watch, cuda, &mut lender, budget);
        let lent = lender.lent;
        let is_undone = run.is_undone(launch.extent);
        for Touched { id, data, written, .. } in &mut run.touched {
            if *id >= first_new {
                let mut block = Contents::defined(std::mem::take(data));
                block.undefined.insert(0..block.len(), Cause::Unwritten(*id));
                self.add(*id, block);
            } else {
                let Array { contents, on_card, .. } = self.array(*id);
                contents.put_data(std::mem::take(data));
                if let Some(copy) = on_card.as_mut().filter(|_| !is_undone) {
                    written
                        .page_ranges()
                        .for_each(|pages| copy.note_store_here(pages.start..pages.end.min(contents.len())));
                }
            }
        }
        for id in lent {
            let contents = &mut self.array(id).contents;
            if !cuda.allocations[id].is_live() {
                self.remove(id);
            } else if !contents.has_data() {
                *contents = Contents::filled(contents.len(), 0);
            }
        }
        run
    }

    /// Takes in which bytes a launch defined. Its stores to a mirror are held back for `by`, if that is given.
    pub fn commit(&mut self, touched: &Touched, cause_of: impl Fn(Mark) -> Option<Cause>, by: Option<Ticket>) {
        let Array { contents, source, .. } = self.array(touched.id);
        contents.undefined.remove_all(&touched.written);
        for (range, mark) in &touched.undefined {
            if let Some(cause) = cause_of(*mark) {
                contents.undefined.insert(range.clone(), cause);
            }
        }
        if let (Source::Backing, Some(work)) = (source, by) {
            self.held.add(work, touched.id, touched.written.clone());
        }
    }
}

impl<'a> Lender<'a> {
    pub fn new(memory: &'a mut DeviceMemory, backing: &'a mut dyn Backing) -> Self {
        Self { memory, backing, lent: Vec::new() }
    }
}

impl GlobalMemory for Lender<'_> {
    fn used_bytes(&self) -> u64 {
        self.memory.used_bytes
    }

    fn lend(&mut self, cuda: &Context, id: AllocationId) -> Option<Vec<u8>> {
        self.memory.charge(cuda, id).ok()?;
        self.lent.push(id);
        Some(self.memory.array(id).contents.take_data())
    }

    fn page_in(&mut self, cuda: &Context, id: AllocationId, page: usize, bytes: &mut [u8]) -> Option<PageMarks> {
        let Array { contents, source, on_card, .. } = self.memory.arrays.get_mut(&id)?;
        let (at, end) = (page * PAGE_BYTES, page * PAGE_BYTES + bytes.len());
        contents.apply_fills(at, bytes);
        on_card.iter_mut().for_each(|copy| note_loss(&self.memory.loss, copy.fetch_into(at, bytes)));
        let held = self.memory.held.bytes(id).filter(|held| held.first_in(at..end).is_some());
        match (source, held) {
            (Source::Contents, _) => {}
            (Source::Unread(unread), _) => {
                if unread.first_in(at..end).is_some() {
                    contents.undefined.replace(at, &self.backing.read(cuda, id, at, bytes)?, 0..bytes.len());
                    unread.remove(at..end);
                }
            }
            (Source::Backing, None) => {
                contents.undefined.replace(at, &self.backing.read(cuda, id, at, bytes)?, 0..bytes.len());
            }
            (Source::Backing, Some(held)) => {
                let mut gaps = held.gaps(at..end).map(|gap| gap.start - at..gap.end - at).peekable();
                if gaps.peek().is_some() {
                    let theirs = &mut [0; PAGE_BYTES][..bytes.len()];
                    let undefined = self.backing.read(cuda, id, at, theirs)?;
                    for gap in gaps {
                        bytes[gap.clone()].copy_from_slice(&theirs[gap.clone()]);
                        contents.undefined.replace(at + gap.start, &undefined, gap);
                    }
                }
            }
        }
        Some(contents.undefined.marks(at..end))
    }

    fn current_mark(&self, id: AllocationId, bytes: Range<usize>) -> Option<Mark> {
        match self.memory.arrays.get(&id)? {
            Array { on_card: Some(copy), .. } if copy.newer_there().first_in(bytes.clone()).is_some() => None,
            Array { contents, source: Source::Contents, .. } => contents.current_mark(bytes),
            _ => None,
        }
    }

    fn is_mirror(&self, id: AllocationId) -> bool {
        self.memory.arrays.contains_key(&id) && self.memory.is_mirror(id) && self.memory.held.bytes(id).is_none()
    }
}
