//! Who hears whom, and the arithmetic that makes it so. No sockets, no clock.

mod ear;
mod hold;
mod matrix;
mod mix;
mod party;

pub use ear::Ear;
pub use hold::{CadencedTone, ClipLoop, HoldSource, HoldTone};
pub use matrix::{ConsultMatrix, GainError, GainOverrides, GainTable, MAX_GAIN, Phase};
pub use mix::{RateFan, SourceFrames};
pub use party::{Party, Side, Source};
