//! One phone whose agent listens, for tests of a leg.

use std::time::Duration;

use media_proxy::audio::Rate;
use media_proxy::codec::{Codec, Encoder};
use media_proxy::leg::{RemoteDescription, Signal};
use media_proxy::probe::signal::{tone, tone_level};
use media_proxy::sim::{LegSpec, SessionSpec, Sim, rtp_packet};

pub const PHONE: &str = "phone";
pub const SPEECH_HZ: f32 = 700.0;

pub fn speech(hz: f32, length: Duration) -> Vec<f32> {
    tone(Rate::Hz8000, hz, 0.25, length)
}

/// A tone as 20 ms PCMU packets.
pub fn packets(hz: f32, length: Duration) -> Vec<Vec<u8>> {
    let (mut encoder, mut payload) = (Encoder::new(Codec::Pcmu, Rate::Hz8000), [0; 160]);
    let packet = |(frame, index): (&[f32], u16)| {
        encoder.encode(frame, &mut payload);
        rtp_packet(0, hz as u32, index, 160 * u32::from(index), &payload)
    };
    speech(hz, length)
        .chunks(160)
        .zip(0..)
        .map(packet)
        .collect()
}

/// Delivers packets 20 ms apart, starting now.
pub fn send(sim: &mut Sim, from: std::net::SocketAddr, packets: Vec<Vec<u8>>) {
    for (packet, index) in packets.into_iter().zip(0..) {
        sim.deliver(
            PHONE,
            sim.elapsed() + index * Duration::from_millis(20),
            from,
            packet,
        );
    }
}

/// Whether the agent has heard a tone at its full level over the last 100 ms. Anything between fails.
#[track_caller]
pub fn agent_hears(sim: &mut Sim, id: &str, hz: f32) -> bool {
    let heard = &sim.agent(id).heard;
    let level = tone_level(&heard[heard.len() - 1600..], Rate::Hz16000, hz);
    assert!(
        level < 0.002 || (level - 0.25).abs() < 0.02,
        "{hz} Hz is at {level}"
    );
    level > 0.1
}

/// A description from the simulated peer, with these formats and further lines.
pub fn description(formats: &str, lines: &[&str]) -> String {
    let head = "v=0\r\no=- 1 1 IN IP4 127.0.0.1\r\ns=-\r\nc=IN IP4 127.0.0.1\r\nt=0 0";
    let lines: String = lines.iter().map(|line| format!("{line}\r\n")).collect();
    format!("{head}\r\nm=audio 40000 RTP/AVP {formats}\r\n{lines}")
}

/// A phone session made from an offer, and our answer.
pub fn answered(offer: &str) -> (Sim, String) {
    let mut sim = Sim::new(1);
    let spec = SessionSpec::leg(LegSpec::Answer(offer.into())).with_agent();
    let answer = sim.open(PHONE, spec).unwrap();
    (sim, answer)
}

pub fn offer(text: &str) -> Signal {
    Signal::Offer(RemoteDescription::parse(text).unwrap())
}

pub fn answer(text: &str) -> Signal {
    Signal::Answer(RemoteDescription::parse(text).unwrap())
}
