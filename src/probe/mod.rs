//! Listening in code: measurements, and peers that stand in for callers, phones and agents.
//!
//! Every peer has a [`Headset`], through which it is told what to say and asked what it heard.
//! A peer stops when it is dropped.

mod agent;
mod headset;
mod phone;
pub mod signal;
mod stream;
pub mod webrtc;

pub use agent::ScriptedAgent;
pub use headset::{Headset, TONE_AMPLITUDE, Voice};
pub use phone::Phone;
pub use stream::Packetizer;

/// A background task that ends when its owner is dropped.
#[derive(Debug)]
pub struct Task(tokio::task::AbortHandle);

impl Task {
    pub fn spawn(work: impl Future<Output: Send> + Send + 'static) -> Self {
        Self(tokio::spawn(work).abort_handle())
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}
