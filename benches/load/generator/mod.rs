//! The load: hundreds of callers, phones and agents on one thread, saying pre-encoded speech.

mod crowd;
mod format;
mod link;
mod speech;

pub use crowd::{Crowd, Line, Tape};
pub use format::{ANALYSIS_RATE, Format};
pub use link::{AgentDoor, Habit, Link, UdpEnd};
pub use speech::{CLIP_FRAMES, CYCLE, Part};
