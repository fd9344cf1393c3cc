//! Loads and stores of contents, and what becomes of them when nothing orders two of them.

use std::ops::Range;

use rangemap::RangeMap;

use super::access::{Agent, Intent};
use super::allocation::{Allocation, Life};
use super::contents::{Contents, Snapshot, intersection, slice};
use super::order::{Clock, StreamId, Ticket};
use super::pointers::Target;
use super::{Model, Subject};
use crate::array::DType;
use crate::scenario::finding::FindingKind;

/// Set for atomic additions, which need no order among others of their dtype.
type Atomic = Option<DType>;

/// The queued work that touches one allocation.
#[derive(Default)]
pub struct Pending {
    lanes: Vec<Lane>,
    /// What the queued writes replace, and so what a read that comes too early usually sees.
    replaced: Contents,
}

/// One stream's latest read, or latest write, of each byte.
struct Lane {
    intent: Intent,
    atomic: Atomic,
    latest: Ticket,
    bytes: RangeMap<i64, Ticket>,
}

#[derive(Default)]
pub struct InFlight {
    /// What queued work writes, in case its inputs turn out to be racy.
    outputs: Vec<(Ticket, usize, Range<i64>)>,
    /// The latest kernel on each stream that follows a pointer stored in memory.
    followers: Vec<Ticket>,

    // The current step.
    /// Where its kernel loads pointers from.
    pub followed: Vec<(Option<usize>, Range<i64>)>,
    pub atomic: Atomic,
    has_raced: bool,
    reads: Vec<(usize, Range<i64>, Atomic)>,
    writes: Vec<(usize, Range<i64>, Snapshot)>,
    spoiled: Vec<usize>,
}

impl Pending {
    fn unordered(
        &self,
        intent: Intent,
        atomic: Atomic,
        range: &Range<i64>,
        before: &Clock,
    ) -> Vec<(Range<i64>, Ticket)> {
        let lanes = self.lanes.iter().filter(|lane| lane.intent == intent && !before.has_seen(lane.latest));
        let lanes = lanes.filter(|lane| atomic.is_none() || lane.atomic != atomic);
        let parts =
            lanes.flat_map(|lane| lane.bytes.overlapping(range)).filter(|(_, ticket)| !before.has_seen(**ticket));
        parts.map(|(part, ticket)| (intersection(part, range), *ticket)).collect()
    }

    fn note(&mut self, intent: Intent, atomic: Atomic, range: Range<i64>, ticket: Ticket) {
        let found = self
            .lanes
            .iter()
            .position(|lane| (lane.intent, lane.atomic, lane.latest.stream) == (intent, atomic, ticket.stream));
        let index = found.unwrap_or_else(|| {
            self.lanes.push(Lane { intent, atomic, latest: ticket, bytes: RangeMap::new() });
            self.lanes.len() - 1
        });
        self.lanes[index].latest = ticket;
        self.lanes[index].bytes.insert(range, ticket);
    }

    /// Some work that the host has not waited for.
    pub fn any(&self, host: &Clock) -> Option<Ticket> {
        self.lanes.iter().map(|lane| lane.latest).find(|ticket| !host.has_seen(*ticket))
    }
}

impl Model {
    /// What `agent` gets from `target`, once the work in `before` has ended.
    pub(super) fn load(&mut self, target: &Target, bytes: u64, agent: Agent, before: &Clock) -> Snapshot {
        let Some(id) = target.allocation().filter(|_| bytes > 0) else { return Snapshot::new() };
        let range = target.range(bytes);
        let (snapshot, racing) = self.seen_after(id, &range, before);
        let allocation = &self.allocations[id];
        // After a fault the driver may drop managed pages, and after a free nothing is promised.
        let is_shaky = allocation.life != Life::Live
            || allocation.is_doubtful
            || (agent == Agent::Host
                && allocation.space == crate::scenario::plan::Space::Managed
                && self.fate.fault().is_some());
        if let Some(ticket) = self.first_sure(id, &racing) {
            self.report_race(target, agent, (Intent::Read, Intent::Write), ticket);
        }
        if agent != Agent::Host {
            self.in_flight.reads.push((id, range, self.in_flight.atomic));
        }
        if is_shaky { self.store.typical(snapshot, bytes as i64) } else { snapshot }
    }

    /// The contents once the work in `before` has ended, and the queued writes that make parts of them merely typical.
    pub(super) fn seen_after(
        &mut self,
        id: usize,
        range: &Range<i64>,
        before: &Clock,
    ) -> (Snapshot, Vec<(Range<i64>, Ticket)>) {
        let allocation = &self.allocations[id];
        let racing = allocation.pending.unordered(Intent::Write, self.in_flight.atomic, range, before);
        let mut snapshot = self.store.snapshot(&allocation.contents, range);
        if !racing.is_empty() {
            let mut seen: Contents = snapshot.into_iter().collect();
            for (part, _) in &racing {
                let old = self.store.snapshot(&allocation.pending.replaced, part);
                let old = self.store.typical(old, part.end - part.start);
                self.store.paste(&mut seen, &(part.start - range.start..part.end - range.start), &old);
            }
            snapshot = seen.into_iter().collect();
        }
        (snapshot, racing)
    }

    /// Holds a store until the step is known to happen.
    pub(super) fn stage(&mut self, target: &Target, bytes: u64, contents: Snapshot, agent: Agent, before: &Clock) {
        let Some(id) = target.allocation().filter(|_| bytes > 0) else { return };
        let range = target.range(bytes);
        let pending = &self.allocations[id].pending;
        let (writers, readers) = (
            pending.unordered(Intent::Write, self.in_flight.atomic, &range, before),
            pending.unordered(Intent::Read, self.in_flight.atomic, &range, before),
        );
        self.store.work += (writers.len() + readers.len()) as u64;
        self.in_flight.writes.push((id, range, contents));
        if let Some(ticket) = self.first_sure(id, &writers) {
            self.report_race(target, agent, (Intent::Write, Intent::Write), ticket);
        } else if let Some(ticket) = self.first_sure(id, &readers) {
            self.report_race(target, agent, (Intent::Write, Intent::Read), ticket);
        }
        // Whichever store lands last wins.
        self.in_flight.writes.extend(writers.into_iter().map(|(part, _)| (id, part, Snapshot::new())));
        self.in_flight.has_raced |= !readers.is_empty();
    }

    /// A stray store may have hit any allocation that `is_exposed`.
    pub(super) fn spoil(&mut self, is_exposed: impl Fn(&Allocation) -> bool) {
        self.store.work += self.allocations.len() as u64;
        let exposed =
            self.allocations.iter().enumerate().filter(|(_, other)| other.life == Life::Live && is_exposed(other));
        self.in_flight.spoiled.extend(exposed.map(|(id, _)| id));
    }

    /// Carries out the step's staged stores: at once, or queued on `stream`.
    pub(super) fn commit(&mut self, stream: Option<StreamId>) {
        let (writes, reads) = (std::mem::take(&mut self.in_flight.writes), std::mem::take(&mut self.in_flight.reads));
        self.protect_followed_pointers(!writes.is_empty());
        if self.verdict.is_void() {
            return writes.iter().for_each(|(id, ..)| self.allocations[*id].is_excused = true);
        }
        let (ticket, before) = match stream {
            Some(stream) => {
                let (ticket, before) = self.order.enqueue(stream, self.step);
                self.fate.note_fault(&mut self.verdict, ticket);
                (Some(ticket), before)
            }
            None => (None, self.order.host.clone()),
        };
        if self.in_flight.has_raced {
            self.forget_outputs_racing_with(&before);
        }
        for id in std::mem::take(&mut self.in_flight.spoiled) {
            let whole = 0..self.allocations[id].bytes;
            let old = self.store.snapshot(&self.allocations[id].contents, &whole);
            let old = self.store.typical(old, whole.end);
            self.store.paste(&mut self.allocations[id].contents, &whole, &old);
        }
        for (id, range, contents) in writes {
            self.apply(id, range, contents, ticket, &before);
        }
        if let Some(ticket) = ticket {
            reads
                .into_iter()
                .for_each(|(id, range, atomic)| self.allocations[id].pending.note(Intent::Read, atomic, range, ticket));
            if !self.in_flight.followed.is_empty() {
                self.in_flight.followers.retain(|other| other.stream != ticket.stream);
                self.in_flight.followers.push(ticket);
            }
        }
    }

    pub(super) fn end_step(&mut self) {
        let InFlight { outputs, followers, .. } = std::mem::take(&mut self.in_flight);
        let outputs = if self.order.is_idle() { Vec::new() } else { outputs };
        self.in_flight = InFlight { outputs, followers, ..InFlight::default() };
        self.lost.end_step();
    }

    fn apply(&mut self, id: usize, range: Range<i64>, mut contents: Snapshot, ticket: Option<Ticket>, before: &Clock) {
        if let Some((other, start)) = self.neighbour_at(id, range.end - 1).filter(|_| ticket.is_some()) {
            let part = intersection(&range, &(start..start + self.allocations[other].bytes));
            let landed = self
                .store
                .typical(slice(&contents, &(part.start - range.start..part.end - range.start)), part.end - part.start);
            self.store.paste(&mut self.allocations[other].contents, &(part.start - start..part.end - start), &landed);
        }
        let allocation = &mut self.allocations[id];
        let inside = intersection(&range, &(0..allocation.bytes));
        if inside.is_empty() {
            return;
        }
        contents = slice(&contents, &(inside.start - range.start..inside.end - range.start));
        // Only the host can tell that queued work never ran. Elsewhere the model carries on as if it had.
        if ticket.is_some() && self.fate.fault().is_some() && allocation.is_host_visible() {
            allocation.is_excused = true;
            if self.fate.stops(before) {
                return;
            }
            let old = self.store.snapshot(&allocation.contents, &inside);
            contents = self.store.typical(old, inside.end - inside.start);
        }
        if let Some(ticket) = ticket {
            let pending = &mut allocation.pending;
            if pending.lanes.iter().all(|lane| lane.intent == Intent::Read || self.order.host.has_seen(lane.latest)) {
                pending.replaced.clear();
            }
            for gap in pending.replaced.gaps(&inside).collect::<Vec<_>>() {
                let old = self.store.snapshot(&allocation.contents, &gap);
                self.store.paste(&mut pending.replaced, &gap, &old);
            }
            pending.note(Intent::Write, self.in_flight.atomic, inside.clone(), ticket);
            self.in_flight.outputs.push((ticket, id, inside.clone()));
        }
        self.store.paste(&mut allocation.contents, &inside, &contents);
        allocation.last_write = Some(self.step);
        self.store
            .pointers(&contents)
            .filter_map(|pointer| pointer.allocation)
            .for_each(|held| self.lost.note_stored(held, id));
    }

    /// Queued work may read the old value or the new, so nothing that it, or work behind it, produces is known.
    fn forget_outputs_racing_with(&mut self, before: &Clock) {
        self.in_flight.outputs.retain(|(ticket, ..)| !self.order.host.has_seen(*ticket));
        self.store.work += self.in_flight.outputs.len() as u64;
        for (_, id, range) in self.in_flight.outputs.extract_if(.., |(ticket, ..)| !before.has_seen(*ticket)) {
            self.allocations[id].contents.remove(range);
        }
    }

    /// A queued kernel has yet to load its pointer, so a racing or stray store could hand it any address.
    fn protect_followed_pointers(&mut self, stores: bool) {
        let is_wild = (stores && self.in_flight.has_raced) || !self.in_flight.spoiled.is_empty();
        if let Some(follower) =
            self.in_flight.followers.iter().find(|ticket| is_wild && !self.order.host.has_seen(**ticket))
        {
            self.verdict.withhold(|| {
                format!("it could change a pointer that the kernel of step {} has yet to follow", follower.step)
            });
        }
    }

    pub(super) fn overwrites_followed_pointer(&self, target: &Target, bytes: u64) -> bool {
        self.in_flight.followed.iter().any(|(allocation, slot)| {
            let is_hit = *allocation == target.allocation() && !intersection(slot, &target.range(bytes)).is_empty();
            allocation.is_some_and(|id| is_hit || self.in_flight.spoiled.contains(&id))
        })
    }

    /// A user's kernel is only known to touch the very bytes that its pointers name, so no other overlap is reported.
    fn first_sure(&self, id: usize, overlaps: &[(Range<i64>, Ticket)]) -> Option<Ticket> {
        let is_sure =
            |(part, other): &&(Range<i64>, Ticket)| match (self.opaque.get(&self.step), self.opaque.get(&other.step)) {
                (None, None) => true,
                (Some(mine), Some(theirs)) => mine.iter().any(|place| place.0 == id && theirs.contains(place)),
                (Some(places), None) | (None, Some(places)) => {
                    places.iter().any(|(of, offset)| *of == id && part.contains(offset))
                }
            };
        overlaps.iter().find(is_sure).map(|(_, ticket)| *ticket)
    }

    fn report_race(&mut self, target: &Target, agent: Agent, intents: (Intent, Intent), other: Ticket) {
        if self.verdict.is_void() {
            return;
        }
        let verb = if intents.0 == Intent::Read { "reads" } else { "writes" };
        let (still, effect) = match intents {
            (Intent::Read, _) => ("writing", "It usually gets the old values"),
            (_, Intent::Read) => ("reading", "That step may get the old values or the new"),
            _ => ("writing", "Either value may be the one that stays"),
        };
        let (queued_on, step) = (self.order.describe(other.stream), other.step);
        let (why, fix) = match agent {
            Agent::Host => (
                "Launches and asynchronous copies return before they have run.",
                format!("Wait for step {step} first, with a `sync` (cudaDeviceSynchronize or cudaStreamSynchronize)."),
            ),
            _ => (
                "Nothing makes the one wait for the other.",
                format!("Queue both on the same stream, or `sync` {queued_on} first."),
            ),
        };
        let message = format!(
            "{} {verb} `{}` while step {step}, on {queued_on}, may still be {still} it. {why} {effect}, with no error.",
            agent.subject(),
            target.text
        );
        self.error_once(FindingKind::MissingSync, Subject::Step(step), message, fix);
    }
}
