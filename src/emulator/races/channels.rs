//! Order that passes through memory: a fence and then a write to a flag publish a thread's past to whoever later reads
//! that flag.
//!
//! Each flag has a log of releases, and a reader only remembers how far the log had got. So a counter that every block
//! adds to costs a constant for each, where vector clocks would be copied whole.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use crate::emulator::lanes::WARP_THREADS;
use crate::emulator::program::Scope;

/// About what a release, and the channel that it may open, take.
const RELEASE_BYTES: u64 = 256;

/// All that a fence had behind it. Threads and blocks go by the number of their first thread.
#[derive(Debug)]
pub struct Past {
    pub block: u32,
    /// All of the block's accesses before this epoch.
    pub block_epoch: u32,
    pub thread: u32,
    pub warp_epoch: u32,
    pub thread_epoch: u32,
    pub links: Vec<Link>,
}

/// What one read of a flag acquired.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Link {
    channel: usize,
    releases: usize,
    /// The reader's block, and its atomic's scope.
    block: u32,
    scope: Scope,
}

/// An address, and for shared memory its block.
pub type Flag = (u64, u32);

#[derive(Default)]
pub struct Channels {
    numbers: HashMap<Flag, usize>,
    channels: Vec<Channel>,
    pub bytes: u64,
}

#[derive(Default)]
struct Channel {
    releases: Vec<(Scope, Arc<Past>)>,
    by_block: HashMap<u32, Vec<usize>>,
    /// The releases that pass on what their thread had acquired elsewhere.
    relays: Vec<usize>,
    has_block_scope: bool,
}

impl Past {
    fn includes(&self, thread: u32, epoch: u32) -> bool {
        let is_same_warp = thread / WARP_THREADS as u32 == self.thread / WARP_THREADS as u32;
        epoch < self.block_epoch
            || (is_same_warp && epoch < self.warp_epoch)
            || (thread == self.thread && epoch < self.thread_epoch)
    }
}

impl Channels {
    pub fn is_empty(&self) -> bool {
        self.channels.is_empty()
    }

    pub fn release(&mut self, flag: Flag, scope: Scope, past: &Arc<Past>) {
        let number = *self.numbers.entry(flag).or_insert(self.channels.len());
        if number == self.channels.len() {
            self.channels.push(Channel::default());
        }
        let channel = &mut self.channels[number];
        let own = channel.by_block.entry(past.block).or_default();
        let is_repeat =
            |&index: &usize| channel.releases[index].0 >= scope && Arc::ptr_eq(&channel.releases[index].1, past);
        if own.iter().rev().take(WARP_THREADS).any(is_repeat) {
            return;
        }
        channel.has_block_scope |= scope == Scope::Block;
        if past.links.iter().any(|link| link.channel != number || channel.has_block_scope) {
            channel.relays.push(channel.releases.len());
        }
        own.push(channel.releases.len());
        channel.releases.push((scope, past.clone()));
        self.bytes += RELEASE_BYTES;
    }

    pub fn acquire(&self, flag: Flag, block: u32, scope: Scope) -> Option<Link> {
        let channel = *self.numbers.get(&flag)?;
        Some(Link { channel, releases: self.channels[channel].releases.len(), block, scope })
    }

    /// Whether the links lead back to that epoch of that thread, which is of `block`.
    pub fn lead_to(&self, mut links: Vec<Link>, block: u32, thread: u32, epoch: u32) -> bool {
        let mut relayed = HashSet::new();
        while let Some(link) = links.pop() {
            let channel = &self.channels[link.channel];
            let visible = |&index: &usize| {
                let (scope, past) = &channel.releases[index];
                let is_in_scope = past.block == link.block || (*scope).min(link.scope) == Scope::Device;
                (index < link.releases && is_in_scope).then_some(past)
            };
            let direct = channel.by_block.get(&block).into_iter().flatten().rev();
            if direct.filter_map(visible).any(|past| past.includes(thread, epoch)) {
                return true;
            }
            for index in &channel.relays {
                if let Some(past) = visible(index).filter(|_| relayed.insert((link.channel, *index))) {
                    links.extend(&past.links);
                }
            }
        }
        false
    }
}

/// Keeps one link for each channel and reader.
pub fn add_link(links: &mut Vec<Link>, new: Link) {
    match links.iter_mut().find(|old| (old.channel, old.block, old.scope) == (new.channel, new.block, new.scope)) {
        Some(old) => old.releases = old.releases.max(new.releases),
        None => links.push(new),
    }
}
