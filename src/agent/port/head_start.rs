//! Decides when speech that follows a silence begins to play.
//!
//! An agent that sends in real time is always about to run dry, so its first words wait a little.
//! An agent that bursts is already ahead and does not wait.

/// More than any paced agent sends at once (Pipecat's chunks reach 137 ms).
const BURST_FRAMES: usize = 10;
/// 40 ms. Pipecat needs about 35.
const MIN_WAIT_FRAMES: u32 = 2;
const MAX_WAIT_FRAMES: u32 = 8;
/// Speech that resumes this soon was late, not finished.
const LATE_WITHIN_FRAMES: u32 = 10;

pub(super) struct HeadStart {
    wait_frames: u32,
    state: State,
}

enum State {
    Dry { frames: u32 },
    Filling { frames: u32 },
    Playing,
}

impl HeadStart {
    const IDLE: State = State::Dry {
        frames: LATE_WITHIN_FRAMES,
    };

    pub fn new() -> Self {
        Self {
            wait_frames: MIN_WAIT_FRAMES,
            state: Self::IDLE,
        }
    }

    /// The queue was emptied on purpose, which says nothing about the agent's pacing.
    pub fn restart(&mut self) {
        self.state = Self::IDLE;
    }

    /// Called once a frame with the samples at hand; true if they may play.
    pub fn admits(&mut self, available: usize, frame_samples: usize) -> bool {
        let waited = match self.state {
            State::Playing => {
                if available < frame_samples {
                    self.state = State::Dry { frames: 0 };
                }
                return true;
            }
            State::Dry { frames } if available == 0 => {
                self.state = State::Dry {
                    frames: frames.saturating_add(1),
                };
                return false;
            }
            State::Dry { frames } => {
                let was_late = frames < LATE_WITHIN_FRAMES;
                let wait = if was_late {
                    self.wait_frames + 2
                } else {
                    self.wait_frames - 1
                };
                self.wait_frames = wait.clamp(MIN_WAIT_FRAMES, MAX_WAIT_FRAMES);
                0
            }
            State::Filling { frames } => frames,
        };
        let ready = waited >= self.wait_frames || available >= BURST_FRAMES * frame_samples;
        self.state = if ready {
            State::Playing
        } else {
            State::Filling { frames: waited + 1 }
        };
        ready
    }
}
