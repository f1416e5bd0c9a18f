//! The real engine, in virtual time.

mod browser;
mod dtmf;
mod endings;
mod four_party;
mod linking;
mod liveness;
mod pacing;
mod phases;
mod phone;
mod rtcp;
mod sdp;
mod sources;
mod srtp;
mod watch;
