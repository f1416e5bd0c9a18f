//! When frames leave.

use std::time::Duration;

use media_proxy::audio::Rate;
use media_proxy::codec::Codec;
use media_proxy::consult::Phase;
use media_proxy::sim::{SessionSpec, Sim, Talk};

use crate::phone::{PHONE, SPEECH_HZ, speech};
use crate::watch::{ms, secs};

#[test]
fn after_a_stall_three_frames_catch_up_and_the_clock_skips_the_rest() {
    let mut sim = Sim::new(1);
    sim.open(PHONE, SessionSpec::default()).unwrap();
    sim.run_for(ms(20));
    sim.freeze_for(ms(500));
    sim.run_for(ms(20));
    let sent = sim.take_sent(PHONE);
    let first = sent[0].rtp().unwrap().header.timestamp;
    let frames = sent
        .iter()
        .map(|sent| sent.rtp().unwrap().header.timestamp.wrapping_sub(first) / 160);
    assert_eq!(frames.collect::<Vec<_>>(), [0, 23, 24, 25, 26]);
}

#[test]
fn calls_whose_packets_arrive_together_stay_spread_over_the_frame() {
    let mut sim = Sim::new(1);
    let ids: Vec<String> = (0..200).map(|index| index.to_string()).collect();
    for id in &ids {
        sim.open(id, SessionSpec::default()).unwrap();
        sim.stream(id, vec![vec![0xff; 160]; 150], &Talk::new(Codec::Pcmu));
    }
    sim.run_for(secs(3));
    let mut last_sent: Vec<Duration> = ids
        .iter()
        .map(|id| sim.take_sent(id).pop().unwrap().at)
        .collect();
    last_sent.sort();
    let busiest = last_sent
        .chunk_by(|a, b| a == b)
        .map(<[_]>::len)
        .max()
        .unwrap();
    assert!(busiest <= 40, "{busiest} calls share a deadline");
}

#[test]
fn the_deadline_settles_just_after_the_packets_without_an_uneven_gap() {
    for after in (0..20).map(ms) {
        let mut sim = Sim::new(1);
        sim.open(PHONE, SessionSpec::default()).unwrap();
        sim.open("b-leg", SessionSpec::default().b_leg_of(PHONE))
            .unwrap();
        sim.link(PHONE, Phase::Merged).unwrap();
        // Silence, then a tone whose first packet is sent at 3 s.
        let clip = [
            vec![0.0; 3 * Rate::Hz8000.hz() as usize],
            speech(SPEECH_HZ, ms(200)),
        ]
        .concat();
        sim.talk(
            PHONE,
            &clip,
            &Talk {
                after,
                ..Talk::new(Codec::Pcmu)
            },
        );
        sim.run_for(ms(3200));
        let heard = sim.heard("b-leg");
        let first_sound = heard
            .samples
            .iter()
            .position(|sample| sample.abs() > 0.01)
            .unwrap();
        let delay = heard.sent_at[first_sound / 160] - (secs(3) + after);
        assert!(delay <= ms(6), "packets at {after:?} wait {delay:?}");
        for pair in heard.sent_at.windows(2) {
            assert!((pair[1] - pair[0]).abs_diff(ms(20)) < ms(1));
        }
    }
}
