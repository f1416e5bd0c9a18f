//! Whose packets an RTP leg takes, and what it makes of odd ones.

use std::net::SocketAddr;

use media_proxy::engine::SessionPatch;
use media_proxy::probe::signal::{find_click, rms};
use media_proxy::sim::{PEER, SessionSpec, Sim, rtp_packet};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::phone::{PHONE, SPEECH_HZ, agent_hears, answered, description, packets, send};
use crate::watch::{assert_ended, ms, secs};

const STRANGER_HZ: f32 = 1100.0;

fn address(text: &str) -> SocketAddr {
    text.parse().unwrap()
}

fn phone(spec: SessionSpec) -> Sim {
    let mut sim = Sim::new(1);
    sim.open(PHONE, spec.with_agent()).unwrap();
    sim
}

fn destinations(sim: &mut Sim) -> Vec<SocketAddr> {
    let mut all: Vec<_> = sim.take_sent(PHONE).iter().map(|sent| sent.to).collect();
    all.dedup();
    all
}

#[test]
fn a_stranger_is_not_mixed_or_answered_and_refreshes_no_timer() {
    let mut sim = phone(SessionSpec {
        idle_timeout: secs(3),
        ..Default::default()
    });
    send(
        &mut sim,
        address("127.0.0.1:40002"),
        packets(STRANGER_HZ, secs(10)),
    );
    sim.run_for(secs(1));
    assert!(!agent_hears(&mut sim, PHONE, STRANGER_HZ));
    send(&mut sim, PEER, packets(SPEECH_HZ, secs(1)));
    sim.run_for(secs(1));
    assert!(agent_hears(&mut sim, PHONE, SPEECH_HZ) && !agent_hears(&mut sim, PHONE, STRANGER_HZ));
    sim.run_for(secs(5));
    assert_eq!(destinations(&mut sim), [PEER]);
    assert_ended(&mut sim, PHONE, "idle_reaped", ms(4980));
}

#[test]
fn nothing_is_taken_or_sent_until_the_remote_is_known() {
    let mut sim = phone(SessionSpec {
        remote: None,
        ..Default::default()
    });
    send(&mut sim, PEER, packets(SPEECH_HZ, secs(2)));
    sim.run_for(secs(1));
    assert!(!agent_hears(&mut sim, PHONE, SPEECH_HZ));
    assert!(destinations(&mut sim).is_empty());
    sim.engine
        .patch(
            PHONE,
            SessionPatch {
                remote: Some(PEER),
                ..Default::default()
            },
        )
        .unwrap();
    sim.run_for(ms(500));
    assert!(agent_hears(&mut sim, PHONE, SPEECH_HZ));
    assert_eq!(destinations(&mut sim), [PEER]);
}

#[test]
fn a_peer_behind_nat_shows_in_the_status_and_latches_once_when_allowed() {
    let (mut sim, _) = answered(&description("0", &[]).replace("127.0.0.1", "192.168.1.20"));
    let (private, public) = (address("192.168.1.20:40000"), address("203.0.113.7:61000"));
    send(&mut sim, public, packets(SPEECH_HZ, secs(2)));
    sim.run_for(ms(500));
    let status = sim.status(PHONE).leg;
    assert_eq!(
        (status.configured_remote, status.observed_remote),
        (Some(private), Some(public))
    );
    assert_eq!(
        (status.inbound.packets, status.inbound.refused_packets),
        (0, 25)
    );
    assert_eq!(destinations(&mut sim), [private]);

    let accept_from = Some("203.0.113.0/24".parse().unwrap());
    sim.engine
        .patch(
            PHONE,
            SessionPatch {
                accept_from,
                ..Default::default()
            },
        )
        .unwrap();
    // Neither garbage from inside the block nor audio from outside it may win the latch.
    sim.deliver(
        PHONE,
        ms(499),
        address("203.0.113.8:1"),
        *b"\x80\x63 not audio at all",
    );
    sim.deliver(
        PHONE,
        ms(499),
        address("198.51.100.1:1"),
        rtp_packet(0, 1, 1, 1, &[0; 160]),
    );
    sim.run_for(ms(100));
    send(
        &mut sim,
        address("203.0.113.9:61000"),
        packets(STRANGER_HZ, secs(1)),
    );
    sim.run_for(ms(500));
    assert!(agent_hears(&mut sim, PHONE, SPEECH_HZ) && !agent_hears(&mut sim, PHONE, STRANGER_HZ));
    assert_eq!(destinations(&mut sim), [public]);
}

#[test]
fn csrcs_extensions_padding_and_stray_datagrams_make_no_noise() {
    let mut sim = phone(SessionSpec::default());
    let dress = |plain: Vec<u8>| {
        let (csrcs, padding) = ([7; 8], [0, 0, 0, 4]);
        let extension = [0xbe, 0xde, 0, 1, 0x10, 0x55, 0, 0];
        [
            &[0xb2],
            &plain[1..12],
            &csrcs,
            &extension,
            &plain[12..],
            &padding,
        ]
        .concat()
    };
    send(
        &mut sim,
        PEER,
        packets(SPEECH_HZ, secs(1)).into_iter().map(dress).collect(),
    );
    let receiver_report = vec![0x80, 201, 0, 1, 0, 0, 0, 7];
    let strays = [
        vec![],
        vec![0],
        b"\r\n\r\n".to_vec(),
        vec![0; 20],
        vec![0; 172],
        receiver_report,
    ];
    for (stray, index) in strays.into_iter().zip(1..) {
        sim.deliver(PHONE, ms(110) * index, PEER, stray);
    }
    sim.run_for(secs(1));
    assert!(agent_hears(&mut sim, PHONE, SPEECH_HZ));
    let heard = sim.agent(PHONE).heard[1600..].to_vec();
    assert_eq!(
        find_click(&heard, media_proxy::audio::Rate::Hz16000, SPEECH_HZ),
        None
    );
    assert_eq!(sim.status(PHONE).leg.inbound.packets, 50);
}

#[test]
fn after_random_bytes_from_the_peer_its_audio_plays() {
    let mut rng = StdRng::seed_from_u64(1);
    let mut sim = phone(SessionSpec::default());
    for index in 0..5000 {
        let length = rng.random_range(0..300);
        let garbage: Vec<u8> = (&mut rng).random_iter().take(length).collect();
        sim.deliver(PHONE, ms(index / 5), PEER, garbage);
    }
    sim.run_for(secs(1));
    send(&mut sim, PEER, packets(SPEECH_HZ, secs(1)));
    sim.run_for(ms(900));
    assert!(agent_hears(&mut sim, PHONE, SPEECH_HZ));
}

#[test]
fn the_status_tells_silent_packets_from_speech_in_each_direction() {
    let mut sim = phone(SessionSpec::default());
    let silence =
        (0..50).map(|index| rtp_packet(0, 1, index, 160 * u32::from(index), &[0xff; 160]));
    send(&mut sim, PEER, silence.collect());
    sim.agent(PHONE).say(
        &[0.25, -0.25]
            .map(|sample| [sample; 8])
            .concat()
            .repeat(1000),
    );
    sim.run_for(secs(1));
    assert_eq!(rms(&sim.agent(PHONE).heard), 0.0);
    let status = sim.status(PHONE).leg;
    assert_eq!((status.inbound.packets, status.outbound.packets), (50, 50));
    assert!(status.inbound.level_dbfs.unwrap() < -80.0);
    assert!(
        (status.outbound.level_dbfs + 12.0).abs() < 2.0,
        "{status:?}"
    );
}
