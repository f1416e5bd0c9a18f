//! Paces key presses, one frame at a time.

use std::collections::VecDeque;
use std::f32::consts::TAU;

use super::{END_FLAG, Key, Stroke};
use crate::audio::{Rate, ramp};

/// Far more than any menu asks for: nearly a minute of pressing.
pub const MAX_QUEUED_KEYS: usize = 256;

/// 120 ms down and 80 ms up: well above the 40 ms that detectors need, even with a packet lost.
const PRESS_FRAMES: u32 = 6;
const GAP_FRAMES: u32 = 4;
const PAUSE_FRAMES: u32 = 25;

/// -10 dBm0, as the volume field of an event and as each tone's peak.
const VOLUME: u8 = 10;
const TONE_PEAK: f32 = 0.22;

const KEYPAD: &str = "123A456B789C*0#D";
const ROW_HZ: [f32; 4] = [697.0, 770.0, 852.0, 941.0];
const COLUMN_HZ: [f32; 4] = [1209.0, 1336.0, 1477.0, 1633.0];

#[derive(Default)]
pub struct KeySender {
    queue: VecDeque<Stroke>,
    frames_into_stroke: u32,
}

impl KeySender {
    /// Takes all of the strokes, or none if they do not fit.
    pub fn enqueue(&mut self, strokes: &[Stroke]) -> bool {
        let fits = self.queue.len() + strokes.len() <= MAX_QUEUED_KEYS;
        if fits {
            self.queue.extend(strokes);
        }
        fits
    }

    /// Moves on by one frame, and says if a key is down in it.
    pub fn next_frame(&mut self) -> Option<KeyFrame> {
        let index = self.frames_into_stroke;
        let (frame, stroke_frames) = match *self.queue.front()? {
            Stroke::Press(key) => (
                (index < PRESS_FRAMES).then_some(KeyFrame { key, index }),
                PRESS_FRAMES + GAP_FRAMES,
            ),
            Stroke::Pause => (None, PAUSE_FRAMES),
        };
        self.frames_into_stroke = (index + 1) % stroke_frames;
        if self.frames_into_stroke == 0 {
            self.queue.pop_front();
        }
        frame
    }
}

/// One frame of a press.
#[derive(Clone, Copy)]
pub struct KeyFrame {
    key: Key,
    index: u32,
}

impl KeyFrame {
    pub fn is_first(self) -> bool {
        self.index == 0
    }

    pub fn is_last(self) -> bool {
        self.index + 1 == PRESS_FRAMES
    }

    pub fn event_payload(self, ticks_per_frame: u32) -> [u8; 4] {
        let [high, low] = (((self.index + 1) * ticks_per_frame) as u16).to_be_bytes();
        [
            self.key.0,
            if self.is_last() {
                END_FLAG | VOLUME
            } else {
                VOLUME
            },
            high,
            low,
        ]
    }

    /// Replaces a frame of audio with the key's two tones.
    pub fn write_tones(self, rate: Rate, out: &mut [f32]) {
        let place = KEYPAD
            .find(self.key.symbol())
            .expect("every key is on the keypad");
        let (first, total) = (
            self.index as usize * out.len(),
            PRESS_FRAMES as usize * out.len(),
        );
        let edge_samples = 2.0 * rate.samples_per_ms() as f32;
        for (sample, position) in out.iter_mut().zip(first..) {
            let radians_per_hz = TAU * position as f32 / rate.hz() as f32;
            let tones = (radians_per_hz * ROW_HZ[place / 4]).sin()
                + (radians_per_hz * COLUMN_HZ[place % 4]).sin();
            *sample = TONE_PEAK
                * tones
                * ramp::ease(position.min(total - position) as f32 / edge_samples);
        }
    }
}
