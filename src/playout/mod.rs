//! Turns packets that arrive unevenly into one frame every 20 ms.
//!
//! `timeline` places each packet in media time, `delay` and `headroom` say how far behind arrival
//! to play, and `player` decides what to play next. `signal` holds the samples and carries the
//! decisions out, with `conceal` and `stretch`.

mod buffer;
mod conceal;
mod delay;
mod headroom;
mod packet;
mod player;
mod queue;
mod signal;
mod stretch;
mod ticks;
mod timeline;

pub use buffer::JitterBuffer;
pub use conceal::Extrapolation;
pub use packet::{Content, JitterStats, Packet};
