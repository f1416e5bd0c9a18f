//! Gain changes that do not click.

/// Rises from 0 to 1 as `progress` does, with no corner at either end.
#[inline]
pub fn ease(progress: f32) -> f32 {
    let progress = progress.clamp(0.0, 1.0);
    progress * progress * (3.0 - 2.0 * progress)
}

/// Adds one frame of `source` to `mix`. A change of gain takes the first half of the frame.
pub fn add_with_gain(mix: &mut [f32], source: &[f32], from_gain: f32, to_gain: f32) {
    let ramp_samples = if from_gain == to_gain {
        0
    } else {
        mix.len() / 2
    };
    let (ramped, steady) = mix.split_at_mut(ramp_samples);
    for (index, (sum, sample)) in ramped.iter_mut().zip(source).enumerate() {
        let gain = from_gain + (to_gain - from_gain) * ease(index as f32 / ramp_samples as f32);
        *sum += sample * gain;
    }
    for (sum, sample) in steady.iter_mut().zip(&source[ramp_samples..]) {
        *sum += sample * to_gain;
    }
}
