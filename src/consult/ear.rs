//! The last stage before a listener: it smooths, limits and meters their mix.

use crate::audio::{LevelMeter, Limiter, Rate, ramp};
use crate::playout::Extrapolation;

/// The highest rate whose whole frame is kept. Of a faster one, as many samples are enough.
const KEPT_RATE: Rate = Rate::Hz16000;

#[derive(Default)]
pub struct Ear {
    limiter: Limiter,
    meter: LevelMeter,
    /// The end of the last frame, or nothing if that was silent.
    recent: Vec<f32>,
    lost_a_source: bool,
}

impl Ear {
    /// Says that a source is gone, so that it cannot be ramped down.
    pub fn lose_source(&mut self) {
        self.lost_a_source = true;
    }

    /// Finishes a frame. `has_sound` is false if nothing was added to it; the result says the same of the output.
    pub fn finish(&mut self, mix: &mut [f32], mut has_sound: bool) -> bool {
        if std::mem::take(&mut self.lost_a_source) && !self.recent.is_empty() {
            self.fade_from_recent(mix);
            has_sound = true;
        }
        self.recent.clear();
        if has_sound {
            self.limiter.process(mix);
            self.recent
                .extend(&mix[mix.len().saturating_sub(KEPT_RATE.frame_samples())..]);
        }
        self.meter.measure(has_sound.then_some(mix));
        has_sound
    }

    pub fn level_dbfs(&self) -> f32 {
        self.meter.dbfs()
    }

    /// Lets what the listener was hearing ring on, and fades from that into `mix`.
    /// The fade waits a quarter of a frame, since a resampler delays the edge that it hides.
    fn fade_from_recent(&self, mix: &mut [f32]) {
        let is_whole_kept_frame = self.recent.len() == KEPT_RATE.frame_samples();
        let mut ringing = Extrapolation::default();
        ringing.start(
            &self.recent,
            if is_whole_kept_frame {
                KEPT_RATE
            } else {
                Rate::Hz8000
            },
        );
        let quarter = mix.len() / 4;
        for (index, sample) in mix[..2 * quarter].iter_mut().enumerate() {
            let old = ringing.next_sample();
            *sample = old + (*sample - old) * ramp::ease(index as f32 / quarter as f32 - 1.0);
        }
    }
}
