//! The agent's end: what it says and asks goes in, and what it must be sent comes out.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Acquire;
use std::task::Waker;

use rtrb::{Consumer, Producer};

use super::hearing::HeardReader;
use super::speech::SpeechQueue;
use super::{MAX_DTMF_DIGITS, MAX_MARK_NAME_BYTES, MAX_MARKS, MAX_QUEUED_SECONDS};
use super::{Notice, Presence, ToAgent};
use crate::audio::Rate;
use crate::leg::dtmf::Stroke;

/// An agent that takes no audio for 30 s is gone, though TCP may not say so for many minutes.
const STALLED_FRAMES: u32 = 30 * 50;
/// Room for every mark and some reports. An agent that reads none of them loses further reports.
const MAX_REPLIES: usize = MAX_MARKS + 1000;
/// The reply queue shrinks back to this after a flood of marks.
const USUAL_REPLIES: usize = 16;

/// A call, as its agent sees it. Call [`Self::poll`] or [`Self::advance`] after every frame, also
/// after [`Self::leave`]: that is what keeps long speech flowing.
pub struct AgentLine {
    presence: Arc<Presence>,
    speech: SpeechQueue,
    heard: HeardReader,
    notices: Consumer<Notice>,
    keys: Producer<String>,
    replies: VecDeque<ToAgent>,
    stage: Stage,
    overflowing: bool,
    clears: u64,
}

#[derive(PartialEq)]
enum Stage {
    Unused,
    Started,
    Stopped,
}

impl AgentLine {
    pub(super) fn new(
        presence: Arc<Presence>,
        speech: SpeechQueue,
        heard: HeardReader,
        notices: Consumer<Notice>,
        keys: Producer<String>,
    ) -> Self {
        let (replies, stage) = (VecDeque::new(), Stage::Unused);
        Self {
            presence,
            speech,
            heard,
            notices,
            keys,
            replies,
            stage,
            overflowing: false,
            clears: 0,
        }
    }

    pub fn input_rate(&self) -> Rate {
        self.heard.rate
    }

    pub fn output_rate(&self) -> Rate {
        self.speech.rate
    }

    pub fn queued_ms(&self) -> u64 {
        (self.speech.queued_samples() / self.output_rate().samples_per_ms()) as u64
    }

    /// How often the queue has been cleared, by the agent or by the engine.
    pub fn clears(&self) -> u64 {
        self.clears
    }

    /// Queues little-endian PCM16 at the output rate, of any length.
    pub fn speak(&mut self, pcm: &[u8]) {
        self.advance();
        let overflowing = !self.speech.append(pcm);
        if overflowing && !self.overflowing {
            self.refuse(format!(
                "speech was dropped: the queue holds {MAX_QUEUED_SECONDS} s"
            ));
        }
        self.overflowing = overflowing;
    }

    /// Asks for `name` back when the speech queued so far is done.
    pub fn mark(&mut self, name: String) {
        self.advance();
        if name.len() > MAX_MARK_NAME_BYTES {
            self.refuse(format!(
                "a mark's name may have at most {MAX_MARK_NAME_BYTES} bytes"
            ));
        } else if self.speech.waiting_marks() + self.replies.len() >= MAX_MARKS {
            self.refuse(format!("at most {MAX_MARKS} marks may wait"));
        } else {
            self.speech.mark(name, &mut self.replies);
        }
    }

    /// Drops the speech that has not been played.
    pub fn clear(&mut self) {
        self.advance();
        let report = self.speech.clear(&mut self.replies);
        self.report_clear(report);
    }

    pub fn dtmf(&mut self, digits: &str) {
        if !(1..=MAX_DTMF_DIGITS).contains(&digits.len()) || Stroke::parse_all(digits).is_err() {
            self.refuse(format!(
                "digits must be 1 to {MAX_DTMF_DIGITS} of 0-9, *, #, A-D and `,` for a pause"
            ));
        } else if self.keys.push(digits.to_owned()).is_err() {
            self.refuse("too many dtmf actions at once; put the digits in one".into());
        }
    }

    /// Hangs up once the speech queued so far has played.
    pub fn hangup(&mut self) {
        self.advance();
        self.speech.hang_up_after_speech();
    }

    /// The agent is gone. The first reason counts.
    pub fn leave(&mut self, reason: &str) {
        self.presence.left.get_or_init(|| reason.to_owned());
    }

    /// Tells the agent why a message of its own had no effect.
    pub fn refuse(&mut self, why: String) {
        self.reply(ToAgent::Error(why));
    }

    /// Catches up with the call without taking anything to send.
    pub fn advance(&mut self) {
        if let Some(report) = self.speech.advance(&mut self.replies) {
            self.report_clear(report);
        }
    }

    /// The next thing to send to the agent. There is nothing until the call first uses its port.
    pub fn poll(&mut self) -> Option<ToAgent> {
        // Read first, so that all that the port queued before stopping goes out before `Stop`.
        let stopped = self.presence.stopped.get().copied();
        self.advance();
        match self.stage {
            Stage::Unused if self.presence.started.load(Acquire) => {
                self.stage = Stage::Started;
                Some(ToAgent::Start)
            }
            Stage::Unused | Stage::Stopped => None,
            Stage::Started => self.next_queued().or_else(|| {
                let reason = stopped?;
                self.stage = Stage::Stopped;
                Some(ToAgent::Stop { reason })
            }),
        }
    }

    /// The call has let go of its port. [`Self::poll`] still gives what was queued before that.
    pub fn is_stopped(&self) -> bool {
        self.presence.stopped.get().is_some()
    }

    /// The agent has taken no audio for so long that it must be gone.
    pub fn is_stalled(&self) -> bool {
        self.heard.missed_in_a_row() >= STALLED_FRAMES
    }

    /// Has the port's next `wake`, or its end, wake this task.
    pub fn register(&self, waker: &Waker) {
        self.presence.line_task.register(waker);
    }

    fn next_queued(&mut self) -> Option<ToAgent> {
        if let Some(reply) = self.replies.pop_front() {
            return Some(reply);
        }
        self.replies.shrink_to(USUAL_REPLIES);
        let notice = self.notices.pop().ok().map(ToAgent::Notice);
        notice.or_else(|| self.heard.pop().map(ToAgent::Audio))
    }

    fn report_clear(&mut self, report: ToAgent) {
        self.clears += 1;
        self.reply(report);
    }

    fn reply(&mut self, reply: ToAgent) {
        if self.replies.len() < MAX_REPLIES {
            self.replies.push_back(reply);
        }
    }
}

impl Drop for AgentLine {
    fn drop(&mut self) {
        self.leave("closed");
    }
}
