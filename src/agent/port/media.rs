//! The media thread's end. Nothing here blocks, and nothing allocates per frame.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Release;

use rtrb::{Consumer, Producer};

use super::hearing::HeardWriter;
use super::player::Player;
use super::{Notice, Playback, Presence, Request};
use crate::audio::Rate;

/// An agent, as its call sees it. Dropping it stops the agent.
pub struct AgentPort {
    presence: Arc<Presence>,
    player: Player,
    heard: HeardWriter,
    notices: Producer<Notice>,
    keys: Consumer<String>,
    reported_left: bool,
}

impl AgentPort {
    pub(super) fn new(
        presence: Arc<Presence>,
        player: Player,
        heard: HeardWriter,
        notices: Producer<Notice>,
        keys: Consumer<String>,
    ) -> Self {
        Self {
            presence,
            player,
            heard,
            notices,
            keys,
            reported_left: false,
        }
    }

    /// The rate at which the agent hears.
    pub fn input_rate(&self) -> Rate {
        self.heard.rate
    }

    /// The rate at which the agent speaks.
    pub fn output_rate(&self) -> Rate {
        self.player.rate
    }

    pub fn queued_ms(&self) -> u64 {
        self.player.queued_samples() / self.output_rate().samples_per_ms() as u64
    }

    /// Call once every frame, with one frame at the output rate. False means silence, and leaves
    /// `out` as it was.
    pub fn pull_speech(&mut self, playback: Playback, out: &mut [f32]) -> bool {
        let frame_samples = self.output_rate().frame_samples();
        self.player.pull(playback, &mut out[..frame_samples])
    }

    /// Call once every frame, with one frame at the input rate or `None` for silence.
    pub fn push_heard(&mut self, frame: Option<&[f32]>) {
        self.presence.started.store(true, Release);
        self.heard.push(frame);
    }

    /// Drops all the speech received so far, because the agent has gained a human listener.
    pub fn flush_speech(&mut self) {
        self.player.flush();
    }

    /// False if the agent is too far behind to take it.
    pub fn notify(&mut self, notice: Notice) -> bool {
        self.presence.started.store(true, Release);
        self.notices.push(notice).is_ok()
    }

    /// `Hangup` comes once the speech before it has played, even after `Left`, which comes at once.
    pub fn poll_request(&mut self) -> Option<Request> {
        // Read first, so that all that the agent asked before leaving is seen below.
        let left = self.presence.left.get();
        if let Ok(digits) = self.keys.pop() {
            return Some(Request::Dtmf(digits));
        }
        if self.player.take_due_hangup() {
            return Some(Request::Hangup);
        }
        let reason = left.filter(|_| !self.reported_left)?.clone();
        self.reported_left = true;
        Some(Request::Left { reason })
    }

    /// The agent has left, and has no speech or request outstanding.
    pub fn is_spent(&self) -> bool {
        self.reported_left && self.player.is_drained() && !self.player.has_hangup_pending()
    }

    /// Lets the socket task send this frame and refill the speech ring. Call once every frame.
    pub fn wake(&self) {
        self.presence.line_task.wake();
    }

    /// Tells the agent why it is no longer needed, and closes its socket.
    pub fn stop(self, reason: &'static str) {
        self.presence.stopped.get_or_init(|| reason);
    }
}

impl Drop for AgentPort {
    fn drop(&mut self) {
        self.presence.stopped.get_or_init(|| "detached");
        self.wake();
    }
}

impl fmt::Debug for AgentPort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AgentPort")
            .field("queued_ms", &self.queued_ms())
            .finish_non_exhaustive()
    }
}
