//! A session's datagrams, as queues in virtual time.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crate::leg::{Arrival, Port, Wire};

#[derive(Clone, Default)]
pub struct Clock(Arc<AtomicU64>);

impl Clock {
    pub fn elapsed(&self) -> Duration {
        Duration::from_nanos(self.0.load(Relaxed))
    }

    pub fn set(&self, elapsed: Duration) {
        self.0.store(elapsed.as_nanos() as u64, Relaxed);
    }
}

/// A datagram from the engine.
#[derive(Clone, Debug)]
pub struct Sent {
    pub at: Duration,
    pub port: Port,
    pub to: SocketAddr,
    pub datagram: Vec<u8>,
}

/// Arrival time, then a serial number that keeps the order of those that arrive together.
type Inbox = BTreeMap<(Duration, u64), (SocketAddr, Vec<u8>)>;

#[derive(Default)]
struct Queues {
    inboxes: [Inbox; 2],
    delivered: u64,
    sent: Vec<Sent>,
    is_sabotaged: bool,
}

#[derive(Clone)]
pub struct SimWire {
    epoch: Instant,
    clock: Clock,
    queues: Arc<Mutex<Queues>>,
}

impl SimWire {
    pub fn new(epoch: Instant, clock: Clock) -> Self {
        Self {
            epoch,
            clock,
            queues: Arc::default(),
        }
    }

    pub fn deliver(&self, port: Port, at: Duration, from: SocketAddr, datagram: Vec<u8>) {
        let queues = &mut *self.queues.lock().unwrap();
        queues.delivered += 1;
        queues.inboxes[port as usize].insert((at, queues.delivered), (from, datagram));
    }

    pub fn take_sent(&self) -> Vec<Sent> {
        std::mem::take(&mut self.queues.lock().unwrap().sent)
    }

    pub fn sabotage(&self) {
        self.queues.lock().unwrap().is_sabotaged = true;
    }
}

impl Wire for SimWire {
    fn receive(&mut self, port: Port, buffer: &mut [u8]) -> Option<Arrival> {
        let is_sabotaged = self.queues.lock().unwrap().is_sabotaged;
        if is_sabotaged {
            // It skips the panic hook, with which a fuzzer would abort.
            std::panic::resume_unwind(Box::new("a simulated bug"));
        }
        let mut queues = self.queues.lock().unwrap();
        let next = queues.inboxes[port as usize]
            .first_entry()
            .filter(|next| next.key().0 <= self.clock.elapsed())?;
        let ((at, _), (from, datagram)) = next.remove_entry();
        let len = if datagram.len() <= buffer.len() {
            datagram.len()
        } else {
            0
        };
        buffer[..len].copy_from_slice(&datagram[..len]);
        Some(Arrival {
            len,
            from,
            at: self.epoch + at,
        })
    }

    fn send(&mut self, port: Port, to: SocketAddr, datagram: &[u8]) -> bool {
        self.queues.lock().unwrap().sent.push(Sent {
            at: self.clock.elapsed(),
            port,
            to,
            datagram: datagram.to_vec(),
        });
        true
    }
}
