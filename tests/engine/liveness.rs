//! The timers that notice when a phone has gone.

use media_proxy::codec::Codec;
use media_proxy::engine::SessionPatch;
use media_proxy::sim::{PEER, SessionSpec, Sim, Talk, rtp_packet};

use crate::phone::{PHONE, SPEECH_HZ, speech};
use crate::watch::{assert_ended, end_of, events, ms, secs};

#[test]
fn silence_stalls_after_two_seconds_and_is_reaped_after_sixty() {
    let mut sim = Sim::new(1);
    sim.open(PHONE, SessionSpec::default()).unwrap();
    for after in [secs(5), secs(10)] {
        sim.talk(
            PHONE,
            &speech(SPEECH_HZ, secs(1)),
            &Talk {
                after,
                ..Talk::new(Codec::Pcmu)
            },
        );
    }
    sim.run_for(secs(80));
    let tenths = |sim: &mut Sim, kind| -> Vec<u128> {
        events(sim, kind)
            .iter()
            .map(|(at, _)| (at.as_millis() + 50) / 100)
            .collect()
    };
    // A leg that has not yet sent has not stalled.
    assert_eq!(tenths(&mut sim, "media_stalled"), [80, 130]);
    assert_eq!(tenths(&mut sim, "media_resumed"), [100]);
    assert_ended(&mut sim, PHONE, "idle_reaped", ms(70_980));
}

#[test]
fn a_ringing_leg_is_not_reaped_and_its_timeout_starts_at_the_answer() {
    let mut sim = Sim::new(1);
    sim.open(
        PHONE,
        SessionSpec {
            answered: false,
            ..Default::default()
        },
    )
    .unwrap();
    sim.run_for(secs(100));
    assert_eq!(events(&mut sim, "session_connected"), []);
    let answer = SessionPatch {
        answered: Some(true),
        ..Default::default()
    };
    sim.engine.patch(PHONE, answer).unwrap();
    sim.run_for(secs(61));
    assert_eq!(events(&mut sim, "session_connected").len(), 1);
    assert_ended(&mut sim, PHONE, "idle_reaped", secs(160));
}

#[test]
fn comfort_noise_and_keep_alives_count_as_life() {
    for (payload_type, payload) in [(13, &[70][..]), (0, &[])] {
        let mut sim = Sim::new(1);
        sim.open(PHONE, SessionSpec::default()).unwrap();
        for second in 0..100 {
            let packet = rtp_packet(payload_type, 7, second, 8000 * u32::from(second), payload);
            sim.deliver(PHONE, secs(second.into()), PEER, packet);
        }
        sim.run_for(secs(100));
        assert_eq!(end_of(&mut sim, PHONE), None);
        assert_eq!(events(&mut sim, "media_stalled"), []);
    }
}
