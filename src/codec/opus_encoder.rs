//! Opus tuned for cost: low-delay CELT on a clean path, SILK with error correction on a lossy one.
//!
//! Bits cost almost no CPU and complexity costs a lot, so both modes buy their quality with bits.

use std::time::{Duration, Instant};

use opus::{Application, Bandwidth, Bitrate, Channels, Signal};

use crate::audio::{MAX_FRAME_SAMPLES, Rate};

/// Reported loss that turns error correction on, and the lesser loss that keeps it on.
const FEC_ON_LOSS: f32 = 0.01;
const FEC_KEEP_LOSS: f32 = 0.003;

/// Browsers report about every 5 s, so this takes three clean reports in a row.
const FEC_HOLD: Duration = Duration::from_secs(15);

/// What SILK is told to expect, whatever was reported. Less makes the redundant copy coarse.
const FEC_LOSS_PERCENT: i32 = 20;

/// The modes differ in delay by 4 ms, so a switch leaves a short dip. It waits for a quiet frame,
/// but not for longer than this.
const SWITCH_PATIENCE_FRAMES: u32 = 25;
const QUIET_PEAK: f32 = 0.01;
const SWITCH_FADE_MS: usize = 5;

/// A CELT packet that holds only the silence flag.
type SilencePacket = [u8; 3];

pub(super) struct OpusEncoder {
    opus: opus::Encoder,
    rate: Rate,
    content_rate: Rate,
    last_loss: Option<Instant>,
    /// The mode in use, which follows `last_loss` after `frames_waited`.
    is_protected: bool,
    frames_waited: u32,
    /// Set once digital silence has flushed the encoder, which can then rest.
    silence: Option<SilencePacket>,
}

impl OpusEncoder {
    pub fn new(rate: Rate) -> Self {
        let opus = opus::Encoder::new(rate.hz(), Channels::Mono, Application::LowDelay)
            .expect("Opus supports every Rate");
        let mut encoder = Self {
            opus,
            rate,
            content_rate: rate,
            last_loss: None,
            is_protected: false,
            frames_waited: 0,
            silence: None,
        };
        encoder.configure();
        encoder
    }

    pub fn encode(&mut self, frame: &[f32], out: &mut [u8]) -> usize {
        if self.is_protected == self.fec_active() {
            self.frames_waited = 0;
        } else if self.frames_waited >= SWITCH_PATIENCE_FRAMES
            || frame.iter().all(|sample| sample.abs() < QUIET_PEAK)
        {
            return self.switch_mode(frame, out);
        } else {
            self.frames_waited += 1;
        }

        let is_silent = frame.iter().all(|&sample| sample == 0.0);
        if let (true, Some(packet), Some(out)) = (is_silent, self.silence, out.first_chunk_mut()) {
            *out = packet;
            return packet.len();
        }
        let length = self.opus.encode_float(frame, out).unwrap_or(0);
        self.silence = (out[..length].try_into().ok()).filter(|_| is_silent && !self.is_protected);
        length
    }

    pub fn report_loss(&mut self, fraction: f32, now: Instant) {
        let threshold = if self.fec_active() {
            FEC_KEEP_LOSS
        } else {
            FEC_ON_LOSS
        };
        self.last_loss = if fraction >= threshold {
            Some(now)
        } else {
            self.last_loss.filter(|&then| now - then < FEC_HOLD)
        };
    }

    pub fn set_content_rate(&mut self, rate: Rate) {
        let rate = rate.min(self.rate);
        if rate != self.content_rate {
            self.content_rate = rate;
            self.configure();
        }
    }

    pub fn fec_active(&self) -> bool {
        self.last_loss.is_some()
    }

    /// Only a fresh encoder may change its application. The far decoder fades the old mode out by
    /// itself, and we fade the new one in.
    fn switch_mode(&mut self, frame: &[f32], out: &mut [u8]) -> usize {
        self.is_protected = self.fec_active();
        self.opus.reset_state().unwrap_or_default();
        self.configure();
        let fade_samples = (SWITCH_FADE_MS * self.rate.samples_per_ms()) as f32;
        let mut faded = [0.0; MAX_FRAME_SAMPLES];
        for (index, (to, from)) in faded.iter_mut().zip(frame).enumerate() {
            *to = from * (index as f32 / fade_samples).min(1.0);
        }
        self.encode(&faded[..self.rate.frame_samples()], out)
    }

    fn configure(&mut self) {
        let (bandwidth, clean_bps) = match self.content_rate {
            Rate::Hz8000 => (Bandwidth::Narrowband, 48_000),
            Rate::Hz16000 => (Bandwidth::Wideband, 62_000),
            Rate::Hz24000 => (Bandwidth::Superwideband, 62_000),
            Rate::Hz48000 => (Bandwidth::Fullband, 62_000),
        };
        // Complexity 2 would double SILK's cost and gain nothing at this bit rate.
        let (application, complexity, bps, loss_percent) = if self.is_protected {
            (Application::Voip, 1, 56_000, FEC_LOSS_PERCENT)
        } else {
            (Application::LowDelay, 0, clean_bps, 0)
        };
        self.silence = None;
        let opus = &mut self.opus;
        let results = [
            opus.set_application(application),
            opus.set_signal(Signal::Voice),
            opus.set_lsb_depth(16),
            opus.set_bandwidth(bandwidth),
            opus.set_complexity(complexity),
            opus.set_bitrate(Bitrate::Bits(bps)),
            opus.set_inband_fec(self.is_protected),
            opus.set_packet_loss_perc(loss_percent),
        ];
        debug_assert!(results.iter().all(Result::is_ok));
    }
}
