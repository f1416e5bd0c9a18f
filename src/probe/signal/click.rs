//! Finds clicks in a mix of tones: a sudden edge spills energy far above the highest tone.

use std::f64::consts::PI;

use super::{blackman, radians_per_sample};
use crate::audio::Rate;

/// Above G.711's rounding noise on tones of 0.25, and well below cutting such a tone off.
const CLICK_THRESHOLD: f32 = 0.015;

/// The filter's edge lies this far above the highest tone, clear of its own transition band.
const MARGIN_HZ: f32 = 500.0;
const FILTER_MS: usize = 8;

/// The sample at which the first click is, in a signal that should hold nothing above `top_hz`.
pub fn find_click(samples: &[f32], rate: Rate, top_hz: f32) -> Option<usize> {
    spill(samples, rate, top_hz)
        .find(|&(_, size)| size > CLICK_THRESHOLD)
        .map(|(at, _)| at)
}

/// The peak of what lies above `top_hz`, for tests that set a threshold of their own.
pub fn click_size(samples: &[f32], rate: Rate, top_hz: f32) -> f32 {
    spill(samples, rate, top_hz)
        .map(|(_, size)| size)
        .fold(0.0, f32::max)
}

/// The high-passed magnitude at each sample, but for the first and last 4 ms.
fn spill(samples: &[f32], rate: Rate, top_hz: f32) -> impl Iterator<Item = (usize, f32)> {
    let edge = radians_per_sample(rate, top_hz + MARGIN_HZ);
    assert!(edge < PI, "no room above {top_hz} Hz to hear a click in");
    let length = FILTER_MS * rate.samples_per_ms() + 1;
    let centre = length / 2;
    let taps: Vec<f32> = (0..length)
        .map(|n| {
            let offset = n as f64 - centre as f64;
            let ideal = if n == centre {
                1.0 - edge / PI
            } else {
                -(edge * offset).sin() / (PI * offset)
            };
            (ideal * blackman(n, length)) as f32
        })
        .collect();
    samples
        .windows(length)
        .enumerate()
        .map(move |(start, window)| {
            let filtered: f32 = window.iter().zip(&taps).map(|(x, tap)| x * tap).sum();
            (start + centre, filtered.abs())
        })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::probe::signal::sine;

    /// A tone that fades to nothing over `fade` samples, from sample `at`.
    fn ending(rate: Rate, at: usize, fade: usize) -> Vec<f32> {
        let gain = |n: usize| 1.0 - (n.saturating_sub(at) as f32 / fade as f32).min(1.0);
        let tone = sine(rate, 1000.0, 0.25).take(2 * at).enumerate();
        tone.map(|(n, sample)| sample * gain(n)).collect()
    }

    #[test]
    fn a_cut_clicks_at_any_phase_and_a_short_fade_does_not() {
        for rate in Rate::ALL {
            let ms = rate.samples_per_ms();
            for at in 20 * ms..21 * ms {
                let found = find_click(&ending(rate, at, 1), rate, 1000.0);
                assert!(
                    found.is_some_and(|found| found.abs_diff(at) < 2 * ms),
                    "{rate:?} {at}"
                );
                assert!(
                    click_size(&ending(rate, at, 5 * ms), rate, 1000.0) < CLICK_THRESHOLD / 3.0
                );
            }
        }
    }
}
