//! Decides when loss makes one more packet of delay worth while.

use super::ticks::{Ticks, ms};

/// After two losses this close, play one packet deeper, until as long passes without any.
const LOSS_MEMORY: Ticks = ms(10_000);

/// The extra depth that pays on a lossy path: with the next packet already in hand, a lost one can
/// be rebuilt by Opus FEC or filled in from both sides.
#[derive(Default)]
pub struct LossHeadroom {
    /// The times of the last two losses, the latest first.
    losses: [Option<Ticks>; 2],
    /// The lead that the stream's packets can use. Opus has no FEC in pauses, which must not cancel it.
    lead: Ticks,
}

impl LossHeadroom {
    pub fn note_packet(&mut self, useful_lead: Ticks) {
        if useful_lead > 0 {
            self.lead = useful_lead;
        }
    }

    /// Senders add redundancy because their path loses packets, so with it one loss is proof enough.
    pub fn note_loss(&mut self, now: Ticks, has_redundancy: bool) {
        let before = if has_redundancy {
            Some(now)
        } else {
            self.losses[0]
        };
        self.losses = [Some(now), before];
    }

    pub fn at(&self, now: Ticks) -> Ticks {
        match self.losses {
            [Some(last), Some(before)] if (last - before).max(now - last) < LOSS_MEMORY => {
                self.lead
            }
            _ => 0,
        }
    }
}
