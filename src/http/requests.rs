//! The count of requests and their times, for `metrics` to publish.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};

pub(super) type Labels<const N: usize> = [(&'static str, String); N];

pub struct Metrics {
    pub(super) requests: Family<Labels<3>, Counter>,
    pub(super) durations: Histogram,
}

impl Default for Metrics {
    fn default() -> Self {
        Self { requests: Family::default(), durations: Histogram::new(exponential_buckets(25e-6, 4.0, 11)) }
    }
}
