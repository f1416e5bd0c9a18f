//! No datagram (RTP, RTCP or SRTP) ends a phone's call or stops its outbound audio.
#![no_main]

use std::time::Duration;

use media_proxy::audio::{FRAME, Rate};
use media_proxy::leg::Port;
use media_proxy::sim::{LegSpec, PEER, SessionSpec, Sim};

libfuzzer_sys::fuzz_target!(|input: (u8, Vec<(u8, &[u8])>)| {
    let (kind, datagrams) = input;
    let leg = match kind {
        0..100 => SessionSpec::default().leg,
        100..220 => LegSpec::Answer(include_str!("../seeds/sdp/phone").into()),
        _ => LegSpec::Answer(include_str!("../seeds/sdp/srtp").into()),
    };
    let agent_rates = Some((Rate::Hz8000, Rate::Hz8000));
    let mut sim = Sim::new(0);
    sim.open(
        "a",
        SessionSpec {
            leg,
            agent_rates,
            ..Default::default()
        },
    )
    .unwrap();
    for (choice, datagram) in datagrams {
        let (port, from) = match choice % 8 {
            0 => (Port::Rtcp, (PEER.ip(), PEER.port() + 1).into()),
            _ => (Port::Media, PEER),
        };
        sim.deliver_to("a", port, sim.elapsed(), from, datagram);
        sim.run_for(Duration::from_millis(u64::from(choice / 8)));
    }
    sim.forget_audio();
    sim.run_for(3 * FRAME);
    assert!(sim.take_sent("a").len() >= 2);
});
