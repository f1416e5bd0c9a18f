//! What the agent hears: one frame for every frame of the call, whatever becomes of its socket.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use bytes::Bytes;
use rtrb::{Consumer, Producer, RingBuffer};

use super::{RING_FRAMES, WireSample};
use crate::audio::{MAX_FRAME_SAMPLES, Rate, to_i16};

static SILENCE: [u8; 2 * MAX_FRAME_SAMPLES] = [0; _];

/// One queued frame. Only a frame with sound has samples in the other ring.
#[derive(Clone, Copy)]
struct Slot {
    /// Frames that found the queue full. Silence stands in for them, to keep the timeline.
    missed_before: u32,
    has_sound: bool,
}

pub(super) struct HeardWriter {
    pub rate: Rate,
    slots: Producer<Slot>,
    samples: Producer<WireSample>,
    missed_in_a_row: Arc<AtomicU32>,
}

pub(super) struct HeardReader {
    pub rate: Rate,
    slots: Consumer<Slot>,
    samples: Consumer<WireSample>,
    missed_in_a_row: Arc<AtomicU32>,
    stand_ins_sent: u32,
}

pub(super) fn channel(rate: Rate) -> (HeardWriter, HeardReader) {
    let (slots_in, slots) = RingBuffer::new(RING_FRAMES);
    let (samples_in, samples) = RingBuffer::new(RING_FRAMES * rate.frame_samples());
    let missed = Arc::new(AtomicU32::new(0));
    (
        HeardWriter {
            rate,
            slots: slots_in,
            samples: samples_in,
            missed_in_a_row: missed.clone(),
        },
        HeardReader {
            rate,
            slots,
            samples,
            missed_in_a_row: missed,
            stand_ins_sent: 0,
        },
    )
}

impl HeardWriter {
    pub fn push(&mut self, frame: Option<&[f32]>) {
        let missed_before = self.missed_in_a_row.load(Relaxed);
        if self.slots.is_full() {
            self.missed_in_a_row
                .store(missed_before.saturating_add(1), Relaxed);
            return;
        }
        if let Some(frame) = frame {
            let room = self.samples.write_chunk(self.rate.frame_samples());
            let mut room = room.expect("a free slot has room for its samples");
            // The ring holds whole frames, so none wraps around its end.
            for (wire, &sample) in room.as_mut_slices().0.iter_mut().zip(frame) {
                *wire = to_i16(sample).to_le_bytes();
            }
            room.commit_all();
        }
        let _has_room = self.slots.push(Slot {
            missed_before,
            has_sound: frame.is_some(),
        });
        self.missed_in_a_row.store(0, Relaxed);
    }
}

impl HeardReader {
    pub fn pop(&mut self) -> Option<Bytes> {
        let frame_samples = self.rate.frame_samples();
        let silence = Bytes::from_static(&SILENCE[..2 * frame_samples]);
        let slot = *self.slots.peek().ok()?;
        if self.stand_ins_sent < slot.missed_before {
            self.stand_ins_sent += 1;
            return Some(silence);
        }
        self.stand_ins_sent = 0;
        let frame = if slot.has_sound {
            let chunk = self.samples.read_chunk(frame_samples).ok()?;
            let frame = Bytes::copy_from_slice(chunk.as_slices().0.as_flattened());
            chunk.commit_all();
            frame
        } else {
            silence
        };
        self.slots.pop().ok().map(|_| frame)
    }

    pub fn missed_in_a_row(&self) -> u32 {
        self.missed_in_a_row.load(Relaxed)
    }
}
