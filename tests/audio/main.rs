//! Resampling, codecs and playout, judged by listening in virtual time.

mod buffer;
mod closed_port;
mod codecs;
mod drift;
mod engine;
mod listen;
mod networks;
mod pcap;
mod resampling;
mod rtp_in;
mod rtp_out;
mod sender;
#[path = "../support/mod.rs"]
mod support;
mod traces;
