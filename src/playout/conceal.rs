//! Makes up audio: a continuation of the voice for a loss, and comfort noise for a pause.

use std::array;

use super::stretch::likeness;
use crate::audio::{Rate, dot};

/// Voices from 55 to 400 Hz.
const SHORTEST_PERIOD_US: usize = 2_500;
const LONGEST_PERIOD_MS: usize = 18;
const MATCH_MS: usize = 5;

/// How much audio an [`Extrapolation`] can use, and the least that it needs.
pub const HISTORY_MS: usize = 30;
pub const LEAST_HISTORY_MS: usize = 10;
const MAX_HISTORY_SAMPLES: usize = HISTORY_MS * Rate::Hz16000.samples_per_ms();

const ORDER: usize = 16;

/// Continues a voice of up to 16 kHz: its last pitch period, looped through a linear predictor.
///
/// The predictor carries on from the last sample, so unlike G.711 Appendix I this needs no delay.
#[derive(Default)]
pub struct Extrapolation {
    /// The predictor's weights for `recent`, whose newest sample is last.
    weights: [f32; ORDER],
    recent: [f32; ORDER],
    /// What the predictor missed in the last period.
    excitation: Vec<f32>,
    position: usize,
    gain: f32,
    gain_per_sample: f32,
    limit: f32,
}

impl Extrapolation {
    pub fn start(&mut self, history: &[f32], rate: Rate) {
        let history = &history[history
            .len()
            .saturating_sub(HISTORY_MS * rate.samples_per_ms())..];
        let (end, period) = (history.len(), pitch_period(history, rate));
        self.weights = predictor(history);
        self.recent.copy_from_slice(&history[end - ORDER..]);
        self.excitation.clear();
        self.excitation
            .reserve_exact(LONGEST_PERIOD_MS * rate.samples_per_ms());
        self.excitation.extend(
            (end - period..end)
                .map(|at| history[at] - dot(&self.weights, &history[at - ORDER..at])),
        );
        self.position = 0;

        // A voice that was dying away goes on doing so.
        let energy = |span: &[f32]| dot(span, span) + 1e-12;
        let decay = end.checked_sub(2 * period).map_or(1.0, |from| {
            energy(&history[end - period..]) / energy(&history[from..end - period])
        });
        self.gain = 1.0;
        self.gain_per_sample = decay
            .min(1.0)
            .powf(0.5 / period.max(MATCH_MS * rate.samples_per_ms()) as f32);
        self.limit = 1.25
            * history
                .iter()
                .fold(0.0, |peak, sample| sample.abs().max(peak));
    }

    /// Fades the made-up `hole` into a backward continuation of the real audio `after` it.
    pub fn lead_into(&mut self, hole: &mut [f32], after: &[f32], rate: Rate) {
        let length = after.len().min(HISTORY_MS * rate.samples_per_ms());
        let mut reversed = [0.0; MAX_HISTORY_SAMPLES];
        reversed[..length].copy_from_slice(&after[..length]);
        reversed[..length].reverse();
        self.start(&reversed[..length], rate);
        let step = 1.0 / hole.len() as f32;
        for (index, sample) in hole.iter_mut().enumerate().rev() {
            *sample += (self.next_sample() - *sample) * (index as f32 + 0.5) * step;
        }
    }

    pub fn next_sample(&mut self) -> f32 {
        let sample = dot(&self.weights, &self.recent) + self.gain * self.excitation[self.position];
        self.position = (self.position + 1) % self.excitation.len();
        self.gain *= self.gain_per_sample;
        self.recent.copy_within(1.., 0);
        self.recent[ORDER - 1] = sample;
        sample.clamp(-self.limit, self.limit)
    }
}

fn pitch_period(history: &[f32], rate: Rate) -> usize {
    let (end, per_ms) = (history.len(), rate.samples_per_ms());
    let width = MATCH_MS * per_ms;
    let ending_at = |lag: usize| &history[end - lag - width..end - lag];
    (SHORTEST_PERIOD_US * per_ms / 1000..=(LONGEST_PERIOD_MS * per_ms).min(end - width))
        .map(|lag| (lag, likeness(ending_at(0), ending_at(lag))))
        .max_by(|a, b| a.1.total_cmp(&b.1))
        .map_or(width, |(lag, _)| lag)
}

/// Levinson-Durbin, under a window that leans toward the newest samples.
fn predictor(history: &[f32]) -> [f32; ORDER] {
    let mut windowed = [0.0; MAX_HISTORY_SAMPLES];
    for (index, (to, from)) in windowed.iter_mut().zip(history).enumerate() {
        let x = ((index as f32 + 0.5) / history.len() as f32).powi(2);
        *to = from * x * (1.0 - x);
    }
    let windowed = &windowed[..history.len()];
    let correlation: [f32; ORDER + 1] = array::from_fn(|lag| dot(windowed, &windowed[lag..]));
    // A noise floor at -40 dB keeps the filter stable on pure tones.
    let mut error = correlation[0] * 1.0001 + 1e-12;
    let mut weights = [0.0; ORDER];
    for order in 0..ORDER {
        let predicted: f32 = (0..order)
            .map(|k| weights[k] * correlation[order - k])
            .sum();
        let reflection = ((correlation[order + 1] - predicted) / error).clamp(-0.9999, 0.9999);
        let lower = weights;
        for k in 0..order {
            weights[k] -= reflection * lower[order - 1 - k];
        }
        weights[order] = reflection;
        error *= 1.0 - reflection * reflection;
    }
    weights.reverse();
    weights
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
