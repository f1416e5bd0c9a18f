//! SRTP keyed by `a=crypto`, between two of our own legs. The controller's tests use baresip.

use media_proxy::audio::Rate;
use media_proxy::leg::Port;
use media_proxy::probe::signal::tone;
use media_proxy::sim::{LegSpec, PEER, SessionSpec, Sim};

use crate::phone::{
    PHONE, SPEECH_HZ, agent_hears, answer, answered, description, offer, packets, send,
};
use crate::watch::{ms, secs};

const FAR: &str = "far";

/// Two sessions that have negotiated with each other, and the first one's offer.
fn pair() -> (Sim, String) {
    let from_peer = |sdp: String| sdp.replace("m=audio 20000", "m=audio 40000");
    let mut sim = Sim::new(1);
    let offerer = SessionSpec::leg(LegSpec::Offer { srtp: true }).with_agent();
    let offer = from_peer(sim.open(FAR, offerer).unwrap());
    let answerer = SessionSpec::leg(LegSpec::Answer(offer.clone())).with_agent();
    let reply = from_peer(sim.open(PHONE, answerer).unwrap());
    sim.engine.signal(FAR, &answer(&reply)).unwrap();
    for id in [PHONE, FAR] {
        sim.agent(id)
            .say(&tone(Rate::Hz16000, SPEECH_HZ, 0.25, secs(10)));
    }
    (sim, offer)
}

/// Carries each session's datagrams to the other, changed by `tamper`.
fn relay(sim: &mut Sim, frames: usize, tamper: impl Fn(Vec<u8>) -> Vec<Vec<u8>>) {
    for _ in 0..frames {
        sim.run_for(ms(20));
        for (from, to) in [(PHONE, FAR), (FAR, PHONE)] {
            for sent in sim.take_sent(from) {
                let source = (PEER.ip(), PEER.port() + u16::from(sent.port == Port::Rtcp)).into();
                for datagram in tamper(sent.datagram) {
                    sim.deliver_to(to, sent.port, sim.elapsed(), source, datagram);
                }
            }
        }
    }
}

#[test]
fn audio_and_reports_pass_both_ways_and_survive_a_re_offer() {
    let (mut sim, first_offer) = pair();
    relay(&mut sim, 200, |datagram| vec![datagram]);
    sim.engine.signal(PHONE, &offer(&first_offer)).unwrap();
    relay(&mut sim, 25, |datagram| vec![datagram]);
    for id in [PHONE, FAR] {
        assert!(agent_hears(&mut sim, id, SPEECH_HZ));
        let status = sim.status(id).leg;
        assert!(status.encrypted);
        assert_eq!(
            (status.inbound.invalid_packets, status.outbound.lost_packets),
            (0, Some(0))
        );
    }
}

#[test]
fn forged_replayed_and_plain_packets_are_dropped() {
    let (mut sim, _) = pair();
    send(&mut sim, PEER, packets(1100.0, ms(400)));
    relay(&mut sim, 26, |datagram| {
        let mut forged = datagram.clone();
        forged[20] ^= 1;
        vec![forged, datagram.clone(), datagram]
    });
    assert!(agent_hears(&mut sim, PHONE, SPEECH_HZ));
    let inbound = sim.status(PHONE).leg.inbound;
    assert_eq!(
        (inbound.packets, inbound.invalid_packets),
        (25, 20 + 2 * 25)
    );
}

#[test]
fn an_encrypted_leg_never_goes_back_to_plain() {
    let (mut sim, _) = pair();
    let plain = description("0", &[]);
    for (id, signal) in [(PHONE, offer(&plain)), (FAR, answer(&plain))] {
        let refusal = sim.engine.signal(id, &signal).unwrap_err();
        assert!(
            refusal.to_string().contains("SRTP is required"),
            "{refusal}"
        );
    }
}

#[test]
fn the_first_usable_line_is_answered_under_its_tag_with_a_key_of_our_own() {
    let key = "A".repeat(40);
    let lines = [
        format!("a=crypto:1 F8_128_HMAC_SHA1_80 inline:{key}"),
        format!("a=crypto:2 AES_CM_128_HMAC_SHA1_80 inline:{key} UNENCRYPTED_SRTP"),
        format!("a=crypto:3 AES_CM_128_HMAC_SHA1_32 inline:{key}|2^31"),
    ];
    let (_, answer) = answered(&description("0", &lines.each_ref().map(String::as_str)));
    assert!(
        answer.contains("a=crypto:3 AES_CM_128_HMAC_SHA1_32 inline:"),
        "{answer}"
    );
    assert!(!answer.contains(&key));
}
