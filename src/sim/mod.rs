//! The real engine in virtual time, on a seeded network. Tests, benchmarks and fuzzers drive it.
//!
//! ```
//! use std::time::Duration;
//! use media_proxy::consult::Phase;
//! use media_proxy::sim::{SessionSpec, Sim};
//!
//! let mut sim = Sim::new(1);
//! sim.open("caller", SessionSpec::default()).unwrap();
//! sim.set_phase("caller", Phase::Hold).unwrap();
//! sim.run_for(Duration::from_secs(1));
//! assert!(sim.heard("caller").samples.iter().any(|sample| *sample > 0.2));
//! ```

mod agent;
pub mod chaos;
mod ledger;
mod listen;
mod network;
mod session;
mod tab;
mod talk;
mod wire;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

pub use agent::SimAgent;
pub use listen::Heard;
pub use network::Network;
use rand::SeedableRng;
use rand::rngs::StdRng;
pub use session::{LegSpec, PEER, SessionSpec};
pub use tab::Tab;
pub use talk::{Talk, rtp_packet};
pub use wire::Sent;

use crate::consult::Phase;
use crate::engine::{ConsultRequest, ConsultState, Engine, EngineError, Event, SessionStatus};
use crate::leg::{Epoch, Port};

/// Times are durations since the simulation began. Sessions are named by their ids, and an unknown one panics.
pub struct Sim {
    pub engine: Engine,
    /// Wall time spent inside the engine, for benchmarks.
    pub engine_time: Duration,
    epoch: Epoch,
    clock: wire::Clock,
    rng: StdRng,
    wires: BTreeMap<String, wire::SimWire>,
    agents: BTreeMap<String, SimAgent>,
    events: Vec<(Duration, Event)>,
}

impl Sim {
    pub fn new(seed: u64) -> Self {
        let epoch = Epoch {
            instant: Instant::now(),
            since_unix_epoch: Duration::from_secs(1_800_000_000),
        };
        Self {
            engine: Engine::new(epoch.instant),
            engine_time: Duration::ZERO,
            epoch,
            clock: wire::Clock::default(),
            rng: StdRng::seed_from_u64(seed),
            wires: BTreeMap::new(),
            agents: BTreeMap::new(),
            events: Vec::new(),
        }
    }

    pub fn elapsed(&self) -> Duration {
        self.clock.elapsed()
    }

    /// The virtual time, as the engine's methods take it.
    pub fn now(&self) -> Instant {
        self.epoch.instant + self.elapsed()
    }

    /// Jumps from deadline to deadline.
    pub fn run_for(&mut self, span: Duration) {
        let end = self.now() + span;
        self.collect();
        while let Some(deadline) = self
            .engine
            .next_deadline()
            .filter(|&deadline| deadline <= end)
        {
            self.clock
                .set(deadline.max(self.now()) - self.epoch.instant);
            let (now, started) = (self.now(), Instant::now());
            self.engine.run_frame(now);
            self.engine.wake_agents();
            self.engine_time += started.elapsed();
            self.collect();
        }
        self.clock.set(end - self.epoch.instant);
    }

    /// Lets time pass while the engine gets no core.
    pub fn freeze_for(&mut self, span: Duration) {
        self.clock.set(self.elapsed() + span);
    }

    /// Makes a datagram reach a session's media port at `at`.
    pub fn deliver(
        &mut self,
        id: &str,
        at: Duration,
        from: SocketAddr,
        datagram: impl Into<Vec<u8>>,
    ) {
        self.deliver_to(id, Port::Media, at, from, datagram);
    }

    pub fn deliver_to(
        &mut self,
        id: &str,
        port: Port,
        at: Duration,
        from: SocketAddr,
        datagram: impl Into<Vec<u8>>,
    ) {
        self.wires[id].deliver(port, at, from, datagram.into());
    }

    /// Takes the datagrams that a session has sent since the last call to this or to [`Self::heard`].
    pub fn take_sent(&mut self, id: &str) -> Vec<Sent> {
        self.wires[id].take_sent()
    }

    /// Drops all that was sent to phones and agents, so that a long run stays small.
    pub fn forget_audio(&mut self) {
        self.wires.values().for_each(|wire| drop(wire.take_sent()));
        self.agents
            .values_mut()
            .for_each(|agent| agent.heard.clear());
    }

    /// Makes the session's next read panic, as a bug would.
    pub fn sabotage(&mut self, id: &str) {
        self.wires[id].sabotage();
    }

    /// Every event so far, with its time.
    pub fn events(&mut self) -> &[(Duration, Event)] {
        self.collect();
        &self.events
    }

    pub fn status(&self, id: &str) -> SessionStatus {
        self.engine
            .status(id, self.now())
            .expect("the session is live")
    }

    /// Links the caller's parented B-leg.
    pub fn link(&mut self, caller_id: &str, phase: Phase) -> Result<ConsultState, EngineError> {
        self.engine
            .link(&request(caller_id, phase), None, self.now())
    }

    pub fn set_phase(
        &mut self,
        caller_id: &str,
        phase: Phase,
    ) -> Result<ConsultState, EngineError> {
        self.engine
            .set_phase(&request(caller_id, phase), None, self.now())
    }

    fn collect(&mut self) {
        let at = self.elapsed();
        self.events
            .extend(self.engine.drain_events().map(|event| (at, event)));
        self.agents.values_mut().for_each(SimAgent::poll);
    }
}

/// A request for a phase and nothing else.
pub fn request(caller_id: &str, phase: Phase) -> ConsultRequest {
    ConsultRequest {
        session_id: caller_id.into(),
        phase: Some(phase),
        ..Default::default()
    }
}
