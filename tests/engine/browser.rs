//! A WebRTC leg against the `rtc` crate's own peer connection, where time and addresses can be staged.

use std::net::SocketAddr;

use media_proxy::audio::Rate;
use media_proxy::codec::{Codec, Encoder, MAX_PAYLOAD_BYTES};
use media_proxy::leg::Protocol;
use media_proxy::probe::signal::sine;
use media_proxy::probe::webrtc::Peer;
use media_proxy::sim::{PEER, Sim, Tab};

use crate::phone::{SPEECH_HZ, agent_hears};
use crate::watch::{assert_ended, end_of, events, ms, secs};

const TAB: &str = "tab";

struct Call {
    sim: Sim,
    tab: Tab,
    encoder: Encoder,
    voice: Box<dyn Iterator<Item = f32>>,
}

impl Call {
    fn offering(edit: impl Fn(&str) -> String) -> Self {
        let mut sim = Sim::new(1);
        Self {
            tab: Tab::open(&mut sim, TAB, edit),
            sim,
            encoder: Encoder::new(Codec::Opus, Rate::Hz16000),
            voice: Box::new(sine(Rate::Hz16000, SPEECH_HZ, 0.25)),
        }
    }

    fn run(&mut self, frames: usize, mut sources: impl FnMut(&[u8]) -> Vec<SocketAddr>) {
        for _ in 0..frames {
            let frame: Vec<f32> = self.voice.by_ref().take(320).collect();
            let mut payload = [0; MAX_PAYLOAD_BYTES];
            let length = self.encoder.encode(&frame, &mut payload);
            self.tab
                .run_frame(&mut self.sim, &payload[..length], &mut sources);
        }
    }

    fn connected() -> Self {
        let mut call = Self::offering(str::to_owned);
        call.run(50, |_| vec![PEER]);
        call.assert_two_way();
        call
    }

    #[track_caller]
    fn assert_two_way(&mut self) {
        assert!(self.tab.packets_heard > 10 && agent_hears(&mut self.sim, TAB, SPEECH_HZ));
    }
}

#[test]
fn offers_with_mdns_candidates_or_none_and_bare_line_feeds_connect() {
    let edits: [fn(&str) -> String; 2] = [
        |offer| offer.replace("127.0.0.1", "6f1c0a94-d27b-4835-9a1f-90c3e1b2a7d4.local"),
        |offer| Vec::from_iter(offer.lines().filter(|line| !line.contains("candidate"))).join("\n"),
    ];
    for edit in edits {
        let mut call = Call::offering(edit);
        call.run(50, |_| vec![PEER]);
        call.assert_two_way();
    }
}

#[test]
fn dtls_and_media_from_an_address_that_has_not_passed_ice_are_dropped() {
    let stranger = "127.0.0.1:666".parse().unwrap();
    let mut call = Call::offering(str::to_owned);
    call.run(50, |datagram| match Protocol::of(datagram) {
        Some(Protocol::Stun) => vec![PEER],
        _ => vec![stranger, PEER],
    });
    call.assert_two_way();
    assert_eq!(
        call.sim.status(TAB).leg.inbound.refused_source,
        Some(stranger)
    );
}

#[test]
fn the_handshake_survives_the_loss_of_any_one_datagram() {
    for lost in 0..6 {
        let mut call = Call::offering(str::to_owned);
        let mut numbers = 0..;
        call.run(200, |_| {
            Vec::from_iter((numbers.next() != Some(lost)).then_some(PEER))
        });
        call.assert_two_way();
    }
}

#[test]
fn a_certificate_other_than_the_offers_never_connects() {
    let other = Peer::new(std::time::Instant::now(), PEER).unwrap();
    let fingerprint = |sdp: &str| {
        sdp.lines()
            .find(|line| line.starts_with("a=fingerprint"))
            .unwrap()
            .to_owned()
    };
    let mut call =
        Call::offering(|offer| offer.replace(&fingerprint(offer), &fingerprint(other.offer())));
    call.run(100, |_| vec![PEER]);
    call.sim.run_for(secs(30));
    assert_eq!(
        (
            call.tab.packets_heard,
            events(&mut call.sim, "session_connected")
        ),
        (0, vec![])
    );
    assert!(end_of(&mut call.sim, TAB).is_some());
}

#[test]
fn a_browser_that_never_connects_times_out() {
    let mut call = Call::offering(str::to_owned);
    call.sim.run_for(secs(31));
    assert_ended(&mut call.sim, TAB, "connect_timeout", secs(30));
}

#[test]
fn a_closed_tab_is_seen_at_once_and_a_killed_browser_within_15_seconds() {
    let mut call = Call::connected();
    call.tab.peer.close();
    call.run(2, |_| vec![PEER]);
    assert_ended(&mut call.sim, TAB, "peer_closed", secs(1));

    let mut call = Call::connected();
    call.sim.run_for(secs(15));
    assert_eq!(events(&mut call.sim, "media_stalled").len(), 1);
    assert_ended(&mut call.sim, TAB, "connection_lost", ms(12_980));
}
