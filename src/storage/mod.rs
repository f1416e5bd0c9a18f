//! Audio files: assets that calls play, and recordings that they leave.

pub mod assets;
pub(crate) mod decode;
pub mod recording;
mod seam;
mod wav;
