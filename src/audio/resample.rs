//! Filtered rate conversion.
