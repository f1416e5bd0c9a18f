//! Places packets on one unbroken media timeline, whatever their SSRCs and timestamps do.

use super::packet::Packet;
use super::ticks::{self, Ticks, ms};

/// A packet further back than either of these is a sender starting afresh, not a straggler.
const MAX_STRAGGLER_PACKETS: i16 = 512;
const MAX_STRAGGLER_AGE: Ticks = ms(10_000);

/// A sender that has given only used numbers for this many packets and this long has restarted.
const RESTART_PACKETS: u32 = 4;
const RESTART_AFTER: Ticks = ms(100);

/// How long the current SSRC must be silent before the one it replaced is taken back.
const RETIRED_SSRC_WAIT: Ticks = ms(60);

/// With no packet missing, a shorter hole is loss that a transcoding relay has renumbered.
const SHORTEST_UNMARKED_PAUSE: Ticks = ms(100);

/// How a packet joins the audio before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Join {
    /// Directly; any hole before it is loss.
    Continues,
    /// After a pause of the sender's choosing.
    AfterPause,
    /// Its timestamp jumped, so it may be from another source.
    Spliced,
    /// It starts a stream, and needs a fresh decoder.
    NewStream,
}

pub enum Placement {
    /// The furthest packet so far.
    Newest {
        start: Ticks,
        join: Join,
    },
    /// Overtaken by a later packet.
    Straggler {
        start: Ticks,
    },
    Duplicate,
    /// Of a stream or a timestamp base that has been left behind.
    Stale,
}

/// When a packet came, how long it lasts, and how far ahead its start could believably be.
pub struct Timing {
    pub arrived: Ticks,
    pub length: Ticks,
    pub clock_rate_hz: u32,
    pub furthest_start: Ticks,
}

#[derive(Default)]
pub struct Timeline {
    newest: Option<Newest>,
    retired_ssrc: Option<u32>,
    /// Bit `n` is set if the packet `n` before the newest has come.
    seen: u128,
    /// Packets without audio since the newest.
    others: i16,
    /// Packets since the newest that claimed to be older.
    older_run: u32,
}

#[derive(Clone, Copy)]
struct Newest {
    ssrc: u32,
    sequence: u16,
    timestamp: u32,
    clock_rate_hz: u32,
    start: Ticks,
    length: Ticks,
    arrived: Ticks,
}

impl Timeline {
    /// Where the furthest packet so far ends.
    pub fn end(&self) -> Ticks {
        self.newest.map_or(0, |newest| newest.start + newest.length)
    }

    /// Notes a packet without audio. Returns whether it comes after all the audio so far.
    pub fn skip(&mut self, packet: &Packet<'_>) -> bool {
        let Some(newest) = self.newest.filter(|newest| newest.ssrc == packet.ssrc) else {
            return true;
        };
        let is_ahead = packet.sequence.wrapping_sub(newest.sequence) as i16 > 0;
        self.others = self.others.saturating_add(is_ahead.into());
        is_ahead
    }

    pub fn place(&mut self, packet: &Packet<'_>, timing: &Timing) -> Placement {
        let Some(newest) = self.newest else {
            return self.restart(packet, timing);
        };
        let idle = timing.arrived - newest.arrived;
        if packet.ssrc != newest.ssrc {
            if self.retired_ssrc == Some(packet.ssrc) && idle < RETIRED_SSRC_WAIT {
                return Placement::Stale;
            }
            self.retired_ssrc = Some(newest.ssrc);
            return self.restart(packet, timing);
        }

        let steps = packet.sequence.wrapping_sub(newest.sequence) as i16;
        let advance = Ticks::from(packet.timestamp.wrapping_sub(newest.timestamp) as i32)
            * ticks::per_sample(newest.clock_rate_hz);
        let start = newest.start + advance;
        if steps > 0 || advance == newest.length {
            let (start, join) = self.join(&newest, packet, timing, start, steps);
            self.seen = self.seen.unbounded_shl(steps as u32);
            return self.advance_to(packet, timing, start, join);
        }

        self.older_run += 1;
        let has_restarted = self.older_run >= RESTART_PACKETS && idle > RESTART_AFTER;
        if steps <= -MAX_STRAGGLER_PACKETS || (has_restarted && self.is_used(steps, advance)) {
            return self.restart(packet, timing);
        }
        let bit = 1u128.unbounded_shl(steps.unsigned_abs().into());
        if self.seen & bit != 0 {
            return Placement::Duplicate;
        }
        self.seen |= bit;
        if (-MAX_STRAGGLER_AGE..0).contains(&advance) {
            Placement::Straggler { start }
        } else {
            Placement::Stale
        }
    }

    /// Whether an older packet cannot be one that is still awaited.
    fn is_used(&self, steps: i16, advance: Ticks) -> bool {
        let awaited = (!self.seen).unbounded_shr(steps.unsigned_abs().into()) & 1 == 1;
        !awaited || !(-ms(1000)..0).contains(&advance)
    }

    /// Believes a timestamp only as far as the time of arrival bears it out.
    fn join(
        &self,
        newest: &Newest,
        packet: &Packet<'_>,
        timing: &Timing,
        start: Ticks,
        steps: i16,
    ) -> (Ticks, Join) {
        let end = self.end();
        let hole = start - end;
        let missing = Ticks::from(steps.saturating_sub(self.others).max(1) - 1);
        let is_believable =
            hole <= missing.min(10) * newest.length || start <= timing.furthest_start;
        if hole == 0 {
            (start, Join::Continues)
        } else if hole > 0 && is_believable && timing.clock_rate_hz == newest.clock_rate_hz {
            let is_long = hole - missing * newest.length >= SHORTEST_UNMARKED_PAUSE;
            let paused = packet.marker || is_long || (missing == 0 && self.others > 0);
            (
                start,
                if paused {
                    Join::AfterPause
                } else {
                    Join::Continues
                },
            )
        } else if hole.abs() < newest.length.min(ms(20)) {
            // Asterisk rounds timestamps, and overlaps the short last packet of a file.
            (end, Join::Continues)
        } else {
            (end, Join::Spliced)
        }
    }

    fn restart(&mut self, packet: &Packet<'_>, timing: &Timing) -> Placement {
        self.seen = 0;
        self.advance_to(packet, timing, self.end(), Join::NewStream)
    }

    fn advance_to(
        &mut self,
        packet: &Packet<'_>,
        timing: &Timing,
        start: Ticks,
        join: Join,
    ) -> Placement {
        self.newest = Some(Newest {
            ssrc: packet.ssrc,
            sequence: packet.sequence,
            timestamp: packet.timestamp,
            clock_rate_hz: timing.clock_rate_hz,
            start,
            length: timing.length,
            arrived: timing.arrived,
        });
        self.seen |= 1;
        self.others = 0;
        self.older_run = 0;
        Placement::Newest { start, join }
    }
}
