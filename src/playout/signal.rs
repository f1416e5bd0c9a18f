//! The decoded side of a jitter buffer: samples waiting to play, and the ways of adding to them.

use super::conceal::{ComfortNoise, Extrapolation, HISTORY_MS};
use super::queue::Slot;
use super::stretch;
use super::ticks::{self, FRAME_TICKS, Ticks, ms};
use super::timeline::Join;
use crate::audio::{Frame, Rate, mean_square};
use crate::codec::{Codec, Decoder};

/// The cross-fade from made-up audio back to real. Opus conceals in multiples of 2.5 ms.
const OVERLAP: Ticks = ms(5) / 2;

/// How long concealment holds its level, and when it has faded to nothing. Opus decays by itself.
/// After quiet audio it makes the comfort noise for DTX, which is refreshed every 400 ms.
const PITCH_FADE: (Ticks, Ticks) = (0, ms(80));
const OPUS_FADE: (Ticks, Ticks) = (ms(60), ms(120));
const OPUS_QUIET_FADE: (Ticks, Ticks) = (ms(500), ms(600));

/// Audio is quiet below -60 dBFS, or 30 dB under a recent peak that falls by 1 dB a second.
const QUIET_POWER: f32 = 1e-6;
const QUIET_SHARE_OF_PEAK: f32 = 1e-3;
const PEAK_DECAY_PER_FRAME: f32 = 0.995;

pub struct Signal {
    opus_rate: Rate,
    decoder: Decoder,
    /// [`HISTORY_MS`] of played audio, then the audio that waits.
    samples: Vec<f32>,
    state: State,
    voice: Extrapolation,
    noise: ComfortNoise,
    peak_power: f32,
    quiet_frames: u32,
    /// Whether the waiting audio is anything but made-up silence.
    audible: bool,
    /// Whether packets were thrown away since the last one decoded.
    is_broken: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Unused,
    Playing,
    Concealing {
        elapsed: Ticks,
        fade: (Ticks, Ticks),
    },
    Silent,
}

impl Signal {
    pub fn new(opus_rate: Rate) -> Self {
        let decoder = Decoder::new(Codec::Pcmu, opus_rate);
        Self {
            opus_rate,
            samples: vec![0.0; HISTORY_MS * decoder.rate().samples_per_ms()],
            decoder,
            state: State::Unused,
            voice: Extrapolation::default(),
            noise: ComfortNoise::default(),
            peak_power: 0.0,
            quiet_frames: 0,
            audible: false,
            is_broken: false,
        }
    }

    pub fn waiting(&self) -> Ticks {
        (self.samples.len() - self.history()) as Ticks * self.ticks_per_sample()
    }

    /// Whether concealment has nothing more to say.
    pub fn is_silent(&self) -> bool {
        matches!(self.state, State::Unused | State::Silent)
    }

    /// Whether the talker is between words, judging by the last frames played.
    pub fn was_quiet(&self) -> bool {
        self.quiet_frames >= 2
    }

    /// Whether that also holds for all the waiting audio.
    pub fn is_quiet(&self) -> bool {
        self.was_quiet() && self.is_quiet_power(mean_square(&self.samples[self.history()..]))
    }

    /// Adds a packet's audio. Returns false if it was corrupt, and has been concealed instead.
    pub fn decode(&mut self, slot: &Slot, payload: &[u8]) -> bool {
        let is_fresh = std::mem::take(&mut self.is_broken)
            || slot.join == Join::NewStream
            || slot.codec != self.decoder.codec();
        // Made-up audio that has not played yet can still be bent toward this packet.
        let hole = match self.state {
            State::Concealing { elapsed, .. } if slot.can_lead_in() && !is_fresh => {
                Some(elapsed.min(self.waiting())).filter(|&hole| hole >= OVERLAP)
            }
            _ => None,
        };
        let needs_blend = match self.state {
            _ if hole.is_some() => false,
            State::Unused => false,
            State::Playing => is_fresh || slot.join == Join::Spliced,
            State::Concealing { elapsed, fade } => {
                is_fresh || slot.codec != Codec::Opus || elapsed > fade.0
            }
            State::Silent => true,
        };
        if needs_blend {
            self.conceal(OVERLAP, 0.0);
        }
        if is_fresh {
            self.restart_decoder(slot.codec);
        }
        let at = self.extend(slot.length);
        let is_valid = self
            .decoder
            .decode(payload, &mut self.samples[at..])
            .is_some();
        if !is_valid {
            self.decoder.recover(&[], &mut self.samples[at..]);
        }
        if let Some(hole) = hole {
            let from = at - self.to_samples(hole);
            let (before, after) = self.samples.split_at_mut(at);
            self.voice
                .lead_into(&mut before[from..], after, self.decoder.rate());
        } else if needs_blend {
            let tail = self.to_samples(OVERLAP);
            let overlap = tail.min(self.samples.len() - at);
            stretch::cut(&mut self.samples, at - tail, tail, overlap);
        }
        (self.state, self.audible) = (State::Playing, true);
        is_valid
    }

    /// Whether [`Self::recover`] can follow on from the audio so far.
    pub fn can_recover(&self, slot: &Slot) -> bool {
        let is_unfaded = match self.state {
            State::Playing => true,
            State::Concealing { elapsed, fade } => elapsed <= fade.0,
            State::Unused | State::Silent => false,
        };
        slot.redundancy > 0 && slot.codec == self.decoder.codec() && is_unfaded
    }

    /// Adds the lost audio that a packet repeats.
    pub fn recover(&mut self, slot: &Slot, payload: &[u8]) {
        let at = self.extend(slot.redundancy);
        self.decoder.recover(payload, &mut self.samples[at..]);
        (self.state, self.audible) = (State::Playing, true);
    }

    /// Adds up to a frame that continues the audio so far and fades into noise of `noise_level`.
    pub fn conceal(&mut self, length: Ticks, noise_level: f32) {
        let is_opus = self.decoder.codec() == Codec::Opus;
        if self.state == State::Playing {
            let fade = match (is_opus, self.was_quiet()) {
                (true, true) => OPUS_QUIET_FADE,
                (true, false) => OPUS_FADE,
                (false, _) => {
                    self.voice.start(&self.samples, self.decoder.rate());
                    PITCH_FADE
                }
            };
            self.state = State::Concealing { elapsed: 0, fade };
        }
        let at = self.extend(length);
        if let State::Concealing { elapsed, fade } = self.state {
            if is_opus {
                let end = self.samples.len();
                self.extend((-length).rem_euclid(OVERLAP));
                self.decoder.recover(&[], &mut self.samples[at..]);
                self.samples.truncate(end);
            } else {
                self.samples[at..].fill_with(|| self.voice.next_sample());
            }
            let times = (elapsed..).step_by(self.ticks_per_sample() as usize);
            for (sample, time) in self.samples[at..].iter_mut().zip(times) {
                *sample *= ((fade.1 - time) as f32 / (fade.1 - fade.0) as f32).clamp(0.0, 1.0);
            }
            let elapsed = elapsed + length;
            self.state = if elapsed < fade.1 {
                State::Concealing { elapsed, fade }
            } else {
                State::Silent
            };
            self.audible = true;
        }
        if noise_level > 0.0 {
            self.noise.add(noise_level, &mut self.samples[at..]);
            self.audible = true;
        }
    }

    /// Lengthens quiet audio by up to a frame. Returns by how much.
    pub fn lengthen(&mut self, wanted: Ticks) -> Ticks {
        let (at, length) = (self.history(), self.to_samples(wanted.min(FRAME_TICKS)));
        for part in [length / 2, length - length / 2] {
            stretch::repeat(&mut self.samples, at, part);
        }
        length as Ticks * self.ticks_per_sample()
    }

    /// Removes up to `most` of what waits beyond a frame: all of it if quiet, else a piece whose two
    /// sides have `least_likeness`. Returns how much.
    pub fn shorten(&mut self, most: Ticks, least_likeness: f32) -> Ticks {
        let (at, rate) = (self.history(), self.decoder.rate());
        let mut length = self.to_samples(most.min(self.waiting() - FRAME_TICKS));
        if !self.is_quiet() {
            let (best, likeness) = stretch::best_cut(&self.samples[at..], length, rate);
            length = if likeness >= least_likeness { best } else { 0 };
        }
        stretch::cut(&mut self.samples, at, length, rate.frame_samples());
        length as Ticks * self.ticks_per_sample()
    }

    /// Plays the first frame of the waiting audio.
    pub fn take_frame(&mut self, out: &mut Frame) -> Option<Rate> {
        let (rate, audible) = (self.decoder.rate(), self.audible);
        let frame = &self.samples[self.history()..][..rate.frame_samples()];
        out[..frame.len()].copy_from_slice(frame);
        let power = mean_square(frame);
        self.peak_power = power
            .max(self.peak_power * PEAK_DECAY_PER_FRAME)
            .max(QUIET_POWER);
        self.quiet_frames = if self.is_quiet_power(power) {
            self.quiet_frames.saturating_add(1)
        } else {
            0
        };
        self.samples.drain(..rate.frame_samples());
        self.audible &= self.waiting() > 0;
        audible.then_some(rate)
    }

    /// Notes that the next packet will not follow on from the last.
    pub fn mark_break(&mut self) {
        self.is_broken = true;
    }

    /// Drops all audio, the decoder's memory of it included.
    pub fn clear(&mut self) {
        if !self.is_silent() || self.waiting() > 0 {
            self.decoder.reset();
            self.samples.truncate(self.history());
            self.samples.fill(0.0);
        }
        (self.state, self.audible) = (State::Silent, false);
    }

    fn restart_decoder(&mut self, codec: Codec) {
        if codec == self.decoder.codec() {
            return self.decoder.reset();
        }
        let from = self.decoder.rate().samples_per_ms();
        self.decoder = Decoder::new(codec, self.opus_rate);
        let to = self.decoder.rate().samples_per_ms();
        // A frame has one rate. Plain interpolation will do for the few milliseconds that wait.
        let old = std::mem::take(&mut self.samples);
        self.samples.extend((0..old.len() * to / from).map(|index| {
            let (whole, part) = (index * from / to, (index * from % to) as f32 / to as f32);
            old[whole] + (old[(whole + 1).min(old.len() - 1)] - old[whole]) * part
        }));
    }

    /// Appends silence and returns where it starts.
    fn extend(&mut self, length: Ticks) -> usize {
        let (at, added) = (
            self.samples.len(),
            self.to_samples(length + self.ticks_per_sample() - 1),
        );
        self.samples.reserve_exact(added);
        self.samples.resize(at + added, 0.0);
        at
    }

    fn is_quiet_power(&self, power: f32) -> bool {
        power < QUIET_POWER.max(self.peak_power * QUIET_SHARE_OF_PEAK)
    }

    fn history(&self) -> usize {
        HISTORY_MS * self.decoder.rate().samples_per_ms()
    }

    fn to_samples(&self, length: Ticks) -> usize {
        (length / self.ticks_per_sample()).max(0) as usize
    }

    fn ticks_per_sample(&self) -> Ticks {
        ticks::per_sample(self.decoder.rate().hz())
    }
}
