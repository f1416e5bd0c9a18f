//! A consult in which every source holds a tone of its own.

use std::time::Duration;

use media_proxy::audio::{FRAME, Rate, to_i16};
use media_proxy::codec::Codec;
use media_proxy::consult::{Party, Source};
use media_proxy::probe::signal::{sine, tone, tone_level};
use media_proxy::sim::{Heard, Sent, SessionSpec, Sim, Talk};

use crate::watch::{ms, secs};

pub const CALLER: &str = "caller";
pub const B_LEG: &str = "b-leg";

/// In the order of [`Source::ALL`].
const TONES_HZ: [f32; 6] = [250.0, 600.0, 900.0, 1200.0, 425.0, 1500.0];
pub const TOP_HZ: f32 = 1500.0;
const AMPLITUDE: f32 = 0.15;
/// -13 dBFS.
const HOLD_AMPLITUDE: f32 = 0.224;

pub struct FourParty {
    pub sim: Sim,
    /// The agents that talk, a frame at a time.
    agent_voices: Vec<(&'static str, Box<dyn Iterator<Item = f32>>)>,
    sent: [Vec<Sent>; 2],
}

pub fn hz(source: Source) -> f32 {
    TONES_HZ[source as usize]
}

pub fn voice(source: Source, rate: Rate, length: Duration) -> Vec<f32> {
    tone(rate, hz(source), AMPLITUDE, length)
}

/// How loud a source is in some audio, as a gain.
pub fn gain_in(samples: &[f32], rate: Rate, source: Source) -> f32 {
    let full = if source == Source::Hold {
        HOLD_AMPLITUDE
    } else {
        AMPLITUDE
    };
    tone_level(samples, rate, hz(source)) / full
}

impl FourParty {
    /// Both sessions, not yet linked, and everybody talking.
    pub fn talking() -> Self {
        let mut call = Self::caller_alone();
        call.add_b_leg(true);
        call.start_agent(CALLER);
        call.start_agent(B_LEG);
        call.run(ms(200));
        call
    }

    /// The codecs are linear, so that nothing but the engine can add a click, and differ in rate.
    pub fn caller_alone() -> Self {
        let mut sim = Sim::new(1);
        let ambience = voice(Source::Ambience, Rate::Hz16000, secs(1));
        let spec = SessionSpec {
            send_codec: Some(Codec::Slin16),
            ambience: Some(ambience.into_iter().map(to_i16).collect()),
            ..SessionSpec::codec(Codec::Slin16).with_agent()
        };
        sim.open(CALLER, spec).unwrap();
        let speech = voice(Source::Caller, Rate::Hz16000, secs(4));
        sim.talk(CALLER, &speech, &Talk::new(Codec::Slin16));
        Self {
            sim,
            agent_voices: Vec::new(),
            sent: Default::default(),
        }
    }

    pub fn add_b_leg(&mut self, is_parented: bool) {
        let spec = SessionSpec {
            parent_id: is_parented.then(|| CALLER.into()),
            ..SessionSpec::codec(Codec::Slin).with_agent()
        };
        self.sim.open(B_LEG, spec).unwrap();
        let speech = voice(Source::Specialist, Rate::Hz8000, secs(4));
        self.sim.talk(B_LEG, &speech, &Talk::new(Codec::Slin));
    }

    pub fn start_agent(&mut self, id: &'static str) {
        let source = if id == CALLER {
            Source::Agent
        } else {
            Source::Dialer
        };
        let voice = sine(Rate::Hz16000, hz(source), AMPLITUDE);
        self.agent_voices.push((id, Box::new(voice)));
    }

    pub fn run(&mut self, span: Duration) {
        for _ in 0..span.as_millis() / FRAME.as_millis() {
            for (id, voice) in &mut self.agent_voices {
                let frame: Vec<f32> = voice.take(Rate::Hz16000.frame_samples()).collect();
                self.sim.agent(id).say(&frame);
            }
            self.sim.run_for(FRAME);
        }
    }

    /// Everything sent to a human so far.
    pub fn sent(&mut self, id: &str) -> &[Sent] {
        let sent = &mut self.sent[usize::from(id == B_LEG)];
        sent.extend(self.sim.take_sent(id));
        sent
    }

    /// Everything that a party has heard so far.
    pub fn heard(&mut self, listener: Party) -> (Vec<f32>, Rate) {
        let id = [CALLER, B_LEG][listener.side() as usize];
        if listener.is_human() {
            let Heard { samples, rate, .. } = Heard::decode(self.sent(id));
            (samples, rate)
        } else {
            (self.sim.agent(id).heard.clone(), Rate::Hz16000)
        }
    }

    /// The gain at which a party has heard a source over the last 100 ms.
    pub fn gain(&mut self, listener: Party, source: Source) -> f32 {
        let (samples, rate) = self.heard(listener);
        gain_in(
            &samples[samples.len() - 5 * rate.frame_samples()..],
            rate,
            source,
        )
    }

    /// Checks one listener's whole row: these sources at these gains, and the others below -60 dB.
    #[track_caller]
    pub fn assert_hears(&mut self, listener: Party, open: &[(Source, f32)], context: &str) {
        for source in Source::ALL {
            let expected = open
                .iter()
                .find(|(open, _)| *open == source)
                .map_or(0.0, |cell| cell.1);
            let gain = self.gain(listener, source);
            assert!(
                (gain - expected).abs() <= 0.001 + 0.03 * expected,
                "{context}: {listener:?} hears {source:?} at {gain}, not {expected}"
            );
        }
    }

    /// Checks that both legs have had one stream, with no packet missing.
    #[track_caller]
    pub fn assert_unbroken_streams(&mut self, context: &str) {
        for (id, ticks) in [(CALLER, 320), (B_LEG, 160)] {
            for pair in self.sent(id).windows(2) {
                let [before, after] = [&pair[0], &pair[1]].map(|sent| sent.rtp().unwrap().header);
                assert_eq!(after.ssrc, before.ssrc, "{context}");
                assert_eq!(
                    after.sequence_number.wrapping_sub(before.sequence_number),
                    1,
                    "{context}"
                );
                assert_eq!(
                    after.timestamp.wrapping_sub(before.timestamp),
                    ticks,
                    "{context}"
                );
                assert!(
                    pair[1].at - pair[0].at < 2 * FRAME,
                    "{context}: a gap at {:?}",
                    pair[0].at
                );
            }
        }
    }
}
