//! Joining two sessions, and the requests that must change nothing.

use std::time::Duration;

use media_proxy::consult::{Party, Phase, Source};
use media_proxy::engine::{ConsultRequest, EngineError};
use media_proxy::probe::signal::find_click;
use media_proxy::sim::{SessionSpec, Sim, request};

use crate::four_party::{B_LEG, CALLER, FourParty, TOP_HZ};
use crate::watch::ms;

#[test]
fn a_link_works_at_any_offset_between_the_two_clocks() {
    for offset_us in (0..20_000).step_by(1300) {
        // At once, while the deadlines are moving toward the packets, and after they have settled.
        for wait in [ms(100), ms(540), ms(1500)] {
            let context = format!("{offset_us} µs apart, after {wait:?}");
            let mut call = FourParty::caller_alone();
            call.sim.run_for(Duration::from_micros(offset_us));
            call.add_b_leg(false);
            call.run(wait);
            let merge = request(CALLER, Phase::Merged);
            call.sim
                .engine
                .link(&merge, Some(B_LEG), call.sim.now())
                .unwrap();
            call.run(ms(2000));

            call.assert_unbroken_streams(&context);
            call.assert_hears(Party::Caller, &[(Source::Specialist, 1.0)], &context);
            call.assert_hears(Party::Specialist, &[(Source::Caller, 1.0)], &context);
            for (id, human) in [(CALLER, Party::Caller), (B_LEG, Party::Specialist)] {
                let (heard, rate) = call.heard(human);
                let since_link = &heard[heard.len() - 101 * rate.frame_samples()..];
                assert_eq!(find_click(since_link, rate, TOP_HZ), None, "{context}");
                assert_eq!(call.sim.status(id).leg.inbound.concealed_ms, 0, "{context}");
            }
        }
    }
}

#[test]
fn nothing_crosses_until_the_b_leg_is_linked() {
    let mut call = FourParty::talking();
    let refusal = call.sim.set_phase(CALLER, Phase::Merged);
    assert!(matches!(refusal, Err(EngineError::NotLinked(_))));
    call.run(ms(200));
    call.assert_hears(
        Party::Caller,
        &[(Source::Agent, 1.0), (Source::Ambience, 1.0)],
        "",
    );
    call.assert_hears(Party::Specialist, &[(Source::Dialer, 1.0)], "");
}

#[test]
fn a_repeated_request_changes_nothing_and_emits_nothing() {
    let mut call = FourParty::talking();
    let linked = call.sim.link(CALLER, Phase::Hold).unwrap();
    let event_count = call.sim.events().len();
    let keep_phase = ConsultRequest {
        phase: None,
        ..request(CALLER, Phase::Off)
    };
    let now = call.sim.now();
    assert_eq!(
        call.sim.engine.link(&keep_phase, Some(B_LEG), now).unwrap(),
        linked
    );
    assert_eq!(call.sim.link(CALLER, Phase::Hold).unwrap(), linked);
    assert_eq!(call.sim.set_phase(CALLER, Phase::Hold).unwrap(), linked);
    assert_eq!(call.sim.events().len(), event_count);
}

#[test]
fn a_session_is_in_one_consult_at_a_time() {
    let mut sim = Sim::new(1);
    for id in [CALLER, "other"] {
        sim.open(id, SessionSpec::default()).unwrap();
    }
    assert!(matches!(
        sim.link(CALLER, Phase::Hold),
        Err(EngineError::ConsultLegNotFound(_))
    ));
    sim.open(B_LEG, SessionSpec::default().b_leg_of(CALLER))
        .unwrap();
    let second_b_leg = sim.open("second", SessionSpec::default().b_leg_of(CALLER));
    assert!(matches!(second_b_leg, Err(EngineError::AlreadyLinked(_))));
    for (caller, b_leg) in [
        (CALLER, "other"),
        ("other", B_LEG),
        ("other", CALLER),
        (B_LEG, "other"),
    ] {
        let refusal = sim
            .engine
            .link(&request(caller, Phase::Hold), Some(b_leg), sim.now());
        assert!(
            matches!(refusal, Err(EngineError::AlreadyLinked(_))),
            "{caller} {b_leg}"
        );
    }
    assert_eq!(sim.engine.statuses(sim.now()).len(), 3);
}
