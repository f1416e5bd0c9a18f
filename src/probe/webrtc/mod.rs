//! A WebRTC caller on `rtc`'s full peer connection, with no STUN servers and no mDNS.
//!
//! [`Peer`] is handed datagrams and the time, so it also runs in virtual time and by the hundred.
//! [`Caller`] drives one from a socket.

mod caller;
mod peer;

pub use caller::Caller;
pub use peer::Peer;
