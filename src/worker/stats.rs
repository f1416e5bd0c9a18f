//! Counters that a media thread writes and anyone may read.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

/// The upper bounds of the lateness histogram's buckets. One more bucket takes the rest.
pub const LATENESS_BOUNDS: [Duration; 8] = [
    Duration::from_micros(250),
    Duration::from_micros(500),
    Duration::from_millis(1),
    Duration::from_millis(2),
    Duration::from_millis(5),
    Duration::from_millis(10),
    Duration::from_millis(20),
    Duration::from_millis(60),
];

#[derive(Default)]
pub struct WorkerStats {
    frames_by_lateness: [AtomicU64; LATENESS_BOUNDS.len() + 1],
    lateness_ns: AtomicU64,
    busy_ns: AtomicU64,
}

impl WorkerStats {
    pub(super) fn count_frame(&self, lateness: Duration) {
        self.frames_by_lateness[LATENESS_BOUNDS.partition_point(|&bound| bound < lateness)]
            .fetch_add(1, Relaxed);
        self.lateness_ns
            .fetch_add(lateness.as_nanos() as u64, Relaxed);
    }

    pub(super) fn count_busy(&self, busy: Duration) {
        self.busy_ns.fetch_add(busy.as_nanos() as u64, Relaxed);
    }

    pub fn frames_by_lateness(&self) -> impl Iterator<Item = u64> {
        self.frames_by_lateness
            .iter()
            .map(|count| count.load(Relaxed))
    }

    pub fn total_lateness(&self) -> Duration {
        Duration::from_nanos(self.lateness_ns.load(Relaxed))
    }

    /// Time spent awake, whether or not the thread had a core for all of it.
    pub fn total_busy(&self) -> Duration {
        Duration::from_nanos(self.busy_ns.load(Relaxed))
    }
}
