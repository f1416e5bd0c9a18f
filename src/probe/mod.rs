//! The probe layer.
