//! What a caller hears when nobody is talking to them: the hold tone and looped beds.

use std::sync::Arc;
use std::time::Duration;

use dasp::signal::{self, ConstHz, Signal, Sine};

use crate::audio::{Rate, ramp, to_f32};

/// Each burst fades in and out over this long, so that its edges do not click.
const EDGE_MS: usize = 10;

/// The generated hold tone. The default is inside ITU-T E.180's limits for a ringing tone.
#[derive(Clone, Copy, Debug)]
pub struct HoldTone {
    pub frequency_hz: f64,
    pub on: Duration,
    pub off: Duration,
    pub peak_dbfs: f32,
}

impl Default for HoldTone {
    fn default() -> Self {
        Self {
            frequency_hz: 425.0,
            on: Duration::from_secs(1),
            off: Duration::from_secs(3),
            peak_dbfs: -13.0,
        }
    }
}

/// The `hold` source: a cadenced tone, or a clip in its place.
pub enum HoldSource {
    Tone(CadencedTone),
    Clip(ClipLoop),
}

impl HoldSource {
    pub fn tone(tone: HoldTone, rate: Rate) -> Self {
        let samples = |span: Duration| span.as_millis() as usize * rate.samples_per_ms();
        Self::Tone(CadencedTone {
            oscillator: signal::rate(rate.hz().into())
                .const_hz(tone.frequency_hz)
                .sine(),
            rate,
            peak: 10f32.powf(tone.peak_dbfs / 20.0),
            on_samples: samples(tone.on),
            period_samples: samples(tone.on + tone.off).max(1),
            position: 0,
        })
    }

    /// The lowest rate that loses none of it.
    pub fn content_rate(&self) -> Rate {
        match self {
            Self::Tone(_) => Rate::Hz8000,
            Self::Clip(clip) => clip.rate(),
        }
    }

    /// Goes back to the start, so that every hold begins with sound.
    pub fn rewind(&mut self) {
        match self {
            Self::Tone(tone) => tone.position = 0,
            Self::Clip(clip) => clip.position = 0,
        }
    }

    /// Writes the next frame and returns its rate, or `None` for a silent frame.
    pub fn fill(&mut self, out: &mut [f32]) -> Option<Rate> {
        match self {
            Self::Tone(tone) => tone.fill(out),
            Self::Clip(clip) => clip.fill(out),
        }
    }
}

pub struct CadencedTone {
    oscillator: Sine<ConstHz>,
    rate: Rate,
    peak: f32,
    on_samples: usize,
    period_samples: usize,
    position: usize,
}

impl CadencedTone {
    fn fill(&mut self, out: &mut [f32]) -> Option<Rate> {
        let out = &mut out[..self.rate.frame_samples()];
        let start = self.position;
        self.position = (start + out.len()) % self.period_samples;
        if start >= self.on_samples && start + out.len() <= self.period_samples {
            return None;
        }
        let edge_samples = (EDGE_MS * self.rate.samples_per_ms()) as f32;
        let unbroken = self.on_samples == self.period_samples;
        for (sample, position) in out
            .iter_mut()
            .zip((start..self.period_samples).chain((0..self.period_samples).cycle()))
        {
            let from_edge = position.min(self.on_samples.saturating_sub(position));
            let envelope = if unbroken {
                1.0
            } else {
                ramp::ease(from_edge as f32 / edge_samples)
            };
            *sample = self.peak * envelope * self.oscillator.next() as f32;
        }
        Some(self.rate)
    }
}

/// One call's place in a clip that all calls share.
pub struct ClipLoop {
    samples: Arc<[i16]>,
    rate: Rate,
    position: usize,
}

impl ClipLoop {
    /// The clip's end must already run smoothly into its start.
    pub fn new(samples: Arc<[i16]>, rate: Rate) -> Self {
        Self {
            samples,
            rate,
            position: 0,
        }
    }

    pub fn rate(&self) -> Rate {
        self.rate
    }

    /// Writes the next frame and returns its rate, or `None` if the clip is empty.
    pub fn fill(&mut self, out: &mut [f32]) -> Option<Rate> {
        if self.samples.is_empty() {
            return None;
        }
        let mut unfilled = &mut out[..self.rate.frame_samples()];
        while !unfilled.is_empty() {
            let ahead = &self.samples[self.position..];
            let (run, rest) = unfilled.split_at_mut(unfilled.len().min(ahead.len()));
            run.iter_mut()
                .zip(ahead)
                .for_each(|(sample, &stored)| *sample = to_f32(stored));
            self.position = (self.position + run.len()) % self.samples.len();
            unfilled = rest;
        }
        Some(self.rate)
    }
}
