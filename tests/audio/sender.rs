//! A scripted RTP sender. Tests bend its numbering and its packets' arrival times.

use std::time::Duration;

use media_proxy::audio::{Rate, to_i16};
use media_proxy::codec::{Codec, Encoder, MAX_PAYLOAD_BYTES};
use media_proxy::playout::Content;

pub const OPUS_RATE: Rate = Rate::Hz16000;

/// Its period divides no packet length, so a lost or repeated packet breaks its phase.
pub const TONE_HZ: f32 = 317.0;
pub const TONE_AMPLITUDE: f32 = 0.25;

pub fn ms(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

#[derive(Clone, Debug)]
pub struct Sent {
    pub arrival: Duration,
    pub content: Content,
    pub ssrc: u32,
    pub sequence: u16,
    pub timestamp: u32,
    pub marker: bool,
    pub payload: Vec<u8>,
}

pub struct Sender {
    pub ssrc: u32,
    pub sequence: u16,
    pub timestamp: u32,
    pub marker: bool,
    pub packet_ms: usize,
    pub now: Duration,
    pub sent: Vec<Sent>,
    codec: Codec,
    encoder: Encoder,
}

impl Sender {
    pub fn new(codec: Codec) -> Self {
        Self {
            ssrc: 0x1234,
            sequence: 20_000,
            timestamp: 90_000_000,
            marker: false,
            packet_ms: 20,
            now: Duration::ZERO,
            sent: Vec::new(),
            codec,
            encoder: Encoder::new(codec, OPUS_RATE),
        }
    }

    pub fn switch_to(&mut self, codec: Codec) {
        (self.codec, self.encoder) = (codec, Encoder::new(codec, OPUS_RATE));
    }

    pub fn use_fec(&mut self) {
        self.encoder.report_loss(0.1, std::time::Instant::now());
    }

    /// Sends the test tone, in phase with the sender's clock.
    pub fn tone(&mut self, length_ms: usize) -> &mut Self {
        let rate = self.encoder.rate();
        let samples: Vec<f32> = (0..length_ms * rate.samples_per_ms())
            .map(|n| self.now.as_secs_f64() + n as f64 / f64::from(rate.hz()))
            .map(|time| (time * f64::from(TONE_HZ) * std::f64::consts::TAU).sin() as f32)
            .map(|sample| sample * TONE_AMPLITUDE)
            .collect();
        self.audio(&samples)
    }

    pub fn silence(&mut self, length_ms: usize) -> &mut Self {
        self.audio(&vec![0.0; length_ms * self.encoder.rate().samples_per_ms()])
    }

    pub fn audio(&mut self, samples: &[f32]) -> &mut Self {
        let rate = self.encoder.rate();
        for packet in samples.chunks_exact(self.packet_ms * rate.samples_per_ms()) {
            let mut payload = Vec::new();
            for frame in packet.chunks(rate.frame_samples()) {
                let mut out = [0; MAX_PAYLOAD_BYTES];
                let length = self.encoder.encode(frame, &mut out);
                payload.extend(&out[..length]);
            }
            self.packet(Content::Audio(self.codec), &payload);
            self.pause(self.packet_ms);
        }
        self
    }

    /// Sends one packet, and takes no time.
    pub fn packet(&mut self, content: Content, payload: &[u8]) -> &mut Self {
        self.sent.push(Sent {
            arrival: self.now,
            content,
            ssrc: self.ssrc,
            sequence: self.sequence,
            timestamp: self.timestamp,
            marker: std::mem::take(&mut self.marker),
            payload: payload.to_vec(),
        });
        self.sequence = self.sequence.wrapping_add(1);
        self
    }

    /// Sends nothing while the RTP clock runs on.
    pub fn pause(&mut self, length_ms: usize) -> &mut Self {
        let ticks = length_ms as u32 * (self.codec.clock_rate_hz() / 1000);
        self.timestamp = self.timestamp.wrapping_add(ticks);
        self.now += ms(length_ms as u64);
        self
    }

    /// Holds back what would arrive during `length` from `start`, then delivers it at once.
    pub fn stall(&mut self, start: Duration, length: Duration) {
        for packet in &mut self.sent {
            if (start..start + length).contains(&packet.arrival) {
                packet.arrival = start + length;
            }
        }
    }
}

/// Seeded noise that 16-bit PCM carries exactly.
pub fn noise(samples: usize, seed: u64) -> Vec<f32> {
    use rand::{RngExt, SeedableRng};
    let mut random = rand::rngs::StdRng::seed_from_u64(seed);
    (0..samples)
        .map(|_| media_proxy::audio::to_f32(to_i16(random.random_range(-0.3..0.3))))
        .collect()
}
