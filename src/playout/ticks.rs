//! One unit for media time and arrival time: the 48 kHz tick, which every RTP clock divides.

use std::time::Instant;

use crate::audio::Rate;

pub type Ticks = i64;

pub const TICK_RATE: Rate = Rate::Hz48000;
pub const FRAME_TICKS: Ticks = TICK_RATE.frame_samples() as Ticks;

pub const fn ms(milliseconds: i64) -> Ticks {
    milliseconds * TICK_RATE.samples_per_ms() as Ticks
}

pub fn to_ms(ticks: Ticks) -> f32 {
    ticks as f32 / ms(1) as f32
}

pub fn per_sample(hz: u32) -> Ticks {
    Ticks::from(TICK_RATE.hz() / hz)
}

/// Negative when `instant` is before `epoch`.
pub fn since(epoch: Instant, instant: Instant) -> Ticks {
    let nanoseconds = match instant.checked_duration_since(epoch) {
        Some(after) => after.as_nanos() as i64,
        None => -((epoch - instant).as_nanos() as i64),
    };
    // 6 ticks in 125 µs.
    nanoseconds.saturating_mul(6).div_euclid(125_000)
}
