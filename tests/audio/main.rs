//! Resampling, codecs and playout, judged by listening in virtual time.

mod buffer;
mod codecs;
mod listen;
mod pcap;
mod resampling;
mod rtp_in;
mod sender;
mod traces;
