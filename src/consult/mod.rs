//! The consult layer.
