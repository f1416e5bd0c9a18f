//! Resampling, codecs and playout, judged by listening in virtual time.

mod buffer;
mod codecs;
mod drift;
mod engine;
mod listen;
mod pcap;
mod resampling;
mod rtp_in;
mod rtp_out;
mod sender;
mod traces;
