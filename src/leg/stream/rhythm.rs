//! Where in each 20 ms a leg's packets arrive, so that its call can be mixed just afterwards.

use std::f32::consts::TAU;
use std::time::{Duration, Instant};

use crate::audio::FRAME;

const MIN_PACKETS: u32 = 10;

/// With more scatter than this, no moment in the frame is clearly after the packet.
const MAX_SCATTER_MS: f32 = 3.0;

/// Nearly every packet of a steady sender is within this many deviations of its usual time.
const DEVIATIONS: f32 = 3.0;

/// A circular mean of arrival times.
pub struct Rhythm {
    epoch: Instant,
    sin_sum: f32,
    cos_sum: f32,
    packets: u32,
}

impl Rhythm {
    pub fn new(epoch: Instant) -> Self {
        Self {
            epoch,
            sin_sum: 0.0,
            cos_sum: 0.0,
            packets: 0,
        }
    }

    pub fn observe(&mut self, at: Instant) {
        let into_frame_us =
            at.duration_since(self.epoch).as_micros() as u64 % FRAME.as_micros() as u64;
        let (sin, cos) = (TAU * into_frame_us as f32 / FRAME.as_micros() as f32).sin_cos();
        self.sin_sum += sin;
        self.cos_sum += cos;
        self.packets += 1;
    }

    /// How far into each frame, counted from the epoch, the packets have nearly always come.
    /// Once there are enough packets to judge, the next call judges only newer ones.
    pub fn take_ready_offset(&mut self) -> Option<Duration> {
        if self.packets < MIN_PACKETS {
            return None;
        }
        let Self {
            sin_sum,
            cos_sum,
            packets,
            ..
        } = std::mem::replace(self, Self::new(self.epoch));
        let frame_ms = FRAME.as_millis() as f32;
        let concentration = (sin_sum.hypot(cos_sum) / packets as f32).min(1.0);
        let scatter_ms = (-2.0 * concentration.ln()).abs().sqrt() * frame_ms / TAU;
        let ready_ms = sin_sum.atan2(cos_sum) * frame_ms / TAU + DEVIATIONS * scatter_ms;
        (scatter_ms <= MAX_SCATTER_MS)
            .then(|| Duration::from_secs_f32(ready_ms.rem_euclid(frame_ms) / 1000.0))
    }
}
