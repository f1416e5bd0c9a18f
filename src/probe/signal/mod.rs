//! Test signals, and measurements of what came out.

mod click;
mod correlation;

use std::f64::consts::TAU;
use std::time::Duration;

pub use click::{click_size, find_click};
pub use correlation::{Match, correlate};

use crate::audio::Rate;

/// How many samples last `duration`.
pub fn sample_count(rate: Rate, duration: Duration) -> usize {
    (duration.as_micros() * u128::from(rate.hz()) / 1_000_000) as usize
}

/// An endless sine wave that starts at zero.
pub fn sine(rate: Rate, hz: f32, amplitude: f32) -> impl Iterator<Item = f32> + Clone + Send {
    let step = radians_per_sample(rate, hz);
    (0u64..).map(move |n| amplitude * (step * n as f64).sin() as f32)
}

/// The first `duration` of a [`sine`].
pub fn tone(rate: Rate, hz: f32, amplitude: f32, duration: Duration) -> Vec<f32> {
    sine(rate, hz, amplitude)
        .take(sample_count(rate, duration))
        .collect()
}

/// The amplitude of the tone at `hz`, whatever else is playing.
///
/// With 100 ms of samples, a tone 100 Hz away leaks in at under -70 dB.
pub fn tone_level(samples: &[f32], rate: Rate, hz: f32) -> f32 {
    if samples.is_empty() {
        return 0.0;
    }
    let step = radians_per_sample(rate, hz);
    let (mut real, mut imaginary, mut weight) = (0.0, 0.0, 0.0);
    for (n, &sample) in samples.iter().enumerate() {
        let window = blackman(n, samples.len());
        let (sin, cos) = (step * n as f64).sin_cos();
        real += f64::from(sample) * window * cos;
        imaginary += f64::from(sample) * window * sin;
        weight += window;
    }
    (2.0 * real.hypot(imaginary) / weight) as f32
}

/// The root mean square; 0 for no samples.
pub fn rms(samples: &[f32]) -> f32 {
    (energy(samples) / samples.len().max(1) as f64).sqrt() as f32
}

/// A level or a ratio of levels in decibels, no lower than -120.
pub fn decibels(level: f32) -> f32 {
    20.0 * level.max(1e-6).log10()
}

fn energy(samples: &[f32]) -> f64 {
    samples
        .iter()
        .map(|&sample| f64::from(sample).powi(2))
        .sum()
}

fn radians_per_sample(rate: Rate, hz: f32) -> f64 {
    TAU * f64::from(hz) / f64::from(rate.hz())
}

fn blackman(n: usize, length: usize) -> f64 {
    let angle = TAU * (n as f64 + 0.5) / length as f64;
    0.42 - 0.5 * angle.cos() + 0.08 * (2.0 * angle).cos()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_tone_of_a_chord_is_measured_alone() {
        for rate in Rate::ALL {
            let chord: Vec<f32> = sine(rate, 440.0, 0.5)
                .zip(sine(rate, 713.0, 0.02))
                .map(|(loud, quiet)| loud + quiet)
                .take(5 * rate.frame_samples())
                .collect();
            assert!((tone_level(&chord, rate, 440.0) - 0.5).abs() < 1e-3);
            assert!((tone_level(&chord, rate, 713.0) - 0.02).abs() < 1e-4);
            assert!(decibels(tone_level(&chord, rate, 545.0) / 0.5) < -70.0);
        }
    }

    #[test]
    fn a_full_scale_tone_has_an_rms_of_minus_three_decibels() {
        let second = tone(Rate::Hz8000, 500.0, 1.0, Duration::from_secs(1));
        assert_eq!(second.len(), 8000);
        assert!((decibels(rms(&second)) + 3.01).abs() < 0.01);
        assert_eq!(rms(&[]), 0.0);
    }
}
