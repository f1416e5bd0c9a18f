//! One whole frame of a consult in the real engine: a WebRTC caller (SRTP and Opus), a PCMU specialist
//! and two 16 kHz agents, all speaking at once. Only the sockets are left out.

#[path = "support/speech.rs"]
mod speech;
#[allow(dead_code)]
mod support;

use std::time::Duration;

use media_proxy::audio::Rate;
use media_proxy::codec::{Codec, Encoder};
use media_proxy::consult::Phase;
use media_proxy::engine::ConsultRequest;
use media_proxy::sim::{PEER, SessionSpec, Sim, Tab, request, rtp_packet};

const CALLER: &str = "caller";
const B_LEG: &str = "b-leg";
const RATE: Rate = Rate::Hz16000;

struct Consult {
    sim: Sim,
    tab: Tab,
    opus: Vec<Vec<u8>>,
    pcmu: Vec<Vec<u8>>,
    agent_speech: Vec<f32>,
    frames: usize,
}

impl Consult {
    fn new(phase: Phase) -> Self {
        let mut sim = Sim::new(1);
        let tab = Tab::open(&mut sim, CALLER, str::to_owned);
        sim.open(B_LEG, SessionSpec::default().with_agent().b_leg_of(CALLER))
            .unwrap();
        let link = ConsultRequest {
            timeout: Some(Duration::from_secs(86_400)),
            ..request(CALLER, phase)
        };
        sim.engine.link(&link, None, sim.now()).unwrap();
        let mut consult = Self {
            sim,
            tab,
            opus: browser_payloads(),
            pcmu: speech::payloads(&mut Encoder::new(Codec::Pcmu, RATE)),
            agent_speech: speech::samples(RATE),
            frames: 0,
        };
        consult.run(100);
        consult
    }

    /// Returns the time spent in the engine.
    fn run(&mut self, frames: u64) -> Duration {
        let (before, heard_before) = (self.sim.engine_time, self.tab.packets_heard);
        for _ in 0..frames {
            self.frames += 1;
            // Each party is at another place in the clip.
            let place = |offset: usize| (self.frames + offset) % self.pcmu.len();
            for (id, offset) in [(CALLER, 50), (B_LEG, 100)] {
                let frame = self
                    .agent_speech
                    .chunks(RATE.frame_samples())
                    .nth(place(offset));
                self.sim.agent(id).say(frame.unwrap());
            }
            let (sequence, timestamp) = (self.frames as u16, (self.frames * 160) as u32);
            let packet = rtp_packet(0, 1, sequence, timestamp, &self.pcmu[place(150)]);
            self.sim.deliver(B_LEG, self.sim.elapsed(), PEER, packet);
            self.tab
                .run_frame(&mut self.sim, &self.opus[place(0)], |_| vec![PEER]);
            self.sim.forget_audio();
        }
        assert!(self.tab.packets_heard > heard_before, "the call is down");
        self.sim.engine_time - before
    }
}

/// As browsers send it: speech at 48 kHz and 32 kbit/s.
fn browser_payloads() -> Vec<Vec<u8>> {
    let mut encoder =
        opus::Encoder::new(48_000, opus::Channels::Mono, opus::Application::Voip).unwrap();
    encoder.set_bitrate(opus::Bitrate::Bits(32_000)).unwrap();
    let samples = speech::samples(Rate::Hz48000);
    let frames = samples.chunks_exact(Rate::Hz48000.frame_samples());
    frames
        .map(|frame| encoder.encode_vec_float(frame, 1500).unwrap())
        .collect()
}

fn main() {
    support::run(|criterion| {
        for phase in Phase::ALL {
            let mut consult = Consult::new(phase);
            let name = format!("consult/{}", phase.name());
            support::per_timed_frames(criterion, &name, |frames| consult.run(frames));
        }
    });
}
