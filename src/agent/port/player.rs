//! The agent's speech queue, from the media thread's side.

use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use rtrb::Consumer;

use super::head_start::HeadStart;
use super::speech::{Cursor, NO_HANGUP};
use super::{Playback, WireSample};
use crate::audio::{Rate, ramp, to_f32};

/// Long enough not to click, too short to carry a syllable.
const FADE_MS: usize = 5;

pub(super) struct Player {
    pub rate: Rate,
    cursor: Arc<Cursor>,
    ring: Consumer<WireSample>,
    head_start: HeadStart,
    /// The position of the ring's first sample.
    position: u64,
    /// Speech before this left in an earlier frame, so ending the call now cuts none of it.
    sent_until: u64,
    /// The last sample of the previous frame, if speech was heard up to its end.
    last_sample: Option<f32>,
    /// What the next skip passes over was flushed, and may not even be faded out.
    flushed: bool,
    /// A flush can fall mid-word, so the speech that follows it is faded in.
    fades_in: bool,
    waiting: bool,
}

impl Player {
    pub fn new(rate: Rate, cursor: Arc<Cursor>, ring: Consumer<WireSample>) -> Self {
        Self {
            rate,
            cursor,
            ring,
            head_start: HeadStart::new(),
            position: 0,
            sent_until: 0,
            last_sample: None,
            flushed: false,
            fades_in: false,
            waiting: false,
        }
    }

    pub fn queued_samples(&self) -> u64 {
        if self.awaits_flush() {
            return 0;
        }
        self.cursor
            .end
            .load(Acquire)
            .saturating_sub(self.cursor.claimed.load(Acquire))
    }

    pub fn is_drained(&self) -> bool {
        self.sent_until >= self.cursor.end.load(Acquire)
    }

    pub fn has_hangup_pending(&self) -> bool {
        self.cursor.hangup_at.load(Acquire) != NO_HANGUP
    }

    /// True once, when the speech before a hang-up is over or could not play anyway.
    pub fn take_due_hangup(&mut self) -> bool {
        let at = self.cursor.hangup_at.load(Acquire);
        let due = at != NO_HANGUP && (self.waiting || at <= self.sent_until);
        if due {
            self.cursor.hangup_at.store(NO_HANGUP, Release);
        }
        due
    }

    pub fn flush(&mut self) {
        (self.flushed, self.fades_in) = (true, true);
        self.cursor.flushes_asked.fetch_add(1, Release);
    }

    fn awaits_flush(&self) -> bool {
        self.cursor.flushes_asked.load(Relaxed) != self.cursor.flushes_done.load(Acquire)
    }

    pub fn pull(&mut self, playback: Playback, out: &mut [f32]) -> bool {
        self.waiting = playback == Playback::Waiting;
        self.cursor
            .muted
            .store(playback == Playback::Muted, Relaxed);
        let fade_from = self
            .last_sample
            .take()
            .filter(|_| playback == Playback::Heard);

        if self.awaits_flush() {
            if self.ring.is_abandoned() {
                self.cursor
                    .claimed
                    .store(self.cursor.end.load(Acquire), Release);
                self.skip_dropped();
            }
            return self.fade_out(fade_from, 0, out);
        }
        let was_flushed = std::mem::take(&mut self.flushed);
        let dropped = (self.cursor.claimed.load(Acquire) - self.position) as usize;
        if dropped > 0 {
            let faded = self.fade_out(fade_from, if was_flushed { 0 } else { dropped }, out);
            self.skip_dropped();
            if faded {
                return true;
            }
        }
        self.sent_until = self.position;
        self.play(playback, fade_from, out)
    }

    fn play(&mut self, playback: Playback, fade_from: Option<f32>, out: &mut [f32]) -> bool {
        let available = self.ring.slots();
        let frame_samples = self.rate.frame_samples();
        if playback == Playback::Waiting || !self.head_start.admits(available, frame_samples) {
            return false;
        }
        let count = available.min(frame_samples);
        if count == 0 {
            return false;
        }
        let until = self.position + count as u64;
        let heard = playback == Playback::Heard;
        if heard {
            self.cursor.heard_until.store(until, Relaxed);
        }
        if self
            .cursor
            .claimed
            .compare_exchange(self.position, until, AcqRel, Acquire)
            .is_err()
        {
            // A clear got there first. The next frame skips what it dropped.
            return self.fade_out(fade_from, count, out);
        }
        if heard {
            self.peek(&mut out[..count]);
            out[count..].fill(0.0);
            if std::mem::take(&mut self.fades_in) {
                self.fade_in(out);
            }
            self.last_sample = (count == frame_samples).then(|| out[count - 1]);
        }
        self.consume(count);
        heard
    }

    fn fade_in(&self, out: &mut [f32]) {
        let length = FADE_MS * self.rate.samples_per_ms();
        for (index, sample) in out[..length].iter_mut().enumerate() {
            *sample *= ramp::ease(index as f32 / length as f32);
        }
    }

    /// Ends cut speech without a click, over at most `usable` of the ring's next samples.
    fn fade_out(&mut self, from: Option<f32>, usable: usize, out: &mut [f32]) -> bool {
        let Some(from) = from else { return false };
        let (fade, rest) = out.split_at_mut(FADE_MS * self.rate.samples_per_ms());
        let length = fade.len();
        let (speech, held) = fade.split_at_mut(usable.min(length));
        self.peek(speech);
        held.fill(speech.last().copied().unwrap_or(from));
        for (index, sample) in fade.iter_mut().enumerate() {
            *sample *= ramp::ease(1.0 - (index + 1) as f32 / length as f32);
        }
        rest.fill(0.0);
        true
    }

    fn skip_dropped(&mut self) {
        self.consume((self.cursor.claimed.load(Acquire) - self.position) as usize);
        self.sent_until = self.position;
        self.head_start.restart();
    }

    fn peek(&mut self, out: &mut [f32]) {
        let chunk = self
            .ring
            .read_chunk(out.len())
            .expect("claimed samples are in the ring");
        let (first, second) = chunk.as_slices();
        let (out_first, out_second) = out.split_at_mut(first.len());
        for (out, wire) in [(out_first, first), (out_second, second)] {
            for (sample, &bytes) in out.iter_mut().zip(wire) {
                *sample = to_f32(i16::from_le_bytes(bytes));
            }
        }
    }

    fn consume(&mut self, count: usize) {
        self.ring
            .read_chunk(count)
            .expect("claimed samples are in the ring")
            .commit_all();
        self.position += count as u64;
    }
}
