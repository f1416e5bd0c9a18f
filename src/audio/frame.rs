//! Sample rates and the 20 ms frame.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// The engine's unit of work.
pub const FRAME: Duration = Duration::from_millis(20);

/// One frame at the highest rate.
pub const MAX_FRAME_SAMPLES: usize = Rate::Hz48000.frame_samples();

/// Room for one frame at any rate; only the first [`Rate::frame_samples`] are used.
pub type Frame = [f32; MAX_FRAME_SAMPLES];

/// A sample rate that the engine mixes at. In JSON it is a number of hertz.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "u32", into = "u32")]
pub enum Rate {
    Hz8000,
    Hz16000,
    Hz24000,
    Hz48000,
}

impl Rate {
    pub const ALL: [Rate; 4] = [Rate::Hz8000, Rate::Hz16000, Rate::Hz24000, Rate::Hz48000];

    pub const fn hz(self) -> u32 {
        match self {
            Rate::Hz8000 => 8_000,
            Rate::Hz16000 => 16_000,
            Rate::Hz24000 => 24_000,
            Rate::Hz48000 => 48_000,
        }
    }

    pub const fn samples_per_ms(self) -> usize {
        self.hz() as usize / 1000
    }

    pub const fn frame_samples(self) -> usize {
        self.samples_per_ms() * FRAME.as_millis() as usize
    }
}

impl TryFrom<u32> for Rate {
    type Error = String;

    fn try_from(hz: u32) -> Result<Self, String> {
        Rate::ALL
            .into_iter()
            .find(|rate| rate.hz() == hz)
            .ok_or_else(|| format!("{hz} Hz is not supported; use 8000, 16000, 24000 or 48000"))
    }
}

impl From<Rate> for u32 {
    fn from(rate: Rate) -> u32 {
        rate.hz()
    }
}

#[inline]
pub fn to_f32(sample: i16) -> f32 {
    f32::from(sample) / 32768.0
}

/// Rounds to the nearest value and saturates.
#[inline]
pub fn to_i16(sample: f32) -> i16 {
    // Adding 1.5 * 2^23 leaves the rounded integer in the low bits. Unlike `round`, it vectorises.
    const ROUNDER: f32 = 12_582_912.0;
    ((sample * 32768.0).clamp(-32768.0, 32767.0) + ROUNDER).to_bits() as i16
}
