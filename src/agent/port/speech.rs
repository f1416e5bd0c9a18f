//! The agent's speech queue, from the socket's side: the backlog, marks and clearing.
//!
//! A position counts the samples that have entered the ring, or will. The player claims samples by
//! advancing [`Cursor::claimed`] before it plays them, and a clear takes all the rest by moving the
//! same number to the end. So each sample is either played or dropped, and a clear knows at once which.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};

use rtrb::{Producer, RingBuffer};

use super::backlog::Backlog;
use super::player::Player;
use super::{MAX_QUEUED_SECONDS, MarkStatus, RING_FRAMES, ToAgent, WireSample};
use crate::audio::Rate;

pub(super) const NO_HANGUP: u64 = u64::MAX;

/// The positions that both sides share.
#[derive(Default)]
pub(super) struct Cursor {
    /// Everything before this has been played, drained or dropped.
    pub claimed: AtomicU64,
    /// The end of the queue, backlog included.
    pub end: AtomicU64,
    /// The end of the last speech that somebody heard.
    pub heard_until: AtomicU64,
    pub muted: AtomicBool,
    pub hangup_at: AtomicU64,
    /// While these differ the player plays nothing, and the queue owes it a clear.
    pub flushes_asked: AtomicU64,
    pub flushes_done: AtomicU64,
}

pub(super) struct SpeechQueue {
    pub rate: Rate,
    cursor: Arc<Cursor>,
    ring: Producer<WireSample>,
    backlog: Backlog,
    end: u64,
    /// The first half of a sample that was split between messages.
    spare_byte: Option<u8>,
    marks: VecDeque<(u64, String)>,
    received_samples: u64,
    /// Samples that have a position but were never played.
    skipped_samples: u64,
    reported_dropped_ms: u64,
}

pub(super) fn channel(rate: Rate) -> (SpeechQueue, Player) {
    let cursor = Arc::new(Cursor {
        hangup_at: NO_HANGUP.into(),
        ..Cursor::default()
    });
    let (ring, ring_out) = RingBuffer::new(RING_FRAMES * rate.frame_samples());
    let player = Player::new(rate, cursor.clone(), ring_out);
    let queue = SpeechQueue {
        rate,
        cursor,
        ring,
        backlog: Backlog::default(),
        end: 0,
        spare_byte: None,
        marks: VecDeque::new(),
        received_samples: 0,
        skipped_samples: 0,
        reported_dropped_ms: 0,
    };
    (queue, player)
}

impl SpeechQueue {
    pub fn queued_samples(&self) -> usize {
        (self.end - self.cursor.claimed.load(Acquire)) as usize
    }

    pub fn waiting_marks(&self) -> usize {
        self.marks.len()
    }

    /// Queues PCM16 that may start or end mid-sample. False if some of it did not fit.
    pub fn append(&mut self, mut pcm: &[u8]) -> bool {
        let mut all_fit = true;
        if let (Some(low), [high, rest @ ..]) = (self.spare_byte, pcm) {
            all_fit &= self.append_samples(&[[low, *high]]);
            self.spare_byte = None;
            pcm = rest;
        }
        let (samples, spare) = pcm.as_chunks();
        self.spare_byte = self.spare_byte.or(spare.first().copied());
        all_fit & self.append_samples(samples)
    }

    fn append_samples(&mut self, samples: &[WireSample]) -> bool {
        let room = MAX_QUEUED_SECONDS * self.rate.hz() as usize - self.queued_samples();
        let kept = &samples[..samples.len().min(room)];
        self.received_samples += samples.len() as u64;
        self.end += kept.len() as u64;
        self.cursor.end.store(self.end, Release);
        let later = if self.backlog.len() == 0 {
            self.ring.push_partial_slice(kept).1
        } else {
            kept
        };
        self.backlog.append(later);
        kept.len() == samples.len()
    }

    /// Call [`Self::advance`] first, so that marks come back in order.
    pub fn mark(&mut self, name: String, replies: &mut VecDeque<ToAgent>) {
        if self.queued_samples() > 0 || !self.marks.is_empty() {
            self.marks.push_back((self.end, name));
            return;
        }
        let muted = self.cursor.muted.load(Relaxed);
        let status = if muted {
            MarkStatus::Unheard
        } else {
            MarkStatus::Played
        };
        replies.push_back(ToAgent::Mark { name, status });
    }

    pub fn hang_up_after_speech(&mut self) {
        self.cursor.hangup_at.fetch_min(self.end, Release);
    }

    /// Catches up with the player: obeys a flush, refills the ring and returns finished marks.
    /// Gives the `Cleared` report of a flush.
    pub fn advance(&mut self, replies: &mut VecDeque<ToAgent>) -> Option<ToAgent> {
        let asked = self.cursor.flushes_asked.load(Acquire);
        if asked != self.cursor.flushes_done.load(Relaxed) {
            // The stream goes on after a flush, so half a sample still needs its other half.
            let spare_byte = self.spare_byte;
            let cleared = self.clear(replies);
            self.spare_byte = spare_byte;
            self.cursor.flushes_done.store(asked, Release);
            return Some(cleared);
        }
        self.backlog.pour_into(&mut self.ring);
        self.return_marks_until(self.cursor.claimed.load(Acquire), replies);
        None
    }

    /// Drops all that has not been played, and gives the `Cleared` report.
    pub fn clear(&mut self, replies: &mut VecDeque<ToAgent>) -> ToAgent {
        self.drop_backlog();
        self.spare_byte = None;
        let played_until = self.cursor.claimed.swap(self.end, AcqRel);
        self.return_marks_until(played_until, replies);
        let status = MarkStatus::Cleared;
        let marks = std::mem::take(&mut self.marks);
        replies.extend(
            marks
                .into_iter()
                .map(|(_, name)| ToAgent::Mark { name, status }),
        );

        let to_ms = |samples| samples / self.rate.samples_per_ms() as u64;
        let played_ms = to_ms(played_until - self.skipped_samples);
        // Taken from the totals, so that rounding never adds up over many clears.
        let dropped_ms =
            (to_ms(self.received_samples) - played_ms).saturating_sub(self.reported_dropped_ms);
        self.skipped_samples += self.end - played_until;
        self.reported_dropped_ms += dropped_ms;
        ToAgent::Cleared {
            played_ms,
            dropped_ms,
        }
    }

    fn drop_backlog(&mut self) {
        self.end -= std::mem::take(&mut self.backlog).len() as u64;
        self.cursor.end.store(self.end, Release);
        let bring_forward = |at: u64| (at != NO_HANGUP).then_some(at.min(self.end));
        let _none_pending = self
            .cursor
            .hangup_at
            .fetch_update(Release, Relaxed, bring_forward);
    }

    fn return_marks_until(&mut self, position: u64, replies: &mut VecDeque<ToAgent>) {
        while let Some((at, name)) = self.marks.pop_front_if(|(at, _)| *at <= position) {
            let heard = at <= self.cursor.heard_until.load(Relaxed);
            let status = if heard {
                MarkStatus::Played
            } else {
                MarkStatus::Unheard
            };
            replies.push_back(ToAgent::Mark { name, status });
        }
    }
}

impl Drop for SpeechQueue {
    /// Nothing will refill the ring now, so the player must not wait for the backlog.
    fn drop(&mut self) {
        self.drop_backlog();
    }
}
