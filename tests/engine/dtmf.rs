//! Key presses, in and out.

use media_proxy::audio::Rate;
use media_proxy::consult::Phase;
use media_proxy::leg::dtmf::Stroke;
use media_proxy::probe::signal::{rms, tone_level};
use media_proxy::sim::{LegSpec, PEER, SessionSpec, Sim, rtp_packet};

use crate::phone::{PHONE, answered, description, send};
use crate::watch::{events, ms, secs};

const B_LEG: &str = "b-leg";

fn with_events() -> String {
    description("0 96", &["a=rtpmap:96 telephone-event/8000"])
}

/// The packets of one press, with no marker and three ends.
fn press(code: u8, ssrc: u32, first_sequence: u16, timestamp: u32) -> Vec<Vec<u8>> {
    let packet = |index: u16| {
        let [high, low] = (160 * (index + 1).min(4)).to_be_bytes();
        let flags = if index >= 3 { 0x8a } else { 0x0a };
        rtp_packet(
            96,
            ssrc,
            first_sequence + index,
            timestamp,
            &[code, flags, high, low],
        )
    };
    (0..6).map(packet).collect()
}

/// The event codes that a session has been sent, one for each marked packet.
fn sent_codes(sim: &mut Sim, id: &str) -> Vec<u8> {
    let packets = sim.take_sent(id).into_iter().filter_map(|sent| sent.rtp());
    let starts = packets.filter(|packet| packet.header.payload_type == 96 && packet.header.marker);
    starts.map(|packet| packet.payload[0]).collect()
}

fn consult(phase: Phase) -> Sim {
    let (mut sim, _) = answered(&with_events());
    let b_leg = SessionSpec::leg(LegSpec::Answer(with_events()))
        .with_agent()
        .b_leg_of(PHONE);
    sim.open(B_LEG, b_leg).unwrap();
    sim.link(PHONE, phase).unwrap();
    sim.run_for(ms(100));
    sim
}

#[test]
fn each_press_counts_exactly_once() {
    let mut reversed = press(7, 1, 24, 4000);
    reversed.reverse();
    let presses = [
        press(1, 1, 0, 1000),
        press(2, 1, 6, 1000),
        press(2, 1, 12, 1000),
        press(11, 2, 500, 77),
        press(10, 1, 18, 3000).split_off(5),
        reversed,
    ];
    let (mut sim, _) = answered(&with_events());
    send(&mut sim, PEER, presses.concat());
    sim.run_for(secs(1));
    let digits = events(&mut sim, "dtmf")
        .into_iter()
        .map(|(_, event)| event["digit"].clone());
    assert_eq!(digits.collect::<Vec<_>>(), ["1", "2", "2", "#", "*", "7"]);
    assert_eq!(rms(&sim.agent(PHONE).heard), 0.0, "events are not audio");
}

#[test]
fn a_key_goes_out_as_an_event_within_the_audio_stream() {
    let (mut sim, _) = answered(&with_events());
    sim.engine
        .press_keys(PHONE, &Stroke::parse_all("#").unwrap())
        .unwrap();
    sim.run_for(ms(140));
    let packets: Vec<_> = sim
        .take_sent(PHONE)
        .iter()
        .filter_map(|sent| sent.rtp())
        .collect();
    let first = &packets[0].header;
    let described = packets.iter().zip(0..).map(|(packet, index)| {
        assert_eq!(
            packet
                .header
                .sequence_number
                .wrapping_sub(first.sequence_number),
            index
        );
        let ticks = packet.header.timestamp.wrapping_sub(first.timestamp);
        (
            packet.header.payload_type,
            ticks,
            packet.payload[..4].to_vec(),
        )
    });
    let event = |flags: u8, duration: u16| (96, 0, [[11, flags], duration.to_be_bytes()].concat());
    let mut expected: Vec<_> = (1..=5).map(|frame| event(10, 160 * frame)).collect();
    expected.extend(vec![event(0x8a, 960); 3]);
    expected.push((0, 960, vec![0xff; 4]));
    assert_eq!(described.collect::<Vec<_>>(), expected);
}

#[test]
fn without_negotiated_events_keys_go_out_as_paced_tones() {
    let mut sim = Sim::new(1);
    sim.open(PHONE, SessionSpec::default()).unwrap();
    sim.engine
        .press_keys(PHONE, &Stroke::parse_all("1,D").unwrap())
        .unwrap();
    sim.run_for(secs(1));
    let heard = sim.heard(PHONE).samples;
    for (start_ms, pair) in [(0, [697.0, 1209.0]), (700, [941.0, 1633.0])] {
        for hz in pair {
            let level = tone_level(&heard[8 * start_ms..][..8 * 120], Rate::Hz8000, hz);
            assert!((level - 0.22).abs() < 0.01, "{hz} Hz is at {level}");
        }
    }
    assert_eq!(rms(&heard[8 * 120..8 * 700]), 0.0);
}

#[test]
fn the_dialers_key_reaches_the_specialist_alone_and_a_muted_agents_nobody() {
    let mut sim = consult(Phase::Hold);
    sim.agent(B_LEG).line.dtmf("42");
    sim.agent(PHONE).line.dtmf("9");
    sim.run_for(secs(1));
    assert_eq!(
        (sent_codes(&mut sim, B_LEG), sent_codes(&mut sim, PHONE)),
        (vec![4, 2], vec![])
    );
}

#[test]
fn keys_pass_between_the_humans_only_after_a_hand_off() {
    for phase in Phase::ALL {
        let mut sim = consult(phase);
        send(&mut sim, PEER, press(3, 1, 0, 0));
        sim.deliver(B_LEG, sim.elapsed(), PEER, press(8, 1, 0, 0).remove(5));
        sim.run_for(secs(1));
        let passed = [sent_codes(&mut sim, B_LEG), sent_codes(&mut sim, PHONE)].concat();
        assert_eq!(
            passed,
            if phase.is_hand_off() {
                vec![3, 8]
            } else {
                vec![]
            },
            "{phase:?}"
        );
        let from = events(&mut sim, "dtmf")
            .into_iter()
            .map(|(_, event)| event["from"].clone());
        assert_eq!(from.collect::<Vec<_>>(), ["caller", "specialist"]);
    }
}
