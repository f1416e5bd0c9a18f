//! A running call, and the proof that its audio arrives.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use media_proxy::consult::{ConsultMatrix, Party, Phase};
use media_proxy::probe::signal::correlate;

use crate::generator::{ANALYSIS_RATE, CLIP_FRAMES, CYCLE, Line, Tape};

/// A tape this long holds every party's clip, however late it comes.
pub const SHORTEST_TAPE: Duration = CYCLE.saturating_add(Duration::from_millis(1200));

/// The longest delay looked for: 400 ms.
const SEARCH_FRAMES: usize = 20;

/// A decoder that starts in mid-word takes a while to follow the waveform.
const LEAD_IN_FRAMES: usize = 25;

/// Another voice scores under 0.4.
const MIN_CORRELATION: f32 = 0.6;

#[derive(Default)]
pub struct Call {
    /// Decides its voices.
    pub number: usize,
    pub lines: Vec<(Party, Line)>,
    /// On media-proxy: the caller's session and then the B-leg, with where each takes media.
    pub sessions: Vec<(String, SocketAddr)>,
}

/// What the humans of some calls heard.
#[derive(Default)]
pub struct Audit {
    pub paths: usize,
    /// Between caller and specialist, in both directions.
    pub delays: Vec<Duration>,
    /// How far each gap between two packets was from 20 ms.
    pub pacing_errors: Vec<Duration>,
}

impl Call {
    pub fn line(&self, party: Party) -> &Line {
        &self
            .lines
            .iter()
            .find(|(own, _)| *own == party)
            .expect("the call has that party")
            .1
    }

    pub fn start_tapes(&self) {
        self.lines.iter().for_each(|(_, line)| line.start_tape());
    }

    pub fn take_tapes(&self) -> Vec<Tape> {
        self.lines
            .iter()
            .map(|(_, line)| line.take_tape())
            .collect()
    }

    /// Fails unless each party is on the tape of everyone who hears it in `phase`.
    pub fn audit(&self, tapes: &[Tape], phase: Phase, audit: &mut Audit) -> Result<()> {
        let matrix = ConsultMatrix::for_phase(phase);
        let taped = || self.lines.iter().zip(tapes);
        for ((listener, ear), heard) in taped() {
            for ((talker, mouth), said) in taped() {
                if matrix.hears(*listener, talker.voice()) {
                    let delay = find_clip((mouth, said), (ear, heard)).with_context(|| {
                        format!("{listener:?} does not hear {talker:?} in {}", phase.name())
                    })?;
                    audit.paths += 1;
                    audit
                        .delays
                        .extend((listener.is_human() && talker.is_human()).then_some(delay));
                }
            }
            if listener.is_human() {
                audit.pacing_errors.extend(heard.pacing_errors());
            }
        }
        Ok(())
    }
}

/// From when a sample was sent to when it came, each being its packet's time plus its place in the packet.
fn find_clip((mouth, said): (&Line, &Tape), (ear, heard): (&Line, &Tape)) -> Result<Duration> {
    let mut best_score: f32 = 0.0;
    for &sent_at in &said.clip_sent_at {
        let next = heard.heard.partition_point(|(at, _)| *at < sent_at);
        let window = next.saturating_sub(LEAD_IN_FRAMES)..next + CLIP_FRAMES + SEARCH_FRAMES;
        let Some(packets) = heard.heard.get(window) else {
            break;
        };
        let samples = ear
            .track
            .format
            .decode(packets.iter().map(|(_, payload)| payload));
        let found = correlate(&mouth.track.clip, &samples);
        if found.score >= MIN_CORRELATION {
            let frame_samples = ANALYSIS_RATE.frame_samples();
            let into_packet =
                Duration::from_secs(1) * (found.lag % frame_samples) as u32 / ANALYSIS_RATE.hz();
            return Ok(packets[found.lag / frame_samples].0 + into_packet - sent_at);
        }
        best_score = best_score.max(found.score);
    }
    ensure!(!heard.heard.is_empty(), "no packet came");
    anyhow::bail!("the best correlation is {best_score:.2}")
}
