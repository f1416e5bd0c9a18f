//! A sidecar media server for warm transfers.

pub mod agent;
pub mod audio;
mod bearer;
pub mod client;
pub mod codec;
pub mod consult;
pub mod controller;
pub mod demo;
pub mod engine;
pub mod leg;
pub mod playout;
pub mod probe;
pub mod server;
pub mod sim;
pub mod storage;
pub mod tls;
pub mod worker;
