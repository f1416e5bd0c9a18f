//! An agent as the mixer sees it.

use super::AgentStatus;
use crate::agent::port::{AgentPort, Notice};
use crate::audio::LevelMeter;
use crate::consult::{Ear, Party, Phase, RateFan, Source};

/// An agent's place in the table, by the names that it is told.
#[derive(Clone, PartialEq)]
pub struct Place {
    pub phase: Phase,
    pub hears: Vec<Source>,
    pub heard_by: Vec<Party>,
}

pub struct AgentSeat {
    pub port: AgentPort,
    pub fan: RateFan,
    pub ear: Ear,
    pub voice_meter: LevelMeter,
    /// Its socket has closed; it stays only until the speech that it sent has played.
    pub has_left: bool,
    /// Whether its own session's human hears it, and whether the other one does.
    audience: [bool; 2],
    announced: Option<Place>,
}

impl AgentSeat {
    pub fn new(port: AgentPort) -> Self {
        Self {
            port,
            fan: RateFan::default(),
            ear: Ear::default(),
            voice_meter: LevelMeter::default(),
            has_left: false,
            audience: [false; 2],
            announced: None,
        }
    }

    /// Returns whether a human can hear it who could not before.
    pub fn set_audience(&mut self, audience: [bool; 2]) -> bool {
        let before = std::mem::replace(&mut self.audience, audience);
        // Until its first announcement it has not been started, so it has nothing queued.
        self.announced.is_some()
            && audience
                .into_iter()
                .zip(before)
                .any(|(now, before)| now && !before)
    }

    pub fn is_heard_by_own_human(&self) -> bool {
        self.audience[0]
    }

    pub fn forget_speech(&mut self) {
        self.port.flush_speech();
        self.fan.forget();
    }

    /// Tells the agent its place, if that has changed.
    pub fn announce(&mut self, place: Place) {
        if self.announced.as_ref() != Some(&place) {
            self.port.notify(Notice::Phase {
                phase: place.phase.name(),
                hears: place.hears.iter().map(|source| source.name()).collect(),
                heard_by: place.heard_by.iter().map(|party| party.name()).collect(),
            });
            self.announced = Some(place);
        }
    }

    pub fn status(&self) -> AgentStatus {
        AgentStatus {
            speaking_level_dbfs: self.voice_meter.dbfs(),
            hearing_level_dbfs: self.ear.level_dbfs(),
            queued_ms: self.port.queued_ms(),
        }
    }
}
