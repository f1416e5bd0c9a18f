//! The adaptive jitter buffer: what to play next, and when to change depth.

use std::ops::RangeInclusive;
use std::time::Instant;

use super::conceal::ComfortNoise;
use super::delay::{DelayEstimate, LossHeadroom};
use super::packet::{Content, JitterStats, Packet};
use super::queue::{Queue, Slot};
use super::signal::Signal;
use super::ticks::{self, FRAME_TICKS, TICK_RATE, Ticks, ms};
use super::timeline::{Join, Placement, Timeline, Timing};
use crate::audio::{Frame, Rate};
use crate::codec::Codec;

/// Longer than any packet that fits in an Ethernet frame.
const LONGEST_PACKET: Ticks = ms(240);

/// An excess below this waits a while for a pause, where removing it cannot be heard.
const SMALL_EXCESS: Ticks = ms(50);
const PATIENCE: Ticks = ms(1000);

/// Speech is sped up by at most a fifth, and only where the cut matches, until none has for long.
const CUT_ALLOWANCE_PER_FRAME: Ticks = FRAME_TICKS / 5;
const GOOD_LIKENESS: f32 = 0.8;
const FORCE_CUT_ALLOWANCE: Ticks = 2 * FRAME_TICKS;

/// Reorders, decodes and conceals one live source, with no more delay than its network calls for.
///
/// Push what has arrived, then pull, every 20 ms. On a clean path each packet plays untouched at
/// the first pull after it arrives.
pub struct JitterBuffer {
    epoch: Option<Instant>,
    timeline: Timeline,
    delay: DelayEstimate,
    headroom: LossHeadroom,
    queue: Queue,
    signal: Signal,
    /// The media time at which the signal's audio ends. It runs on through a gap.
    cursor: Ticks,
    /// Where the last packet to be played ends. Any packet from here on can still play.
    played_to: Option<Ticks>,
    /// Made up since then. Whether that was for a loss or a pause shows when audio resumes.
    gap: Ticks,
    /// The noise that the sender asked for, and the media time from which it applies.
    comfort: Option<(f32, Ticks)>,
    last_unheard: Option<Ticks>,
    excess_age: Ticks,
    cut_allowance: Ticks,
    totals: Totals,
}

#[derive(Default)]
struct Totals {
    target: Ticks,
    concealed: Ticks,
    recovered: Ticks,
    stretched: Ticks,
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
            headroom: LossHeadroom::default(),
            queue: Queue::default(),
            signal: Signal::new(opus_rate),
            cursor: 0,
            played_to: None,
            gap: 0,
            comfort: None,
            last_unheard: None,
            excess_age: 0,
            cut_allowance: 0,
            totals: Totals::default(),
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
                    self.comfort = Some((ComfortNoise::level(packet.payload), self.timeline.end()));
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
            self.signal.clear();
            while self.queue.front().is_some() {
                self.discard_front();
            }
            self.gap = 0;
            return None;
        }
        self.discard_unheard();
        let window = self.window(now)?;
        while self.signal.waiting() < FRAME_TICKS {
            if self.gap > 0 || self.signal.is_silent() {
                self.move_within_gap(&window);
            }
            if !self.decode_next(now) {
                self.fill_gap(now);
            }
        }
        if self.gap == 0 {
            self.adjust_depth(now, &window);
        }
        self.signal.take_frame(out)
    }

    pub fn stats(&self) -> JitterStats {
        let whole_ms = |ticks: Ticks| (ticks / ms(1)) as u64;
        JitterStats {
            depth_ms: ticks::to_ms(self.queue.audio() + self.signal.waiting()),
            target_ms: ticks::to_ms(self.totals.target),
            concealed_ms: whole_ms(self.totals.concealed),
            recovered_ms: whole_ms(self.totals.recovered),
            stretched_ms: whole_ms(self.totals.stretched),
            late_packets: self.totals.late_packets,
            duplicate_packets: self.totals.duplicate_packets,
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
            Placement::Duplicate => return self.totals.duplicate_packets += 1,
            Placement::Stale => return self.totals.late_packets += 1,
        };
        self.delay.observe(length, arrived - start);

        let redundancy = codec
            .redundant_samples(packet.payload, TICK_RATE)
            .unwrap_or(0) as Ticks;
        let slot = Slot::new(start, length, codec, join, redundancy);
        self.headroom.note_packet(slot.useful_lead(), arrived);
        let is_in_time = self.played_to.is_none_or(|played_to| start >= played_to);
        let is_queued = is_in_time && self.queue.insert(slot, packet.payload);
        if !is_queued && !self.was_unheard(start) {
            self.totals.late_packets += 1;
        }
        while self.queue.is_overfull() {
            self.discard_front();
            self.totals.late_packets += 1;
        }
    }

    fn discard_front(&mut self) {
        if let Some(slot) = self.queue.front() {
            self.queue.pop();
            (self.cursor, self.played_to) = (slot.end(), Some(slot.end()));
            self.signal.mark_break();
        }
    }

    /// Whether audio was spoken while nobody listened, however long the network then held it.
    fn was_unheard(&self, start: Ticks) -> bool {
        (self.last_unheard.zip(self.delay.floor()))
            .is_some_and(|(time, floor)| start + floor <= time)
    }

    fn discard_unheard(&mut self) {
        while self
            .queue
            .front()
            .is_some_and(|slot| self.was_unheard(slot.start))
        {
            self.discard_front();
        }
    }

    fn window(&mut self, now: Ticks) -> Option<RangeInclusive<Ticks>> {
        let headroom = self.headroom.at(now);
        self.totals.target = self.delay.jitter() + headroom;
        // Comfort noise can come before any audio.
        (self.delay.window(now, headroom)).or(self.comfort.map(|_| self.cursor..=self.cursor))
    }

    /// The media time of the next sample to play.
    fn position(&self) -> Ticks {
        self.cursor - self.signal.waiting()
    }

    /// A gap can be made longer or shorter for nothing. It also ends early for a late packet,
    /// as long as nothing after that packet has played: better a delay than a lost word.
    fn move_within_gap(&mut self, window: &RangeInclusive<Ticks>) {
        let position = self.position();
        let mut shift = self.delay.settle(position, window) - position;
        if !self.signal.is_silent() && !self.signal.was_quiet() {
            shift = shift.min(0);
        }
        let next_start = self.queue.front().map_or(Ticks::MAX, |slot| slot.start);
        self.cursor = (self.cursor + shift).min(next_start);
    }

    /// Plays the packet at the cursor, if it is here.
    fn decode_next(&mut self, now: Ticks) -> bool {
        let Some(slot) = self.queue.front().filter(|slot| slot.start <= self.cursor) else {
            return false;
        };
        self.end_gap(&slot, now);
        if !self.signal.decode(&slot, self.queue.front_payload()) {
            self.totals.concealed += slot.length;
        }
        self.queue.pop();
        (self.cursor, self.played_to) = (slot.end(), Some(slot.end()));
        self.comfort = self.comfort.filter(|&(_, from)| from > slot.start);
        true
    }

    fn end_gap(&mut self, slot: &Slot, now: Ticks) {
        let gap = std::mem::take(&mut self.gap);
        if slot.join == Join::Continues && self.noise_level().is_none() {
            self.totals.concealed += gap;
            if self
                .played_to
                .is_some_and(|played_to| played_to < slot.start)
            {
                self.headroom.note_loss(now);
            }
        }
    }

    fn noise_level(&self) -> Option<f32> {
        let played_to = self.played_to.unwrap_or(0);
        self.comfort
            .filter(|&(_, from)| from <= played_to)
            .map(|(level, _)| level)
    }

    /// Adds the next piece of a hole, stopping where a packet or its redundancy can take over.
    fn fill_gap(&mut self, now: Ticks) {
        let mut length = if self.signal.is_silent() {
            FRAME_TICKS - self.signal.waiting()
        } else {
            self.delay.grid().max(FRAME_TICKS / 2)
        };
        if let Some(slot) = self.queue.front() {
            let mut resume_at = slot.start;
            let redundancy_start = slot.start - slot.redundancy;
            let is_missing = self
                .played_to
                .is_some_and(|played_to| played_to <= redundancy_start);
            if is_missing && self.cursor <= redundancy_start && self.signal.can_recover(&slot) {
                resume_at = redundancy_start;
            }
            if resume_at == self.cursor {
                self.end_gap(&slot, now);
                self.signal.recover(&slot, self.queue.front_payload());
                (self.cursor, self.played_to) = (slot.start, Some(slot.start));
                self.totals.recovered += slot.redundancy;
                return;
            }
            length = length.min(resume_at - self.cursor);
        }
        self.signal
            .conceal(length, self.noise_level().unwrap_or(0.0));
        self.cursor += length;
        // The wait for a first packet conceals nothing.
        self.gap += if self.played_to.is_some() { length } else { 0 };
        // Decoding now, before the end of the hole plays, lets it be filled from both sides.
        if self.queue.front().is_some_and(|slot| slot.can_lead_in()) {
            self.decode_next(now);
        }
    }

    /// Moves toward the window: at once in a pause, by pitch periods in speech. Speech is never
    /// lengthened in advance; a late packet does that when it happens.
    fn adjust_depth(&mut self, now: Ticks, window: &RangeInclusive<Ticks>) {
        let excess = self.delay.settle(self.position(), window) - self.position();
        if excess <= 0 {
            (self.excess_age, self.cut_allowance) = (0, 0);
            if excess < 0 && self.signal.is_quiet() {
                self.totals.stretched += self.signal.lengthen(-excess);
            }
            return;
        }
        self.excess_age += FRAME_TICKS;
        let is_due = excess > SMALL_EXCESS || self.excess_age > PATIENCE;
        if is_due {
            self.cut_allowance =
                (self.cut_allowance + CUT_ALLOWANCE_PER_FRAME).min(FORCE_CUT_ALLOWANCE);
        }
        let most = excess.min(FRAME_TICKS);
        let may_cut_speech = self.cut_allowance >= most;
        if !may_cut_speech && !self.signal.was_quiet() {
            return;
        }
        while self.signal.waiting() < FRAME_TICKS + most && self.decode_next(now) {}
        if self.signal.is_quiet() {
            self.totals.stretched += self.signal.shorten(most, f32::MIN);
        } else if may_cut_speech {
            let is_forced = self.cut_allowance >= FORCE_CUT_ALLOWANCE;
            let removed = self
                .signal
                .shorten(most, if is_forced { f32::MIN } else { GOOD_LIKENESS });
            self.totals.stretched += removed;
            self.cut_allowance -= removed;
        }
    }
}
