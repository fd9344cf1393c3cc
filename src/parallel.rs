//! Spreads work over the cores. Only this module knows rayon, whose scheduler is compiled again for every closure
//! that it is given: here it is given one.

use rayon::prelude::*;

/// Calls `work` with each item, and returns the results in order. An item should be worth waking a thread for.
pub fn map<I: Send, R: Send>(items: impl Iterator<Item = I>, work: impl Fn(I) -> R + Sync) -> Vec<R> {
    let work = &work;
    let mut jobs: Vec<Job<I, R>> = items.map(|item| Job { work, item: Some(item), result: None }).collect();
    run_all(jobs.iter_mut().map(|job| job as &mut dyn Run).collect());
    jobs.into_iter().map(|job| job.result.expect("every job has run")).collect()
}

fn run_all(mut jobs: Vec<&mut dyn Run>) {
    jobs.par_iter_mut().for_each(|job| job.run());
}

trait Run: Send {
    fn run(&mut self);
}

struct Job<'a, I, R> {
    work: &'a (dyn Fn(I) -> R + Sync),
    item: Option<I>,
    result: Option<R>,
}

impl<I: Send, R: Send> Run for Job<'_, I, R> {
    fn run(&mut self) {
        self.result = self.item.take().map(self.work);
    }
}
