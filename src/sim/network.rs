//! What a path does to packets.

use std::ops::Range;
use std::time::Duration;

use rand::RngExt;
use rand::rngs::StdRng;

/// The default is a perfect path.
#[derive(Clone, Debug, Default)]
pub struct Network {
    /// The chance that each packet is lost.
    pub loss: f64,
    /// The chance that each packet comes twice.
    pub duplication: f64,
    /// Each packet is delayed by up to this, uniformly, so it can be overtaken.
    pub jitter: Duration,
    /// Packets due in this span are held, and come in a burst at its end.
    pub stall: Option<Range<Duration>>,
}

impl Network {
    /// When each copy of a packet arrives.
    pub(super) fn arrivals(&self, sent_at: Duration, rng: &mut StdRng) -> Vec<Duration> {
        let copies = if rng.random_bool(self.loss) {
            0
        } else {
            1 + usize::from(rng.random_bool(self.duplication))
        };
        let arrival = |_| {
            let due = sent_at + self.jitter.mul_f64(rng.random());
            self.stall
                .as_ref()
                .filter(|stall| stall.contains(&due))
                .map_or(due, |stall| stall.end)
        };
        (0..copies).map(arrival).collect()
    }
}
