//! Turns a clip into a loop.

use crate::audio::{Rate, resample_clip};

const CROSSFADE_MS: usize = 20;

/// The clip at `rate`, joined so that playing it round and round makes no click.
pub(super) fn looped(mut samples: Vec<f32>, hz: u32, rate: Rate) -> Vec<f32> {
    let overlap = (hz as usize * CROSSFADE_MS / 1000).min(samples.len() / 2);
    if !is_seamless(&samples, overlap) {
        let tail = samples.split_off(samples.len() - overlap);
        for (index, (head, tail)) in samples.iter_mut().zip(tail).enumerate() {
            let share = 0.5 - 0.5 * (std::f32::consts::PI * index as f32 / overlap as f32).cos();
            *head = *head * share + tail * (1.0 - share);
        }
    }
    if hz == rate.hz() {
        samples
    } else {
        resample_loop(samples, hz, rate)
    }
}

/// Whether the join bends no more sharply than the audio on either side. A file that was made to
/// loop keeps its exact length, and so its rhythm.
fn is_seamless(samples: &[f32], span: usize) -> bool {
    let (head, tail) = (&samples[..span], &samples[samples.len() - span..]);
    let sharpest_bend = |run: &[f32]| {
        run.windows(3)
            .map(|three| (three[0] - 2.0 * three[1] + three[2]).abs())
            .fold(0.0, f32::max)
    };
    let join = [tail[span - 2], tail[span - 1], head[0], head[1]];
    sharpest_bend(&join) <= 1.1 * sharpest_bend(head).max(sharpest_bend(tail))
}

/// Gives the filter a second of the loop on each side, so that it meets no edge.
fn resample_loop(samples: Vec<f32>, hz: u32, rate: Rate) -> Vec<f32> {
    let (length, second) = (samples.len(), hz as usize);
    let start = length - second % length;
    let padded: Vec<f32> = samples
        .iter()
        .cycle()
        .skip(start)
        .take(length + 2 * second)
        .copied()
        .collect();
    drop(samples);
    let mut converted = resample_clip(&padded, hz, rate);
    converted.drain(..rate.hz() as usize);
    converted.truncate((length as f64 * f64::from(rate.hz()) / f64::from(hz)).round() as usize);
    converted
}
