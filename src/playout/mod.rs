//! The playout layer.
