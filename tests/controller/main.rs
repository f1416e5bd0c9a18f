//! The reference controller and the real engine, against baresip, SIPp and a scripted trunk.

#[path = "../support/mod.rs"]
mod support;

mod failures;
mod flow;
mod peers;
mod refusals;
mod rig;
mod signalling;
mod softphones;
mod teardown;
