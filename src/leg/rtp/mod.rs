//! What is particular to a phone leg: its SDP, its SDES keys and its choice of peer.

mod negotiation;
mod peer;
mod sdes;

pub use negotiation::{Agreement, Negotiation};
pub use peer::Peer;
