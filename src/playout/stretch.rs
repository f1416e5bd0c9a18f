//! Shortens and lengthens audio without clicks.

use crate::audio::{Rate, dot, ramp};

/// Normalised correlation: 1 for the same shape, 0 for unrelated ones.
pub fn likeness(a: &[f32], b: &[f32]) -> f32 {
    dot(a, b) / (dot(a, a) * dot(b, b)).sqrt().max(1e-12)
}

/// The weight of the incoming audio at `index` of a cross-fade, with no corner at either end.
fn fade_in(index: usize, length: usize) -> f32 {
    ramp::ease((index as f32 + 0.5) / length as f32)
}

/// Removes `length` samples at `at`, cross-fading over the `overlap` samples that follow.
pub fn cut(samples: &mut Vec<f32>, at: usize, length: usize, overlap: usize) {
    for index in 0..overlap {
        let (old, new) = (samples[at + index], samples[at + length + index]);
        samples[at + index] = old + (new - old) * fade_in(index, overlap);
    }
    samples.drain(at + overlap..at + overlap + length);
}

/// Adds `length` samples by fading back to `at` once that many have played. Needs twice as many.
pub fn repeat(samples: &mut Vec<f32>, at: usize, length: usize) {
    samples.extend_from_within(at..at + length);
    samples[at + length..].rotate_right(length);
    for index in 0..length {
        let (old, new) = (samples[at + 2 * length + index], samples[at + index]);
        samples[at + length + index] = old + (new - old) * fade_in(index, length);
    }
}

/// The cut from the start of `samples`, of at most `longest`, that is heard least: whole pitch
/// periods where there are any. Returns its length and the likeness of the two sides.
pub fn best_cut(samples: &[f32], longest: usize, rate: Rate) -> (usize, f32) {
    // A cut of one sample always matches well, but gets nowhere.
    const LENGTH_BONUS: f32 = 0.3;
    let width = rate.frame_samples();
    let score = |&(length, likeness): &(usize, f32)| {
        likeness + LENGTH_BONUS * length as f32 / longest as f32
    };
    (1..=longest)
        .rev()
        .step_by(rate.samples_per_ms() / 8)
        .map(|length| {
            (
                length,
                likeness(&samples[..width], &samples[length..][..width]),
            )
        })
        .max_by(|a, b| score(a).total_cmp(&score(b)))
        .unwrap_or((0, 0.0))
}
