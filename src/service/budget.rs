//! The one budget for all that requests hold, from their first byte until their reply has left.
//!
//! A request grows in steps: its body, what is computed from that, its reply. A step that does not fit is refused and
//! does not wait, since the others may be holding their bytes for a slow client. By that rule alone, requests that
//! have each taken a step could all refuse one another's next. Two things see to it that some get through.
//!
//! **The overdraft.** One request at a time may go over the limit, and from then on is never refused. It goes to a
//! request that would fit if it were not for those that came after it. So a request is only ever refused for the sake
//! of an older one or of the overdrawn one, and the total is at most the limit plus one request.
//!
//! **Reserving for work.** A computation is charged when it has ended, which is too late to save its memory or its
//! time. Work that is known to be large therefore reserves an estimate first, from a second pool of the same size. For
//! that pool a request does wait: no client can hold on to it, because a reservation ends when the reply is made.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{Error, Result};
use crate::engine::{Headcount, Owner};
use crate::runner::Turns;

/// A request this small is bounded by the limit on connections, so a few large ones cannot shut it out.
pub const FREE_BYTES: u64 = 64 << 10;

pub struct RequestBudget {
    capacity: u64,
    users: Headcount,
    next_ticket: AtomicU64,
    book: Mutex<Book>,
    /// A permit for each byte that may be reserved for work.
    work_pool: Arc<Semaphore>,
    /// Among several users each has one place here, so that a backlog never stands in front of the others at the pool.
    work_queue: Turns,
}

/// What one request holds. It is released with the last clone.
#[derive(Clone)]
pub struct Charge(Arc<Account>);

/// Requests are numbered as they arrive.
type Ticket = u64;

#[derive(Default)]
struct Book {
    /// Only requests that count for something. Together they never pass the capacity.
    counted: BTreeMap<Ticket, (Owner, u64)>,
    overdrawn: Option<Ticket>,
}

struct Account {
    budget: Arc<RequestBudget>,
    ticket: Ticket,
    owner: Owner,
    held: Mutex<Held>,
}

#[derive(Default)]
struct Held {
    bytes: u64,
    /// How many of them a reservation covers, so that the book does not count them.
    reserved_bytes: u64,
    reservation: Option<OwnedSemaphorePermit>,
}

/// How a request that grows goes into the book.
struct Grant {
    counted: u64,
    is_overdrawn: bool,
}

/// What some requests count for.
struct Usage {
    all: u64,
    /// Of that, one owner's.
    own: u64,
}

impl RequestBudget {
    pub fn new(capacity: u64, users: Headcount) -> Arc<Self> {
        Arc::new(Self {
            capacity,
            next_ticket: AtomicU64::new(0),
            book: Mutex::default(),
            work_pool: Arc::new(Semaphore::new(Semaphore::MAX_PERMITS.min(capacity as usize))),
            work_queue: Turns::new(2, users.clone()),
            users,
        })
    }

    pub fn open(self: &Arc<Self>, owner: Owner) -> Charge {
        let ticket = self.next_ticket.fetch_add(1, Ordering::Relaxed);
        Charge(Arc::new(Account { budget: self.clone(), ticket, owner, held: Mutex::default() }))
    }

    pub fn used_bytes(&self) -> u64 {
        lock(&self.book).counted.values().map(|(_, bytes)| bytes).sum()
    }

    /// The most that one caller may have of the capacity.
    fn share(&self) -> u64 {
        self.users.share_of(self.capacity).min(self.capacity)
    }
}

impl Charge {
    pub fn owner(&self) -> Owner {
        self.0.owner
    }

    /// To hold less never fails.
    pub fn set(&self, bytes: u64) -> Result<()> {
        self.update(|_| bytes)
    }

    pub fn add(&self, bytes: i64) -> Result<()> {
        self.update(|held| held.saturating_add_signed(bytes))
    }

    /// Holds `bytes` more for as long as `work` takes.
    pub fn while_holding<T>(&self, bytes: u64, work: impl FnOnce() -> T) -> Result<T> {
        self.add(bytes as i64)?;
        let value = work();
        self.add(-(bytes as i64)).map(|()| value)
    }

    /// For what is only announced, and so takes nothing yet.
    pub fn check_room(&self, bytes: u64) -> Result<()> {
        let held = lock(&self.0.held);
        if bytes <= held.bytes.max(FREE_BYTES) {
            return Ok(());
        }
        self.0.grant(&lock(&self.0.budget.book), bytes).map(drop)
    }

    /// Waits until the request may grow to `bytes` without being refused. One that needs more than its caller's share
    /// reserves all of that. Call it at most once for a request, which would otherwise wait for itself.
    pub async fn reserve_for_work(&self, bytes: u32) {
        let budget = &self.0.budget;
        let _place = budget.work_queue.wait(self.0.owner).await;
        let permits = budget.share().min(bytes.into()) as u32;
        let reservation = budget.work_pool.clone().acquire_many_owned(permits).await.expect("the pool is never closed");
        let mut held = lock(&self.0.held);
        held.reserved_bytes = bytes.into();
        held.reservation = Some(reservation);
        lock(&budget.book).shrink(&self.0, held.unreserved_bytes());
    }

    /// The reply is made, and is all that the request holds now. The client takes it in its own time, so the
    /// reservation is given back, and the overdraft too unless the reply itself needs that.
    pub fn keep_only_reply(&self, bytes: u64) -> Result<()> {
        let mut held = lock(&self.0.held);
        let before = held.unreserved_bytes();
        *held = Held { bytes, ..Held::default() };
        let mut book = lock(&self.0.budget.book);
        self.0.recount(&mut book, before, bytes)?;
        if let Ok(grant @ Grant { is_overdrawn: false, .. }) = self.0.grant(&book, bytes) {
            book.enter(&self.0, grant.counted);
            book.end_overdraft(self.0.ticket);
        }
        Ok(())
    }

    fn update(&self, change: impl FnOnce(u64) -> u64) -> Result<()> {
        let mut held = lock(&self.0.held);
        let bytes = change(held.bytes);
        let (before, wanted) = (held.unreserved_bytes(), bytes.saturating_sub(held.reserved_bytes));
        if before != wanted && before.max(wanted) > FREE_BYTES {
            self.0.recount(&mut lock(&self.0.budget.book), before, wanted)?;
        }
        held.bytes = bytes;
        Ok(())
    }
}

impl Held {
    fn unreserved_bytes(&self) -> u64 {
        self.bytes.saturating_sub(self.reserved_bytes)
    }
}

impl Account {
    fn recount(&self, book: &mut Book, before: u64, wanted: u64) -> Result<()> {
        if wanted <= before.max(FREE_BYTES) {
            book.shrink(self, wanted);
            return Ok(());
        }
        let grant = self.grant(book, wanted)?;
        book.enter(self, grant.counted);
        if grant.is_overdrawn {
            book.overdrawn = Some(self.ticket);
        }
        Ok(())
    }

    /// Decides whether this request may hold `wanted` bytes.
    fn grant(&self, book: &Book, wanted: u64) -> Result<Grant> {
        let (capacity, share) = (self.budget.capacity, self.budget.share());
        let room_beside = |used: &Usage| capacity.saturating_sub(used.all).min(share.saturating_sub(used.own));
        let others = book.usage(self.owner, |ticket| ticket != self.ticket);
        if wanted <= room_beside(&others) {
            return Ok(Grant { counted: wanted, is_overdrawn: false });
        }
        // One that is larger than a share needs only that much, so a retry can always succeed.
        let needed = wanted.min(share);
        let may_overdraw = match book.overdrawn {
            Some(ticket) => ticket == self.ticket,
            None => needed <= room_beside(&book.usage(self.owner, |ticket| ticket < self.ticket)),
        };
        if may_overdraw {
            // It takes what is left of its caller's share, and nothing of the other callers' room.
            return Ok(Grant { counted: room_beside(&others), is_overdrawn: true });
        }
        let (used, limit) = match others.own + needed > share && others.all + needed <= capacity {
            true => (others.own, format!("one token's share, {share}, of the limit")),
            false => (others.all, format!("the limit of {capacity}")),
        };
        Err(Error::Busy(format!(
            "this request needs {wanted} bytes, and others hold {used} of {limit} (--queue-bytes); \
             try again shortly, or send or read less"
        )))
    }
}

impl Drop for Account {
    fn drop(&mut self) {
        let mut book = lock(&self.budget.book);
        book.enter(self, 0);
        book.end_overdraft(self.ticket);
    }
}

impl Book {
    fn usage(&self, owner: Owner, is_included: impl Fn(Ticket) -> bool) -> Usage {
        let mut usage = Usage { all: 0, own: 0 };
        for (_, &(holder, bytes)) in self.counted.iter().filter(|(ticket, _)| is_included(**ticket)) {
            usage.all += bytes;
            if holder == owner {
                usage.own += bytes;
            }
        }
        usage
    }

    fn enter(&mut self, account: &Account, bytes: u64) {
        match bytes {
            0 => self.counted.remove(&account.ticket),
            _ => self.counted.insert(account.ticket, (account.owner, bytes)),
        };
    }

    fn shrink(&mut self, account: &Account, bytes: u64) {
        let counted = self.counted.get(&account.ticket).map_or(0, |&(_, counted)| counted);
        self.enter(account, if bytes <= FREE_BYTES { 0 } else { counted.min(bytes) });
    }

    fn end_overdraft(&mut self, ticket: Ticket) {
        if self.overdrawn == Some(ticket) {
            self.overdrawn = None;
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    const MIB: u64 = 1 << 20;

    #[test]
    fn a_caller_has_a_share_and_an_oversized_request_has_it_alone() {
        let budget = RequestBudget::new(4 * MIB, Headcount::default());
        budget.users.set(2);
        let [first, second, others] = [0, 0, 1].map(|owner| budget.open(Owner(owner)));
        first.set(100 * MIB).unwrap();
        assert!(second.set(FREE_BYTES + 1).unwrap_err().to_string().contains("one token's share"));
        second.set(FREE_BYTES).unwrap();
        others.check_room(MIB).unwrap();
        assert_eq!(budget.used_bytes(), 3 * MIB);
        assert!(others.set(MIB + 1).is_err() && others.set(MIB).is_ok());
        first.add(-99 * MIB as i64).unwrap();
        second.set(2 * MIB).unwrap();
        drop((first, second, others));
        assert_eq!(budget.used_bytes(), 0);
    }

    #[test]
    fn what_was_taken_under_one_share_is_given_back_under_another() {
        for (before, after) in [(1, 2), (2, 1)] {
            let budget = RequestBudget::new(4 * MIB, Headcount::default());
            budget.users.set(before);
            let [large, other] = [0, 1].map(|owner| budget.open(Owner(owner)));
            large.set(100 * MIB).unwrap();
            assert_eq!(other.set(MIB).is_ok(), before == 2);
            budget.users.set(after);
            large.set(50 * MIB).unwrap();
            drop((large, other));
            assert_eq!(budget.used_bytes(), 0);
        }
    }

    #[test]
    fn requests_that_are_in_one_anothers_way_let_the_oldest_through() {
        let budget = RequestBudget::new(4 * MIB, Headcount::default());
        let [oldest, middle, newest] = [(); 3].map(|()| budget.open(Owner(0)));
        for charge in [&newest, &middle, &oldest] {
            charge.set(MIB).unwrap();
        }
        assert!(newest.set(5 * MIB).is_err() && middle.set(5 * MIB).is_err());
        oldest.set(5 * MIB).unwrap();
        assert_eq!(budget.used_bytes(), 4 * MIB);
        drop(oldest);
        middle.set(5 * MIB).unwrap();
    }

    #[test]
    fn only_one_is_overdrawn_and_it_stays_so_until_its_reply_fits() {
        let budget = RequestBudget::new(4 * MIB, Headcount::default());
        let [oldest, middle, newest] = [(); 3].map(|()| budget.open(Owner(0)));
        for charge in [&oldest, &middle, &newest] {
            charge.set(MIB).unwrap();
        }
        middle.while_holding(2 * MIB, || ()).unwrap();
        assert!(oldest.set(3 * MIB).is_err());
        middle.set(100 * MIB).unwrap();
        middle.keep_only_reply(MIB).unwrap();
        oldest.keep_only_reply(3 * MIB).unwrap();
        assert!(middle.set(3 * MIB).is_err());
    }

    #[test]
    fn an_overdraft_leaves_the_other_callers_their_room() {
        let budget = RequestBudget::new(4 * MIB, Headcount::default());
        budget.users.set(2);
        let [first, second, others] = [0, 0, 1].map(|owner| budget.open(Owner(owner)));
        second.set(2 * MIB).unwrap();
        first.set(100 * MIB).unwrap();
        others.set(MIB).unwrap();
    }

    #[tokio::test]
    async fn work_waits_for_other_work_but_never_for_a_client() {
        let budget = RequestBudget::new(4 * MIB, Headcount::default());
        let [slow_upload, first, second] = [(); 3].map(|()| budget.open(Owner(0)));
        slow_upload.set(2 * MIB).unwrap();
        first.reserve_for_work(10 << 20).now_or_never().unwrap();
        first.set(10 * MIB).unwrap();
        let mut waiting = Box::pin(second.reserve_for_work(1 << 20));
        assert!((&mut waiting).now_or_never().is_none());
        first.keep_only_reply(MIB).unwrap();
        waiting.now_or_never().unwrap();
        assert_eq!(budget.used_bytes(), 3 * MIB);
        // What passes the estimate is counted as usual.
        assert!(second.set(2 * MIB).is_ok() && second.set(2 * MIB + 1).is_err());
    }

    #[tokio::test]
    async fn one_callers_backlog_of_work_does_not_stand_before_anothers() {
        let budget = RequestBudget::new(4 * MIB, Headcount::default());
        budget.users.set(2);
        let [running, next, backlog, others] = [0, 0, 0, 1].map(|owner| budget.open(Owner(owner)));
        running.reserve_for_work(10 << 20).await;
        let asked = [(&next, 10 << 20), (&backlog, 1 << 20), (&others, 1 << 20)];
        let mut waiting = asked.map(|(charge, bytes)| Box::pin(charge.reserve_for_work(bytes)));
        assert!(waiting.iter_mut().all(|it| it.now_or_never().is_none()));
        drop(running);
        assert_eq!(waiting.map(|it| it.now_or_never().is_some()), [true, false, true]);
    }
}
