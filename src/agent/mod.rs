//! AI agents: the queues between an agent and its call, and the WebSocket that feeds them.
//!
//! [`port`] and [`dialect`] have no sockets and no clock. [`connect`] dials an agent and runs its
//! socket on top of them.

mod dial;
pub mod dialect;
pub mod port;
mod read_buffer;
mod runtime;
mod socket;
mod spec;

pub use dial::{ConnectError, connect};
pub use runtime::start_threads;
pub use spec::{AgentSpec, Dialect};
