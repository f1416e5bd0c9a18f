//! The resampler's frequency response and delay.

use media_proxy::audio::{Rate, Resampler, resample_clip};
use media_proxy::probe::signal::{decibels, rms, tone, tone_level};

use crate::sender::ms;

fn convert(input: &[f32], from: Rate, to: Rate) -> Vec<f32> {
    let mut resampler = Resampler::new(from, to);
    let mut output = vec![0.0; input.len() / from.frame_samples() * to.frame_samples()];
    for (input, output) in input
        .chunks(from.frame_samples())
        .zip(output.chunks_mut(to.frame_samples()))
    {
        resampler.process(input, output);
    }
    output
}

fn pairs() -> impl Iterator<Item = (Rate, Rate)> {
    (Rate::ALL
        .into_iter()
        .flat_map(|from| Rate::ALL.map(|to| (from, to))))
    .filter(|(from, to)| from != to)
}

/// What is left of 100 ms once the tone at `hz`, a multiple of 10, is taken out.
fn residue(samples: &[f32], rate: Rate, hz: f32) -> f32 {
    let phase = |n: usize| std::f64::consts::TAU * f64::from(hz) * n as f64 / f64::from(rate.hz());
    let part = |wave: fn(f64) -> f64| {
        let sum: f64 = samples
            .iter()
            .enumerate()
            .map(|(n, &x)| f64::from(x) * wave(phase(n)))
            .sum();
        2.0 * sum / samples.len() as f64
    };
    let (sine, cosine) = (part(f64::sin), part(f64::cos));
    let rest = samples.iter().enumerate();
    let rest = rest.map(|(n, x)| x - (sine * phase(n).sin() + cosine * phase(n).cos()) as f32);
    rms(&rest.collect::<Vec<_>>())
}

#[test]
fn the_pass_band_is_flat_and_nothing_aliases_above_minus_65_db() {
    for (from, to) in pairs() {
        let nyquist = from.min(to).hz() as f32 / 2.0;
        for hz in (50..from.hz() / 2).step_by(60).map(|hz| hz as f32) {
            let input = tone(from, hz, 1.0, ms(120));
            let output = &convert(&input, from, to)[to.frame_samples()..];
            let stray = if hz < nyquist {
                residue(output, to, hz)
            } else {
                rms(output)
            };
            let stray_db = decibels(stray / rms(&input));
            assert!(
                stray_db < -65.0,
                "{from:?} to {to:?}: {stray_db} dB from {hz} Hz"
            );
            if hz <= 0.85 * nyquist {
                let gain_db = decibels(tone_level(output, to, hz));
                assert!(
                    gain_db.abs() < 0.5,
                    "{from:?} to {to:?}: {gain_db} dB at {hz} Hz"
                );
            }
        }
    }
}

fn loudest(samples: &[f32]) -> usize {
    (0..samples.len())
        .max_by(|&a, &b| samples[a].total_cmp(&samples[b]))
        .unwrap()
}

#[test]
fn the_delay_is_at_most_three_and_a_half_milliseconds() {
    for (from, to) in pairs() {
        let mut impulse = vec![0.0; from.frame_samples()];
        impulse[0] = 1.0;
        assert!(2 * loudest(&convert(&impulse, from, to)) <= 7 * to.samples_per_ms());
    }
}

#[test]
fn reset_forgets_the_audio_so_far() {
    let (mut resampler, mut output) = (Resampler::new(Rate::Hz8000, Rate::Hz16000), [0.0; 320]);
    resampler.process(&[1.0; 160], &mut output);
    resampler.reset();
    resampler.process(&[0.0; 160], &mut output);
    assert_eq!(output, [0.0; 320]);
}

#[test]
fn a_clip_at_any_rate_keeps_its_length_and_timing() {
    for from_hz in [8000, 11_025, 22_050, 44_100, 44_101, 96_000] {
        let mut clip = vec![0.0; 2 * from_hz as usize];
        clip[from_hz as usize] = 1.0;
        let output = resample_clip(&clip, from_hz, Rate::Hz16000);
        assert!(
            output.len().abs_diff(32_000) <= 1,
            "{from_hz} Hz: {}",
            output.len()
        );
        assert!(loudest(&output).abs_diff(16_000) <= 1, "{from_hz} Hz");
        assert!(resample_clip(&[], from_hz, Rate::Hz16000).is_empty());
        assert!(!resample_clip(&[0.5], from_hz, Rate::Hz16000).is_empty());
    }
    assert!(resample_clip(&[0.5], 0, Rate::Hz16000).is_empty());
}
