//! Opus tuned for cost: CELT on a clean path, SILK with error correction on a lossy one.

use std::time::{Duration, Instant};

use opus::{Application, Bandwidth, Bitrate, Channels, Signal};

use crate::audio::Rate;

/// Reported loss that turns error correction on, and the lesser loss that keeps it on.
const FEC_ON_LOSS: f32 = 0.01;
const FEC_KEEP_LOSS: f32 = 0.003;

/// Browsers report about every 5 s, so this takes three clean reports in a row.
const FEC_HOLD: Duration = Duration::from_secs(15);

pub(super) struct OpusEncoder {
    opus: opus::Encoder,
    rate: Rate,
    content_rate: Rate,
    loss: Option<Loss>,
}

#[derive(Clone, Copy)]
struct Loss {
    fraction: f32,
    last_seen: Instant,
}

impl OpusEncoder {
    pub fn new(rate: Rate) -> Self {
        let opus = opus::Encoder::new(rate.hz(), Channels::Mono, Application::Voip)
            .expect("Opus supports every Rate");
        let mut encoder = Self {
            opus,
            rate,
            content_rate: rate,
            loss: None,
        };
        encoder.configure();
        encoder
    }

    pub fn encode(&mut self, frame: &[f32], out: &mut [u8]) -> usize {
        self.opus.encode_float(frame, out).unwrap_or(0)
    }

    pub fn report_loss(&mut self, fraction: f32, now: Instant) {
        let threshold = if self.fec_active() {
            FEC_KEEP_LOSS
        } else {
            FEC_ON_LOSS
        };
        self.loss = if fraction >= threshold {
            Some(Loss {
                fraction,
                last_seen: now,
            })
        } else {
            self.loss.filter(|loss| now - loss.last_seen < FEC_HOLD)
        };
        self.configure();
    }

    pub fn set_content_rate(&mut self, rate: Rate) {
        let rate = rate.min(self.rate);
        if rate != self.content_rate {
            self.content_rate = rate;
            self.configure();
        }
    }

    pub fn fec_active(&self) -> bool {
        self.loss.is_some()
    }

    fn configure(&mut self) {
        let (bandwidth, clean_bps) = match self.content_rate {
            Rate::Hz8000 => (Bandwidth::Narrowband, 40_000),
            Rate::Hz16000 => (Bandwidth::Wideband, 60_000),
            Rate::Hz24000 => (Bandwidth::Superwideband, 62_000),
            Rate::Hz48000 => (Bandwidth::Fullband, 62_000),
        };
        let (signal, complexity, bps, loss_percent) = match self.loss {
            None => (Signal::Music, 0, clean_bps, 0),
            Some(loss) => (
                Signal::Voice,
                5,
                40_000,
                ((loss.fraction * 100.0) as i32).clamp(10, 30),
            ),
        };
        let opus = &mut self.opus;
        let results = [
            opus.set_bandwidth(bandwidth),
            opus.set_signal(signal),
            opus.set_complexity(complexity),
            opus.set_bitrate(Bitrate::Bits(bps)),
            opus.set_inband_fec(loss_percent > 0),
            opus.set_packet_loss_perc(loss_percent),
        ];
        debug_assert!(results.iter().all(Result::is_ok));
    }
}
