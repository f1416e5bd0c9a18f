//! Plays packets to a listener, and measures what was heard.

use std::ops::Range;
use std::time::{Duration, Instant};

use media_proxy::audio::{FRAME, MAX_FRAME_SAMPLES, Rate, Resampler};
use media_proxy::playout::{JitterBuffer, JitterStats, Packet};
use media_proxy::probe::signal::{find_click, rms, tone_level};

use crate::sender::{OPUS_RATE, Sent, TONE_AMPLITUDE, TONE_HZ, ms};

/// What came out, on the sender's clock, and the buffer's state after each frame.
pub struct Heard {
    pub rate: Rate,
    pub samples: Vec<f32>,
    pub stats: Vec<JitterStats>,
}

impl Heard {
    pub fn span(&self, span_ms: Range<usize>) -> &[f32] {
        let per_ms = self.rate.samples_per_ms();
        &self.samples[span_ms.start * per_ms..span_ms.end * per_ms]
    }

    pub fn stats_at(&self, time_ms: usize) -> JitterStats {
        self.stats[time_ms / 20]
    }

    pub fn totals(&self) -> JitterStats {
        self.stats[self.stats.len() - 1]
    }

    /// Asserts that the test tone plays without a hole or a click.
    #[track_caller]
    pub fn assert_tone(&self, span_ms: Range<usize>) {
        for start in (span_ms.start..span_ms.end - 39).step_by(20) {
            let level = tone_level(self.span(start..start + 40), self.rate, TONE_HZ);
            assert!(level > 0.5 * TONE_AMPLITUDE, "level {level} at {start} ms");
        }
        self.assert_no_click(span_ms);
    }

    #[track_caller]
    pub fn assert_no_click(&self, span_ms: Range<usize>) {
        let click = find_click(self.span(span_ms.clone()), self.rate, 1200.0);
        let click_ms = click.map(|at| span_ms.start + at / self.rate.samples_per_ms());
        assert_eq!(click_ms, None, "a click");
    }

    #[track_caller]
    pub fn assert_silent(&self, span_ms: Range<usize>) {
        let level = rms(self.span(span_ms));
        assert!(level < 1e-4, "level {level}");
    }
}

pub fn push(buffer: &mut JitterBuffer, start: Instant, sent: &Sent) {
    buffer.push(Packet {
        content: sent.content,
        ssrc: sent.ssrc,
        sequence: sent.sequence,
        timestamp: sent.timestamp,
        marker: sent.marker,
        payload: &sent.payload,
        arrived: start + sent.arrival,
    });
}

pub fn in_arrival_order(sent: &[Sent]) -> Vec<&Sent> {
    let mut packets: Vec<_> = sent.iter().collect();
    packets.sort_by_key(|packet| packet.arrival);
    packets
}

/// Pulls from a bare jitter buffer every 20 ms, 5 ms after a punctual packet, to the last arrival.
pub fn through_buffer(sent: &[Sent], rate: Rate) -> Heard {
    let end = sent.iter().map(|packet| packet.arrival).max().unwrap() + FRAME;
    let deadlines = (0..)
        .map(|n| ms(5) + FRAME * n)
        .take_while(|&time| time < end);
    pull_at(sent, rate, deadlines.map(|deadline| (deadline, true)))
}

/// Pulls at each deadline, heard or not.
pub fn pull_at(sent: &[Sent], rate: Rate, pulls: impl Iterator<Item = (Duration, bool)>) -> Heard {
    let start = Instant::now();
    let mut buffer = JitterBuffer::new(OPUS_RATE);
    let mut packets = in_arrival_order(sent).into_iter().peekable();
    let mut resamplers = Rate::ALL.map(|from| Resampler::new(from, rate));
    let mut heard = Heard {
        rate,
        samples: Vec::new(),
        stats: Vec::new(),
    };
    for (deadline, is_heard) in pulls {
        while let Some(packet) = packets.next_if(|packet| packet.arrival <= deadline) {
            push(&mut buffer, start, packet);
        }
        let (mut frame, mut out) = ([0.0; MAX_FRAME_SAMPLES], vec![0.0; rate.frame_samples()]);
        if let Some(from) = buffer.pull(start + deadline, is_heard, &mut frame) {
            resamplers[from as usize].process(&frame[..from.frame_samples()], &mut out);
        }
        heard.samples.extend(out);
        heard.stats.push(buffer.stats());
    }
    heard
}
