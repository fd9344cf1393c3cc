//! Order that passes through memory: a fence and then a write to a flag publish a thread's past to whoever later reads
//! that flag.
//!
//! Each flag has a log of releases, and a reader only remembers how far the log had got. So a counter that every block
//! adds to costs a constant for each, where vector clocks would be copied whole.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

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
    /// And those of the warp, and of the thread, that releases it. So the lanes of a warp can share one.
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
    numbers: FxHashMap<Flag, usize>,
    channels: Vec<Channel>,
    /// How many releases there have been, on all channels.
    count: u64,
    /// For each block, each epoch that one of its releases was the first to reach, with that release's time.
    by_block: FxHashMap<u32, Vec<(u32, u64)>>,
    pub bytes: u64,
}

#[derive(Default)]
struct Channel {
    releases: Vec<Release>,
    by_block: FxHashMap<u32, Vec<usize>>,
    /// The releases that pass on what their thread had acquired elsewhere.
    relays: Vec<usize>,
    has_block_scope: bool,
}

struct Release {
    /// Among the releases of all channels.
    time: u64,
    scope: Scope,
    thread: u32,
    past: Arc<Past>,
}

impl Release {
    fn includes(&self, thread: u32, epoch: u32) -> bool {
        let is_same_warp = thread / WARP_THREADS as u32 == self.thread / WARP_THREADS as u32;
        epoch < self.past.block_epoch
            || (is_same_warp && epoch < self.past.warp_epoch)
            || (thread == self.thread && epoch < self.past.thread_epoch)
    }
}

impl Channels {
    pub fn is_empty(&self) -> bool {
        self.channels.is_empty()
    }

    /// `thread` is the one whose past it is.
    pub fn release(&mut self, flag: Flag, scope: Scope, thread: u32, past: &Arc<Past>) {
        let number = *self.numbers.entry(flag).or_insert(self.channels.len());
        if number == self.channels.len() {
            self.channels.push(Channel::default());
        }
        let channel = &mut self.channels[number];
        let own = channel.by_block.entry(past.block).or_default();
        let is_repeat =
            |earlier: &Release| earlier.scope >= scope && earlier.thread == thread && Arc::ptr_eq(&earlier.past, past);
        if own.iter().rev().take(WARP_THREADS).any(|&index| is_repeat(&channel.releases[index])) {
            return;
        }
        channel.has_block_scope |= scope == Scope::Block;
        if past.links.iter().any(|link| link.channel != number || channel.has_block_scope) {
            channel.relays.push(channel.releases.len());
        }
        own.push(channel.releases.len());
        channel.releases.push(Release { time: self.count, scope, thread, past: past.clone() });
        let latest_epoch = past.block_epoch.max(past.warp_epoch).max(past.thread_epoch);
        let of_block = self.by_block.entry(past.block).or_default();
        if of_block.last().is_none_or(|&(epoch, _)| latest_epoch > epoch) {
            of_block.push((latest_epoch, self.count));
        }
        self.count += 1;
        self.bytes += RELEASE_BYTES;
    }

    pub fn acquire(&self, flag: Flag, block: u32, scope: Scope) -> Option<Link> {
        let channel = *self.numbers.get(&flag)?;
        Some(Link { channel, releases: self.channels[channel].releases.len(), block, scope })
    }

    /// A past that the links lead back to, and that includes that epoch of that thread, which is of `block`.
    pub fn lead_to(&self, links: [&[Link]; 2], block: u32, thread: u32, epoch: u32) -> Option<&Past> {
        // No release can pass on an access before the access's own block has released it.
        let reached = self.by_block.get(&block)?;
        let &(_, earliest) = reached.get(reached.partition_point(|&(reached, _)| reached <= epoch))?;
        let (mut waiting, mut relayed) = (Vec::new(), FxHashSet::default());
        let mut given = links.into_iter().flatten().rev().copied();
        while let Some(link) = given.next().or_else(|| waiting.pop()) {
            let channel = &self.channels[link.channel];
            let visible = |indices| channel.visible(indices, link, earliest);
            let mut of_block = visible(channel.by_block.get(&block).map_or(&[], Vec::as_slice));
            if let Some(release) = of_block.find(|it| it.includes(thread, epoch)) {
                return Some(&release.past);
            }
            for relay in visible(&channel.relays).filter(|relay| relayed.insert(Arc::as_ptr(&relay.past))) {
                waiting.extend(&relay.past.links);
            }
        }
        None
    }
}

impl Channel {
    /// Those of these releases that a link has acquired, back to a time.
    fn visible<'c>(&'c self, indices: &'c [usize], link: Link, earliest: u64) -> impl Iterator<Item = &'c Release> {
        let acquired = &indices[..indices.partition_point(|&index| index < link.releases)];
        let recent =
            acquired.iter().rev().map(|&index| &self.releases[index]).take_while(move |it| it.time >= earliest);
        recent.filter(move |it| it.past.block == link.block || it.scope.min(link.scope) == Scope::Device)
    }
}

/// Keeps one link for each channel and reader.
pub fn add_link(links: &mut Vec<Link>, new: Link) {
    match links.iter_mut().find(|old| (old.channel, old.block, old.scope) == (new.channel, new.block, new.scope)) {
        Some(old) => old.releases = old.releases.max(new.releases),
        None => links.push(new),
    }
}
