//! Signal levels for the status routes.

/// What digital silence reads as.
const FLOOR_DBFS: f32 = -100.0;

/// Each frame's weight in the average: it spans about 200 ms, a syllable or two.
const SMOOTHING: f32 = 0.1;

/// A running RMS level.
#[derive(Debug, Default)]
pub struct LevelMeter {
    mean_square: f32,
}

impl LevelMeter {
    /// Takes one frame; `None` is silence.
    pub fn measure(&mut self, frame: Option<&[f32]>) {
        self.mean_square += SMOOTHING * (frame.map_or(0.0, mean_square) - self.mean_square);
    }

    /// Rounded to a tenth of a decibel.
    pub fn dbfs(&self) -> f32 {
        (100.0 * self.mean_square.log10())
            .round()
            .max(FLOOR_DBFS * 10.0)
            / 10.0
    }
}

fn mean_square(frame: &[f32]) -> f32 {
    // Separate sums let the compiler use vector instructions; every frame length divides by 16.
    let mut sums = [0.0; 16];
    for chunk in frame.as_chunks::<16>().0 {
        for (sum, sample) in sums.iter_mut().zip(chunk) {
            *sum += sample * sample;
        }
    }
    sums.iter().sum::<f32>() / frame.len() as f32
}
