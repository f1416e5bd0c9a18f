//! Filtered rate conversion.

use rubato::audioadapter_buffers::direct::InterleavedSlice;
use rubato::sinc_interpolator::{AnyInterpolator, SincInterpolator, make_interpolator};
use rubato::{Fft, FixedSync, Resampler as _, WindowFunction};

use super::Rate;

/// The filter's length, in samples of the lower rate. Half of it is delay: 3.5 ms at 8 kHz.
const TAPS: usize = 56;

/// As a share of the lower Nyquist frequency: -0.4 dB at 85%, and -67 dB from 100% up.
const CUTOFF: f32 = 0.906;

/// Converts a live stream between two rates, a frame at a time.
pub struct Resampler {
    /// One row of taps for each position between two input samples. `None` between equal rates.
    filter: Option<AnyInterpolator<f32>>,
    /// How many rows one output sample moves on.
    rows_per_output: usize,
    /// The end of the last frame, then the current one.
    window: Vec<f32>,
}

impl Resampler {
    pub fn new(from: Rate, to: Rate) -> Self {
        // Every rate is a multiple of 8 kHz.
        let (down, up) = match (from.hz() as usize / 8000, to.hz() as usize / 8000) {
            (from, to) if from % to == 0 => (from / to, 1),
            (from, to) if to % from == 0 => (1, to / from),
            coprime => coprime,
        };
        let filter = (from != to).then(|| {
            let taps = TAPS * down / down.min(up);
            let ratio = up as f64 / down as f64;
            make_interpolator(taps, ratio, Some(CUTOFF), up, WindowFunction::Blackman)
        });
        let window_samples = filter
            .as_ref()
            .map_or(0, |filter| filter.nbr_points() - 1 + from.frame_samples());
        Self {
            filter,
            rows_per_output: down,
            window: vec![0.0; window_samples],
        }
    }

    /// Takes exactly one frame and writes exactly one frame.
    pub fn process(&mut self, input: &[f32], output: &mut [f32]) {
        let Some(filter) = &self.filter else {
            return output.copy_from_slice(input);
        };
        self.window.copy_within(input.len().., 0);
        self.window[filter.nbr_points() - 1..].copy_from_slice(input);
        let rows = filter.get_sincs();
        let (mut index, mut row) = (0, 0);
        for sample in output {
            *sample = filter.get_sinc_dot_product(&self.window, index, &rows[row]);
            row += self.rows_per_output;
            while row >= rows.len() {
                row -= rows.len();
                index += 1;
            }
        }
    }

    /// Forgets the audio so far.
    pub fn reset(&mut self) {
        self.window.fill(0.0);
    }
}

/// Converts a whole clip from any rate, with no delay. A rate of zero gives an empty clip.
pub fn resample_clip(samples: &[f32], from_hz: u32, to: Rate) -> Vec<f32> {
    if from_hz == to.hz() {
        return samples.to_vec();
    }
    let convert = || {
        // Delay is free here, so blocks of 100 ms buy a very steep filter.
        let mut resampler = Fft::<f32>::new_custom(
            from_hz as usize,
            to.hz() as usize,
            from_hz.div_ceil(10) as usize,
            1,
            1,
            WindowFunction::BlackmanHarris2,
            FixedSync::Both,
        )
        .ok()?;
        let input = InterleavedSlice::new(samples, 1, samples.len()).ok()?;
        let output = resampler.process_all(&input, samples.len(), None).ok()?;
        Some(output.take_data())
    };
    convert().unwrap_or_default()
}
