//! The adaptive jitter buffer: takes packets in, and hands them to the player in media time.

use std::time::{Duration, Instant};

use super::conceal::ComfortNoise;
use super::delay::DelayEstimate;
use super::packet::{Content, JitterStats, Packet};
use super::player::Player;
use super::queue::Slot;
use super::ticks::{self, FRAME_TICKS, TICK_RATE, Ticks, ms};
use super::timeline::{Join, Placement, Timeline, Timing};
use crate::audio::{Frame, Rate};
use crate::codec::Codec;

/// Longer than any packet that fits in an Ethernet frame.
const LONGEST_PACKET: Ticks = ms(240);

/// Reorders, decodes and conceals one live source, with no more delay than its network calls for.
///
/// Push what has arrived, then pull, every 20 ms. On a clean path each packet plays untouched at
/// the first pull after it arrives.
pub struct JitterBuffer {
    epoch: Option<Instant>,
    timeline: Timeline,
    delay: DelayEstimate,
    player: Player,
    last_unheard: Option<Ticks>,
    late_packets: u64,
    duplicate_packets: u64,
}

impl JitterBuffer {
    /// Opus packets will be decoded at `opus_rate`, and the rest at their own rate.
    pub fn new(opus_rate: Rate) -> Self {
        Self {
            epoch: None,
            timeline: Timeline::default(),
            delay: DelayEstimate::default(),
            player: Player::new(opus_rate),
            last_unheard: None,
            late_packets: 0,
            duplicate_packets: 0,
        }
    }

    pub fn push(&mut self, packet: Packet<'_>) {
        let length = match packet.content {
            Content::Audio(codec) => codec.payload_samples(packet.payload, TICK_RATE),
            Content::ComfortNoise | Content::Other => None,
        };
        match (packet.content, length.map(|length| length as Ticks)) {
            (Content::Audio(codec), Some(length @ ..=LONGEST_PACKET)) => {
                self.push_audio(&packet, codec, length);
            }
            (content, _) => {
                if self.timeline.skip(&packet) && content == Content::ComfortNoise {
                    self.player.start_comfort_noise(
                        ComfortNoise::level(packet.payload),
                        self.timeline.end(),
                    );
                }
            }
        }
    }

    /// Writes the frame for `deadline` and returns its rate, or `None` for silence.
    ///
    /// While nobody has `heard` the source nothing is decoded, and what it says is never played.
    pub fn pull(&mut self, deadline: Instant, heard: bool, out: &mut Frame) -> Option<Rate> {
        let now = self.clock(deadline);
        self.delay.update();
        if !heard {
            self.last_unheard = Some(now);
            self.player.clear();
            return None;
        }
        while self
            .player
            .next_start()
            .is_some_and(|start| self.was_unheard(start))
        {
            self.player.discard_next();
        }
        self.player.play(now, &self.delay, out)
    }

    /// How much longer than the latest packets suggest a pull should wait, to outlast the sender's hiccups.
    pub fn hiccup(&self) -> Duration {
        Duration::from_secs_f32(ticks::to_ms(self.delay.hiccup()) / 1000.0)
    }

    pub fn stats(&self) -> JitterStats {
        JitterStats {
            late_packets: self.late_packets,
            duplicate_packets: self.duplicate_packets,
            ..self.player.stats()
        }
    }

    fn clock(&mut self, instant: Instant) -> Ticks {
        ticks::since(*self.epoch.get_or_insert(instant), instant)
    }

    fn push_audio(&mut self, packet: &Packet<'_>, codec: Codec, length: Ticks) {
        let arrived = self.clock(packet.arrived);
        let quickest = self.delay.floor().unwrap_or(0) - self.delay.jitter() - FRAME_TICKS;
        let timing = Timing {
            arrived,
            length,
            clock_rate_hz: codec.clock_rate_hz(),
            furthest_start: arrived - quickest,
        };
        let (start, join) = match self.timeline.place(packet, &timing) {
            Placement::Newest { start, join } => {
                self.delay
                    .follow(start, length, arrived - start, join != Join::Continues);
                (start, join)
            }
            Placement::Straggler { start } if packet.marker => (start, Join::AfterPause),
            Placement::Straggler { start } => (start, Join::Continues),
            Placement::Duplicate => return self.duplicate_packets += 1,
            Placement::Stale => return self.late_packets += 1,
        };
        self.delay.observe(length, arrived - start);

        let redundancy = codec
            .redundant_samples(packet.payload, TICK_RATE)
            .unwrap_or(0) as Ticks;
        let slot = Slot::new(start, length, codec, join, redundancy);
        let is_queued = self.player.enqueue(slot, packet.payload);
        if !is_queued && !self.was_unheard(start) {
            self.late_packets += 1;
        }
        self.late_packets += self.player.discard_overflow();
    }

    /// Whether audio was spoken while nobody listened, however long the network then held it.
    fn was_unheard(&self, start: Ticks) -> bool {
        (self.last_unheard.zip(self.delay.floor()))
            .is_some_and(|(time, floor)| start + floor <= time)
    }
}
