//! A mistake that the emulator found, with all that is known of its launch and its code.

use super::race_causes::{self, RaceCause};
use crate::emulator::program::{Action, Slot};
use crate::emulator::{Clash, Found, Index, KernelMistake, Memory, PointerOrigin, Program, Run, Slices, Verb};
use crate::rules::{AllocationId, ByteSet, Place, Pointer, Shape, Site};

#[derive(Debug, Clone)]
pub struct InKernel {
    pub found: Found,
    pub shape: Shape,
    /// The argument that the address came from.
    pub argument: Option<Pointer>,
    /// For an undefined value: the allocation in which nothing was ever written, if it was copied from there.
    pub unwritten: Option<AllocationId>,
    /// Where the front end saw an undefined value used.
    pub used_at: Option<Site>,
    /// Its line uses a texture or a surface.
    pub is_at_texture: bool,
    /// What the kernel calls the array or the variable, where its memory has no name or another.
    pub own_name: Option<String>,
    /// For a `__shared__` array of structs, if the front end knows.
    pub shared_element_bytes: Option<u64>,
    /// For a race: the parameters that its load and its store go through, if those differ.
    pub aliases: Option<[String; 2]>,
    /// The kernel's parameters that may be sizes, with their values.
    pub numbers: Vec<(String, i64)>,
    pub index: Index,
    pub race: Option<RaceCause>,
    /// For a race: its code is meant for one warp.
    pub is_in_lockstep: bool,
    /// Its index comes from a load that is in an earlier race.
    pub follows_race: bool,
    /// For a race: the value that it loads is a store's index, so some elements get no store.
    pub gives_index: bool,
    /// For an undefined value: it is a running sum, which should have started at zero.
    pub is_sum: bool,
    /// For an overrun of global memory: the most bytes in a row that the launch left alone.
    pub longest_gap: Option<u64>,
}

/// A launch, as its mistakes are explained.
#[derive(Clone, Copy)]
pub struct Launched<'a> {
    pub program: &'a Program,
    pub symbol: &'a str,
    pub shape: Shape,
    pub arguments: &'a [u8],
    /// Each word of them that may be a pointer, with its offset.
    pub pointers: &'a [(u32, Pointer)],
}

impl InKernel {
    pub fn new(launch: Launched, run: &Run, found: &Found) -> Self {
        let offset = found.mistake.parameter_offset();
        let mut mistake = Self {
            found: found.clone(),
            shape: launch.shape,
            argument: launch.pointers.iter().find(|(at, _)| Some(*at) == offset).map(|(_, pointer)| *pointer),
            unwritten: None,
            used_at: None,
            is_at_texture: launch.program.texture_lines.contains(&found.line),
            own_name: None,
            shared_element_bytes: None,
            aliases: None,
            numbers: launch.numbers(),
            index: Index::default(),
            race: None,
            is_in_lockstep: false,
            follows_race: false,
            gives_index: false,
            is_sum: false,
            longest_gap: None,
        };
        let (Some(at), Some(touch)) = (found.instruction, found.mistake.touch()) else { return mistake };
        let code = Slices::around(launch.program, at);
        mistake.index = code.index(at);
        // Only an earlier line's, so that of two races that feed each other one stands.
        let others = run.found.iter().filter(|other| other.line < found.line && other.mistake.is_error());
        let clashes = others
            .flat_map(|other| if let KernelMistake::Race(race) = &other.mistake { &race.clashes[..] } else { &[] });
        mistake.follows_race = mistake.index.has_data
            && clashes
                .flat_map(|clash| clash.instructions)
                .any(|load| code.update(load).is_some() && code.feeds(load, at));
        if let Memory::Global(id) = touch.memory {
            mistake.own_name = launch.parameter_for(id, code.access(at).map(|op| op.origin));
        }
        match (&found.mistake, &touch.memory) {
            (KernelMistake::Race(race), _) => {
                mistake.race = race_causes::find(&code, race, launch.shape);
                mistake.is_in_lockstep = race_causes::is_in_lockstep(&code, race, at);
                let is_load = |&at: &usize| code.access(at).is_some_and(|op| op.verb() == Verb::Load);
                let mut loads = race.clashes.iter().flat_map(|clash| clash.instructions).filter(is_load);
                mistake.gives_index = loads.any(|load| code.gives_index(load));
                mistake.aliases = race.clashes.first().and_then(|clash| launch.aliases(&code, clash));
            }
            (KernelMistake::Undefined { .. }, memory) => mistake.is_sum = is_sum(&code, at, memory),
            (KernelMistake::OutOfBounds { .. }, &Memory::Global(id)) => mistake.longest_gap = longest_gap(run, id),
            _ => {}
        }
        mistake
    }
}

impl Launched<'_> {
    /// None if their names are not known.
    pub fn parameters(&self) -> impl Iterator<Item = (&String, Slot)> {
        let slots = self.program.parameters(self.symbol).unwrap_or_default();
        self.program
            .signatures
            .parameters(self.symbol, slots.len())
            .unwrap_or_default()
            .iter()
            .zip(slots.iter().copied())
    }

    fn aliases(&self, code: &Slices, clash: &Clash) -> Option<[String; 2]> {
        let through = |verb: Verb| {
            let op = clash.instructions.iter().filter_map(|&at| code.access(at)).find(|op| op.verb() == verb)?;
            let mut all = self.parameters();
            all.find(|(_, slot)| op.origin == PointerOrigin::Parameter(slot.offset)).map(|(name, _)| name.clone())
        };
        Some([through(Verb::Load)?, through(Verb::Store)?]).filter(|[load, store]| load != store)
    }

    fn numbers(&self) -> Vec<(String, i64)> {
        /// The bits of an ordinary float, or of a pointer, are more.
        const MAX_NUMBER: i64 = 1 << 29;
        let number = |(name, slot): (&String, Slot)| {
            let value = match self.arguments.get(slot.offset as usize..slot.end() as usize)? {
                bytes if let Ok(bytes) = bytes.try_into() => i32::from_le_bytes(bytes).into(),
                bytes => i64::from_le_bytes(bytes.try_into().ok()?),
            };
            (1..MAX_NUMBER).contains(&value).then(|| (name.clone(), value))
        };
        self.parameters().filter_map(number).collect()
    }

    /// Only one that points to the allocation's start, since elements are counted from there.
    pub fn parameter_for(&self, id: AllocationId, origin: Option<PointerOrigin>) -> Option<String> {
        let is_it = |slot: &Slot| {
            let is_used = !matches!(origin, Some(PointerOrigin::Parameter(offset)) if offset != slot.offset);
            let points_there =
                |(at, pointer): &(u32, Pointer)| *at == slot.offset && pointer.place == Place::start_of(id);
            slot.bytes == 8 && is_used && self.pointers.iter().any(points_there)
        };
        self.parameters().find(|(_, slot)| is_it(slot)).map(|(name, _)| name.clone())
    }
}

/// One addition to an element of global memory may as well want an upload before it.
fn is_sum(code: &Slices, at: usize, memory: &Memory) -> bool {
    match code.access(at).map(|op| (op.verb(), &op.action)) {
        Some((_, Action::Atomic(atomic))) => {
            !atomic.is_exchange && (atomic.is_float || atomic.combine[0](1, 1, 0) == 2)
        }
        Some((Verb::Load, _)) => code.update(at).is_some_and(|store| {
            let is_repeated = memory.is_shared() || code.is_in_rounds(store) || !code.index(store).is_by_thread();
            is_repeated && code.adds_to(at, store)
        }),
        _ => false,
    }
}

fn longest_gap(run: &Run, id: AllocationId) -> Option<u64> {
    let touched = run.touched.iter().find(|touched| touched.id == id)?;
    let mut used = ByteSet::default();
    used.insert_all(&touched.read);
    used.insert_all(&touched.written);
    (!used.is_empty()).then(|| used.gaps(0..used.hull().end).map(|gap| gap.len() as u64).max().unwrap_or(0))
}
