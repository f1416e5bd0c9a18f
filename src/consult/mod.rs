//! Who hears whom, and the arithmetic that makes it so. No sockets, no clock.

mod hold;
mod matrix;
mod mix;
mod party;

pub use hold::{CadencedTone, ClipLoop, HoldSource, HoldTone};
pub use matrix::{ConsultMatrix, GainError, GainOverrides, GainTable, MAX_GAIN, Phase};
pub use mix::{Ear, RateFan, SourceFrames};
pub use party::{Party, Side, Source};
