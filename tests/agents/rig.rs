//! Both ends of an agent's port in virtual time, with the test as the media thread.

use std::time::Duration;

use media_proxy::agent::dialect::{Message, Protocol};
use media_proxy::agent::port::{self, AgentLine, AgentPort, MarkStatus, Playback, ToAgent};
use media_proxy::audio::{Rate, to_i16};
use media_proxy::probe::signal::tone;

pub struct Rig {
    pub port: AgentPort,
    pub line: AgentLine,
    pub protocol: Option<Protocol>,
    /// What a listener got, silence included.
    pub played: Vec<i16>,
    /// All that went to the agent, with the number of frames played by then.
    pub sent: Vec<(usize, ToAgent)>,
    /// The same, in the dialect.
    pub messages: Vec<Message>,
    frames: usize,
}

impl Rig {
    pub fn new(rate: Rate) -> Self {
        Self::with_rates(rate, rate)
    }

    pub fn with_rates(input_rate: Rate, output_rate: Rate) -> Self {
        let (port, line) = port::pair(input_rate, output_rate);
        Self {
            port,
            line,
            protocol: None,
            played: Vec::new(),
            sent: Vec::new(),
            messages: Vec::new(),
            frames: 0,
        }
    }

    pub fn speak(&mut self, samples: &[i16]) {
        self.line.speak(&port::pcm_bytes(samples.iter().copied()));
    }

    pub fn receive(&mut self, message: Message) {
        self.protocol
            .as_mut()
            .unwrap()
            .receive(&message, &mut self.line);
    }

    pub fn run(&mut self, playback: Playback, frames: usize) {
        for _ in 0..frames {
            self.pull(playback);
            self.port.push_heard(None);
            self.drain();
        }
    }

    /// One frame in which the socket's task does not get to run.
    pub fn pull(&mut self, playback: Playback) {
        let mut frame = vec![f32::NAN; self.port.output_rate().frame_samples()];
        if !self.port.pull_speech(playback, &mut frame) {
            assert!(
                frame.iter().all(|sample| sample.is_nan()),
                "silence leaves the frame alone"
            );
            frame.fill(0.0);
        }
        assert!(
            frame.iter().all(|sample| sample.is_finite()),
            "speech fills the frame"
        );
        self.played.extend(frame.into_iter().map(to_i16));
        self.frames += 1;
    }

    pub fn drain(&mut self) {
        if let Some(protocol) = &mut self.protocol {
            protocol.keep_up(&mut self.line);
        }
        while let Some(item) = self.line.poll() {
            if let Some(protocol) = &mut self.protocol {
                self.messages.extend(protocol.encode(item.clone()));
            }
            self.sent.push((self.frames, item));
        }
    }

    /// What was played, without the silence at either end.
    pub fn speech(&self) -> &[i16] {
        let start = self
            .played
            .iter()
            .position(|&sample| sample != 0)
            .unwrap_or(0);
        let end = self
            .played
            .iter()
            .rposition(|&sample| sample != 0)
            .map_or(0, |last| last + 1);
        &self.played[start..end]
    }

    /// Each returned mark, with the number of frames played by then.
    pub fn marks(&self) -> Vec<(&str, MarkStatus, usize)> {
        let marks = self.sent.iter().filter_map(|(frame, item)| match item {
            ToAgent::Mark { name, status } => Some((name.as_str(), *status, *frame)),
            _ => None,
        });
        marks.collect()
    }

    /// Each `cleared` report, as `(played_ms, dropped_ms)`.
    pub fn clears(&self) -> Vec<(u64, u64)> {
        let clears = self.sent.iter().filter_map(|(_, item)| match *item {
            ToAgent::Cleared {
                played_ms,
                dropped_ms,
            } => Some((played_ms, dropped_ms)),
            _ => None,
        });
        clears.collect()
    }

    pub fn errors(&self) -> Vec<&str> {
        let errors = self.sent.iter().filter_map(|(_, item)| match item {
            ToAgent::Error(why) => Some(why.as_str()),
            _ => None,
        });
        errors.collect()
    }
}

/// Positive samples that differ from their neighbours, so that any loss, repeat or gap shows.
pub fn counting(rate: Rate, ms: usize) -> Vec<i16> {
    (0..ms * rate.samples_per_ms())
        .map(|index| (index % 30_011) as i16 + 1)
        .collect()
}

pub fn pcm_tone(rate: Rate, hz: f32, ms: u64) -> Vec<i16> {
    tone(rate, hz, 0.25, Duration::from_millis(ms))
        .into_iter()
        .map(to_i16)
        .collect()
}
