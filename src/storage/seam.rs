//! Turns a clip into a loop.

use std::f32::consts::PI;

use super::decode::Clip;
use crate::audio::{Rate, resample_clip};

const CROSSFADE_MS: usize = 20;

/// The clip at `rate`, joined so that playing it round and round makes no click.
///
/// What follows the loop's end is faded into its start. For a clip that was made to loop, that is its
/// own start again, so it keeps its length and its rhythm. Any other clip gives up its last moment.
pub(super) fn looped(clip: Clip, rate: Rate) -> Vec<f32> {
    let whole =
        (clip.samples.len() as f64 * f64::from(rate.hz()) / f64::from(clip.hz)).round() as usize;
    let overlap = (CROSSFADE_MS * rate.samples_per_ms()).min(whole / 2);
    let length = if is_seamless(&clip) {
        whole
    } else {
        whole - overlap
    };
    let mut samples = resample_and_run_on(clip, rate);
    let (body, run_on) = samples.split_at_mut(length);
    for (index, (start, after_end)) in body[..overlap].iter_mut().zip(run_on).enumerate() {
        let share = 0.5 - 0.5 * (PI * index as f32 / overlap as f32).cos();
        *start = *start * share + *after_end * (1.0 - share);
    }
    samples.truncate(length);
    samples
}

/// Whether the join bends no more sharply than the 10 ms on either side of it.
fn is_seamless(Clip { samples, hz }: &Clip) -> bool {
    let span = *hz as usize / 100;
    let (head, tail) = (&samples[..span], &samples[samples.len() - span..]);
    let sharpest_bend = |run: &[f32]| {
        run.windows(3)
            .map(|three| (three[0] - 2.0 * three[1] + three[2]).abs())
            .fold(0.0, f32::max)
    };
    let join = [tail[span - 2], tail[span - 1], head[0], head[1]];
    sharpest_bend(&join) <= 1.1 * sharpest_bend(head).max(sharpest_bend(tail))
}

/// The clip and one more second of it. The filter is led in by the clip's end, so it meets no edge.
fn resample_and_run_on(Clip { samples, hz }: Clip, rate: Rate) -> Vec<f32> {
    let (length, second) = (samples.len(), hz as usize);
    let lead_in = length - second % length;
    let padded: Vec<f32> = samples
        .iter()
        .cycle()
        .skip(lead_in)
        .take(length + 2 * second)
        .copied()
        .collect();
    drop(samples);
    let mut converted = resample_clip(&padded, hz, rate);
    converted.drain(..rate.hz() as usize);
    converted
}
