//! Decides what to play next, and when to change depth.

use std::ops::RangeInclusive;

use super::delay::DelayEstimate;
use super::headroom::LossHeadroom;
use super::packet::JitterStats;
use super::queue::{Queue, Slot};
use super::signal::Signal;
use super::ticks::{self, FRAME_TICKS, Ticks, ms};
use super::timeline::Join;
use crate::audio::{Frame, Rate};

/// An excess below this waits a while for a pause, where removing it cannot be heard.
const SMALL_EXCESS: Ticks = ms(50);
const PATIENCE: Ticks = ms(1000);

/// Speech is sped up by at most a fifth, and only where the cut matches, until none has for long.
const CUT_ALLOWANCE_PER_FRAME: Ticks = FRAME_TICKS / 5;
const GOOD_LIKENESS: f32 = 0.8;
const FORCE_CUT_ALLOWANCE: Ticks = 2 * FRAME_TICKS;

pub struct Player {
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
}

impl Player {
    pub fn new(opus_rate: Rate) -> Self {
        Self {
            headroom: LossHeadroom::default(),
            queue: Queue::default(),
            signal: Signal::new(opus_rate),
            cursor: 0,
            played_to: None,
            gap: 0,
            comfort: None,
            excess_age: 0,
            cut_allowance: 0,
            totals: Totals::default(),
        }
    }

    /// Returns false if the packet's time has been taken by other audio.
    pub fn enqueue(&mut self, slot: Slot, payload: &[u8]) -> bool {
        self.headroom.note_packet(slot.useful_lead());
        let is_in_time = self.played_to.is_none_or(|end| slot.start >= end);
        is_in_time && self.queue.insert(slot, payload)
    }

    pub fn start_comfort_noise(&mut self, level: f32, from: Ticks) {
        self.comfort = Some((level, from));
    }

    pub fn next_start(&self) -> Option<Ticks> {
        self.queue.front().map(|slot| slot.start)
    }

    pub fn discard_next(&mut self) {
        if let Some(slot) = self.queue.front() {
            self.queue.pop();
            (self.cursor, self.played_to) = (slot.end(), Some(slot.end()));
            self.signal.mark_break();
        }
    }

    /// Drops the oldest packets of an overfull queue, and returns how many.
    pub fn discard_overflow(&mut self) -> u64 {
        let mut packets = 0;
        while self.queue.is_overfull() {
            self.discard_next();
            packets += 1;
        }
        packets
    }

    /// Drops everything that has not played yet.
    pub fn clear(&mut self) {
        self.signal.clear();
        while self.next_start().is_some() {
            self.discard_next();
        }
        self.gap = 0;
    }

    pub fn play(&mut self, now: Ticks, delay: &DelayEstimate, out: &mut Frame) -> Option<Rate> {
        let headroom = self.headroom.at(now);
        self.totals.target = delay.jitter() + headroom;
        // Comfort noise can come before any audio.
        let only_noise = self.comfort.map(|_| self.cursor..=self.cursor);
        let window = delay.window(now, headroom).or(only_noise)?;
        while self.signal.waiting() < FRAME_TICKS {
            if self.gap > 0 || self.signal.is_silent() {
                self.move_within_gap(self.excess(delay, &window));
            }
            if !self.decode_next(now) {
                self.fill_gap(now, delay.grid());
            }
        }
        if self.gap == 0 {
            self.adjust_depth(now, self.excess(delay, &window));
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
            ..JitterStats::default()
        }
    }

    /// How much later than it should the next sample plays. Negative if it plays too soon.
    fn excess(&self, delay: &DelayEstimate, window: &RangeInclusive<Ticks>) -> Ticks {
        let position = self.cursor - self.signal.waiting();
        delay.settle(position, window) - position
    }

    /// A gap can be made longer or shorter for nothing. It also ends early for a late packet,
    /// as long as nothing after that packet has played: better a delay than a lost word.
    fn move_within_gap(&mut self, excess: Ticks) {
        let can_shorten = self.signal.is_silent() || self.signal.was_quiet();
        let shift = if can_shorten { excess } else { excess.min(0) };
        self.cursor = (self.cursor + shift).min(self.next_start().unwrap_or(Ticks::MAX));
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
            if self.played_to.is_some_and(|end| end < slot.start) {
                self.headroom.note_loss(now, slot.redundancy > 0);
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
    fn fill_gap(&mut self, now: Ticks, grid: Ticks) {
        let mut length = if self.signal.is_silent() {
            FRAME_TICKS - self.signal.waiting()
        } else {
            grid.max(FRAME_TICKS / 2)
        };
        if let Some(slot) = self.queue.front() {
            let mut resume_at = slot.start;
            let redundancy_start = slot.start - slot.redundancy;
            let is_missing = self.played_to.is_some_and(|end| end <= redundancy_start);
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
    fn adjust_depth(&mut self, now: Ticks, excess: Ticks) {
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
