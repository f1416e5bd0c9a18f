//! One frame of audio: pull each source that somebody hears, then sum a row of the table for each listener.

use std::time::Instant;

use super::Call;
use crate::agent::port::Playback;
use crate::audio::{Frame, MAX_FRAME_SAMPLES, Rate, ramp};
use crate::consult::{Ear, Party, RateFan, Side, Source, SourceFrames};
use crate::engine::Session;
use crate::leg::PacketScratch;
use crate::storage::recording::RECORDING_RATE;

/// Working memory that all the calls of an engine share.
pub struct FrameScratch {
    pub packets: PacketScratch,
    sources: [SourceFrames; Source::ALL.len()],
    bus: SourceFrames,
    mix: Frame,
}

impl Default for FrameScratch {
    fn default() -> Self {
        Self {
            packets: PacketScratch::default(),
            sources: Default::default(),
            bus: SourceFrames::default(),
            mix: [0.0; MAX_FRAME_SAMPLES],
        }
    }
}

impl Call {
    pub(super) fn mix(&mut self, now: Instant, scratch: &mut FrameScratch) {
        if !self.mixed_with.is_heard(Source::Hold) {
            self.caller.hold.rewind();
        }
        for (source, frames) in Source::ALL.into_iter().zip(&mut scratch.sources) {
            self.pull(source, frames);
        }
        // The humans go first: their packets are what the deadline is for.
        for listener in [
            Party::Caller,
            Party::Specialist,
            Party::Agent,
            Party::Dialer,
        ] {
            self.play_to(listener, now, scratch);
        }
        for side in Side::BOTH {
            self.record(side, &mut scratch.sources);
        }
        for standby in self
            .sessions_mut()
            .filter_map(|session| session.standby.as_mut())
        {
            let frame_samples = standby.port.output_rate().frame_samples();
            standby
                .port
                .pull_speech(Playback::Muted, &mut scratch.mix[..frame_samples]);
            standby.port.push_heard(None);
        }
        self.mixed_with = self.matrix;
    }

    pub(super) fn ear_of(&mut self, listener: Party) -> Option<&mut Ear> {
        let session = self.session_mut(listener.side())?;
        if listener.is_human() {
            Some(&mut session.ear)
        } else {
            session.agent.as_mut().map(|agent| &mut agent.ear)
        }
    }

    /// A source that nobody hears still moves on in time, but is not decoded.
    fn pull(&mut self, source: Source, frames: &mut SourceFrames) {
        let is_heard = self.matrix.is_heard(source) || self.mixed_with.is_heard(source);
        let deadline = self.pacer.deadline();
        let Some(session) = self.session_mut(source.side()) else {
            return;
        };
        match source {
            Source::Caller | Source::Specialist => {
                frames.fill(&mut session.voice_fan, |out| {
                    session
                        .leg
                        .pull(deadline, is_heard, out)
                        .inspect(|&rate| session.voice_rate = rate)
                });
                if is_heard {
                    session
                        .voice_meter
                        .get_or_insert_default()
                        .measure(frames.own());
                } else {
                    session.voice_meter = None;
                }
            }
            Source::Agent | Source::Dialer => {
                let Some(agent) = &mut session.agent else {
                    return;
                };
                let playback = match (session.liveness.has_connected, is_heard) {
                    (false, _) => Playback::Waiting,
                    (true, false) => Playback::Muted,
                    (true, true) => Playback::Heard,
                };
                let rate = agent.port.output_rate();
                frames.fill(&mut agent.fan, |out| {
                    agent
                        .port
                        .pull_speech(playback, &mut out[..rate.frame_samples()])
                        .then_some(rate)
                });
                agent.voice_meter.measure(frames.own());
            }
            Source::Hold => frames.fill(&mut session.hold_fan, |out| {
                is_heard.then(|| session.hold.fill(out))?
            }),
            Source::Ambience => {
                frames.fill(&mut session.ambience_fan, |out| {
                    session.ambience.as_mut().filter(|_| is_heard)?.fill(out)
                });
            }
        }
    }

    fn play_to(&mut self, listener: Party, now: Instant, scratch: &mut FrameScratch) {
        let Some(rate) = self.listening_rate(listener) else {
            return;
        };
        let mix = &mut scratch.mix[..rate.frame_samples()];
        mix.fill(0.0);
        let mut has_sound = false;
        let mut content_rate = None;
        // A phone hears several wideband sources, so those are summed first and brought down once.
        let mut bussed = [None; Source::ALL.len()];
        for (source, frames) in Source::ALL.into_iter().zip(&mut scratch.sources) {
            let (from_gain, to_gain) = (
                self.mixed_with.gain(listener, source) as f32,
                self.matrix.gain(listener, source) as f32,
            );
            if from_gain == 0.0 && to_gain == 0.0 {
                continue;
            }
            let Some((fan, source_rate)) = self
                .session_mut(source.side())
                .and_then(|session| outlet(session, source))
            else {
                continue;
            };
            content_rate = content_rate.max(Some(source_rate));
            if listener.is_human() && fan.source_rate() > Some(rate) {
                bussed[source as usize] = fan.source_rate().zip(Some((from_gain, to_gain)));
            } else if let Some(frame) = frames.at(rate, fan) {
                ramp::add_with_gain(mix, frame, from_gain, to_gain);
                has_sound = true;
            }
        }

        let Some(session) = self.session_mut(listener.side()) else {
            return;
        };
        if listener.is_human() {
            let buses = Rate::ALL.into_iter().zip(&mut session.bus_fans);
            for (bus_rate, fan) in buses.filter(|(bus_rate, _)| *bus_rate > rate) {
                scratch
                    .bus
                    .fill(fan, |out| sum_bus(&scratch.sources, &bussed, bus_rate, out));
                if let Some(frame) = scratch.bus.at(rate, fan) {
                    ramp::add_with_gain(mix, frame, 1.0, 1.0);
                    has_sound = true;
                }
            }
            session.ear.finish(mix, has_sound);
            session
                .leg
                .set_content_rate(content_rate.unwrap_or(Rate::Hz8000));
            session.leg.send(now, mix, &mut scratch.packets);
        } else if let Some(agent) = &mut session.agent {
            let has_sound = agent.ear.finish(mix, has_sound);
            agent.port.push_heard(has_sound.then_some(mix));
        }
    }

    fn listening_rate(&self, listener: Party) -> Option<Rate> {
        let session = self.session(listener.side())?;
        if listener.is_human() {
            Some(session.leg.send_rate())
        } else {
            Some(session.agent.as_ref()?.port.input_rate())
        }
    }

    /// A party is recorded only while somebody can hear them.
    fn record(&mut self, side: Side, sources: &mut [SourceFrames; Source::ALL.len()]) {
        let Some(mut tap) = self
            .session_mut(side)
            .and_then(|session| session.recording.take())
        else {
            return;
        };
        let mut channels = [None; 4];
        for (party, frames) in Party::ALL.into_iter().zip(sources) {
            if self.matrix.is_heard(party.voice())
                && let Some((fan, _)) = self
                    .session_mut(party.side())
                    .and_then(|session| outlet(session, party.voice()))
            {
                // The recorded session's own parties come first.
                let channel = if side == Side::Caller {
                    party
                } else {
                    party.mirrored()
                };
                channels[channel as usize] = frames.at(RECORDING_RATE, fan);
            }
        }
        tap.push(channels);
        if let Some(session) = self.session_mut(side) {
            session.recording = Some(tap);
        }
    }
}

/// Sums the sources that are `bussed` at `rate`, each ramped between its two gains. `None` if all are silent.
fn sum_bus(
    sources: &[SourceFrames],
    bussed: &[Option<(Rate, (f32, f32))>],
    rate: Rate,
    out: &mut Frame,
) -> Option<Rate> {
    let members = sources.iter().zip(bussed).filter_map(|(frames, entry)| {
        let (_, gains) = entry.filter(|&(bus_rate, _)| bus_rate == rate)?;
        Some((frames.own()?, gains))
    });
    let mut members = members.peekable();
    members.peek()?;
    let out = &mut out[..rate.frame_samples()];
    out.fill(0.0);
    members.for_each(|(frame, (from, to))| ramp::add_with_gain(out, frame, from, to));
    Some(rate)
}

/// A source's resamplers and the rate of its content, if the session has that source.
fn outlet(session: &mut Session, source: Source) -> Option<(&mut RateFan, Rate)> {
    match source {
        Source::Caller | Source::Specialist => Some((&mut session.voice_fan, session.voice_rate)),
        Source::Agent | Source::Dialer => session
            .agent
            .as_mut()
            .map(|agent| (&mut agent.fan, agent.port.output_rate())),
        Source::Hold => Some((&mut session.hold_fan, session.hold.content_rate())),
        Source::Ambience => Some((&mut session.ambience_fan, session.ambience.as_ref()?.rate())),
    }
}
