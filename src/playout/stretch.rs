//! Shortens and lengthens audio without clicks.

use crate::audio::Rate;

pub fn dot(a: &[f32], b: &[f32]) -> f32 {
    // Separate sums let the compiler use vector instructions.
    let length = a.len().min(b.len());
    let ((a, a_rest), (b, b_rest)) = (a[..length].as_chunks::<8>(), b[..length].as_chunks::<8>());
    let mut sums = [0.0; 8];
    for (a, b) in a.iter().zip(b) {
        for lane in 0..8 {
            sums[lane] += a[lane] * b[lane];
        }
    }
    sums.iter().sum::<f32>() + a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum::<f32>()
}

pub fn mean_square(samples: &[f32]) -> f32 {
    dot(samples, samples) / samples.len().max(1) as f32
}

/// Normalised correlation: 1 for the same shape, 0 for unrelated ones.
pub fn likeness(a: &[f32], b: &[f32]) -> f32 {
    dot(a, b) / (dot(a, a) * dot(b, b)).sqrt().max(1e-12)
}

/// The weight of the incoming audio at `index` of a cross-fade, with no corner at either end.
pub fn fade_in(index: usize, length: usize) -> f32 {
    let x = (index as f32 + 0.5) / length as f32;
    x * x * (3.0 - 2.0 * x)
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
