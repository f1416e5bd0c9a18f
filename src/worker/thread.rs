//! A media thread: sleep until the next slot, mix the calls in it, then serve requests.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, TryRecvError};
use tokio::sync::mpsc::UnboundedSender;

use super::directory::Directory;
use super::{SharedPort, WorkerStats};
use crate::engine::{Engine, Event, EventKind};
use crate::leg::MAX_DATAGRAM_BYTES;

/// How often the thread looks for a connecting browser's next message.
const HANDSHAKE_INTERVAL: Duration = Duration::from_millis(2);

pub type Command = Box<dyn FnOnce(&mut Worker) + Send>;

pub struct Worker {
    pub engine: Engine,
    pub shared_port: Arc<SharedPort>,
    pub directory: Arc<Directory>,
    pub events: UnboundedSender<Event>,
    pub stats: Arc<WorkerStats>,
}

impl Worker {
    /// Runs until every sender of `commands` is gone. Senders unpark the thread.
    pub fn run(mut self, commands: &Receiver<Command>) {
        super::priority::favour_this_thread();
        let mut datagram = [0; MAX_DATAGRAM_BYTES];
        loop {
            let woke_at = Instant::now();
            self.mix_due_calls(woke_at, &mut datagram);
            // One request a round even when calls are due, so that an overloaded server can still hang up.
            loop {
                match commands.try_recv() {
                    Ok(command) => command(&mut self),
                    Err(TryRecvError::Empty) => break,
                    Err(TryRecvError::Disconnected) => return,
                }
                if self.is_due(Instant::now()) {
                    break;
                }
            }
            self.hurry_handshakes(&mut datagram);
            let now = Instant::now();
            self.stats.count_busy(now - woke_at);
            let next_look = (self.engine.handshakes() > 0).then(|| now + HANDSHAKE_INTERVAL);
            match self
                .engine
                .next_deadline()
                .into_iter()
                .chain(next_look)
                .min()
            {
                Some(deadline) if deadline > now => std::thread::park_timeout(deadline - now),
                Some(_) => {}
                None => std::thread::park(),
            }
        }
    }

    /// Serves a request about `session_id`. A panic ends that session's call, and gives `None`.
    pub fn serve<T>(
        &mut self,
        session_id: Option<&str>,
        request: impl FnOnce(&mut Engine, Instant) -> T,
    ) -> Option<T> {
        let now = Instant::now();
        let reply = catch_unwind(AssertUnwindSafe(|| request(&mut self.engine, now))).ok();
        if let (None, Some(session_id)) = (&reply, session_id) {
            self.engine.abort_call_of(session_id, now);
        }
        // Before the reply, so that an id is free again by the time its hangup is answered.
        self.publish_events();
        reply
    }

    fn is_due(&mut self, now: Instant) -> bool {
        self.engine
            .next_deadline()
            .is_some_and(|deadline| deadline <= now)
    }

    fn hurry_handshakes(&mut self, datagram: &mut [u8; MAX_DATAGRAM_BYTES]) {
        if self.engine.handshakes() == 0 {
            return;
        }
        self.shared_port.sort(datagram);
        for _ in 0..self.engine.handshakes() {
            let now = Instant::now();
            if self.is_due(now) {
                break;
            }
            self.engine.hurry_handshake(now);
        }
        self.publish_events();
    }

    fn mix_due_calls(&mut self, woke_at: Instant, datagram: &mut [u8; MAX_DATAGRAM_BYTES]) {
        if !self.is_due(woke_at) {
            return;
        }
        self.shared_port.sort(datagram);
        while self.is_due(woke_at) {
            self.engine
                .run_frame(Instant::now())
                .into_iter()
                .for_each(|lateness| self.stats.count_frame(lateness));
        }
        self.engine.wake_agents();
        self.publish_events();
    }

    fn publish_events(&mut self) {
        for event in self.engine.drain_events() {
            if matches!(event.kind, EventKind::SessionEnd { .. }) {
                self.directory.remove(&event.session_id);
            }
            let _server_is_gone = self.events.send(event);
        }
    }
}
