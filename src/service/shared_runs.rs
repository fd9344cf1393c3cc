//! Lets callers who ask for the same experiment at the same moment share one run on the GPU.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Mutex, PoisonError};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, WeakShared};

/// A run goes on while any of its callers waits, and is forgotten once none does. No result is ever kept.
pub struct SharedRuns<K, T>(Mutex<HashMap<K, WeakShared<BoxFuture<'static, T>>>>);

impl<K: Eq + Hash, T: Clone> SharedRuns<K, T> {
    pub fn new() -> Self {
        Self(Mutex::default())
    }

    pub async fn join_or_start(&self, key: K, start: impl FnOnce() -> BoxFuture<'static, T>) -> T {
        let run = {
            let mut runs = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            let under_way = runs.get(&key).and_then(WeakShared::upgrade).filter(|run| run.peek().is_none());
            let run = under_way.unwrap_or_else(|| start().shared());
            runs.extend(run.downgrade().map(|weak| (key, weak)));
            run
        };
        run.await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn only_a_run_that_is_under_way_is_shared() {
        let runs = SharedRuns::new();
        let ask =
            |key, value: u32| runs.join_or_start(key, move || tokio::task::yield_now().map(move |()| value).boxed());
        assert_eq!(tokio::join!(ask("a", 1), ask("a", 2), ask("b", 3)), (1, 1, 3));
        assert_eq!(ask("a", 4).await, 4);
    }
}
