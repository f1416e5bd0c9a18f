//! Signal power, and the levels that the status routes show.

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

/// The sum of products, over the shorter slice.
#[inline]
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
