//! Loss and jitter as RFC 3550 counts them, for RTCP and the status.

use std::time::Instant;

use rtc::rtcp::reception_report::ReceptionReport;
use rtc::rtp::Header;

/// Sequence steps beyond these mean that the sender restarted (RFC 3550, appendix A.1).
const MAX_DROPOUT: i32 = 3000;
const MAX_MISORDER: i32 = 100;

/// A change in transit time above this is a timestamp jump, not jitter.
const MAX_JITTER_SECONDS: f64 = 1.0;

/// One unbroken run of sequence numbers from one SSRC.
struct Run {
    ssrc: u32,
    first_sequence: u32,
    highest_sequence: u32,
    received: u32,
    expected_and_received_at_report: (u32, u32),
    last_audio: Option<(u32, Instant)>,
}

impl Run {
    fn expected(&self) -> u32 {
        self.highest_sequence
            .wrapping_sub(self.first_sequence)
            .wrapping_add(1)
    }

    fn lost(&self) -> u32 {
        self.expected().saturating_sub(self.received)
    }
}

#[derive(Default)]
pub struct Reception {
    run: Option<Run>,
    lost_in_earlier_runs: u64,
    jitter_seconds: f64,
    clock_rate_hz: u32,
}

impl Reception {
    /// Counts a packet. `audio_clock_rate_hz` is absent for key presses and keep-alives, which may be on another SSRC.
    pub fn count(&mut self, header: &Header, audio_clock_rate_hz: Option<u32>, at: Instant) {
        let step_from = |run: &Run| {
            i32::from(
                header
                    .sequence_number
                    .wrapping_sub(run.highest_sequence as u16) as i16,
            )
        };
        let continues = |run: &Run| {
            run.ssrc == header.ssrc && (-MAX_MISORDER..MAX_DROPOUT).contains(&step_from(run))
        };
        if !self.run.as_ref().is_some_and(continues) {
            if audio_clock_rate_hz.is_none() {
                return;
            }
            self.lost_in_earlier_runs = self.lost_packets();
            self.run = None;
        }
        let run = self.run.get_or_insert(Run {
            ssrc: header.ssrc,
            first_sequence: header.sequence_number.into(),
            highest_sequence: header.sequence_number.into(),
            received: 0,
            expected_and_received_at_report: (0, 0),
            last_audio: None,
        });
        run.highest_sequence = run
            .highest_sequence
            .wrapping_add(step_from(run).max(0) as u32);
        run.received = run.received.wrapping_add(1);

        let Some(clock_rate_hz) = audio_clock_rate_hz else {
            return;
        };
        self.clock_rate_hz = clock_rate_hz;
        if let Some((last_timestamp, last_at)) = run.last_audio.replace((header.timestamp, at)) {
            let sent_apart = f64::from(header.timestamp.wrapping_sub(last_timestamp) as i32)
                / f64::from(clock_rate_hz);
            let variation = (at.duration_since(last_at).as_secs_f64() - sent_apart).abs();
            if variation < MAX_JITTER_SECONDS {
                self.jitter_seconds += (variation - self.jitter_seconds) / 16.0;
            }
        }
    }

    pub fn lost_packets(&self) -> u64 {
        self.lost_in_earlier_runs + self.run.as_ref().map_or(0, |run| u64::from(run.lost()))
    }

    pub fn jitter_ms(&self) -> f32 {
        (self.jitter_seconds * 1000.0) as f32
    }

    /// The report block for the time since the last one.
    pub fn report(&mut self) -> Option<ReceptionReport> {
        let run = self.run.as_mut()?;
        let totals = (run.expected(), run.received);
        let before = std::mem::replace(&mut run.expected_and_received_at_report, totals);
        let expected = u64::from(totals.0.wrapping_sub(before.0));
        let lost = expected.saturating_sub(totals.1.wrapping_sub(before.1).into());
        Some(ReceptionReport {
            ssrc: run.ssrc,
            fraction_lost: (lost * 256 / expected.max(1)).min(255) as u8,
            // The field is a signed 24-bit number.
            total_lost: run.lost().min(0x7f_ffff),
            last_sequence_number: run.highest_sequence,
            jitter: (self.jitter_seconds * f64::from(self.clock_rate_hz)) as u32,
            ..Default::default()
        })
    }
}
