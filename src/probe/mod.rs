//! Listening in code: measurements, and peers that stand in for callers, phones and agents.

pub mod signal;
