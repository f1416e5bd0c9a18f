//! Plays arbitrary commands, departures and waits against the engine, and checks its promises about endings.

use std::collections::BTreeMap;
use std::time::Duration;

use super::ledger::Ledger;
use super::{SessionSpec, Sim};
use crate::agent::AgentSpec;
use crate::agent::port::AgentPort;
use crate::audio::{FRAME, Rate};
use crate::consult::{GainTable, Party, Phase, Source};
use crate::engine::{
    ConsultRequest, ConsultState, EngineError, Evidence, SessionPatch, Translators, UnlinkCode,
};

/// What to do, to whom, and two details. Every value means something.
pub type Command = [u8; 4];

const SEATS: usize = 3;
const WAITS_MS: [u64; 6] = [1, 20, 150, 2_500, 16_000, 31_000];
const TIMEOUTS_MS: [u64; 3] = [100, 2_000, 20_000];

/// Panics at the first broken promise. Returns how many consults there were.
pub fn play(commands: &[Command]) -> usize {
    let mut game = Game {
        sim: Sim::new(0),
        ledger: Ledger::default(),
        generations: [0; SEATS],
    };
    for &command in commands {
        game.play(command);
    }
    game.sim.engine.shut_down(game.sim.now());
    game.ledger.check(&mut game.sim);
    game.ledger.close()
}

struct Game {
    sim: Sim,
    ledger: Ledger,
    /// Each seat's sessions get fresh ids, so that events can be told apart.
    generations: [u32; SEATS],
}

impl Game {
    fn play(&mut self, [verb, seat, first, second]: Command) {
        let seat = usize::from(seat) % SEATS;
        match verb % 16 {
            0..=2 => self.wait(Duration::from_millis(pick(&WAITS_MS, first))),
            3 if self.is_live(seat) => self.mishap(seat, first),
            verb => {
                let (consults, event_count) = (self.consults(), self.sim.events().len());
                if self.request(verb, seat, first, second).is_err() {
                    assert_eq!(self.consults(), consults, "a refusal changed a consult");
                    assert_eq!(self.sim.events().len(), event_count, "a refusal emitted");
                }
            }
        }
        self.ledger.check(&mut self.sim);
    }

    fn wait(&mut self, mut span: Duration) {
        while !span.is_zero() {
            let step = span.min(25 * FRAME);
            self.sim.run_for(step);
            self.sim.forget_audio();
            self.ledger.check(&mut self.sim);
            span -= step;
        }
    }

    fn mishap(&mut self, seat: usize, kind: u8) {
        let id = self.id(seat);
        match (kind % 8, self.sim.agents.get_mut(&id)) {
            (0, _) => self.sim.sabotage(&id),
            (1..=3, Some(agent)) => agent.line.hangup(),
            (4..=5, Some(agent)) => agent.line.leave("closed"),
            _ => {
                let patch = SessionPatch {
                    idle_timeout: Some(Duration::from_secs(1)),
                    ..Default::default()
                };
                self.sim.engine.patch(&id, patch).expect("it is live");
            }
        }
    }

    fn request(&mut self, verb: u8, seat: usize, first: u8, second: u8) -> Result<(), EngineError> {
        let (id, now) = (self.id(seat), self.sim.now());
        if !self.is_live(seat) && verb < 12 {
            return self.open(seat, first, second);
        }
        let request = self.consult_request(seat, first, second);
        let state = match verb {
            4..=6 => {
                let b_leg = (verb != 4).then(|| self.id(usize::from(second) % SEATS));
                self.sim.engine.link(&request, b_leg.as_deref(), now)?
            }
            7..=9 | 12 => {
                let translators = (request.phase == Some(Phase::Translated) && verb != 7)
                    .then(|| self.translators(&id));
                self.sim.engine.set_phase(&request, translators, now)?
            }
            10 | 13 => {
                let (guard, code) = (request.consult_id.as_deref(), UnlinkCode::Declined);
                let ended = (self.sim.engine).unlink(&id, guard, code, Evidence::default(), now);
                return ended.map(drop);
            }
            11 | 14 => {
                let evidence = Evidence {
                    sip_status_code: pick(&[None, Some(200), Some(486)], first),
                    ..Default::default()
                };
                return self.sim.engine.hang_up(&id, evidence, now);
            }
            _ => {
                let port = first.is_multiple_of(2).then(|| self.new_agent(&id));
                let is_given = port.is_some();
                self.sim.engine.set_agent(&id, port)?;
                if is_given {
                    self.ledger.note_new_agent(&id);
                }
                return Ok(());
            }
        };
        self.ledger
            .note_request(&state, request.timeout, self.sim.elapsed());
        Ok(())
    }

    fn open(&mut self, seat: usize, first: u8, second: u8) -> Result<(), EngineError> {
        self.generations[seat] += 1;
        let spec = SessionSpec {
            parent_id: first
                .is_multiple_of(2)
                .then(|| self.id(usize::from(second) % SEATS)),
            agent_rates: (!first.is_multiple_of(3)).then_some((Rate::Hz8000, Rate::Hz8000)),
            answered: !first.is_multiple_of(5),
            idle_timeout: Duration::from_secs(3600),
            ..Default::default()
        };
        self.sim.open(&self.id(seat), spec).map(drop)
    }

    fn consult_request(&self, seat: usize, first: u8, second: u8) -> ConsultRequest {
        let whisper = GainTable::from([(Party::Specialist, [(Source::Agent, 1.0)].into())]);
        ConsultRequest {
            session_id: self.id(seat).into(),
            consult_id: second
                .is_multiple_of(11)
                .then(|| self.ledger.some_consult_id(first)),
            phase: Phase::ALL.get(usize::from(first % 8)).copied(),
            gains: if second.is_multiple_of(7) {
                whisper.try_into().expect("the gain is allowed")
            } else {
                Default::default()
            },
            timeout: (second % 5 < 3).then(|| Duration::from_millis(pick(&TIMEOUTS_MS, second))),
        }
    }

    fn translators(&mut self, id: &str) -> Translators {
        let spec = AgentSpec::new("ws://127.0.0.1/");
        Translators {
            specs: [spec.clone(), spec],
            ports: [0, 1].map(|side| self.new_agent(&format!("{id} translator {side}"))),
        }
    }

    fn new_agent(&mut self, name: &str) -> AgentPort {
        self.sim.new_agent(name, Rate::Hz8000, Rate::Hz8000)
    }

    fn consults(&self) -> BTreeMap<String, Option<ConsultState>> {
        let statuses = self.sim.engine.statuses(self.sim.now()).into_iter();
        statuses
            .map(|status| (status.session_id.to_string(), status.consult))
            .collect()
    }

    fn id(&self, seat: usize) -> String {
        format!("{seat}.{}", self.generations[seat])
    }

    fn is_live(&self, seat: usize) -> bool {
        (self.sim.engine.status(&self.id(seat), self.sim.now())).is_ok()
    }
}

fn pick<T: Copy>(choices: &[T], index: u8) -> T {
    choices[usize::from(index) % choices.len()]
}
