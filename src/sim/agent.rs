//! An agent with no socket.

use super::Sim;
use crate::agent::port::{self, AgentLine, AgentPort, ToAgent};
use crate::audio::{Rate, to_f32, to_i16};

pub struct SimAgent {
    pub line: AgentLine,
    /// All the audio that it was sent.
    pub heard: Vec<f32>,
    /// Everything else that it was sent.
    pub messages: Vec<ToAgent>,
}

impl SimAgent {
    /// Sends a clip, at its output rate, in one burst.
    pub fn say(&mut self, samples: &[f32]) {
        self.line
            .speak(&port::pcm_bytes(samples.iter().copied().map(to_i16)));
    }

    pub(super) fn poll(&mut self) {
        while let Some(message) = self.line.poll() {
            match message {
                ToAgent::Audio(pcm) => self.heard.extend(port::pcm_samples(&pcm).map(to_f32)),
                other => self.messages.push(other),
            }
        }
    }
}

impl Sim {
    /// Makes an agent called `name`, and returns the end to give to the engine.
    pub fn new_agent(&mut self, name: &str, input_rate: Rate, output_rate: Rate) -> AgentPort {
        let (port, line) = port::pair(input_rate, output_rate);
        self.agents.insert(
            name.into(),
            SimAgent {
                line,
                heard: Vec::new(),
                messages: Vec::new(),
            },
        );
        port
    }

    pub fn agent(&mut self, name: &str) -> &mut SimAgent {
        let agent = self.agents.get_mut(name).expect("there is such an agent");
        agent.poll();
        agent
    }
}
