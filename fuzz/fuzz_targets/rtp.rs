//! No datagram (RTP, RTCP, SRTP, STUN or DTLS) ends a call or stops its outbound audio.
#![no_main]

use std::time::Duration;

use media_proxy::audio::FRAME;
use media_proxy::leg::Port;
use media_proxy::sim::{LegSpec, PEER, SessionSpec, Sim, Tab};

const ID: &str = "a";

libfuzzer_sys::fuzz_target!(|input: (u8, Vec<(u8, &[u8])>)| {
    let (kind, datagrams) = input;
    let mut sim = Sim::new(0);
    let leg = match kind {
        // Rarely, since a handshake is slow. The datagrams then meet it at each of its stages.
        250.. => {
            let mut tab = Tab::open(&mut sim, ID, str::to_owned);
            (250..=kind).for_each(|_| tab.run_frame(&mut sim, &[0xf8], |_| vec![PEER]));
            None
        }
        0..100 => Some(SessionSpec::default().leg),
        100..220 => Some(LegSpec::Answer(include_str!("../seeds/sdp/phone").into())),
        _ => Some(LegSpec::Answer(include_str!("../seeds/sdp/srtp").into())),
    };
    let is_phone = leg.is_some();
    if let Some(leg) = leg {
        sim.open(
            ID,
            SessionSpec {
                leg,
                ..Default::default()
            }
            .with_agent(),
        )
        .unwrap();
    }
    for (choice, datagram) in datagrams.into_iter().take(64) {
        let (port, from) = match choice % 8 {
            0 => (Port::Rtcp, (PEER.ip(), PEER.port() + 1).into()),
            _ => (Port::Media, PEER),
        };
        sim.deliver_to(ID, port, sim.elapsed(), from, datagram);
        sim.run_for(Duration::from_millis(u64::from(choice / 8)));
    }
    sim.forget_audio();
    sim.run_for(15 * FRAME);
    if is_phone {
        assert!(sim.take_sent(ID).len() >= 14);
        assert!(sim.agent(ID).heard.iter().all(|sample| sample.abs() <= 1.0));
    }
});
