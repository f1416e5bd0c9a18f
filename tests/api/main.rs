//! The built server, through its HTTP API and real sockets.

mod callbacks;
mod calls;
mod capacity;
mod events;
mod operations;
mod refusals;
mod rig;
mod stopping;
#[path = "../support/mod.rs"]
mod support;
