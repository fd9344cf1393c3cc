//! The bytes that queued work reads and writes, to tell which later accesses nothing orders after it.

use std::collections::HashMap;
use std::ops::Range;

use rangemap::RangeMap;

use super::access::{Access, Intent, intersection};
use super::byte_set::ByteSet;
use super::ids::AllocationId;
use super::order::{Clock, Ticket};
use crate::array::DType;

/// Of one track.
const MOST_SCATTERED: usize = 64;

#[derive(Default)]
pub struct Pending(HashMap<AllocationId, Vec<Track>>);

/// One stream's latest read, or latest write, of each byte of an allocation.
struct Track {
    intent: Intent,
    atomic: Option<DType>,
    latest: Ticket,
    bytes: RangeMap<i64, Ticket>,
    /// Work whose bytes are in too many pieces to list, oldest first.
    scattered: Vec<(Ticket, ByteSet)>,
}

/// Bytes that an access shares with queued work.
#[derive(Debug, Clone, PartialEq)]
pub struct Conflict {
    pub bytes: Range<i64>,
    pub with: Ticket,
    /// What the queued work does to them.
    pub intent: Intent,
}

impl Pending {
    /// The work that CUDA does not promise to have ended by `after`, where it or `access` writes. Writes come first.
    pub fn conflicts(&self, access: &Access, after: &Clock) -> Vec<Conflict> {
        self.conflicts_of(access, None, after)
    }

    /// As `conflicts`, for an access that may touch `only` some of the bytes in its range.
    pub fn conflicts_of(&self, access: &Access, only: Option<&ByteSet>, after: &Clock) -> Vec<Conflict> {
        let Some(id) = access.allocation().filter(|_| access.bytes > 0) else { return Vec::new() };
        let range = access.range();
        let mut conflicts = Vec::new();
        for track in self.tracks(id).iter().filter(|track| !after.is_sure_of(track.latest)) {
            let both_read = (access.intent, track.intent) == (Intent::Read, Intent::Read);
            let both_atomic = access.atomic.is_some() && access.atomic == track.atomic;
            if both_read || both_atomic {
                continue;
            }
            for (part, &with) in track.bytes.overlapping(&range).filter(|(_, with)| !after.is_sure_of(**with)) {
                let shared = intersection(part, &range);
                let bytes = if let Some(only) = only { first_range(only, &shared) } else { Some(shared) };
                conflicts.extend(bytes.map(|bytes| Conflict { bytes, with, intent: track.intent }));
            }
            for &(with, ref theirs) in track.scattered.iter().filter(|(with, _)| !after.is_sure_of(*with)) {
                let bytes = match only {
                    Some(only) => only.first_shared_with(theirs).map(|byte| byte as i64..byte as i64 + 1),
                    None => first_range(theirs, &range),
                };
                conflicts.extend(bytes.map(|bytes| Conflict { bytes, with, intent: track.intent }));
            }
        }
        conflicts.sort_by_key(|conflict| conflict.intent == Intent::Read);
        conflicts
    }

    /// The latest work on each stream that reads the allocation, and the latest that writes it.
    pub fn users(&self, id: AllocationId) -> impl Iterator<Item = (Ticket, Intent)> {
        self.tracks(id).iter().map(|track| (track.latest, track.intent))
    }

    pub(super) fn note(&mut self, id: AllocationId, bytes: Range<i64>, access: &Access, ticket: Ticket) {
        self.track_for(id, access, ticket).bytes.insert(bytes, ticket);
    }

    /// Gives the earlier work that had to be forgotten to make room, if any.
    pub fn note_scattered(
        &mut self,
        id: AllocationId,
        bytes: ByteSet,
        access: &Access,
        ticket: Ticket,
    ) -> Option<Ticket> {
        let scattered = &mut self.track_for(id, access, ticket).scattered;
        scattered.iter_mut().for_each(|(_, earlier)| earlier.remove_all(&bytes));
        scattered.retain(|(_, earlier)| !earlier.is_empty());
        scattered.push((ticket, bytes));
        (scattered.len() > MOST_SCATTERED).then(|| scattered.remove(0).0)
    }

    fn track_for(&mut self, id: AllocationId, access: &Access, ticket: Ticket) -> &mut Track {
        let Access { intent, atomic, .. } = *access;
        let tracks = self.0.entry(id).or_default();
        let is_same =
            |track: &Track| (track.intent, track.atomic, track.latest.stream) == (intent, atomic, ticket.stream);
        let index = tracks.iter().position(is_same).unwrap_or_else(|| {
            tracks.push(Track { intent, atomic, latest: ticket, bytes: RangeMap::new(), scattered: Vec::new() });
            tracks.len() - 1
        });
        tracks[index].latest = ticket;
        &mut tracks[index]
    }

    fn tracks(&self, id: AllocationId) -> &[Track] {
        self.0.get(&id).map_or(&[], Vec::as_slice)
    }
}

fn first_range(set: &ByteSet, within: &Range<i64>) -> Option<Range<i64>> {
    let first = set.ranges_in(within.start.max(0) as usize..within.end.max(0) as usize).next()?;
    Some(first.start as i64..first.end as i64)
}
