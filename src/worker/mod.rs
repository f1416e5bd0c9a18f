//! The media threads and their sockets: the only real-time I/O.

mod directory;
mod pool;
mod priority;
mod rtp_ports;
mod shared_port;
mod stats;
mod thread;
mod udp;

pub use directory::Reservation;
pub use pool::{WorkerError, Workers};
pub use rtp_ports::{PortRange, RtpPorts};
pub use shared_port::SharedPort;
pub use stats::{LATENESS_BOUNDS, WorkerStats};
pub use udp::MediaSocket;
