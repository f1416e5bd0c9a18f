//! Keeps a mix inside full scale without adding delay.

/// The share of the remaining gain reduction given back in each frame: about 100 ms to recover.
const RELEASE_PER_FRAME: f32 = 0.2;

/// Turns down at once and recovers slowly. Audio that fits passes untouched.
#[derive(Debug, Default)]
pub struct Limiter {
    reduction: f32,
}

impl Limiter {
    pub fn process(&mut self, frame: &mut [f32]) {
        let too_loud = frame
            .iter()
            .fold(false, |any, sample| any | (sample.abs() > 1.0));
        if !too_loud && self.reduction < 1e-4 {
            return;
        }
        let keep_per_sample = 1.0 - RELEASE_PER_FRAME / frame.len() as f32;
        for sample in frame {
            let needed = 1.0 - 1.0 / sample.abs().max(1.0);
            self.reduction = (self.reduction * keep_per_sample).max(needed);
            *sample *= 1.0 - self.reduction;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wave(peak: f32) -> Vec<f32> {
        (0..320)
            .map(|n| peak * (n as f32 * std::f32::consts::TAU / 32.0).sin())
            .collect()
    }

    #[test]
    fn a_loud_mix_is_scaled_rather_than_clipped_and_then_recovers() {
        let mut limiter = Limiter::default();
        limiter.process(&mut wave(3.0));
        let mut loud = wave(3.0);
        limiter.process(&mut loud);
        for (limited, full_scale) in loud.iter().zip(wave(1.0)) {
            assert!(limited.abs() <= 1.0001 && (limited - full_scale).abs() < 0.03);
        }

        (0..50).for_each(|_| limiter.process(&mut wave(0.5)));
        let mut quiet = wave(0.5);
        limiter.process(&mut quiet);
        assert_eq!(quiet, wave(0.5));
    }
}
