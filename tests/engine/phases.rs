//! Who hears whom, and what a change of phase sounds like.

use media_proxy::audio::Rate;
use media_proxy::consult::{GainTable, Party, Phase, Source};
use media_proxy::engine::{ConsultRequest, EngineError, Evidence, UnlinkCode};
use media_proxy::probe::signal::{find_click, rms, tone_level};
use media_proxy::sim::{SessionSpec, Sim, request};

use crate::four_party::{B_LEG, CALLER, FourParty, TOP_HZ, gain_in, voice};
use crate::watch::{ms, secs};

/// The documented table, written out apart from the engine's.
fn row(phase: Phase, listener: Party) -> Vec<(Source, f32)> {
    let rows = match phase {
        Phase::Off => "agent ambience | caller | dialer | specialist",
        Phase::Hold => "hold ambience | | dialer | specialist",
        Phase::HoldListening => "specialist dialer | | dialer | specialist",
        Phase::Merged => "specialist | | caller |",
        Phase::MergedWithAgent => "specialist agent | caller specialist | caller agent |",
        Phase::MergedWithBoth => {
            "specialist agent dialer | caller specialist | caller agent dialer | caller specialist"
        }
        Phase::Translated => "dialer specialist=0.2 | caller | agent caller=0.2 | specialist",
    };
    let cells = rows
        .split('|')
        .nth(listener as usize)
        .unwrap()
        .split_whitespace();
    let cell = |cell: &str| {
        let (name, gain) = cell.split_once('=').unwrap_or((cell, "1"));
        (
            serde_json::from_value(name.into()).unwrap(),
            gain.parse().unwrap(),
        )
    };
    cells.map(cell).collect()
}

#[test]
fn every_pair_of_phases_changes_with_no_click_leak_or_lost_frame() {
    for (from, to) in Phase::ALL
        .into_iter()
        .flat_map(|from| Phase::ALL.map(|to| (from, to)))
    {
        let context = format!("{from:?} to {to:?}");
        let mut call = FourParty::talking();
        call.sim.link(CALLER, from).unwrap();
        call.run(ms(300));
        let changed_at = Party::ALL.map(|listener| call.heard(listener).0.len());
        call.sim.set_phase(CALLER, to).unwrap();
        call.run(ms(300));

        call.assert_unbroken_streams(&context);
        for (listener, changed_at) in Party::ALL.into_iter().zip(changed_at) {
            let open = row(to, listener);
            call.assert_hears(listener, &open, &context);
            let (heard, rate) = call.heard(listener);
            let frame = rate.frame_samples();
            assert_eq!(
                heard.len(),
                40 * frame,
                "{context}: {listener:?} lost a frame"
            );
            let click = find_click(&heard[changed_at - 2 * frame..], rate, TOP_HZ);
            assert_eq!(click, None, "{context}: {listener:?}");

            // Only the ramp, in the first frame, may hold anything of a source that has closed.
            let after_ramp = &heard[changed_at + frame..][..5 * frame];
            for (source, _) in row(from, listener) {
                let is_closed = open.iter().all(|(open, _)| *open != source);
                let leak = gain_in(after_ramp, rate, source);
                assert!(
                    !is_closed || leak < 0.01,
                    "{context}: {source:?} leaks to {listener:?}: {leak}"
                );
            }
        }
    }
}

#[test]
fn unlinking_from_any_phase_returns_each_human_to_their_agent_without_a_click() {
    for phase in Phase::ALL {
        let mut call = FourParty::talking();
        call.sim.link(CALLER, phase).unwrap();
        call.run(ms(300));
        let (code, now) = (UnlinkCode::Cancelled, call.sim.now());
        call.sim
            .engine
            .unlink(CALLER, None, code, Evidence::default(), now)
            .unwrap();
        call.run(ms(300));
        call.assert_unbroken_streams(phase.name());
        for listener in Party::ALL {
            call.assert_hears(listener, &row(Phase::Off, listener), phase.name());
            let (heard, rate) = call.heard(listener);
            let click = find_click(&heard[23 * rate.frame_samples()..], rate, TOP_HZ);
            assert_eq!(click, None, "{phase:?}: {listener:?}");
        }
    }
}

#[test]
fn merging_while_both_agents_are_silent_gives_two_way_audio() {
    let mut call = FourParty::caller_alone();
    call.add_b_leg(true);
    call.sim.link(CALLER, Phase::Hold).unwrap();
    call.run(secs(1));
    call.sim.set_phase(CALLER, Phase::Merged).unwrap();
    call.run(ms(140));
    call.assert_hears(Party::Caller, &[(Source::Specialist, 1.0)], "");
    call.assert_hears(Party::Specialist, &[(Source::Caller, 1.0)], "");
}

#[test]
fn after_merged_the_dialer_is_inaudible_and_gets_pure_silence() {
    let mut call = FourParty::talking();
    call.sim.link(CALLER, Phase::Merged).unwrap();
    call.run(secs(1));
    let (heard, rate) = call.heard(Party::Dialer);
    assert_eq!(
        heard.len(),
        60 * rate.frame_samples(),
        "its timeline goes on"
    );
    assert_eq!(rms(&heard[12 * rate.frame_samples()..]), 0.0);
    for human in [Party::Caller, Party::Specialist] {
        assert!(call.gain(human, Source::Dialer) < 0.001);
    }
}

#[test]
fn a_briefing_queued_during_hold_never_reaches_the_caller() {
    for phase in Phase::ALL {
        let mut call = FourParty::caller_alone();
        call.add_b_leg(true);
        call.sim.link(CALLER, Phase::Hold).unwrap();
        call.sim
            .agent(B_LEG)
            .say(&voice(Source::Dialer, Rate::Hz16000, secs(30)));
        call.run(ms(400));
        assert!(call.gain(Party::Specialist, Source::Dialer) > 0.95);
        call.sim.set_phase(CALLER, phase).unwrap();
        call.run(ms(400));
        let (heard, rate) = call.heard(Party::Caller);
        for window in heard
            .windows(5 * rate.frame_samples())
            .step_by(rate.frame_samples() / 2)
        {
            assert!(gain_in(window, rate, Source::Dialer) < 0.003, "{phase:?}");
        }
    }
}

#[test]
fn what_the_caller_says_on_hold_reaches_nobody_then_or_later() {
    let mut call = FourParty::caller_alone();
    call.sim.set_phase(CALLER, Phase::Hold).unwrap();
    call.sim
        .open(B_LEG, SessionSpec::default().with_agent().b_leg_of(CALLER))
        .unwrap();
    call.sim.link(CALLER, Phase::Hold).unwrap();
    // The caller's last packet leaves at 3.98 s.
    call.run(secs(4));
    call.sim.set_phase(CALLER, Phase::MergedWithBoth).unwrap();
    call.run(secs(1));
    for listener in [Party::Agent, Party::Specialist, Party::Dialer] {
        let (heard, rate) = call.heard(listener);
        // The frame before the hold is the agent's by right.
        assert_eq!(rms(&heard[2 * rate.frame_samples()..]), 0.0, "{listener:?}");
    }
}

#[test]
fn hold_works_before_a_link_and_keeps_its_cadence() {
    let mut sim = Sim::new(1);
    sim.open(CALLER, SessionSpec::default()).unwrap();
    for _ in 0..2 {
        sim.set_phase(CALLER, Phase::Hold).unwrap();
        sim.run_for(ms(5500));
        let heard = sim.heard(CALLER).samples;
        let during = |from_ms: usize, to_ms: usize| &heard[8 * from_ms..8 * to_ms];
        for burst in [during(20, 980), during(4020, 4980)] {
            assert!((tone_level(burst, Rate::Hz8000, 425.0) - 0.224).abs() < 0.004);
        }
        assert_eq!(rms(during(1010, 3990)) + rms(during(5010, 5500)), 0.0);
        // The second hold starts with the tone too.
        sim.set_phase(CALLER, Phase::Off).unwrap();
        sim.run_for(ms(100));
        sim.forget_audio();
    }
    for phase in &Phase::ALL[2..] {
        assert!(matches!(
            sim.set_phase(CALLER, *phase),
            Err(EngineError::NotLinked(_))
        ));
    }
}

#[test]
fn gains_override_cells_until_the_next_phase_call() {
    let mut call = FourParty::talking();
    call.sim.link(CALLER, Phase::Merged).unwrap();
    let coach = GainTable::from([
        (
            Party::Specialist,
            [(Source::Agent, 2.0), (Source::Caller, 0.5)].into(),
        ),
        (Party::Dialer, [(Source::Caller, 1.0)].into()),
    ]);
    let whisper = ConsultRequest {
        gains: coach.try_into().unwrap(),
        ..request(CALLER, Phase::Merged)
    };
    call.sim
        .engine
        .set_phase(&whisper, None, call.sim.now())
        .unwrap();
    call.run(ms(300));
    call.assert_hears(Party::Caller, &[(Source::Specialist, 1.0)], "");
    call.assert_hears(
        Party::Specialist,
        &[(Source::Agent, 2.0), (Source::Caller, 0.5)],
        "",
    );
    call.assert_hears(Party::Dialer, &[(Source::Caller, 1.0)], "");

    call.sim.set_phase(CALLER, Phase::Merged).unwrap();
    call.run(ms(300));
    for listener in Party::ALL {
        call.assert_hears(listener, &row(Phase::Merged, listener), "");
    }
}
