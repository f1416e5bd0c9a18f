//! What a peer says and what it has heard.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use super::signal::{sample_count, sine, tone_level};
use crate::audio::{Rate, resample_clip};

/// Four tones of this amplitude add up without reaching the limiter.
pub const TONE_AMPLITUDE: f32 = 0.2;

/// Older audio is forgotten, so that a peer can run for hours.
const MEMORY: Duration = Duration::from_secs(120);
const LEVEL_WINDOW: Duration = Duration::from_millis(200);

/// Something to say.
#[derive(Clone, Debug)]
pub enum Voice {
    Silent,
    /// An endless tone of this many hertz, at [`TONE_AMPLITUDE`].
    Tone(f32),
    /// These samples, once.
    Clip(Vec<f32>, Rate),
}

/// A peer's mouth and ears. Clones share them.
#[derive(Clone)]
pub struct Headset {
    rate: Rate,
    state: Arc<Mutex<State>>,
}

struct State {
    to_say: Box<dyn Iterator<Item = f32> + Send>,
    heard: VecDeque<f32>,
    forgotten_samples: usize,
}

impl Headset {
    pub fn new(rate: Rate, voice: Voice) -> Self {
        let state = State {
            to_say: render(voice, rate),
            heard: VecDeque::new(),
            forgotten_samples: 0,
        };
        Self {
            rate,
            state: Arc::new(Mutex::new(state)),
        }
    }

    /// The rate of everything heard.
    pub fn rate(&self) -> Rate {
        self.rate
    }

    /// Replaces what is being said, from the next frame on.
    pub fn say(&self, voice: Voice) {
        let to_say = render(voice, self.rate);
        self.state().to_say = to_say;
    }

    /// Everything heard, up to the last two minutes.
    pub fn heard(&self) -> Vec<f32> {
        self.heard_since(0)
    }

    /// How many samples have been heard so far: a bookmark for [`Self::heard_since`].
    pub fn position(&self) -> usize {
        let state = self.state();
        state.forgotten_samples + state.heard.len()
    }

    pub fn heard_since(&self, position: usize) -> Vec<f32> {
        let state = self.state();
        let skipped = position.saturating_sub(state.forgotten_samples);
        state.heard.iter().skip(skipped).copied().collect()
    }

    /// The last `duration` of what was heard. It stands still when no audio arrives.
    pub fn recent(&self, duration: Duration) -> Vec<f32> {
        self.heard_since(
            self.position()
                .saturating_sub(sample_count(self.rate, duration)),
        )
    }

    /// The amplitude of the tone at `hz` in the last 200 ms heard.
    pub fn level(&self, hz: f32) -> f32 {
        tone_level(&self.recent(LEVEL_WINDOW), self.rate, hz)
    }

    /// Whether a tone at `hz` is being heard at over half of [`TONE_AMPLITUDE`].
    pub fn hears(&self, hz: f32) -> bool {
        self.level(hz) > TONE_AMPLITUDE / 2.0
    }

    /// The next frame to say, or `None` when there is nothing.
    pub(super) fn next_frame(&self) -> Option<Vec<f32>> {
        let length = self.rate.frame_samples();
        let mut frame: Vec<f32> = self.state().to_say.by_ref().take(length).collect();
        (!frame.is_empty()).then(|| {
            frame.resize(length, 0.0);
            frame
        })
    }

    pub(super) fn hear(&self, samples: &[f32]) {
        let mut state = self.state();
        state.heard.extend(samples);
        let excess = state
            .heard
            .len()
            .saturating_sub(sample_count(self.rate, MEMORY));
        state.heard.drain(..excess);
        state.forgotten_samples += excess;
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no holder of a headset panics")
    }
}

fn render(voice: Voice, rate: Rate) -> Box<dyn Iterator<Item = f32> + Send> {
    match voice {
        Voice::Silent => Box::new(std::iter::empty()),
        Voice::Tone(hz) => Box::new(sine(rate, hz, TONE_AMPLITUDE)),
        Voice::Clip(samples, from) => {
            Box::new(resample_clip(&samples, from.hz(), rate).into_iter())
        }
    }
}
