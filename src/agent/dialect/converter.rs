//! Brings speech at any rate to a line's rate, for dialects whose frames state their own.

use std::ops::RangeInclusive;

use rubato::audioadapter_buffers::direct::InterleavedSlice;
use rubato::{Fft, FixedSync, Resampler, WindowFunction};

use crate::agent::port::{AgentLine, pcm_bytes, pcm_samples};
use crate::audio::{to_f32, to_i16};

const RATES_HZ: RangeInclusive<u32> = 8_000..=96_000;
/// Every usual rate is a multiple of this, which keeps the filter's blocks short.
const RATE_STEP_HZ: u32 = 25;

pub(super) struct Converter {
    source_hz: u32,
    filter: Fft<f32>,
    /// Input that does not fill a block yet.
    block: Vec<f32>,
    holds_speech: bool,
    /// The line's count of clears when the held speech came.
    clears: u64,
}

impl Converter {
    pub fn new(source_hz: u32, line: &AgentLine) -> Result<Self, String> {
        if !RATES_HZ.contains(&source_hz) || !source_hz.is_multiple_of(RATE_STEP_HZ) {
            return Err(format!("audio at {source_hz} Hz is not supported"));
        }
        let (from, to) = (source_hz as usize, line.output_rate().hz() as usize);
        let filter = Fft::new_custom(
            from,
            to,
            from / 100,
            1,
            1,
            WindowFunction::Hann,
            FixedSync::Both,
        )
        .map_err(|error| error.to_string())?;
        Ok(Self {
            source_hz,
            filter,
            block: Vec::new(),
            holds_speech: false,
            clears: line.clears(),
        })
    }

    pub fn source_hz(&self) -> u32 {
        self.source_hz
    }

    pub fn speak(&mut self, pcm: &[u8], line: &mut AgentLine) {
        self.forget_if_cleared(line);
        self.holds_speech = true;
        self.convert(pcm_samples(pcm).map(to_f32), line);
    }

    /// Pushes out the speech that is still in the filter.
    pub fn finish(&mut self, line: &mut AgentLine) {
        self.forget_if_cleared(line);
        if std::mem::take(&mut self.holds_speech) {
            let padding = 2 * self.filter.input_frames_next() - self.block.len();
            self.convert(std::iter::repeat_n(0.0, padding), line);
        }
    }

    fn forget_if_cleared(&mut self, line: &mut AgentLine) {
        line.advance();
        if std::mem::replace(&mut self.clears, line.clears()) != self.clears {
            self.filter.reset();
            self.block.clear();
            self.holds_speech = false;
        }
    }

    fn convert(&mut self, samples: impl Iterator<Item = f32>, line: &mut AgentLine) {
        let block_samples = self.filter.input_frames_next();
        for sample in samples {
            self.block.push(sample);
            if self.block.len() == block_samples {
                let input =
                    InterleavedSlice::new(&self.block, 1, block_samples).expect("one whole block");
                let output = self.filter.process(&input, None).expect("one whole block");
                line.speak(&pcm_bytes(output.take_data().into_iter().map(to_i16)));
                self.block.clear();
            }
        }
    }
}
