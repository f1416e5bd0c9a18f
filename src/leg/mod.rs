//! The leg layer.
