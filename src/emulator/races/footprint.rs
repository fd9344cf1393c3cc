//! Which bytes of a piece of memory have been read, written and updated atomically, and which are undefined.
//!
//! That is four bits for each byte, kept by lines of 64 bytes, so a warp's access is usually two or three masks. A page
//! in which every byte has the same bits takes no room, and a dense access leaves only such pages behind.

use std::sync::Mutex;

use rustc_hash::FxHashMap;

use crate::emulator::lanes::inlined;
use crate::emulator::memory::{Borrowed, PAGE_BYTES, PAGE_LINES, Pager, page_range};
use crate::emulator::mistake::Verb;
use crate::emulator::pattern::{LINE_BYTES, Pattern, whole_line_if};
use crate::emulator::sparse::Sparse;
use crate::parallel::lock;
use crate::rules::{AllocationId, ByteSet};

/// With fewer pages in detail than this, none is looked at to see if it still needs to be.
const MIN_SWEPT_PAGES: usize = 32;
/// So many that threads seldom meet at one.
const OVERLAY_SHARDS: usize = 61;

/// A bit for each byte.
#[derive(Debug, Default, Clone, Copy, PartialEq)]
pub struct Line {
    pub read: u64,
    pub written: u64,
    pub atomic: u64,
    pub undefined: u64,
}

/// What the bytes of one access have been through. Each mask is zero if none of them has, and says no more than that.
#[derive(Default, Clone, Copy)]
pub struct Seen {
    /// An access that this one could race with.
    pub contested: u64,
    pub touched: u64,
    pub has_atomics: bool,
    /// Never for a store, which does not care.
    pub has_undefined: bool,
}

pub struct Footprint {
    len: usize,
    /// `None` for shared memory, which starts undefined and is never saved.
    pub borrowed: Option<Borrowed>,
    pages: Sparse<Page>,
    /// The numbers of the pages that have lines.
    detailed: Vec<usize>,
    /// Lines that a page has given back.
    vacant: Vec<Box<[Line]>>,
    line_count: usize,
    sweep_at: usize,
}

/// The footprints of several threads, laid over each other. The threads do that themselves, side by side.
pub struct Overlay([Mutex<FxHashMap<(AllocationId, usize), Page>>; OVERLAY_SHARDS]);

#[derive(Default)]
pub struct Page {
    state: State,
    is_saved: bool,
}

#[derive(Default)]
enum State {
    #[default]
    Untouched,
    /// As the fields of a `Line`.
    Uniform([bool; 4]),
    Detailed(Box<[Line]>),
}

impl Line {
    const UNDEFINED: Self = Self { read: 0, written: 0, atomic: 0, undefined: u64::MAX };

    #[inline(always)]
    pub fn touched(self) -> u64 {
        self.read | self.written | self.atomic
    }

    #[inline(always)]
    pub fn changed(self) -> u64 {
        self.written | self.atomic
    }

    /// The bytes at which such an access could race with an earlier one.
    #[inline(always)]
    pub fn contested_by(self, verb: Verb) -> u64 {
        match verb {
            Verb::Load => self.changed(),
            Verb::Store => self.touched(),
            Verb::Atomic => self.read | self.written,
        }
    }

    #[inline(always)]
    fn add(&mut self, verb: Verb, bytes: u64) {
        match verb {
            Verb::Load => self.read |= bytes,
            Verb::Store => (self.written, self.undefined) = (self.written | bytes, self.undefined & !bytes),
            Verb::Atomic => self.atomic |= bytes,
        }
    }

    #[inline(always)]
    fn uniform(bits: [bool; 4]) -> Self {
        let line = |index: usize| whole_line_if(bits[index]);
        Self { read: line(0), written: line(1), atomic: line(2), undefined: line(3) }
    }

    fn as_uniform(self) -> Option<[bool; 4]> {
        let bits = [self.read, self.written, self.atomic, self.undefined].map(|bits| bits != 0);
        (Self::uniform(bits) == self).then_some(bits)
    }

    /// Adds what other blocks did, if none of either's stores was of an undefined value. True if any of it could race with what is here.
    fn absorb(&mut self, theirs: Self) -> bool {
        let contested = self.contested_by(Verb::Load) & theirs.read
            | self.contested_by(Verb::Store) & theirs.written
            | self.contested_by(Verb::Atomic) & theirs.atomic;
        self.read |= theirs.read;
        self.written |= theirs.written;
        self.atomic |= theirs.atomic;
        self.undefined &= theirs.undefined;
        contested != 0
    }
}

impl Page {
    /// Its lines, if it has them and is ready for such an access.
    #[inline(always)]
    fn ready_lines(&mut self, verb: Verb) -> Option<&mut [Line]> {
        match &mut self.state {
            State::Detailed(lines) if self.is_saved || verb == Verb::Load => Some(lines),
            _ => None,
        }
    }

    /// All of it has been read, and nothing else, so that a load changes nothing.
    #[inline(always)]
    fn is_only_read(&self) -> bool {
        matches!(self.state, State::Uniform([true, false, false, false]))
    }

    #[inline(always)]
    fn line(&self, index: usize) -> Line {
        match &self.state {
            State::Untouched => Line::default(),
            State::Uniform(bits) => Line::uniform(*bits),
            State::Detailed(lines) => lines[index],
        }
    }

    fn lines(&mut self) -> &mut [Line] {
        self.ready_lines(Verb::Load).unwrap_or_default()
    }

    /// Takes away its lines if they are all alike.
    fn compact(&mut self) -> Option<Box<[Line]>> {
        let lines = self.lines();
        let first = *lines.first().filter(|_| lines.len() == PAGE_LINES)?;
        let bits = first.as_uniform().filter(|_| lines.iter().rev().all(|line| *line == first))?;
        match std::mem::replace(&mut self.state, State::Uniform(bits)) {
            State::Detailed(lines) => Some(lines),
            _ => None,
        }
    }

    /// As `Line::absorb`.
    fn absorb(&mut self, mut other: Self) -> bool {
        self.is_saved |= other.is_saved;
        if matches!((&self.state, &other.state), (State::Untouched, _) | (State::Uniform(_), State::Detailed(_))) {
            std::mem::swap(&mut self.state, &mut other.state);
        }
        match (&mut self.state, &other.state) {
            (State::Untouched, _) | (_, State::Untouched) => false,
            (State::Uniform(bits), _) => {
                let mut line = Line::uniform(*bits);
                let is_contested = line.absorb(other.line(0));
                *bits = line.as_uniform().expect("both were uniform");
                is_contested
            }
            (State::Detailed(lines), _) => {
                lines.iter_mut().enumerate().fold(false, |any, (index, line)| any | line.absorb(other.line(index)))
            }
        }
    }
}

impl Footprint {
    pub fn new(len: usize, borrowed: Option<Borrowed>) -> Self {
        let sweep_at = if borrowed.is_some() { MIN_SWEPT_PAGES } else { usize::MAX };
        let (pages, detailed, vacant) = Default::default();
        Self { len, borrowed, pages, detailed, vacant, line_count: 0, sweep_at }
    }

    pub fn held_bytes(&self) -> usize {
        self.line_count * size_of::<Line>()
    }

    /// Makes ready the pages that an access touches, and says what its bytes have been through.
    #[inline(always)]
    pub fn look(&mut self, verb: Verb, first: i64, pattern: &Pattern, pager: Pager) -> Seen {
        let mut seen = Seen::default();
        pattern.all_lines(
            first,
            #[inline(always)]
            |number, bytes| {
                let line = match self.ready_lines(verb, number / PAGE_LINES) {
                    Some(lines) => lines[number % PAGE_LINES],
                    None => self.line(number, verb != Verb::Load, pager),
                };
                seen.contested |= line.contested_by(verb) & bytes;
                seen.touched |= line.touched() & bytes;
                seen.has_atomics |= line.atomic & bytes != 0;
                seen.has_undefined |= verb != Verb::Store && line.undefined & bytes != 0;
                true
            },
        );
        seen
    }

    /// Adds an access that has been looked at. A store makes its bytes defined.
    #[inline(always)]
    pub fn add(&mut self, verb: Verb, first: i64, pattern: &Pattern, pager: Pager) {
        pattern.all_lines(
            first,
            #[inline(always)]
            |number, bytes| {
                let lines = match self.pages.get_mut(number / PAGE_LINES).map(|page| &mut page.state) {
                    Some(State::Detailed(lines)) => lines,
                    Some(State::Uniform([true, ..])) if verb == Verb::Load => return true,
                    _ => self.open(number / PAGE_LINES, verb != Verb::Load, pager),
                };
                lines[number % PAGE_LINES].add(verb, bytes);
                true
            },
        );
    }

    /// Both at once, for an access that cannot race and reads nothing undefined. False for any other, and for one that
    /// comes to a page which is not ready. A load or an atomic may then have been partly added, which does no harm.
    #[inline(always)]
    pub fn try_add(&mut self, verb: Verb, first: i64, pattern: &Pattern) -> bool {
        if verb == Verb::Store {
            return pattern.is_distinct() && self.try_add_store(first, pattern);
        }
        self.all_ready(
            verb,
            first,
            pattern,
            #[inline(always)]
            |line, bytes| {
                let is_clear = (line.contested_by(verb) | line.undefined) & bytes == 0;
                // Most loads are of what has been read before, and a store would hold up the next.
                if verb != Verb::Load || !line.read & bytes != 0 {
                    line.add(verb, bytes);
                }
                is_clear
            },
        )
    }

    #[inline(always)]
    fn try_add_store(&mut self, first: i64, pattern: &Pattern) -> bool {
        let mut added = 0;
        let add_if_fresh = inlined(
            #[inline(always)]
            |line: &mut Line, bytes| {
                let is_fresh = line.touched() & bytes == 0;
                if is_fresh {
                    line.add(Verb::Store, bytes);
                    added += 1;
                }
                is_fresh
            },
        );
        let is_clear = self.all_ready(Verb::Store, first, pattern, add_if_fresh);
        if !is_clear && added > 0 {
            self.take_back_store(first, pattern, added);
        }
        is_clear
    }

    /// From its first so many lines, or it would seem to race with itself. The bytes stay defined, as they will be.
    #[cold]
    fn take_back_store(&mut self, first: i64, pattern: &Pattern, mut lines_left: usize) {
        self.all_ready(Verb::Store, first, pattern, |line, bytes| {
            line.written &= !bytes;
            lines_left -= 1;
            lines_left > 0
        });
    }

    /// Whether each line of an access is ready for it and passes the test, or else needs none.
    #[inline(always)]
    fn all_ready(
        &mut self,
        verb: Verb,
        first: i64,
        pattern: &Pattern,
        mut test: impl FnMut(&mut Line, u64) -> bool,
    ) -> bool {
        let mut in_lines = inlined(
            #[inline(always)]
            |lines: &mut [Line], number: usize, bytes| match lines.get_mut(number % PAGE_LINES) {
                Some(line) => test(line, bytes),
                None => false,
            },
        );
        let (lowest, highest) = pattern.reach();
        let [low, high] = [(first + lowest) as usize / PAGE_BYTES, (first + highest) as usize / PAGE_BYTES];
        if low == high {
            let Some(page) = self.pages.get_mut(low) else { return false };
            let Some(lines) = page.ready_lines(verb) else { return verb == Verb::Load && page.is_only_read() };
            return pattern.all_lines(
                first,
                #[inline(always)]
                |number, bytes| in_lines(lines, number, bytes),
            );
        }
        pattern.all_lines(
            first,
            #[inline(always)]
            |number, bytes| {
                let Some(page) = self.pages.get_mut(number / PAGE_LINES) else { return false };
                let Some(lines) = page.ready_lines(verb) else { return verb == Verb::Load && page.is_only_read() };
                in_lines(lines, number, bytes)
            },
        )
    }

    #[inline(always)]
    fn ready_lines(&mut self, verb: Verb, page: usize) -> Option<&mut [Line]> {
        self.pages.get_mut(page)?.ready_lines(verb)
    }

    /// Of one aligned element, whose first byte gets the lowest bit.
    pub fn element(&mut self, at: usize, bytes: usize, pager: Pager) -> Line {
        let line = self.line(at / LINE_BYTES, false, pager);
        let own = |bits: u64| bits >> (at % LINE_BYTES) & !(u64::MAX << bytes);
        Line {
            read: own(line.read),
            written: own(line.written),
            atomic: own(line.atomic),
            undefined: own(line.undefined),
        }
    }

    /// For one aligned element that has just been stored to.
    pub fn set_undefined(&mut self, at: usize, bytes: usize, is_undefined: bool, pager: Pager) {
        let line = &mut self.open(at / PAGE_BYTES, true, pager)[at % PAGE_BYTES / LINE_BYTES];
        let bits = !(u64::MAX << bytes) << (at % LINE_BYTES);
        line.undefined = if is_undefined { line.undefined | bits } else { line.undefined & !bits };
    }

    /// For shared memory at a barrier, which puts every access so far before every later one.
    pub fn forget_accesses(&mut self) {
        for page in self.pages.values_mut() {
            page.lines().iter_mut().for_each(|line| *line = Line { undefined: line.undefined, ..Line::default() });
        }
    }

    /// For shared memory that a new block takes over.
    pub fn reset(&mut self) {
        self.pages.values_mut().for_each(|page| page.lines().fill(Line::UNDEFINED));
    }

    /// Adds a page of an `Overlay`. True if any of its accesses could race with one here.
    pub fn absorb(&mut self, number: usize, theirs: Page, pager: Pager) -> bool {
        if matches!(theirs.state, State::Detailed(_)) && self.ready_lines(Verb::Load, number).is_none() {
            // Their lines take the place of those that this page would be given.
            drop(self.take_lines(number, pager));
        }
        self.pages.entry(number).absorb(theirs)
    }

    /// The bytes that `choose` picks from each line.
    pub fn bytes(&self, choose: impl Fn(Line) -> u64) -> ByteSet {
        let (mut set, mut whole_pages) = (ByteSet::default(), 0..0);
        for (number, page) in self.pages.iter() {
            let range = page_range(number, self.len);
            if let State::Detailed(lines) = &page.state {
                let mut masks = [0; PAGE_LINES];
                masks.iter_mut().zip(lines).for_each(|(mask, line)| *mask = choose(*line));
                set.insert_masks(range.start, &masks);
            } else if choose(page.line(0)) != 0 {
                if whole_pages.end != range.start {
                    set.insert(std::mem::replace(&mut whole_pages, range.clone()));
                }
                whole_pages.end = range.end;
            }
        }
        set.insert(whole_pages);
        set
    }

    /// Takes back the lines of the pages that have become uniform.
    pub fn sweep(&mut self) {
        let Self { pages, detailed, vacant, .. } = self;
        detailed.retain(|&number| pages.entry(number).compact().map(|lines| vacant.push(lines)).is_none());
        self.sweep_at = MIN_SWEPT_PAGES.max(2 * detailed.len());
    }

    #[inline(never)]
    fn line(&mut self, number: usize, is_changed: bool, pager: Pager) -> Line {
        match self.pages.get(number / PAGE_LINES) {
            Some(page) if !is_changed && !matches!(page.state, State::Untouched) => page.line(number % PAGE_LINES),
            _ => self.open(number / PAGE_LINES, is_changed, pager)[number % PAGE_LINES],
        }
    }

    /// Makes a page current and gives it lines.
    #[cold]
    fn open(&mut self, number: usize, is_changed: bool, pager: Pager) -> &mut [Line] {
        if self.ready_lines(Verb::Load, number).is_none() {
            let count = page_range(number, self.len).len().div_ceil(LINE_BYTES);
            let mut lines = self.take_lines(number, pager).unwrap_or_else(|| vec![Line::default(); count].into());
            let page = self.pages.entry(number);
            match (&page.state, &mut self.borrowed) {
                (State::Uniform(bits), _) => lines.fill(Line::uniform(*bits)),
                (_, None) => lines.fill(Line::UNDEFINED),
                (_, Some(borrowed)) => {
                    let marks = borrowed.marks(number, pager);
                    for (index, line) in lines.iter_mut().enumerate() {
                        *line = Line { undefined: marks.undefined_in(index), ..Line::default() };
                    }
                }
            }
            page.state = State::Detailed(lines);
        }
        let page = self.pages.entry(number);
        if is_changed
            && !std::mem::replace(&mut page.is_saved, true)
            && let Some(borrowed) = &mut self.borrowed
        {
            borrowed.save(number, pager);
        }
        page.lines()
    }

    /// For a page that is about to get lines: vacant ones, or else the charge for new ones.
    fn take_lines(&mut self, number: usize, pager: Pager) -> Option<Box<[Line]>> {
        if self.detailed.len() >= self.sweep_at {
            self.sweep();
        }
        self.detailed.push(number);
        let count = page_range(number, self.len).len().div_ceil(LINE_BYTES);
        let vacant = self.vacant.pop_if(|lines| lines.len() == count);
        if vacant.is_none() {
            self.line_count += count;
            pager.charge(count * size_of::<Line>());
        }
        vacant
    }
}

impl Overlay {
    pub fn new() -> Self {
        Self(std::array::from_fn(|_| Mutex::default()))
    }

    /// Takes the pages of an allocation's footprint. True if any of their accesses could race with one here.
    pub fn add(&self, id: AllocationId, footprint: Footprint) -> bool {
        let mut is_contested = false;
        for (number, theirs) in footprint.pages.into_entries().filter(|it| !matches!(it.1.state, State::Untouched)) {
            let mut shard = lock(&self.0[number % OVERLAY_SHARDS]);
            let page = shard.entry((id, number)).or_default();
            is_contested |= page.absorb(theirs);
            page.compact();
        }
        is_contested
    }

    /// Each with its allocation and its number, in no order.
    pub fn pages(&self) -> impl Iterator<Item = ((AllocationId, usize), Page)> {
        self.0.iter().flat_map(|shard| std::mem::take(&mut *lock(shard)))
    }
}
