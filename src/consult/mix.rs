//! Each source's frame, at the rates that its listeners need.

use crate::audio::{Frame, MAX_FRAME_SAMPLES, Rate, Resampler};

static SILENCE: Frame = [0.0; MAX_FRAME_SAMPLES];

/// One source's current frame, at its own rate and at each rate asked for so far.
///
/// It is scratch space: all the calls of a thread share one, so it stays in cache.
pub struct SourceFrames {
    own: Frame,
    /// `None` while the source is silent.
    own_rate: Option<Rate>,
    converted: [Frame; Rate::ALL.len()],
    is_converted: [bool; Rate::ALL.len()],
}

impl Default for SourceFrames {
    fn default() -> Self {
        Self {
            own: SILENCE,
            own_rate: None,
            converted: [SILENCE; Rate::ALL.len()],
            is_converted: Default::default(),
        }
    }
}

impl SourceFrames {
    /// Starts a new frame. `produce` writes it and returns its rate, or `None` for silence.
    pub fn fill(&mut self, fan: &mut RateFan, produce: impl FnOnce(&mut Frame) -> Option<Rate>) {
        self.own_rate = produce(&mut self.own);
        self.is_converted = Default::default();
        fan.frame_number += 1;
        fan.source_rate = self.own_rate.or(fan.source_rate);
    }

    /// The frame at its own rate, unless it is silent.
    pub fn own(&self) -> Option<&[f32]> {
        self.own_rate.map(|rate| &self.own[..rate.frame_samples()])
    }

    /// The frame at `rate`, converted once however many listeners ask.
    pub fn at(&mut self, rate: Rate, fan: &mut RateFan) -> Option<&[f32]> {
        if self.own_rate == Some(rate) {
            return self.own();
        }
        let out = &mut self.converted[rate as usize][..rate.frame_samples()];
        let is_converted = &mut self.is_converted[rate as usize];
        if !*is_converted {
            *is_converted = match self.own_rate {
                Some(own_rate) => {
                    fan.convert(own_rate, &self.own[..own_rate.frame_samples()], rate, out);
                    true
                }
                None => fan.ring_out(rate, out),
            };
        }
        is_converted.then_some(out)
    }
}

/// The resamplers of one source, made when a listener first needs each.
#[derive(Default)]
pub struct RateFan {
    frame_number: u64,
    source_rate: Option<Rate>,
    branches: [Option<Box<Branch>>; Rate::ALL.len()],
}

struct Branch {
    from: Rate,
    resampler: Resampler,
    last_fed_frame: u64,
}

impl RateFan {
    /// The rate of the last frame that was not silent.
    pub fn source_rate(&self) -> Option<Rate> {
        self.source_rate
    }

    /// Drops the sound that is still inside the filters.
    pub fn forget(&mut self) {
        self.frame_number += 1;
    }

    fn convert(&mut self, from: Rate, input: &[f32], to: Rate, out: &mut [f32]) {
        let slot = &mut self.branches[to as usize];
        slot.take_if(|branch| branch.from != from);
        let branch = slot.get_or_insert_with(|| {
            Box::new(Branch {
                from,
                resampler: Resampler::new(from, to),
                last_fed_frame: 0,
            })
        });
        if branch.last_fed_frame + 1 != self.frame_number {
            // The filter still holds the last moments before the source was muted.
            branch.resampler.reset();
        }
        branch.last_fed_frame = self.frame_number;
        branch.resampler.process(input, out);
    }

    /// In the first silent frame, gives the end of the sound that is still inside the filter.
    fn ring_out(&mut self, to: Rate, out: &mut [f32]) -> bool {
        match &mut self.branches[to as usize] {
            Some(branch) if branch.last_fed_frame + 1 == self.frame_number => {
                branch
                    .resampler
                    .process(&SILENCE[..branch.from.frame_samples()], out);
                true
            }
            _ => false,
        }
    }
}
