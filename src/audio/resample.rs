//! Filtered rate conversion.

use rubato::audioadapter_buffers::direct::InterleavedSlice;
use rubato::sinc_interpolator::{SincInterpolator, make_interpolator};
use rubato::{Fft, FixedSync, Resampler as _, WindowFunction};

use super::Rate;

/// The filter's length, in samples of the lower rate. Half of it is delay: 3.5 ms at 8 kHz.
const TAPS: usize = 56;

/// As a share of the lower Nyquist frequency: -0.4 dB at 85%, and -67 dB from 100% up.
const CUTOFF: f32 = 0.906;

/// Outputs summed side by side, few enough to stay in vector registers. It divides every frame.
const BLOCK: usize = 40;

/// Converts a live stream between two rates, a frame at a time.
///
/// Each `down` input samples give `up` outputs. The input is dealt into `down` lanes, so that one
/// tap meets adjacent samples for a whole block of outputs.
pub struct Resampler {
    /// For each of the `up` outputs: its weights, and where in `lanes` each one's samples start.
    /// Empty between equal rates.
    phases: Vec<Vec<(f32, u32)>>,
    /// End to end. Each holds `history` samples of the last frame, then the current one's.
    lanes: Vec<f32>,
    down: usize,
    history: usize,
}

impl Resampler {
    pub fn new(from: Rate, to: Rate) -> Self {
        // Every rate is a multiple of 8 kHz.
        let (down, up) = match (from.hz() as usize / 8000, to.hz() as usize / 8000) {
            (from, to) if from % to == 0 => (from / to, 1),
            (from, to) if to % from == 0 => (1, to / from),
            coprime => coprime,
        };
        let mut resampler = Self {
            phases: Vec::new(),
            lanes: Vec::new(),
            down,
            history: 0,
        };
        if from == to {
            return resampler;
        }
        let ratio = up as f64 / down as f64;
        let taps = TAPS * down / down.min(up);
        let filter =
            make_interpolator::<f32>(taps, ratio, Some(CUTOFF), up, WindowFunction::Blackman);
        resampler.history = filter.nbr_points().div_ceil(down);
        let lane_samples = resampler.history + from.frame_samples() / down;
        resampler.lanes = vec![0.0; down * lane_samples];
        for position in (0..up).map(|output| output * down) {
            let oldest = resampler.history * down + 1 + position / up - filter.nbr_points();
            let places = (oldest..).map(|at| (at % down * lane_samples + at / down) as u32);
            let weights = filter.get_sincs()[position % up].iter().copied();
            resampler.phases.push(weights.zip(places).collect());
        }
        resampler
    }

    /// Takes exactly one frame and writes exactly one frame.
    pub fn process(&mut self, input: &[f32], output: &mut [f32]) {
        if self.phases.is_empty() {
            return output.copy_from_slice(input);
        }
        let lane_samples = self.lanes.len() / self.down;
        for (number, lane) in self.lanes.chunks_exact_mut(lane_samples).enumerate() {
            lane.copy_within(lane_samples - self.history.., 0);
            for (to, from) in lane[self.history..]
                .iter_mut()
                .zip(input.chunks_exact(self.down))
            {
                *to = from[number];
            }
        }
        let up = self.phases.len();
        for (block, output) in output.chunks_exact_mut(BLOCK * up).enumerate() {
            for (phase, taps) in self.phases.iter().enumerate() {
                let sums = filter_block(taps, &self.lanes[block * BLOCK..]);
                for (outputs, sum) in output.chunks_exact_mut(up).zip(&sums) {
                    outputs[phase] = *sum;
                }
            }
        }
    }

    /// Forgets the audio so far.
    pub fn reset(&mut self) {
        self.lanes.fill(0.0);
    }
}

/// Inlined into the loop that scatters them, the sums would not stay in vector registers.
#[inline(never)]
fn filter_block(taps: &[(f32, u32)], lanes: &[f32]) -> [f32; BLOCK] {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx") {
        #[target_feature(enable = "avx")]
        fn with_avx(taps: &[(f32, u32)], lanes: &[f32]) -> [f32; BLOCK] {
            weighted_sums(taps, lanes)
        }
        // SAFETY: the processor has just been seen to have AVX.
        return unsafe { with_avx(taps, lanes) };
    }
    weighted_sums(taps, lanes)
}

#[inline(always)]
fn weighted_sums(taps: &[(f32, u32)], lanes: &[f32]) -> [f32; BLOCK] {
    let mut sums = [0.0; BLOCK];
    for &(weight, place) in taps {
        let samples = &lanes[place as usize..][..BLOCK];
        for index in 0..BLOCK {
            sums[index] += weight * samples[index];
        }
    }
    sums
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
