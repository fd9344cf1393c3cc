//! The program's host threads, and what each is known to come after.
//!
//! A thread that waits for the GPU has waited for itself alone. Another learns of that only through the program's own
//! synchronisation: a start or a join, a lock, a condition, an atomic or a volatile variable. Each of those is an
//! object that threads release their knowledge to and acquire it from, as in ThreadSanitizer. So what is ordered does
//! not depend on which thread happened to be quicker. A host function is a thread that starts with all that its
//! stream has done.

use std::cell::Cell;
use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::host::{shadow, stack};
use crate::rules::{Clock, Moment, Order, Ticket, VectorClock};

/// Until there is a second thread, synchronisation tells nothing.
pub static IS_THREADED: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// Once the runtime has seen this thread.
    pub static OWN_NUMBER: Cell<Option<u32>> = const { Cell::new(None) };
}

/// In the order that the runtime first saw them. Rust's own ids cannot be had as a thread ends.
pub type ThreadNumber = u32;

/// Of a thread that has entered the runtime.
pub fn own_number() -> ThreadNumber {
    OWN_NUMBER.get().unwrap_or_default()
}

fn become_threaded() {
    shadow::expect_threads();
    IS_THREADED.store(true, Ordering::SeqCst);
}

#[derive(Default, Clone, PartialEq)]
pub struct Knowledge {
    /// The queued work that has ended.
    work: Clock,
    /// By thread, how many of its CUDA calls have been made.
    calls: VectorClock,
}

#[derive(Default)]
pub struct Threads {
    /// By number. The first is never removed, since handlers run on it after its end.
    live: BTreeMap<u32, Thread>,
    started: u32,
    /// The program has started one itself.
    pub has_spawned: bool,
    /// The one that holds the runtime. `Order` has its knowledge of work meanwhile.
    current: u32,
    /// By address, by an event's handle, or for a thread that has ended by its `pthread_t`.
    objects: HashMap<u64, Arc<Knowledge>>,
    /// What a new thread starts with: by its parent while that is creating it, and then by its `pthread_t`.
    spawning: HashMap<u32, Arc<Knowledge>>,
    spawned: HashMap<u64, Arc<Knowledge>>,
    /// Once there is a foreign thread: what any thread has known, and what the foreign ones have.
    pooled: Option<[Knowledge; 2]>,
    /// Every thread counts as foreign.
    is_order_hidden: bool,
}

#[derive(Default)]
pub struct Thread {
    known: Knowledge,
    /// `known` as it was last released, if it has not changed since.
    released: Option<Arc<Knowledge>>,
    /// A hook comes before its load, so a volatile variable is acquired from once more afterwards.
    pub last_volatile: Option<u64>,
    pub stack: Range<u64>,
    pub thread_locals: Vec<Range<u64>>,
    /// Code that is not checked started it, so how it waits for other threads is not seen either. It is taken to come
    /// after all that they have done, and they after all that it has.
    pub is_foreign: bool,
    /// For a host function: the memory whose flags it cleared, which other threads may still need.
    pub cleared: Option<Vec<Range<u64>>>,
}

impl Knowledge {
    fn join(&mut self, other: &Self) {
        self.work.join(&other.work);
        self.calls.join(&other.calls);
    }

    fn add(&mut self, Moment { thread, epoch }: Moment) {
        self.calls.raise(thread as usize, epoch);
    }
}

impl Threads {
    /// Makes the calling thread the current one. True if it is new.
    pub fn enter(&mut self, order: &mut Order) -> bool {
        let is_new = OWN_NUMBER.get().is_none_or(|number| !self.live.contains_key(&number));
        if is_new {
            let is_foreign =
                !self.live.is_empty() && self.spawning.is_empty() && !self.spawned.contains_key(&stack::own_handle());
            let known = self.inheritance(order);
            if is_foreign && self.pooled.is_none() {
                self.pooled = Some([known.clone(), Knowledge::default()]);
            }
            let thread = Thread { known, is_foreign, stack: stack::whole(), ..Thread::default() };
            self.live.insert(self.started, thread);
            OWN_NUMBER.set(Some(self.started));
            self.started += 1;
        }
        let earlier = std::mem::replace(&mut self.current, own_number());
        if earlier != self.current {
            let work = order.switch_host(std::mem::take(&mut self.own().known.work));
            self.live.entry(earlier).and_modify(|thread| thread.known.work = work);
            self.pool(earlier);
            self.learn_from_pool(order);
        }
        if let Some(address) = self.own().last_volatile.take() {
            self.acquire(order, address);
        }
        is_new
    }

    /// From here on the threads wait for each other by means that are not seen.
    pub fn stop_following(&mut self, order: &Order) {
        if !self.is_order_hidden {
            self.is_order_hidden = true;
            self.pooled.get_or_insert_default()[0].work.join(order.host());
            Vec::from_iter(self.live.keys().copied()).into_iter().for_each(|number| self.pool(number));
        }
    }

    /// Whether the order between this thread and the others is known.
    pub fn is_own_order_known(&self) -> bool {
        !self.is_order_hidden && !self.live[&self.current].is_foreign
    }

    fn pool(&mut self, number: ThreadNumber) {
        if let Some((thread, pooled)) = self.live.get(&number).zip(self.pooled.as_mut()) {
            pooled.iter_mut().take(if thread.is_foreign { 2 } else { 1 }).for_each(|it| it.join(&thread.known));
        }
    }

    fn learn_from_pool(&mut self, order: &mut Order) {
        let Some((own, [of_all, of_foreign])) = self.live.get_mut(&self.current).zip(self.pooled.as_ref()) else {
            return;
        };
        let known = if own.is_foreign || self.is_order_hidden { of_all } else { of_foreign };
        order.host_waits_for(&known.work);
        own.known.join(known);
        own.released = None;
    }

    /// A thread whose start was not seen is taken to come after everything so far.
    fn inheritance(&mut self, order: &Order) -> Knowledge {
        let own = self.spawned.remove(&stack::own_handle());
        let mut known = Knowledge::default();
        own.iter().chain(self.spawning.values()).for_each(|parent| known.join(parent));
        if own.is_none() && self.spawning.is_empty() && !self.live.is_empty() {
            become_threaded();
            self.live.values().for_each(|thread| known.join(&thread.known));
            self.objects.values().for_each(|released| known.join(released));
            known.work.join(order.host());
        }
        known
    }

    pub fn own(&mut self) -> &mut Thread {
        self.live.get_mut(&self.current).expect("a thread enters before it uses the runtime")
    }

    pub fn others(&self) -> impl Iterator<Item = &Thread> {
        self.live.iter().filter(|(number, _)| **number != self.current).map(|(_, thread)| thread)
    }

    /// Whether every thread has waited for the work.
    pub fn are_all_sure_of(&self, order: &Order, ticket: Ticket) -> bool {
        order.host().is_sure_of(ticket) && self.others().all(|thread| thread.known.work.is_sure_of(ticket))
    }

    /// Whether the program makes sure that the call came before what this thread does now.
    pub fn comes_after(&self, call: Moment) -> bool {
        self.live[&self.current].known.calls.get(call.thread as usize) >= call.epoch.max(1)
    }

    pub fn begin_call(&mut self, order: &mut Order) {
        let thread = self.current;
        let epoch = self.own().known.calls.get(thread as usize) + 1;
        self.learn_of(Moment { thread, epoch });
        order.set_moment(Moment { thread, epoch });
    }

    pub fn learn_of(&mut self, call: Moment) {
        self.own().known.add(call);
        self.own().released = None;
    }

    pub fn release(&mut self, order: &Order, object: u64) {
        let own = self.snapshot(order);
        let old = self.objects.entry(object).or_insert_with(|| own.clone());
        if !Arc::ptr_eq(old, &own) {
            let mut both = Knowledge::clone(old);
            both.join(&own);
            *old = if both == *own { own } else { Arc::new(both) };
        }
    }

    pub fn acquire(&mut self, order: &mut Order, object: u64) {
        let Some(theirs) = self.objects.get(&object).cloned() else { return };
        let own = self.own();
        if !own.released.as_ref().is_some_and(|released| Arc::ptr_eq(released, &theirs)) {
            order.host_waits_for(&theirs.work);
            own.known.join(&theirs);
            own.released = None;
        }
    }

    /// For an object that has been destroyed.
    pub fn forget(&mut self, object: u64) {
        self.objects.remove(&object);
    }

    /// The new thread also comes after `work`.
    pub fn begin_spawn(&mut self, order: &Order, work: &Clock) {
        become_threaded();
        let mut known = self.snapshot(order);
        Arc::make_mut(&mut known).work.join(work);
        self.spawning.insert(self.current, known);
    }

    pub fn end_spawn(&mut self, handle: u64) {
        self.spawned.extend(self.spawning.remove(&self.current).map(|known| (handle, known)));
    }

    pub fn end(&mut self, order: &Order) {
        self.release(order, stack::own_handle());
        if self.current != 0 {
            self.own().known.work = order.host().clone();
            self.pool(self.current);
            self.live.remove(&self.current);
        }
    }

    fn snapshot(&mut self, order: &Order) -> Arc<Knowledge> {
        let Thread { known, released, .. } = self.own();
        released.take_if(|released| released.work != *order.host());
        released
            .get_or_insert_with(|| Arc::new(Knowledge { work: order.host().clone(), calls: known.calls.clone() }))
            .clone()
    }
}
