//! The bytes that queued work reads and writes, to tell which later accesses nothing orders after it.
//!
//! An allocation has a `Track` for each stream that reads it and each that writes it. A stream is in order, so a track
//! needs only the latest work on each byte. An access looks at every track. Once there are many, the oldest move to an
//! index by address, where an access meets only those that it overlaps. Work leaves that index when later work comes
//! after it and would conflict with all that it does.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use rangemap::RangeMap;

use super::access::{Access, AllocationId, Intent, intersection};
use super::byte_set::ByteSet;
use super::order::{Clock, Ticket};
use crate::array::DType;

/// Of one allocation.
const MAX_TRACKS: usize = 64;
/// Of one track.
const MAX_SCATTERED: usize = 64;

#[derive(Default)]
pub struct Pending(HashMap<AllocationId, Users>);

/// Bytes that an access shares with queued work.
#[derive(Debug, Clone, PartialEq)]
pub struct Conflict {
    pub bytes: Range<i64>,
    pub with: Ticket,
    /// What the queued work does to them.
    pub intent: Intent,
}

/// The work on one allocation.
#[derive(Default)]
struct Users {
    /// Oldest first.
    tracks: Vec<Track>,
    indexes: Vec<Index>,
    /// Counts all entries that the indexes have had.
    indexed: u64,
}

#[derive(Clone, Copy, PartialEq)]
struct Usage {
    intent: Intent,
    atomic: Option<DType>,
}

/// One stream's latest read, or latest write, of each byte of an allocation.
struct Track {
    usage: Usage,
    latest: Ticket,
    bytes: RangeMap<i64, Ticket>,
    /// Work whose bytes are in too many pieces to list, oldest first.
    scattered: Vec<(Ticket, ByteSet)>,
}

/// Work of one usage whose ranges are about as long, so that only those which start near a byte can hold it.
struct Index {
    usage: Usage,
    /// A power of two. Each range is over half as long.
    max_bytes: i64,
    /// By start, and then by age.
    entries: BTreeMap<(i64, u64), Entry>,
}

struct Entry {
    end: i64,
    ticket: Ticket,
    /// Which bytes of its range it touches, if not all.
    only: Option<ByteSet>,
}

impl Pending {
    /// The work that CUDA does not promise to have ended by `after`, where it or `access` writes. Writes come first.
    pub fn conflicts(&self, access: &Access, after: &Clock) -> Vec<Conflict> {
        self.conflicts_of(access, None, after)
    }

    /// As `conflicts`, for an access that may touch `only` some of the bytes in its range.
    pub fn conflicts_of(&self, access: &Access, only: Option<&ByteSet>, after: &Clock) -> Vec<Conflict> {
        let Some(users) = access.allocation().and_then(|id| self.0.get(&id)) else { return Vec::new() };
        let (range, usage, mut conflicts) = (access.range(), Usage::of(access), Vec::new());
        if range.is_empty() {
            return conflicts;
        }
        let mut compare = |with: Ticket, intent: Intent, part: &Range<i64>, theirs: Option<&ByteSet>| {
            if after.is_sure_of(with) {
                return;
            }
            let bytes = match (only, theirs) {
                (None, None) => Some(intersection(part, &range)),
                (Some(set), None) | (None, Some(set)) => first_range(set, &intersection(part, &range)),
                (Some(own), Some(theirs)) => own.first_shared_with(theirs).map(|byte| byte as i64..byte as i64 + 1),
            };
            conflicts.extend(bytes.map(|bytes| Conflict { bytes, with, intent }));
        };
        for index in users.indexes.iter().filter(|index| index.usage.conflicts_with(usage)) {
            for (&(start, _), entry) in index.entries.range((range.start - index.max_bytes + 1, 0)..(range.end, 0)) {
                if entry.end > range.start {
                    compare(entry.ticket, index.usage.intent, &(start..entry.end), entry.only.as_ref());
                }
            }
        }
        for track in users.tracks.iter().filter(|it| it.usage.conflicts_with(usage) && !after.is_sure_of(it.latest)) {
            for (part, &with) in track.bytes.overlapping(&range) {
                compare(with, track.usage.intent, part, None);
            }
            for (with, theirs) in &track.scattered {
                compare(*with, track.usage.intent, &range, Some(theirs));
            }
        }
        conflicts.sort_by_key(|conflict| conflict.intent == Intent::Read);
        conflicts
    }

    /// Work that reads or writes the allocation. Once all of it has ended, so has any other that does.
    pub fn users(&self, id: AllocationId) -> impl Iterator<Item = (Ticket, Intent)> {
        self.0.get(&id).into_iter().flat_map(|users| {
            let indexed =
                users.indexes.iter().flat_map(|it| it.entries.values().map(|entry| (entry.ticket, it.usage.intent)));
            indexed.chain(users.tracks.iter().map(|track| (track.latest, track.usage.intent)))
        })
    }

    /// For an allocation that has been freed. It is kept while a late use could still be told of a race.
    pub(super) fn forget_if_over(&mut self, id: AllocationId, host: &Clock) {
        if self.users(id).all(|(ticket, _)| host.is_sure_of(ticket)) {
            self.0.remove(&id);
        }
    }

    /// `after` is what the work waits for.
    pub(super) fn note(&mut self, id: AllocationId, bytes: Range<i64>, access: &Access, ticket: Ticket, after: &Clock) {
        let (users, usage) = (self.0.entry(id).or_default(), Usage::of(access));
        users.drop_superseded(usage, &bytes, after, |_| true);
        users.track_for(usage, ticket).bytes.insert(bytes, ticket);
    }

    /// Gives the earlier work that had to be forgotten to make room, if any.
    pub fn note_scattered(
        &mut self,
        id: AllocationId,
        bytes: ByteSet,
        access: &Access,
        ticket: Ticket,
        after: &Clock,
    ) -> Option<Ticket> {
        let (users, usage) = (self.0.entry(id).or_default(), Usage::of(access));
        let is_covered = |entry: &Entry| {
            entry.only.clone().is_some_and(|mut rest| {
                rest.remove_all(&bytes);
                rest.is_empty()
            })
        };
        users.drop_superseded(usage, &hull(&bytes), after, is_covered);
        let scattered = &mut users.track_for(usage, ticket).scattered;
        scattered.iter_mut().for_each(|(_, earlier)| earlier.remove_all(&bytes));
        scattered.retain(|(_, earlier)| !earlier.is_empty());
        scattered.push((ticket, bytes));
        (scattered.len() > MAX_SCATTERED).then(|| scattered.remove(0).0)
    }
}

impl Users {
    fn track_for(&mut self, usage: Usage, ticket: Ticket) -> &mut Track {
        let is_same = |track: &Track| (track.usage, track.latest.stream) == (usage, ticket.stream);
        let index = self.tracks.iter().position(is_same).unwrap_or_else(|| {
            if self.tracks.len() == MAX_TRACKS {
                self.index_oldest_track();
            }
            // Most allocations never have a second.
            self.tracks.reserve_exact(1);
            self.tracks.push(Track { usage, latest: ticket, bytes: RangeMap::new(), scattered: Vec::new() });
            self.tracks.len() - 1
        });
        self.tracks[index].latest = ticket;
        &mut self.tracks[index]
    }

    fn index_oldest_track(&mut self) {
        let Track { usage, bytes, scattered, .. } = self.tracks.remove(0);
        let listed = bytes.into_iter().map(|(range, ticket)| (range, ticket, None));
        let scattered = scattered.into_iter().map(|(ticket, set)| (hull(&set), ticket, Some(set)));
        for (Range { start, end }, ticket, only) in listed.chain(scattered) {
            let max_bytes = (end.abs_diff(start)).next_power_of_two() as i64;
            let known = self.indexes.iter().position(|index| (index.usage, index.max_bytes) == (usage, max_bytes));
            let position = known.unwrap_or_else(|| {
                self.indexes.push(Index { usage, max_bytes, entries: BTreeMap::new() });
                self.indexes.len() - 1
            });
            self.indexed += 1;
            self.indexes[position].entries.insert((start, self.indexed), Entry { end, ticket, only });
        }
    }

    /// Drops indexed work within `range` that the new work stands for: whatever would race with that races with this.
    fn drop_superseded(
        &mut self,
        usage: Usage,
        range: &Range<i64>,
        after: &Clock,
        is_covered: impl Fn(&Entry) -> bool,
    ) {
        let excludes_all = usage.conflicts_with(usage);
        for index in self.indexes.iter_mut().filter(|index| excludes_all || index.usage == usage) {
            let mut superseded = Vec::new();
            for (&key, entry) in index.entries.range((range.start, 0)..(range.end, 0)).rev() {
                if entry.end <= range.end && after.is_sure_of(entry.ticket) && is_covered(entry) {
                    superseded.push(key);
                } else if !excludes_all {
                    // Any number of streams may read at once, and each must not look at all the others.
                    break;
                }
            }
            for key in superseded {
                index.entries.remove(&key);
            }
        }
    }
}

impl Usage {
    fn of(access: &Access) -> Self {
        Self { intent: access.intent, atomic: access.atomic }
    }

    fn conflicts_with(self, other: Self) -> bool {
        let both_read = (self.intent, other.intent) == (Intent::Read, Intent::Read);
        let both_atomic = self.atomic.is_some() && self.atomic == other.atomic;
        !both_read && !both_atomic
    }
}

fn hull(set: &ByteSet) -> Range<i64> {
    let Range { start, end } = set.hull();
    start as i64..end as i64
}

fn first_range(set: &ByteSet, within: &Range<i64>) -> Option<Range<i64>> {
    let first = set.ranges_in(within.start.max(0) as usize..within.end.max(0) as usize).next()?;
    Some(first.start as i64..first.end as i64)
}
