//! Every consult ends once, with its first cause, and leaves nobody stranded.

use std::time::Duration;

use media_proxy::audio::Rate;
use media_proxy::consult::{Party, Phase, Source};
use media_proxy::engine::{ConsultRequest, EngineError, Evidence, UnlinkCode};
use media_proxy::sim::{SessionSpec, Sim, chaos, request};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::Value;

use crate::four_party::{B_LEG, CALLER, FourParty};
use crate::watch::{assert_ended, end_of, events, ms, outcome, secs};

fn patient() -> SessionSpec {
    SessionSpec {
        idle_timeout: secs(3600),
        ..SessionSpec::default()
    }
}

/// A caller and a parented B-leg, each with an agent, linked in `phase`.
fn consult(phase: Phase) -> Sim {
    let mut sim = Sim::new(1);
    sim.open(CALLER, patient().with_agent()).unwrap();
    sim.open(B_LEG, patient().with_agent().b_leg_of(CALLER))
        .unwrap();
    sim.link(CALLER, phase).unwrap();
    sim
}

fn hang_up(sim: &mut Sim, id: &str, sip_status: Option<(u16, &str)>) {
    let evidence = Evidence {
        sip_status_code: sip_status.map(|(code, _)| code),
        sip_status: sip_status.map(|(_, text)| text.into()),
        ..Default::default()
    };
    sim.engine.hang_up(id, evidence, sim.now()).unwrap();
}

fn unlink(sim: &mut Sim, consult_id: Option<&str>, code: UnlinkCode) -> Result<Value, EngineError> {
    let event = sim
        .engine
        .unlink(CALLER, consult_id, code, Evidence::default(), sim.now())?;
    Ok(serde_json::to_value(event).unwrap())
}

fn hold_for(sim: &mut Sim, timeout: Duration) {
    let hold = ConsultRequest {
        timeout: Some(timeout),
        ..request(CALLER, Phase::Hold)
    };
    sim.engine.set_phase(&hold, None, sim.now()).unwrap();
}

#[test]
fn a_successful_hand_off_reports_no_failure_however_it_ends() {
    let endings: [fn(&mut Sim); 4] = [
        |sim| hang_up(sim, CALLER, None),
        |sim| hang_up(sim, B_LEG, Some((486, "Busy Here"))),
        |sim| drop(unlink(sim, None, UnlinkCode::Declined)),
        |sim| sim.engine.shut_down(sim.now()),
    ];
    for phase in Phase::ALL.into_iter().filter(|phase| phase.is_hand_off()) {
        for end in endings {
            let mut sim = consult(phase);
            sim.set_phase(CALLER, Phase::Hold).unwrap();
            end(&mut sim);
            let outcome = outcome(&mut sim);
            assert_eq!(
                (&outcome["result"], outcome.get("code")),
                (&"completed".into(), None)
            );
        }
    }
}

#[test]
fn after_a_refused_merge_a_departure_is_still_seen_and_the_agent_is_back() {
    let mut call = FourParty::talking();
    call.sim.set_phase(CALLER, Phase::Hold).unwrap();
    call.sim.set_phase(CALLER, Phase::Merged).unwrap_err();
    call.run(ms(200));
    hang_up(&mut call.sim, B_LEG, None);
    call.run(ms(300));
    assert_eq!(outcome(&mut call.sim)["code"], "destination_left");
    call.assert_hears(
        Party::Caller,
        &[(Source::Agent, 1.0), (Source::Ambience, 1.0)],
        "",
    );
    call.assert_hears(Party::Agent, &[(Source::Caller, 1.0)], "");
}

#[test]
fn a_departure_followed_by_clean_up_reports_the_departure() {
    let mut sim = consult(Phase::Hold);
    hang_up(&mut sim, B_LEG, Some((200, "OK")));
    let repeated = unlink(&mut sim, None, UnlinkCode::Cancelled).unwrap();
    hang_up(&mut sim, CALLER, None);
    assert_eq!(outcome(&mut sim), repeated);
    assert_eq!(repeated["code"], "destination_left");
}

#[test]
fn a_rejected_dial_keeps_its_sip_status_after_90_seconds_of_ringing() {
    let mut sim = Sim::new(1);
    sim.open(CALLER, patient().with_agent()).unwrap();
    sim.set_phase(CALLER, Phase::Hold).unwrap();
    let ringing = SessionSpec {
        answered: false,
        ..SessionSpec::default().b_leg_of(CALLER)
    };
    sim.open(B_LEG, ringing).unwrap();
    sim.run_for(secs(90));
    hang_up(&mut sim, B_LEG, Some((480, "Temporarily Unavailable")));
    let outcome = outcome(&mut sim);
    assert_eq!(outcome["code"], "dial_failed");
    assert_eq!(outcome["sip_status_code"], 480);
    assert_eq!(outcome["sip_status"], "Temporarily Unavailable");
    assert_eq!(outcome["consult_session_id"], B_LEG);
}

#[test]
fn a_second_attempt_is_untouched_by_the_first_ones_late_requests() {
    let mut sim = consult(Phase::Hold);
    let first_id = sim.status(CALLER).consult.unwrap().consult_id;
    unlink(&mut sim, None, UnlinkCode::DialFailed).unwrap();
    sim.open("second", patient().b_leg_of(CALLER)).unwrap();
    let second = sim.link(CALLER, Phase::Hold).unwrap();

    let late = ConsultRequest {
        consult_id: first_id.clone(),
        ..request(CALLER, Phase::Merged)
    };
    let refusals = [
        sim.engine.set_phase(&late, None, sim.now()).err(),
        sim.engine.link(&late, None, sim.now()).err(),
        unlink(&mut sim, first_id.as_deref(), UnlinkCode::Cancelled).err(),
    ];
    for refusal in refusals {
        assert!(
            matches!(refusal, Some(EngineError::StaleConsult(_))),
            "{refusal:?}"
        );
    }
    hang_up(&mut sim, B_LEG, Some((486, "Busy Here")));
    assert_eq!(sim.status(CALLER).consult, Some(second));
    assert_eq!(
        outcome(&mut sim)["consult_id"].as_str(),
        first_id.as_deref()
    );
}

#[test]
fn when_the_caller_leaves_the_dialer_has_15_seconds_to_apologise() {
    for is_linked in [false, true] {
        let mut call = FourParty::talking();
        call.sim.set_phase(CALLER, Phase::Hold).unwrap();
        if is_linked {
            call.sim.link(CALLER, Phase::Hold).unwrap();
        }
        let left_at = call.sim.elapsed();
        hang_up(&mut call.sim, CALLER, None);
        assert_eq!(outcome(&mut call.sim)["code"], "caller_left");
        let merge = call.sim.set_phase(CALLER, Phase::Merged);
        assert!(matches!(merge, Err(EngineError::SessionNotFound(_))));
        call.run(ms(300));
        call.assert_hears(Party::Specialist, &[(Source::Dialer, 1.0)], "");
        call.run(secs(15));
        assert_ended(&mut call.sim, B_LEG, "consult_ended", left_at + secs(15));
    }
}

#[test]
fn a_human_who_leaves_a_merge_ends_the_other_unless_an_agent_is_there() {
    for phase in Phase::ALL.into_iter().filter(|phase| phase.is_hand_off()) {
        let mut sim = consult(phase);
        hang_up(&mut sim, B_LEG, None);
        sim.run_for(secs(60));
        let is_dead_line = matches!(phase, Phase::Merged | Phase::Translated);
        let expected = is_dead_line.then(|| (Duration::ZERO, "consult_ended".to_owned()));
        assert_eq!(end_of(&mut sim, CALLER), expected, "{phase:?}");
    }
}

#[test]
fn a_survivor_with_no_agent_has_30_seconds_to_be_held_or_given_one() {
    let rescues: [fn(&mut Sim); 3] = [
        |_| {},
        |sim| drop(sim.set_phase(CALLER, Phase::Hold)),
        |sim| {
            let port = sim.new_agent(CALLER, Rate::Hz8000, Rate::Hz8000);
            sim.engine.set_agent(CALLER, Some(port)).unwrap();
        },
    ];
    for (index, rescue) in rescues.into_iter().enumerate() {
        let mut sim = consult(Phase::Hold);
        sim.engine.set_agent(CALLER, None).unwrap();
        hang_up(&mut sim, B_LEG, None);
        sim.run_for(secs(29));
        rescue(&mut sim);
        sim.run_for(secs(10));
        match index {
            0 => assert_ended(&mut sim, CALLER, "consult_ended", secs(30)),
            _ => assert_eq!(end_of(&mut sim, CALLER), None),
        }
    }
}

#[test]
fn a_hold_times_out_after_three_minutes_and_only_a_new_timeout_restarts_it() {
    let timed_out_at = |sim: &mut Sim| {
        sim.run_for(secs(200));
        assert_eq!(outcome(sim)["code"], "timeout");
        events(sim, "consult_end")[0].0.as_secs()
    };
    assert_eq!(timed_out_at(&mut consult(Phase::Hold)), 180);

    let mut sim = consult(Phase::Hold);
    sim.run_for(secs(5));
    hold_for(&mut sim, secs(10));
    sim.run_for(secs(5));
    hold_for(&mut sim, secs(10));
    sim.set_phase(CALLER, Phase::HoldListening).unwrap();
    assert_eq!(timed_out_at(&mut sim), 15);
}

#[test]
fn a_hold_after_a_hand_off_runs_out_back_into_it() {
    let mut sim = consult(Phase::MergedWithAgent);
    sim.run_for(secs(200));
    hold_for(&mut sim, secs(10));
    sim.run_for(ms(9_900));
    assert_eq!(sim.status(CALLER).consult.unwrap().phase, Phase::Hold);
    sim.run_for(ms(200));
    assert_eq!(
        sim.status(CALLER).consult.unwrap().phase,
        Phase::MergedWithAgent
    );
    assert_eq!(events(&mut sim, "consult_phase").len(), 3);
    assert_eq!(events(&mut sim, "consult_end"), []);
}

#[test]
fn a_departure_that_the_engine_sees_is_the_disconnect_reason() {
    let mut sim = Sim::new(1);
    sim.open(CALLER, patient().with_agent()).unwrap();
    sim.open(B_LEG, SessionSpec::default().b_leg_of(CALLER))
        .unwrap();
    sim.link(CALLER, Phase::Hold).unwrap();
    sim.run_for(secs(61));
    let outcome = outcome(&mut sim);
    assert_eq!(outcome["code"], "destination_left");
    assert_eq!(outcome["disconnect_reason"], "idle_reaped");
}

#[test]
fn a_panic_ends_its_own_call_alone_and_says_so() {
    let mut call = FourParty::talking();
    call.sim.link(CALLER, Phase::Merged).unwrap();
    call.sim.open("broken", patient()).unwrap();
    call.sim.set_phase("broken", Phase::Hold).unwrap();
    call.sim.sabotage("broken");
    call.run(ms(300));
    assert_ended(&mut call.sim, "broken", "internal_error", ms(200));
    assert_eq!(
        outcome(&mut call.sim)["disconnect_reason"],
        "internal_error"
    );
    call.assert_unbroken_streams("");
    call.assert_hears(Party::Caller, &[(Source::Specialist, 1.0)], "");
}

#[test]
fn any_commands_departures_and_timers_keep_the_promises() {
    let config = ProptestConfig {
        cases: 200,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    };
    let consults = std::cell::Cell::new(0);
    proptest!(config, |(commands in prop::collection::vec(any::<chaos::Command>(), 0..80))| {
        consults.set(consults.get() + chaos::play(&commands));
    });
    assert!(
        consults.get() > 200,
        "only {consults:?} consults were played"
    );
}
