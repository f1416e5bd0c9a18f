//! Finds a known clip inside a recording.

use std::f64::consts::PI;

use super::energy;

/// Where a recording is most like a clip.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Match {
    /// Normalised correlation: 1 for a copy at any volume, near 0 for something else.
    pub score: f32,
    /// The sample of the recording at which the clip starts.
    pub lag: usize,
    /// The clip's volume in the recording: 1 if unchanged.
    pub gain: f32,
}

/// The best match of `clip` at any lag in `heard`, which counts as silent past its end.
pub fn correlate(clip: &[f32], heard: &[f32]) -> Match {
    let clip_energy = energy(clip);
    let squared = |n: usize| {
        heard
            .get(n)
            .map_or(0.0, |&sample| f64::from(sample).powi(2))
    };
    let mut window_energy: f64 = (0..clip.len()).map(squared).sum();
    let mut best = Match::default();
    for (lag, product) in sliding_products(clip, heard).enumerate() {
        // In silence both terms are rounding error, and their ratio means nothing.
        if clip_energy > 0.0 && window_energy > clip_energy * 1e-8 {
            let score = (product / (clip_energy * window_energy).sqrt()) as f32;
            if score > best.score {
                best = Match {
                    score,
                    lag,
                    gain: (product / clip_energy) as f32,
                };
            }
        }
        window_energy += squared(lag + clip.len()) - squared(lag);
    }
    best
}

type Complex = (f64, f64);

/// The dot product of `clip` with `heard` from each lag on.
fn sliding_products(clip: &[f32], heard: &[f32]) -> impl Iterator<Item = f64> {
    let size = (clip.len() + heard.len()).next_power_of_two().max(2);
    let twiddles: Vec<Complex> = (0..size / 2)
        .map(|k| -2.0 * PI * k as f64 / size as f64)
        .map(|angle| (angle.cos(), angle.sin()))
        .collect();
    let spectrum = |samples: &[f32]| {
        let mut bins: Vec<Complex> = samples.iter().map(|&x| (f64::from(x), 0.0)).collect();
        bins.resize(size, (0.0, 0.0));
        fft(bins, &twiddles)
    };
    // The product is conjugated, so that a second forward transform inverts it.
    let pairs = spectrum(clip).into_iter().zip(spectrum(heard));
    let product = pairs.map(|(a, b)| multiply(a, (b.0, -b.1))).collect();
    let lags = fft(product, &twiddles).into_iter().take(heard.len());
    lags.map(move |(real, _)| real / size as f64)
}

fn multiply(a: Complex, b: Complex) -> Complex {
    (a.0 * b.0 - a.1 * b.1, a.0 * b.1 + a.1 * b.0)
}

fn fft(input: Vec<Complex>, twiddles: &[Complex]) -> Vec<Complex> {
    let size = input.len();
    let reversed = |n: usize| n.reverse_bits() >> (usize::BITS - size.ilog2());
    let mut bins: Vec<Complex> = (0..size).map(|n| input[reversed(n)]).collect();
    for half in (0..size.ilog2()).map(|stage| 1 << stage) {
        let stride = size / (2 * half);
        for block in bins.chunks_exact_mut(2 * half) {
            for k in 0..half {
                let (even, odd) = (block[k], multiply(block[k + half], twiddles[k * stride]));
                block[k] = (even.0 + odd.0, even.1 + odd.1);
                block[k + half] = (even.0 - odd.0, even.1 - odd.1);
            }
        }
    }
    bins
}

#[cfg(test)]
mod tests {
    use super::*;

    fn noise(mut state: u32, length: usize) -> Vec<f32> {
        let next = || {
            state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
            state as f32 / u32::MAX as f32 - 0.5
        };
        std::iter::repeat_with(next).take(length).collect()
    }

    #[test]
    fn a_quiet_late_copy_is_found_with_its_lag_and_gain() {
        let clip = noise(1, 4000);
        let mut heard = vec![0.0; 1234];
        heard.extend(clip.iter().map(|sample| sample * 0.2));
        heard.extend(vec![0.0; 9000]);
        let found = correlate(&clip, &heard);
        assert_eq!(found.lag, 1234);
        assert!((found.score - 1.0).abs() < 1e-4 && (found.gain - 0.2).abs() < 1e-4);
    }

    #[test]
    fn other_sound_and_silence_do_not_match() {
        let clip = noise(1, 4000);
        assert!(correlate(&clip, &noise(2, 9000)).score < 0.1);
        assert_eq!(correlate(&clip, &[0.0; 9000]).score, 0.0);
        assert_eq!(correlate(&[], &[]).score, 0.0);
    }
}
