//! The open connections, which of them gives way to a new one, and a socket whose writes fail once the client has taken
//! nothing for too long.
//!
//! hyper has no such timeout, and a client that stops reading would otherwise hold its reply's memory for ever.

use std::collections::{HashMap, VecDeque};
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::sync::Notify;
use tokio::task::JoinHandle;
use tokio::time::Sleep;

use crate::engine::{Headcount, Owner};

/// Connections over the limit that are being told so, or asked to close.
pub const MAX_EXTRA: usize = 256;
/// A client that has been quiet this long is unlikely to be in the middle of sending its next request.
const LEAST_IDLE: Duration = Duration::from_secs(1);
const NO_OWNER: usize = usize::MAX;

/// What a connection shows of itself.
pub struct Activity {
    opened: Instant,
    /// Since `opened`.
    last_transfer_ms: AtomicU64,
    /// Of its last request. `NO_OWNER` until one has had a token.
    owner: AtomicUsize,
    pub is_serving: AtomicBool,
    pub is_write_blocked: AtomicBool,
    pub asked_to_close: Notify,
}

pub struct Connections {
    most: usize,
    users: Headcount,
    served: Vec<(Arc<Activity>, JoinHandle<()>)>,
    /// They end once any request that is under way has.
    closing: Vec<JoinHandle<()>>,
    /// Oldest first.
    refused: VecDeque<JoinHandle<()>>,
}

impl Activity {
    pub fn new() -> Arc<Self> {
        let (last_transfer_ms, is_serving, is_write_blocked, asked_to_close) = Default::default();
        let (opened, owner) = (Instant::now(), AtomicUsize::new(NO_OWNER));
        Arc::new(Self { opened, owner, last_transfer_ms, is_serving, is_write_blocked, asked_to_close })
    }

    pub fn note_transfer(&self) {
        self.last_transfer_ms.store(self.opened.elapsed().as_millis() as u64, Relaxed);
    }

    pub fn note_owner(&self, owner: Owner) {
        self.owner.store(owner.0, Relaxed);
    }

    fn idle_since(&self) -> Option<Instant> {
        let is_idle = !self.is_serving.load(Relaxed) && !self.is_write_blocked.load(Relaxed);
        is_idle.then(|| self.opened + Duration::from_millis(self.last_transfer_ms.load(Relaxed)))
    }
}

impl Connections {
    pub fn new(most: usize, users: Headcount) -> Self {
        Self { most, users, served: Vec::new(), closing: Vec::new(), refused: VecDeque::new() }
    }

    /// False if all places are taken, and no connection has to give way.
    pub fn make_room(&mut self) -> bool {
        // Now and then too, so that the list does not keep what has ended.
        if self.served.len() >= self.most || self.served.len().is_multiple_of(64) {
            self.served.retain(|(_, task)| !task.is_finished());
            self.closing.retain(|task| !task.is_finished());
        }
        if self.served.len() < self.most {
            return true;
        }
        let giving_way = self.longest_idle().or_else(|| self.over_its_share());
        let Some(index) = giving_way.filter(|_| self.closing.len() < MAX_EXTRA) else { return false };
        let (activity, task) = self.served.swap_remove(index);
        activity.asked_to_close.notify_one();
        self.closing.push(task);
        true
    }

    fn longest_idle(&self) -> Option<usize> {
        let idle = self.served.iter().enumerate().filter_map(|(index, (it, _))| Some((it.idle_since()?, index)));
        idle.min().filter(|(since, _)| since.elapsed() >= LEAST_IDLE).map(|(_, index)| index)
    }

    fn over_its_share(&self) -> Option<usize> {
        let (mut counts, share) = (HashMap::<usize, u64>::new(), self.users.share_of(self.most as u64));
        self.served.iter().map(|(activity, _)| activity.owner.load(Relaxed)).position(|owner| {
            let count = counts.entry(owner).or_default();
            *count += 1;
            owner != NO_OWNER && *count > share
        })
    }

    pub fn add(&mut self, activity: Arc<Activity>, task: JoinHandle<()>) {
        self.served.push((activity, task));
    }

    /// The oldest gives way, since a probe speaks at once and is soon answered.
    pub fn add_refused(&mut self, task: JoinHandle<()>) {
        self.refused.retain(|task| !task.is_finished());
        if self.refused.len() == MAX_EXTRA {
            self.refused.pop_front().iter().for_each(JoinHandle::abort);
        }
        self.refused.push_back(task);
    }

    /// Lets each finish its request. Gives the number that had not within `time`, which are then cut off.
    pub async fn close(self, time: Duration) -> usize {
        self.served.iter().for_each(|(activity, _)| activity.asked_to_close.notify_one());
        let mut tasks = Vec::from_iter(self.served.into_iter().map(|(_, task)| task).chain(self.closing));
        let all_ended = async {
            while let Some(task) = tasks.last_mut() {
                let _ = task.await;
                tasks.pop();
            }
        };
        let _ = tokio::time::timeout(time, all_ended).await;
        let unfinished = tasks.iter().filter(|task| !task.is_finished()).count();
        tasks.iter().chain(&self.refused).for_each(JoinHandle::abort);
        unfinished
    }
}

pub struct Impatient<'a> {
    stream: &'a mut TcpStream,
    patience: Duration,
    stalled: Option<Pin<Box<Sleep>>>,
    activity: &'a Activity,
}

impl<'a> Impatient<'a> {
    pub fn new(stream: &'a mut TcpStream, patience: Duration, activity: &'a Activity) -> Self {
        Self { stream, patience, activity, stalled: None }
    }
}

impl AsyncRead for Impatient<'_> {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.stream).poll_read(context, buffer)
    }
}

impl AsyncWrite for Impatient<'_> {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        slices: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut *self.stream).poll_write_vectored(context, slices);
        self.activity.is_write_blocked.store(written.is_pending(), Relaxed);
        if let Poll::Ready(written) = written {
            self.activity.note_transfer();
            self.stalled = None;
            return Poll::Ready(written);
        }
        let patience = self.patience;
        ready!(self.stalled.get_or_insert_with(|| Box::pin(tokio::time::sleep(patience))).as_mut().poll(context));
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.stream).poll_shutdown(context)
    }
}
