//! The open connections, and which of them gives way to a new one.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use tokio::sync::Notify;
use tokio::task::JoinHandle;

/// Connections over the limit that are being told so, or asked to close.
const MOST_EXTRA: usize = 256;
/// A client that has been quiet this long is unlikely to be in the middle of sending its next request.
const LEAST_IDLE: Duration = Duration::from_secs(1);

/// What a connection shows of itself.
pub struct Activity {
    opened: Instant,
    /// Since `opened`.
    last_transfer_ms: AtomicU64,
    pub is_serving: AtomicBool,
    pub is_write_blocked: AtomicBool,
    pub asked_to_close: Notify,
}

#[derive(Default)]
pub struct Connections {
    served: Vec<(Arc<Activity>, JoinHandle<()>)>,
    /// They are idle, and end once they see that they are asked to.
    closing: Vec<JoinHandle<()>>,
    /// Oldest first.
    refused: VecDeque<JoinHandle<()>>,
}

impl Activity {
    pub fn new() -> Arc<Self> {
        let (last_transfer_ms, is_serving, is_write_blocked, asked_to_close) = Default::default();
        Arc::new(Self { opened: Instant::now(), last_transfer_ms, is_serving, is_write_blocked, asked_to_close })
    }

    pub fn note_transfer(&self) {
        self.last_transfer_ms.store(self.opened.elapsed().as_millis() as u64, Relaxed);
    }

    fn idle_since(&self) -> Option<Instant> {
        let is_idle = !self.is_serving.load(Relaxed) && !self.is_write_blocked.load(Relaxed);
        is_idle.then(|| self.opened + Duration::from_millis(self.last_transfer_ms.load(Relaxed)))
    }
}

impl Connections {
    /// False if `most` are open and none of them is idle.
    pub fn make_room(&mut self, most: usize) -> bool {
        // Now and then too, so that the list does not keep what has ended.
        if self.served.len() >= most || self.served.len().is_multiple_of(64) {
            self.served.retain(|(_, task)| !task.is_finished());
            self.closing.retain(|task| !task.is_finished());
        }
        if self.served.len() < most {
            return true;
        }
        let idle = self.served.iter().enumerate().filter_map(|(index, (it, _))| Some((it.idle_since()?, index)));
        let longest = idle.min().filter(|(since, _)| since.elapsed() >= LEAST_IDLE && self.closing.len() < MOST_EXTRA);
        let Some((activity, task)) = longest.map(|(_, index)| self.served.swap_remove(index)) else { return false };
        activity.asked_to_close.notify_one();
        self.closing.push(task);
        true
    }

    pub fn add(&mut self, activity: Arc<Activity>, task: JoinHandle<()>) {
        self.served.push((activity, task));
    }

    /// The oldest gives way, since a probe speaks at once and is soon answered.
    pub fn add_refused(&mut self, task: JoinHandle<()>) {
        self.refused.retain(|task| !task.is_finished());
        if self.refused.len() == MOST_EXTRA {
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
