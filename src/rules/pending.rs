//! The bytes that queued work reads and writes, to tell which later accesses nothing orders after it.

use std::collections::HashMap;
use std::ops::Range;

use rangemap::RangeMap;

use super::access::{Access, Intent, intersection};
use super::ids::AllocationId;
use super::order::{Clock, Ticket};
use crate::array::DType;

#[derive(Default)]
pub struct Pending(HashMap<AllocationId, Vec<Track>>);

/// One stream's latest read, or latest write, of each byte of an allocation.
struct Track {
    intent: Intent,
    atomic: Option<DType>,
    latest: Ticket,
    bytes: RangeMap<i64, Ticket>,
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
                conflicts.push(Conflict { bytes: intersection(part, &range), with, intent: track.intent });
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
        let Access { intent, atomic, .. } = *access;
        let tracks = self.0.entry(id).or_default();
        let is_same =
            |track: &Track| (track.intent, track.atomic, track.latest.stream) == (intent, atomic, ticket.stream);
        let index = tracks.iter().position(is_same).unwrap_or_else(|| {
            tracks.push(Track { intent, atomic, latest: ticket, bytes: RangeMap::new() });
            tracks.len() - 1
        });
        tracks[index].latest = ticket;
        tracks[index].bytes.insert(bytes, ticket);
    }

    fn tracks(&self, id: AllocationId) -> &[Track] {
        self.0.get(&id).map_or(&[], Vec::as_slice)
    }
}
