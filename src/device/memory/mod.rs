//! The contents of every allocation, and the room that they take.
//!
//! Some bytes live outside the device: in the host's address space, in a scenario's recipes or in a file. The front
//! end supplies those through `Backing`, and the device keeps a mirror of the pages that launches touch.
//!
//! Queued work runs at once, so that what it touches is known. What it stores to host memory stays in the mirror until
//! the host has waited for it, so a read that comes too early sees the old value, as it would on a GPU.

mod lending;
mod on_card;

use std::ops::Range;
use std::sync::OnceLock;

use rustc_hash::FxHashMap;

use super::card_copy::CardCopy;
use super::contents::{Contents, Undefined};
use super::held::HeldStores;
use crate::backend;
use crate::rules::{AllocationId, ByteSet, Clock, Context, Place, Ticket, intersection};

/// Bytes move in pieces of this size, so that a copy takes no room of its own and stays in the cache.
const PIECE_BYTES: usize = 64 << 10;

/// A front end's own memory. Offsets count from the start of the allocation.
pub trait Backing: Send {
    /// Fills `bytes` with those from `at` on, and says which are undefined, counted from `at`. `None` if it cannot.
    fn read(&mut self, cuda: &Context, id: AllocationId, at: usize, bytes: &mut [u8]) -> Option<Undefined>;

    /// Stores `part` of `from` at `at`. Only copies, fills and delivered stores come here.
    fn write(&mut self, _id: AllocationId, _at: usize, _from: &Contents, _part: Range<usize>) {}
}

#[derive(Debug)]
pub struct OutOfMemory {
    pub needed_bytes: u64,
}

pub struct DeviceMemory {
    /// For all contents together, and for what `reserve` was asked for.
    pub limit_bytes: u64,
    used_bytes: u64,
    arrays: FxHashMap<AllocationId, Array>,
    held: HeldStores,
    /// Why some bytes could not be fetched from the GPU. Nothing that has been loaded since can be trusted.
    pub loss: OnceLock<backend::Error>,
}

struct Array {
    contents: Contents,
    /// Once a launch has used it on the GPU.
    on_card: Option<CardCopy>,
    source: Source,
    /// Its length counts against the limit, from when it first needs real bytes.
    is_charged: bool,
}

/// Where the current bytes of an allocation are.
enum Source {
    Contents,
    /// In its contents, but for these pages, which the backing has.
    Unread(ByteSet),
    /// In the backing, which may change them between any two commands. Only held stores are in the contents.
    Backing,
}

impl DeviceMemory {
    pub fn new(limit_bytes: u64) -> Self {
        Self {
            limit_bytes,
            used_bytes: 0,
            arrays: FxHashMap::default(),
            held: HeldStores::default(),
            loss: OnceLock::new(),
        }
    }

    /// An allocation that is not added is the backing's, and gets a mirror when it needs one.
    pub fn add(&mut self, id: AllocationId, contents: Contents) {
        self.insert(id, contents, Source::Contents);
    }

    /// For one whose first bytes the backing has. Each page is read once, when a launch first touches it.
    /// Only launches may use it: `load` and `store` do not know which pages have been read.
    pub fn add_unread(&mut self, id: AllocationId, len: usize) {
        self.insert(id, Contents::filled(len, 0), Source::Unread((0..len).into()));
    }

    /// Its held stores end with it.
    pub fn remove(&mut self, id: AllocationId) -> Option<Contents> {
        let Array { contents, is_charged, .. } = self.arrays.remove(&id)?;
        self.held.remove(id, &(0..contents.len()).into());
        if is_charged {
            self.release(contents.len() as u64);
        }
        Some(contents)
    }

    /// A mirror is current only in the pages that the last launch touched.
    pub fn contents(&self, id: AllocationId) -> Option<&Contents> {
        self.arrays.get(&id).map(|array| &array.contents)
    }

    /// The aligned eight-byte words among some bytes that the last launch touched, each with its offset.
    pub fn words(&self, id: AllocationId, touched: &ByteSet) -> impl Iterator<Item = (usize, u64)> {
        self.contents(id).into_iter().flat_map(|contents| touched.ranges().flat_map(|range| contents.words(range)))
    }

    /// The words that could be pointers and that only the device has: of a mirror, those of held stores.
    pub fn own_words(&self, id: AllocationId) -> impl Iterator<Item = u64> {
        static NOTHING: ByteSet = ByteSet::EMPTY;
        self.arrays.get(&id).into_iter().flat_map(move |Array { contents, source, on_card, .. }| {
            let elsewhere = on_card.as_ref().map_or(&NOTHING, CardCopy::newer_there);
            let own = elsewhere.gaps(0..if matches!(source, Source::Contents) { contents.len() } else { 0 });
            let ranges = own.chain(self.held.bytes(id).into_iter().flat_map(ByteSet::ranges));
            let here = ranges.flat_map(|range| contents.words(range)).map(|(_, word)| word);
            here.chain(on_card.iter().flat_map(|copy| self.words_on_card(copy)))
        })
    }

    /// Its bytes are the backing's.
    pub(super) fn is_mirror(&self, id: AllocationId) -> bool {
        self.arrays.get(&id).is_none_or(|array| matches!(array.source, Source::Backing))
    }

    /// Counts bytes against the limit, until `release`. Idle mirrors are dropped to make room.
    pub fn reserve(&mut self, cuda: &Context, bytes: u64) -> Result<(), OutOfMemory> {
        if self.used_bytes.saturating_add(bytes) > self.limit_bytes {
            for (&id, array) in self.arrays.iter_mut().filter(|(_, it)| it.is_charged && it.contents.has_data()) {
                // One that is on the GPU may be waiting for its launch, which needs to know its undefined bytes.
                let is_idle = self.held.bytes(id).is_none() && array.on_card.is_none();
                let is_idle_mirror = matches!(array.source, Source::Backing) && is_idle;
                // A kernel frees a heap block without a word to anyone.
                if is_idle_mirror || !cuda.allocations[id].is_live() {
                    self.used_bytes -= array.contents.len() as u64;
                    (array.contents, array.is_charged) = (Contents::filled(array.contents.len(), 0), false);
                }
            }
        }
        self.used_bytes = self
            .used_bytes
            .checked_add(bytes)
            .filter(|&sum| sum <= self.limit_bytes)
            .ok_or(OutOfMemory { needed_bytes: bytes })?;
        Ok(())
    }

    pub fn used_bytes(&self) -> u64 {
        self.used_bytes
    }

    pub fn release(&mut self, bytes: u64) {
        self.used_bytes -= bytes;
    }

    /// As queued work sees it. What lies outside a live allocation reads as zeros. For many bytes, use `pieces`.
    pub fn load(&mut self, cuda: &Context, backing: &mut dyn Backing, from: Place, bytes: u64) -> Contents {
        let mut loaded = Contents::filled(bytes as usize, 0);
        let Some((id, range, skipped)) = inside(cuda, from, bytes) else { return loaded };
        self.fetch(id, range.clone());
        if let Some(Array { contents, source: Source::Contents, .. }) = self.arrays.get(&id) {
            loaded.write(skipped, contents, range);
            return loaded;
        }
        let mut data = vec![0; bytes as usize];
        let undefined = backing.read(cuda, id, range.start, &mut data[skipped..][..range.len()]).unwrap_or_default();
        loaded = Contents::defined(data);
        loaded.undefined.replace(skipped, &undefined, 0..range.len());
        for part in self.held.bytes(id).into_iter().flat_map(|held| held.ranges_in(range.clone())) {
            loaded.write(skipped + part.start - range.start, &self.arrays[&id].contents, part);
        }
        loaded
    }

    /// `by` is the work that stores it, if any. What falls outside a live allocation is dropped.
    pub fn store(
        &mut self,
        cuda: &Context,
        backing: &mut dyn Backing,
        to: Place,
        from: &Contents,
        by: Option<Ticket>,
    ) -> Result<(), OutOfMemory> {
        let Some((id, range, skipped)) = inside(cuda, to, from.len() as u64) else { return Ok(()) };
        let (part, is_mirror) = (skipped..skipped + range.len(), self.is_mirror(id));
        let unfinished = by.filter(|&work| is_mirror && !cuda.order.host().has_seen(work));
        let room = match from.has_data() && (!is_mirror || unfinished.is_some()) {
            true => self.charge(cuda, id),
            false => Ok(()),
        };
        // With no room to hold a store back, the host sees it early. Only a read that is reported could tell.
        if is_mirror && (unfinished.is_none() || room.is_err()) {
            self.held.remove(id, &range.clone().into());
            backing.write(id, range.start, from, part);
            return Ok(());
        }
        room?;
        let Array { contents, on_card, .. } = self.array_or_mirror(cuda, id);
        contents.write(range.start, from, part);
        if let Some(copy) = on_card {
            copy.note_store_here(range.clone());
            // The GPU can do that while the host goes on. If it fails, it is tried again before the next launch.
            let _ = (!is_mirror && !from.has_data()).then(|| copy.update_within(contents, range.clone()));
        }
        if let Some(work) = unfinished {
            self.held.add(work, id, range.into());
        }
        Ok(())
    }

    /// As `memmove` does.
    pub fn copy(
        &mut self,
        cuda: &Context,
        backing: &mut dyn Backing,
        [to, from]: [Place; 2],
        bytes: u64,
        by: Option<Ticket>,
    ) -> Result<(), OutOfMemory> {
        let Some((_, range, skipped)) = inside(cuda, to, bytes) else { return Ok(()) };
        if self.try_copy_on_card(cuda, [to, from], bytes).is_some() {
            return Ok(());
        }
        // The GPU gives it faster in one piece.
        inside(cuda, from, bytes).into_iter().for_each(|(id, range, _)| self.fetch(id, range));
        let mut pieces = pieces(range.len() as u64);
        let is_backward = to.base == from.base && to.offset > from.offset;
        while let Some((offset, bytes)) = if is_backward { pieces.next_back() } else { pieces.next() } {
            let offset = offset + skipped as i64;
            let piece = self.load(cuda, backing, from.moved(offset), bytes);
            self.store(cuda, backing, to.moved(offset), &piece, by)?;
        }
        Ok(())
    }

    pub fn has_held_stores(&self) -> bool {
        !self.held.is_empty()
    }

    /// Hands the backing the held stores of the work that the clock has seen, or all if there is none.
    pub fn deliver(&mut self, backing: &mut dyn Backing, clock: Option<&Clock>) {
        for (id, bytes) in self.held.take_ended(clock) {
            bytes.ranges().for_each(|range| backing.write(id, range.start, &self.arrays[&id].contents, range));
        }
    }

    fn insert(&mut self, id: AllocationId, contents: Contents, source: Source) {
        self.remove(id);
        let is_charged = contents.has_data();
        self.used_bytes += if is_charged { contents.len() as u64 } else { 0 };
        self.arrays.insert(id, Array { contents, on_card: None, source, is_charged });
    }

    fn array(&mut self, id: AllocationId) -> &mut Array {
        self.arrays.get_mut(&id).expect("the allocation was added")
    }

    fn array_or_mirror(&mut self, cuda: &Context, id: AllocationId) -> &mut Array {
        self.arrays.entry(id).or_insert_with(|| {
            let contents = Contents::filled(cuda.allocations[id].bytes as usize, 0);
            Array { contents, on_card: None, source: Source::Backing, is_charged: false }
        })
    }

    fn charge(&mut self, cuda: &Context, id: AllocationId) -> Result<(), OutOfMemory> {
        if !self.array_or_mirror(cuda, id).is_charged {
            self.reserve(cuda, cuda.allocations[id].bytes as u64)?;
            self.array(id).is_charged = true;
        }
        Ok(())
    }
}

fn note_loss(loss: &OnceLock<backend::Error>, fetched: backend::Result<()>) {
    if let Err(error) = fetched {
        loss.get_or_init(|| error);
    }
}

/// The offset and the size of each piece, for going through this many bytes without holding them all.
pub fn pieces(bytes: u64) -> impl DoubleEndedIterator<Item = (i64, u64)> {
    (0..bytes as usize).step_by(PIECE_BYTES).map(move |at| (at as i64, (bytes - at as u64).min(PIECE_BYTES as u64)))
}

/// The part of an access that lies in a live allocation, and how many of its bytes come before that.
fn inside(cuda: &Context, place: Place, bytes: u64) -> Option<(AllocationId, Range<usize>, usize)> {
    let id = place.allocation().filter(|id| cuda.allocations[*id].is_live())?;
    let Range { start, end } = intersection(&place.range(bytes), &cuda.allocations[id].whole());
    (start < end).then(|| (id, start as usize..end as usize, (start - place.offset) as usize))
}

#[cfg(test)]
mod tests {
    use super::lending::Lender;
    use super::*;
    use crate::device::Cause;
    use crate::emulator::{GlobalMemory, Mark, PAGE_BYTES, PageMarks};
    use crate::rules::{Allocation, Call, Effect, Origin, Platform, Site, Space, StreamId};

    const GIB: usize = 1 << 30;

    /// Host memory of ones, which remembers what is stored there and counts what is read.
    #[derive(Default)]
    struct Host {
        stored: FxHashMap<usize, u8>,
        bytes_read: usize,
    }

    impl Backing for Host {
        fn read(&mut self, _: &Context, _: AllocationId, at: usize, bytes: &mut [u8]) -> Option<Undefined> {
            self.bytes_read += bytes.len();
            bytes.iter_mut().zip(at..).for_each(|(byte, at)| *byte = self.stored.get(&at).copied().unwrap_or(1));
            Some(Undefined::default())
        }

        fn write(&mut self, _: AllocationId, at: usize, from: &Contents, part: Range<usize>) {
            self.stored.extend((at..).zip(from.slice(part).to_vec()));
        }
    }

    struct Rig {
        cuda: Context,
        memory: DeviceMemory,
        host: Host,
    }

    impl Rig {
        fn new(limit_bytes: usize) -> Self {
            let (cuda, memory) = (Context::new(Platform::UNKNOWN), DeviceMemory::new(limit_bytes as u64));
            Self { cuda, memory, host: Host::default() }
        }

        fn allocate(&mut self, space: Space, len: usize) -> AllocationId {
            let id = self.cuda.allocations.add(Allocation::new(space, len as u64, Origin::Variable));
            if space == Space::Device {
                self.memory.add(id, Contents::undefined(len, Cause::Unwritten(id)));
            }
            id
        }

        fn queue(&mut self, stream: StreamId) -> Ticket {
            Call::Mark(stream).apply(Site(0), &mut self.cuda, &mut Effect::default()).unwrap().ticket
        }

        fn store(&mut self, id: AllocationId, at: i64, from: Contents, by: Option<Ticket>) -> Result<(), OutOfMemory> {
            self.memory.store(&self.cuda, &mut self.host, Place::start_of(id).moved(at), &from, by)
        }

        fn load(&mut self, id: AllocationId, at: i64, bytes: u64) -> Contents {
            self.memory.load(&self.cuda, &mut self.host, Place::start_of(id).moved(at), bytes)
        }

        /// As a launch that touches only this page sees it.
        fn page(&mut self, id: AllocationId, page: usize) -> (Vec<u8>, PageMarks) {
            let mut lender = Lender::new(&mut self.memory, &mut self.host);
            let mut data = lender.lend(&self.cuda, id).unwrap();
            let bytes = &mut data[page * PAGE_BYTES..][..PAGE_BYTES];
            let seen = (lender.page_in(&self.cuda, id, page, bytes).unwrap(), bytes.to_vec());
            self.memory.array(id).contents.put_data(data);
            (seen.1, seen.0)
        }
    }

    #[test]
    fn fills_and_their_copies_take_no_room() {
        let mut rig = Rig::new(0);
        let [a, b] = [0; 2].map(|_| rig.allocate(Space::Device, GIB));
        rig.store(a, 2, Contents::filled(GIB, 7), None).unwrap();
        rig.memory.copy(&rig.cuda, &mut rig.host, [b, a].map(Place::start_of), 1 << 20, None).unwrap();
        let start = rig.load(b, 0, 4);
        assert_eq!(start.to_vec(), [0, 0, 7, 7]);
        assert_eq!([1, 2].map(|at| start.undefined.cause_at(at)), [Some(Cause::Unwritten(a)), None]);
        assert!(rig.store(a, 0, Contents::defined(vec![1]), None).is_err());
    }

    #[test]
    fn a_page_is_uniform_until_it_needs_detail() {
        let mut rig = Rig::new(GIB);
        let id = rig.allocate(Space::Device, GIB);
        rig.store(id, 0, Contents::filled(PAGE_BYTES + 1, 7), None).unwrap();
        assert!(matches!(rig.page(id, 0), (bytes, PageMarks::Uniform(Mark::DEFINED)) if bytes == [7; PAGE_BYTES]));
        let marks = rig.page(id, 1).1;
        assert_eq!([0, 1, 4095].map(|at| marks.at(at)), [Mark::DEFINED, Mark::NEVER_WRITTEN, Mark::NEVER_WRITTEN]);
        assert!(matches!(rig.page(id, 1000).1, PageMarks::Uniform(Mark::NEVER_WRITTEN)));
    }

    #[test]
    fn only_the_devices_own_bytes_with_one_mark_and_no_fill_are_current() {
        let mut rig = Rig::new(GIB);
        let [own, managed] = [Space::Device, Space::Managed].map(|space| rig.allocate(space, 4 * PAGE_BYTES));
        rig.store(own, 0, Contents::defined(vec![1; PAGE_BYTES + 1]), None).unwrap();
        rig.store(own, 3 * PAGE_BYTES as i64, Contents::filled(PAGE_BYTES, 7), None).unwrap();
        rig.page(managed, 0);
        let lender = Lender::new(&mut rig.memory, &mut rig.host);
        let mark = |id, page| lender.current_mark(id, page * PAGE_BYTES..(page + 1) * PAGE_BYTES);
        assert_eq!(
            [0, 1, 2, 3].map(|page| mark(own, page)),
            [Some(Mark::DEFINED), None, Some(Mark::NEVER_WRITTEN), None]
        );
        assert_eq!(mark(managed, 0), None);
    }

    #[test]
    fn a_launch_reads_only_its_own_pages_of_host_memory_and_sees_held_stores() {
        let mut rig = Rig::new(GIB);
        let (id, work) = (rig.allocate(Space::Managed, GIB), rig.queue(StreamId::DEFAULT));
        rig.store(id, PAGE_BYTES as i64 + 1, Contents::filled(2, 7), Some(work)).unwrap();
        assert_eq!(rig.page(id, 1).0[..4], [1, 7, 7, 1]);
        assert_eq!((rig.host.bytes_read, rig.host.stored.len()), (PAGE_BYTES, 0));
    }

    #[test]
    fn the_host_sees_a_byte_once_it_has_waited_for_its_last_store() {
        let mut rig = Rig::new(GIB);
        let (id, other) = (rig.allocate(Space::Pinned, 8), rig.cuda.order.add_stream(false));
        let [first, beside] = [StreamId::DEFAULT, other].map(|stream| rig.queue(stream));
        let mut seen = rig.cuda.order.before(StreamId::DEFAULT);
        seen.join(&rig.cuda.order.before(other));
        let work = [first, rig.queue(StreamId::DEFAULT), beside];
        for (by, at, bytes) in [(0, 0, vec![2; 3]), (1, 2, vec![3; 2]), (2, 6, vec![4])] {
            rig.store(id, at, Contents::defined(bytes), Some(work[by])).unwrap();
        }
        assert_eq!(rig.load(id, 0, 8).to_vec(), [2, 2, 3, 3, 1, 1, 4, 1]);
        rig.memory.deliver(&mut rig.host, Some(&Clock::default()));
        assert!(rig.host.stored.is_empty());
        rig.memory.deliver(&mut rig.host, Some(&seen));
        assert_eq!(rig.host.stored, FxHashMap::from_iter([(0, 2), (1, 2), (6, 4)]));
        rig.memory.deliver(&mut rig.host, None);
        assert_eq!((rig.host.stored[&2], rig.memory.has_held_stores()), (3, false));
    }

    #[test]
    fn an_idle_mirror_makes_way() {
        let mut rig = Rig::new(PAGE_BYTES);
        let [managed, own] = [Space::Managed, Space::Device].map(|space| rig.allocate(space, PAGE_BYTES));
        rig.page(managed, 0);
        rig.store(own, 0, Contents::defined(vec![5]), None).unwrap();
        assert!(rig.memory.reserve(&rig.cuda, 1).is_err());
        assert_eq!([managed, own].map(|id| rig.load(id, 0, 1).to_vec()), [[1], [5]]);
    }

    #[test]
    fn a_long_copy_may_overlap_either_way() {
        let bytes = Vec::from_iter((0..3 * PIECE_BYTES).map(|at| (at % 251) as u8));
        for (to, from) in [(0, 5), (5, 0)] {
            let (mut rig, mut wanted, len) = (Rig::new(GIB), bytes.clone(), bytes.len() - 5);
            let id = rig.allocate(Space::Device, bytes.len());
            rig.store(id, 0, Contents::defined(bytes.clone()), None).unwrap();
            let ends = [to, from].map(|at| Place::start_of(id).moved(at as i64));
            rig.memory.copy(&rig.cuda, &mut rig.host, ends, len as u64, None).unwrap();
            wanted.copy_within(from..from + len, to);
            assert!(rig.load(id, 0, bytes.len() as u64).to_vec() == wanted);
        }
    }
}
