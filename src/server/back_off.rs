//! When a callback that failed is tried again.

use std::time::{Duration, Instant};

/// Twice the five-minute outage that a controller may have.
const RETRY_FOR: Duration = Duration::from_secs(10 * 60);
pub const FIRST_WAIT: Duration = Duration::from_millis(250);
const MAX_WAIT: Duration = Duration::from_secs(15);

pub struct BackOff {
    deadline: Instant,
    wait: Duration,
}

impl BackOff {
    pub fn since(event_at: Instant) -> Self {
        Self {
            deadline: event_at + RETRY_FOR,
            wait: FIRST_WAIT,
        }
    }

    pub fn deadline(&self) -> Instant {
        self.deadline
    }

    /// How long to wait after a failure, or `None` to give up.
    pub fn next_wait(&mut self, now: Instant) -> Option<Duration> {
        // The spread keeps calls that ended together from retrying together.
        let wait = self.wait.mul_f32(rand::random_range(0.75..1.0));
        self.wait = (self.wait * 2).min(MAX_WAIT);
        (now < self.deadline).then_some(wait)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retries_outlast_a_five_minute_outage_and_end_after_ten() {
        let start = Instant::now();
        let mut back_off = BackOff::since(start);
        let attempts = std::iter::successors(Some(start), |&at| Some(at + back_off.next_wait(at)?));
        let seconds: Vec<u64> = attempts.map(|at| (at - start).as_secs()).collect();
        assert!(seconds.iter().any(|at| (300..=315).contains(at)));
        assert!((600..=615).contains(seconds.last().unwrap()) && seconds.len() < 65);
    }
}
