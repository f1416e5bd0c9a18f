//! Signal basics. Audio is mono `f32` in -1..1, handled in 20 ms frames.

mod frame;
mod level;
mod limiter;
pub mod ramp;
mod resample;

pub use frame::{FRAME, Frame, MAX_FRAME_SAMPLES, Rate, to_f32, to_i16};
pub use level::{LevelMeter, dot, mean_square};
pub use limiter::Limiter;
pub use resample::*;
