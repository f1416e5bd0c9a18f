//! Decides how far behind their arrival packets should play.
//!
//! A packet's *transit* is its arrival time less its media time. The floor of the transit is taken
//! from the last second alone, so clock drift and route changes never look like jitter. Jitter is
//! the spread of transit within half a second, remembered for longer.

use std::ops::RangeInclusive;

use super::ticks::{FRAME_TICKS, Ticks, ms};

const BLOCK: Ticks = ms(500);
const REMEMBERED_BLOCKS: usize = 16;

/// The worst blocks are ignored: a stall or two is no reason to keep a deep buffer.
const IGNORED_BLOCKS: usize = 2;

/// Beyond this, conversation suffers more from the delay than from the gaps.
const MAX_JITTER: Ticks = ms(400);

/// A busy sender's scheduler makes a packet a few milliseconds late now and then.
const MAX_HICCUP: Ticks = ms(8);

/// A change of transit this far beyond the jitter is a new path or clock, and the old floor is void.
const STEP: Ticks = ms(100);
const STEP_AFTER_PAUSE: Ticks = ms(2);

#[derive(Default)]
pub struct DelayEstimate {
    /// The transits of the block being filled and of the one before.
    current: Option<Span>,
    previous: Option<Span>,
    current_audio: Ticks,
    spreads: [Ticks; REMEMBERED_BLOCKS],
    blocks: usize,
    jitter: Ticks,
    /// Packets start at `grid_origin` plus multiples of `grid`, which divides a frame.
    grid: Ticks,
    grid_origin: Ticks,
    last_length: Ticks,
}

#[derive(Clone, Copy)]
struct Span {
    min: Ticks,
    max: Ticks,
}

impl Span {
    fn spread(self) -> Ticks {
        (self.max - self.min).min(MAX_JITTER)
    }

    fn with(self, other: Option<Span>) -> Span {
        other.map_or(self, |other| Span {
            min: self.min.min(other.min),
            max: self.max.max(other.max),
        })
    }
}

impl DelayEstimate {
    /// Takes the furthest packet so far, before [`Self::observe`] does.
    pub fn follow(&mut self, start: Ticks, length: Ticks, transit: Ticks, after_pause: bool) {
        // One odd packet, like the last of a file, is not a new packet length.
        if length == self.last_length || self.grid == 0 {
            self.grid = greatest_common_divisor(length, FRAME_TICKS);
        }
        self.last_length = length;
        self.grid_origin = start;

        let reach = self.jitter * 5 / 4 + if after_pause { STEP_AFTER_PAUSE } else { STEP };
        if self
            .floor()
            .is_some_and(|floor| (transit - floor).abs() > reach)
        {
            self.close_block();
            self.previous = None;
        }
    }

    pub fn observe(&mut self, length: Ticks, transit: Ticks) {
        let span = Span {
            min: transit,
            max: transit,
        };
        self.current = Some(span.with(self.current));
        self.current_audio += length;
    }

    /// Call between batches of packets, so that one burst falls in one block.
    pub fn update(&mut self) {
        if self.current_audio >= BLOCK {
            self.close_block();
        } else if self.blocks == 0 {
            self.jitter = self.current.map_or(0, Span::spread);
        }
    }

    fn close_block(&mut self) {
        let Some(current) = self.current else { return };
        self.spreads[self.blocks % REMEMBERED_BLOCKS] = current.spread();
        self.blocks += 1;
        let mut spreads = self.spreads;
        spreads.sort_unstable();
        self.jitter = spreads[REMEMBERED_BLOCKS - 1 - IGNORED_BLOCKS.min(self.blocks / 3)];
        (self.previous, self.current, self.current_audio) = (self.current, None, 0);
    }

    pub fn jitter(&self) -> Ticks {
        self.jitter
    }

    /// How much more uneven the packets have been in the last seconds than they are just now.
    /// Stalls are left out: only depth can absorb those.
    pub fn hiccup(&self) -> Ticks {
        let small = self
            .spreads
            .into_iter()
            .filter(|&spread| spread <= MAX_HICCUP);
        (small.max().unwrap_or(0) - self.previous.map_or(0, Span::spread)).max(0)
    }

    /// The transit of the quickest recent packet.
    pub fn floor(&self) -> Option<Ticks> {
        self.recent().map(|span| span.min)
    }

    /// The step in which depth is worth changing: any less leaves samples waiting for nothing.
    pub fn grid(&self) -> Ticks {
        self.grid.max(1)
    }

    /// The media times at which the frame for `now` may start. Earlier is needless delay; later,
    /// packets will miss their turn. The room between keeps the depth from hunting.
    pub fn window(&self, now: Ticks, headroom: Ticks) -> Option<RangeInclusive<Ticks>> {
        let recent = self.recent()?;
        let latest_start = |transit: Ticks| {
            self.align_down(now - transit - headroom) - (FRAME_TICKS - self.grid())
        };
        let enough = recent.min + self.jitter * 21 / 20;
        let plenty = recent.max.max(recent.min + self.jitter * 5 / 4);
        Some(latest_start(plenty)..=latest_start(enough))
    }

    /// The position nearest to `position` that is in `window` and leaves no samples waiting.
    pub fn settle(&self, position: Ticks, window: &RangeInclusive<Ticks>) -> Ticks {
        self.align_down(position + self.grid() - 1)
            .clamp(*window.start(), *window.end())
    }

    fn align_down(&self, position: Ticks) -> Ticks {
        position - (position - self.grid_origin).rem_euclid(self.grid())
    }

    fn recent(&self) -> Option<Span> {
        Some(self.current.or(self.previous)?.with(self.previous))
    }
}

fn greatest_common_divisor(a: Ticks, b: Ticks) -> Ticks {
    if b == 0 {
        a
    } else {
        greatest_common_divisor(b, a % b)
    }
}
