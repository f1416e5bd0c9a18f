//! Undecoded packets in media order.

use std::collections::VecDeque;

use super::conceal::LEAST_HISTORY_MS;
use super::ticks::{Ticks, ms};
use super::timeline::Join;
use crate::codec::Codec;

/// Older audio than this is no longer worth catching up on.
const MAX_AUDIO: Ticks = ms(1000);
const MAX_PACKETS: usize = 400;

/// Better concealment is not worth more delay than this.
const MAX_LEAD: Ticks = ms(30);

/// Where a packet lies and what it holds.
#[derive(Clone, Copy)]
pub struct Slot {
    pub start: Ticks,
    pub length: Ticks,
    pub codec: Codec,
    pub join: Join,
    /// How much of the audio before it the packet repeats.
    pub redundancy: Ticks,
    bytes: usize,
}

impl Slot {
    pub fn new(start: Ticks, length: Ticks, codec: Codec, join: Join, redundancy: Ticks) -> Self {
        Self {
            start,
            length,
            codec,
            join,
            redundancy,
            bytes: 0,
        }
    }

    /// Whether a hole before it can be filled from both sides. A codec with memory decodes the
    /// start of a packet wrongly after a loss.
    pub fn can_lead_in(&self) -> bool {
        !matches!(self.codec, Codec::Opus | Codec::G722)
            && self.join == Join::Continues
            && self.length >= ms(LEAST_HISTORY_MS as i64)
    }

    /// How much sooner than its turn it must be here to help with a loss just before it.
    pub fn useful_lead(&self) -> Ticks {
        if self.can_lead_in() && self.length <= MAX_LEAD {
            self.length
        } else {
            self.redundancy
        }
    }

    pub fn end(&self) -> Ticks {
        self.start + self.length
    }
}

/// Allocates only when it is deeper than it has been before.
#[derive(Default)]
pub struct Queue {
    slots: VecDeque<Slot>,
    /// The payloads, end to end in the same order.
    bytes: Vec<u8>,
    audio: Ticks,
}

impl Queue {
    /// Returns false, and keeps nothing, if the packet overlaps another.
    pub fn insert(&mut self, mut slot: Slot, payload: &[u8]) -> bool {
        let index = self
            .slots
            .partition_point(|other| other.end() <= slot.start);
        if self
            .slots
            .get(index)
            .is_some_and(|next| next.start < slot.end())
        {
            return false;
        }
        let later_bytes: usize = self.slots.range(index..).map(|later| later.bytes).sum();
        let offset = self.bytes.len() - later_bytes;
        self.bytes.extend_from_slice(payload);
        self.bytes[offset..].rotate_right(payload.len());
        slot.bytes = payload.len();
        self.slots.insert(index, slot);
        self.audio += slot.length;
        true
    }

    pub fn front(&self) -> Option<Slot> {
        self.slots.front().copied()
    }

    pub fn front_payload(&self) -> &[u8] {
        &self.bytes[..self.front().map_or(0, |slot| slot.bytes)]
    }

    pub fn pop(&mut self) {
        if let Some(slot) = self.slots.pop_front() {
            self.bytes.drain(..slot.bytes);
            self.audio -= slot.length;
        }
    }

    pub fn audio(&self) -> Ticks {
        self.audio
    }

    pub fn is_overfull(&self) -> bool {
        self.audio > MAX_AUDIO || self.slots.len() > MAX_PACKETS
    }
}
