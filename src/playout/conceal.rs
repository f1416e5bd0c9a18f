//! Makes up audio: repeated pitch periods for a loss, and comfort noise for a pause.

use super::stretch::{fade_in, likeness};
use crate::audio::Rate;

/// Voices from 55 to 400 Hz.
const SHORTEST_PERIOD_US: usize = 2_500;
const LONGEST_PERIOD_MS: usize = 18;
const MATCH_MS: usize = 10;

/// How much past audio [`PitchLoop::start`] needs.
pub const HISTORY_MS: usize = LONGEST_PERIOD_MS + MATCH_MS;

/// Continues a voice by looping its last pitch period. Unlike G.711 Appendix I, it adds no delay.
#[derive(Default)]
pub struct PitchLoop {
    period: Vec<f32>,
    position: usize,
}

impl PitchLoop {
    pub fn start(&mut self, history: &[f32], rate: Rate) {
        let per_ms = rate.samples_per_ms();
        let end = history.len();
        let ending_at = |lag: usize| &history[end - lag - MATCH_MS * per_ms..end - lag];
        let (length, _) = (SHORTEST_PERIOD_US * per_ms / 1000..=LONGEST_PERIOD_MS * per_ms)
            .map(|lag| (lag, likeness(ending_at(0), ending_at(lag))))
            .fold((per_ms, f32::MIN), |best, next| {
                if next.1 > best.1 { next } else { best }
            });

        self.period.clear();
        self.period.reserve_exact(LONGEST_PERIOD_MS * per_ms);
        self.period.extend_from_slice(&history[end - length..]);
        self.position = 0;
        // What has been played cannot be blended, so the start of the loop is bent to meet it.
        let step = history[end - 1] - history[end - 1 - length];
        let bend = length / 4;
        for (index, sample) in self.period[..bend].iter_mut().enumerate() {
            *sample += step * (1.0 - fade_in(index, bend));
        }
    }

    pub fn fill(&mut self, out: &mut [f32]) {
        for sample in out {
            *sample = self.period[self.position];
            self.position = (self.position + 1) % self.period.len();
        }
    }
}

/// Soft noise at the level that an RFC 3389 packet names.
#[derive(Default)]
pub struct ComfortNoise {
    seed: u32,
    smoothed: f32,
}

impl ComfortNoise {
    /// The RMS level of a comfort noise payload. No real background is louder than -30 dBov.
    pub fn level(payload: &[u8]) -> f32 {
        payload.first().map_or(0.0, |byte| {
            10f32.powf(-f32::from((byte & 0x7f).max(30)) / 20.0)
        })
    }

    pub fn add(&mut self, level: f32, out: &mut [f32]) {
        // With this pole, uniform noise times the gain has an RMS of 1.
        const POLE: f32 = 0.6;
        const GAIN: f32 = 1.386;
        for sample in out {
            self.seed = self
                .seed
                .wrapping_mul(1_664_525)
                .wrapping_add(1_013_904_223);
            self.smoothed = POLE * self.smoothed + self.seed as i32 as f32 / i32::MAX as f32;
            *sample += level * GAIN * self.smoothed;
        }
    }
}
