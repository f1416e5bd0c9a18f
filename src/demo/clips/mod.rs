//! The lines that the built-in parties speak. `./make` turns lines.txt into the audio files.

use std::io::Cursor;
use std::time::Duration;

use crate::audio::{Rate, resample_clip};
use crate::probe::Voice;
use crate::storage::decode;

const RATE: Rate = Rate::Hz16000;

#[derive(Clone, Copy)]
pub struct Clip {
    name: &'static str,
    ogg: &'static [u8],
}

macro_rules! clips {
    ($($constant:ident = $name:literal,)*) => {
        $(pub const $constant: Clip = Clip { name: $name, ogg: include_bytes!(concat!($name, ".ogg")) };)*
        #[cfg(test)]
        const ALL: &[Clip] = &[$($constant),*];
    };
}

clips! {
    GREETING = "greeting",
    PROBLEM = "problem",
    FETCHING = "fetching",
    PICKUP = "pickup",
    BRIEFING = "briefing",
    MUTTERING = "muttering",
    WAITING = "waiting",
    INTRODUCTION = "introduction",
    THANKS = "thanks",
    REFUND = "refund",
    RETIRED = "retired",
    GOODBYE = "goodbye",
    WHISPER = "whisper",
    SPANISH = "spanish",
    TO_CALLER = "to-caller",
    TO_SPECIALIST = "to-specialist",
}

impl Clip {
    pub fn text(self) -> &'static str {
        let rows = include_str!("lines.txt").lines();
        rows.filter(|row| row.split('|').next() == Some(self.name))
            .find_map(|row| row.rsplit('|').next())
            .expect("every clip has a row in lines.txt")
    }

    pub fn samples(self, rate: Rate) -> Vec<f32> {
        let clip = decode::to_mono(Cursor::new(self.ogg)).expect("the built-in clips decode");
        resample_clip(&clip.samples, clip.hz, rate)
    }

    pub fn voice(self) -> Voice {
        Voice::Clip(self.samples(RATE), RATE)
    }

    pub fn duration(self) -> Duration {
        Duration::from_millis((self.samples(RATE).len() / RATE.samples_per_ms()) as u64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::probe::signal::rms;

    #[test]
    fn every_clip_is_audible_and_has_its_text() {
        for clip in ALL {
            assert!(rms(&clip.samples(RATE)) > 0.02, "{}", clip.name);
            assert!(clip.text().contains(' '), "{}", clip.name);
        }
    }
}
