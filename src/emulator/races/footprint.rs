//! Which bytes of a piece of memory have been read, written and updated atomically, and which are undefined.
//!
//! That is four bits for each byte, kept by lines of 64 bytes, so a warp's access is usually two or three masks. A page
//! in which every byte has the same bits takes no room, and a dense access leaves only such pages behind.

use crate::emulator::lanes::inlined;
use crate::emulator::memory::{Borrowed, PAGE_BYTES, Pager, page_range};
use crate::emulator::mistake::Verb;
use crate::emulator::pattern::{LINE_BYTES, Pattern, whole_line_if};
use crate::emulator::sparse::Sparse;
use crate::rules::ByteSet;

const PAGE_LINES: usize = PAGE_BYTES / LINE_BYTES;
/// With fewer pages in detail than this, none is looked at to see if it still needs to be.
const MIN_SWEPT_PAGES: usize = 32;

/// A bit for each byte.
#[derive(Debug, Default, Clone, Copy, PartialEq)]
#[repr(align(32))]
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
    lines: Vec<Line>,
    /// The numbers of the pages that have lines.
    detailed: Vec<usize>,
    /// Where `lines` has room for a page.
    vacant: Vec<u32>,
    sweep_at: usize,
}

#[derive(Default, Clone, Copy)]
struct Page {
    state: State,
    is_saved: bool,
}

#[derive(Default, Clone, Copy)]
enum State {
    #[default]
    Untouched,
    /// As the fields of a `Line`.
    Uniform([bool; 4]),
    /// Where its lines start.
    Detailed(u32),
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

    /// Adds what other blocks did. True if any of it could race with what is here.
    fn absorb(&mut self, theirs: Self) -> bool {
        let contested = self.contested_by(Verb::Load) & theirs.read
            | self.contested_by(Verb::Store) & theirs.written
            | self.contested_by(Verb::Atomic) & theirs.atomic;
        self.read |= theirs.read;
        self.written |= theirs.written;
        self.atomic |= theirs.atomic;
        self.undefined &= !theirs.written;
        contested != 0
    }
}

impl Footprint {
    pub fn new(len: usize, borrowed: Option<Borrowed>) -> Self {
        let sweep_at = if borrowed.is_some() { MIN_SWEPT_PAGES } else { usize::MAX };
        let (pages, lines, detailed, vacant) = Default::default();
        Self { len, borrowed, pages, lines, detailed, vacant, sweep_at }
    }

    pub fn held_bytes(&self) -> usize {
        self.lines.len() * size_of::<Line>()
    }

    /// Makes ready the pages that an access touches, and says what its bytes have been through.
    #[inline(always)]
    pub fn look(&mut self, verb: Verb, first: i64, pattern: &Pattern, pager: Pager) -> Seen {
        let mut seen = Seen::default();
        pattern.all_lines(
            first,
            #[inline(always)]
            |number, bytes| {
                let line = match self.ready_line(verb, number) {
                    Some(line) => *line,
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
                let start = match self.pages.get(number / PAGE_LINES) {
                    Some(&Page { state: State::Detailed(start), .. }) => start,
                    Some(&Page { state: State::Uniform([true, ..]), .. }) if verb == Verb::Load => return true,
                    _ => self.open(number / PAGE_LINES, verb != Verb::Load, pager),
                };
                self.lines[start as usize + number % PAGE_LINES].add(verb, bytes);
                true
            },
        );
    }

    /// Both at once, for an access that cannot race and reads nothing undefined. False for any other, and for one that
    /// comes to a page which is not ready. A load or an atomic may then have been partly added, which does no harm.
    #[inline(always)]
    pub fn try_add(&mut self, verb: Verb, first: i64, pattern: &Pattern) -> bool {
        if verb == Verb::Store {
            let is_fresh = inlined(
                #[inline(always)]
                |number, bytes| self.ready_line(verb, number).is_some_and(|line| line.touched() & bytes == 0),
            );
            if !pattern.is_distinct() || !pattern.all_lines(first, is_fresh) {
                return false;
            }
        }
        pattern.all_lines(
            first,
            #[inline(always)]
            |number, bytes| match self.pages.get(number / PAGE_LINES) {
                Some(&Page { state: State::Detailed(start), is_saved }) if is_saved || verb == Verb::Load => {
                    let line = &mut self.lines[start as usize + number % PAGE_LINES];
                    let is_clear = verb == Verb::Store || (line.contested_by(verb) | line.undefined) & bytes == 0;
                    // Most loads are of what has been read before, and a store would hold up the next.
                    if verb != Verb::Load || !line.read & bytes != 0 {
                        line.add(verb, bytes);
                    }
                    is_clear
                }
                Some(Page { state: State::Uniform([true, false, false, false]), .. }) => verb == Verb::Load,
                _ => false,
            },
        )
    }

    #[inline(always)]
    fn ready_line(&self, verb: Verb, number: usize) -> Option<&Line> {
        let &Page { state: State::Detailed(start), is_saved } = self.pages.get(number / PAGE_LINES)? else {
            return None;
        };
        self.lines.get(start as usize + number % PAGE_LINES).filter(|_| is_saved || verb == Verb::Load)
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
        let start = self.open(at / PAGE_BYTES, true, pager) as usize;
        let (line, bits) =
            (&mut self.lines[start + at % PAGE_BYTES / LINE_BYTES], !(u64::MAX << bytes) << (at % LINE_BYTES));
        line.undefined = if is_undefined { line.undefined | bits } else { line.undefined & !bits };
    }

    /// For shared memory at a barrier, which puts every access so far before every later one.
    pub fn forget_accesses(&mut self) {
        self.lines.iter_mut().for_each(|line| *line = Line { undefined: line.undefined, ..Line::default() });
    }

    /// For shared memory that a new block takes over.
    pub fn reset(&mut self) {
        self.lines.fill(Line::UNDEFINED);
    }

    /// Adds the footprint of other blocks. True if any of their accesses could race with one here.
    pub fn absorb(&mut self, other: &Self, pager: Pager) -> bool {
        let mut is_contested = false;
        for (number, theirs) in other.pages.iter() {
            let own = self.pages.entry(number);
            match (&mut own.state, theirs.state) {
                (_, State::Untouched) => {}
                (State::Untouched, State::Uniform(_)) => *own = *theirs,
                (State::Uniform(own), State::Uniform(theirs)) => {
                    let mut line = Line::uniform(*own);
                    is_contested |= line.absorb(Line::uniform(theirs));
                    *own = line.as_uniform().expect("both were uniform");
                }
                _ => {
                    let (start, count) = (self.open(number, false, pager) as usize, self.line_count(number));
                    for (index, line) in self.lines[start..start + count].iter_mut().enumerate() {
                        is_contested |= line.absorb(other.line_in(theirs.state, index));
                    }
                }
            }
        }
        is_contested
    }

    /// The bytes that `choose` picks from each line.
    pub fn bytes(&self, choose: impl Fn(Line) -> u64) -> ByteSet {
        let mut set = ByteSet::default();
        for (number, page) in self.pages.iter() {
            match page.state {
                State::Uniform(bits) if choose(Line::uniform(bits)) != 0 => set.insert(page_range(number, self.len)),
                State::Uniform(_) | State::Untouched => {}
                State::Detailed(_) => {
                    let mut masks = [0; PAGE_LINES];
                    for (index, mask) in masks.iter_mut().enumerate().take(self.line_count(number)) {
                        *mask = choose(self.line_in(page.state, index));
                    }
                    set.insert_masks(number * PAGE_BYTES, &masks);
                }
            }
        }
        set
    }

    /// Takes back the lines of the pages that have become uniform.
    pub fn sweep(&mut self) {
        let mut detailed = std::mem::take(&mut self.detailed);
        detailed.retain(|&number| {
            let is_whole = page_range(number, self.len).len() == PAGE_BYTES;
            let page = self.pages.entry(number);
            let (State::Detailed(start), true) = (page.state, is_whole) else { return true };
            let lines = &self.lines[start as usize..][..PAGE_LINES];
            let uniform = lines[0].as_uniform().filter(|_| lines.iter().rev().all(|line| *line == lines[0]));
            if let Some(bits) = uniform {
                page.state = State::Uniform(bits);
                self.vacant.push(start);
            }
            uniform.is_none()
        });
        (self.sweep_at, self.detailed) = (MIN_SWEPT_PAGES.max(2 * detailed.len()), detailed);
    }

    #[inline(never)]
    fn line(&mut self, number: usize, is_changed: bool, pager: Pager) -> Line {
        let state = match self.pages.get(number / PAGE_LINES) {
            Some(&Page { state: state @ (State::Uniform(_) | State::Detailed(_)), .. }) if !is_changed => state,
            _ => State::Detailed(self.open(number / PAGE_LINES, is_changed, pager)),
        };
        self.line_in(state, number % PAGE_LINES)
    }

    #[inline(always)]
    fn line_in(&self, state: State, index: usize) -> Line {
        match state {
            State::Untouched => Line::default(),
            State::Uniform(bits) => Line::uniform(bits),
            State::Detailed(start) => self.lines[start as usize + index],
        }
    }

    fn line_count(&self, page: usize) -> usize {
        page_range(page, self.len).len().div_ceil(LINE_BYTES)
    }

    /// Makes a page current and gives it lines, and says where those start.
    #[cold]
    fn open(&mut self, number: usize, is_changed: bool, pager: Pager) -> u32 {
        let Page { state, is_saved } = *self.pages.entry(number);
        let start = if let State::Detailed(start) = state { start } else { self.add_lines(number, state, pager) };
        if is_changed
            && !is_saved
            && let Some(borrowed) = &mut self.borrowed
        {
            borrowed.save(number, pager);
        }
        *self.pages.entry(number) = Page { state: State::Detailed(start), is_saved: is_saved || is_changed };
        start
    }

    fn add_lines(&mut self, number: usize, state: State, pager: Pager) -> u32 {
        if self.detailed.len() >= self.sweep_at {
            self.sweep();
        }
        self.detailed.push(number);
        let count = self.line_count(number);
        let start = self.vacant.pop().unwrap_or_else(|| {
            pager.charge(count * size_of::<Line>());
            self.lines.resize(self.lines.len() + count, Line::default());
            (self.lines.len() - count) as u32
        });
        let lines = &mut self.lines[start as usize..][..count];
        match (state, &mut self.borrowed) {
            (State::Uniform(bits), _) => lines.fill(Line::uniform(bits)),
            (_, None) => lines.fill(Line::UNDEFINED),
            (_, Some(borrowed)) => {
                let undefined = borrowed.undefined_in(number, pager);
                for (index, line) in lines.iter_mut().enumerate() {
                    *line = Line { undefined: undefined(index), ..Line::default() };
                }
            }
        }
        start
    }
}
