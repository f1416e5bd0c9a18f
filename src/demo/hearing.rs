//! Decides from the audio alone whether a party heard something.

use std::time::Duration;

use crate::audio::Rate;
use crate::probe::signal::{correlate, rms, sample_count};

/// A jitter buffer may stretch the audio between two pieces, so each is looked for on its own.
const PIECE: Duration = Duration::from_millis(400);

/// Above what one voice scores against another, and below what codecs leave of the same voice.
pub const HEARD_THRESHOLD: f32 = 0.6;

/// How well `sound` shows up in `heard`, from 0 to 1: the median correlation of its loud pieces.
pub fn likeness(sound: &[f32], heard: &[f32], rate: Rate) -> f32 {
    let loud = rms(sound) / 2.0;
    let mut scores: Vec<f32> = sound
        .chunks_exact(sample_count(rate, PIECE))
        .filter(|piece| rms(piece) >= loud)
        .map(|piece| correlate(piece, heard).score)
        .collect();
    scores.sort_by(f32::total_cmp);
    scores.get(scores.len() / 2).copied().unwrap_or(0.0)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::demo::clips::{BRIEFING, GREETING, PICKUP, PROBLEM};

    #[test]
    fn each_voice_is_told_from_the_others() {
        let rate = Rate::Hz8000;
        let voices = [GREETING, PROBLEM, PICKUP, BRIEFING].map(|clip| clip.samples(rate));
        for sound in &voices {
            for heard in &voices {
                assert_eq!(
                    likeness(sound, heard, rate) > HEARD_THRESHOLD,
                    sound == heard
                );
            }
        }
    }
}
