//! A call's 20 ms deadline: absolute, never waiting for input, and placed just after its packets arrive.

use std::time::{Duration, Instant};

use crate::audio::FRAME;

const FRAME_US: i64 = FRAME.as_micros() as i64;

/// Deadlines fall on this grid, so that one thread wake-up serves every call in a slot.
const SLOT_US: i64 = 2000;
const SLOT_COUNT: usize = (FRAME_US / SLOT_US) as usize;

/// After a stall, this many frames run back to back; older ones are skipped.
const MAX_CATCH_UP_FRAMES: u32 = 3;

/// A deadline moves by at most this much a frame, which no receiver notices.
const SLEW_US_PER_FRAME: i64 = 400;

const REVIEW_EVERY_FRAMES: u32 = 25;

/// Room left between a packet's usual arrival and the deadline.
const MARGIN_US: i64 = 1000;

/// With less room than this, a deadline moves later before a slow sender misses it.
const LEAST_MARGIN_US: i64 = 750;

/// A move must save more delay than this, or calls would wander between neighbouring slots.
const WORTH_MOVING_US: i64 = 3000;

/// A deadline this close before the packets is moved later, not nearly a whole frame earlier.
const NEAR_MISS_US: i64 = 5000;

/// So few calls in a slot cannot make each other late.
const UNCROWDED_CALLS: u32 = 6;

/// The grid, and how many calls are in each of its slots.
pub struct Slots {
    epoch: Instant,
    calls: [u32; SLOT_COUNT],
}

impl Slots {
    pub fn new(epoch: Instant) -> Self {
        Self {
            epoch,
            calls: [0; SLOT_COUNT],
        }
    }

    pub fn enter(&mut self, pacer: &Pacer) {
        self.calls[pacer.slot] += 1;
    }

    pub fn leave(&mut self, pacer: &Pacer) {
        self.calls[pacer.slot] -= 1;
    }

    /// A pacer in the emptiest slot; of equals, the one that comes soonest.
    pub fn new_pacer(&self, now: Instant) -> Pacer {
        let since_epoch_us = now.duration_since(self.epoch).as_micros() as i64;
        let upcoming = (1..=SLOT_COUNT as i64).map(|ahead| since_epoch_us / SLOT_US + ahead);
        let number = upcoming
            .min_by_key(|&number| self.calls[number as usize % SLOT_COUNT])
            .expect("there are slots");
        Pacer {
            deadline: self.epoch + Duration::from_micros((number * SLOT_US) as u64),
            slot: number as usize % SLOT_COUNT,
            slew_us: 0,
            frames_since_review: 0,
        }
    }

    /// Senders that share a clock would otherwise pull all their calls into one slot.
    fn has_room(&self, slot: usize) -> bool {
        let average = self.calls.iter().sum::<u32>() / SLOT_COUNT as u32;
        self.calls[slot] < UNCROWDED_CALLS.max(average + average / 4 + 1)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Pacer {
    deadline: Instant,
    /// The slot that it is in, or is moving to.
    slot: usize,
    slew_us: i64,
    frames_since_review: u32,
}

impl Pacer {
    pub fn deadline(&self) -> Instant {
        self.deadline
    }

    /// Gives up the frames that are too old to catch up on, and returns how many.
    pub fn skip_missed(&mut self, now: Instant) -> u32 {
        let frames_due =
            1 + (now.duration_since(self.deadline).as_micros() / FRAME.as_micros()) as u32;
        let skipped = frames_due.saturating_sub(MAX_CATCH_UP_FRAMES);
        self.deadline += FRAME * skipped;
        skipped
    }

    /// Sets the next deadline. Now and then it asks `ready_offsets` when in the frame each leg's packets are in.
    pub fn advance(
        &mut self,
        slots: &Slots,
        ready_offsets: impl FnOnce() -> [Option<Duration>; 2],
    ) {
        self.frames_since_review += 1;
        if self.slew_us == 0 && self.frames_since_review >= REVIEW_EVERY_FRAMES {
            self.frames_since_review = 0;
            self.seek_best_slot(slots, ready_offsets());
        }
        let step_us = self.slew_us.clamp(-SLEW_US_PER_FRAME, SLEW_US_PER_FRAME);
        self.slew_us -= step_us;
        self.deadline += Duration::from_micros((FRAME_US + step_us) as u64);
    }

    fn seek_best_slot(&mut self, slots: &Slots, ready_offsets: [Option<Duration>; 2]) {
        // How long each leg's packets would wait for a slot, if they need `margin_us` to be safe.
        let waits_us = |slot: usize, margin_us: i64| {
            let wait_us =
                move |ready: Duration| slot as i64 * SLOT_US - ready.as_micros() as i64 - margin_us;
            ready_offsets
                .into_iter()
                .flatten()
                .map(move |ready| wait_us(ready).rem_euclid(FRAME_US) + margin_us)
        };
        let total_wait_us = |slot: usize, margin_us: i64| waits_us(slot, margin_us).sum::<i64>();
        let open_slots = (0..SLOT_COUNT).filter(|&slot| slots.has_room(slot));
        let Some(best) = open_slots.min_by_key(|&slot| total_wait_us(slot, MARGIN_US)) else {
            return;
        };
        if total_wait_us(self.slot, LEAST_MARGIN_US) - total_wait_us(best, MARGIN_US)
            <= WORTH_MOVING_US
        {
            return;
        }
        // Moving earlier is free until it overtakes a leg's packets; moving later never starves a leg.
        let earlier_us = ((self.slot as i64 - best as i64) * SLOT_US).rem_euclid(FRAME_US);
        let can_go_earlier = earlier_us < FRAME_US - NEAR_MISS_US
            && waits_us(self.slot, 0).all(|wait| wait >= earlier_us);
        self.slew_us = if can_go_earlier {
            -earlier_us
        } else {
            FRAME_US - earlier_us
        };
        self.slot = best;
    }
}
