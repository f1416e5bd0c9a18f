//! Whoever goes first, no leg stays up, and each is hung up once.

use nix::sys::signal::Signal;
use serde_json::json;

use crate::peers::ScriptedTrunk;
use crate::rig::*;
use crate::support::Server;

impl Briefing {
    async fn merged() -> Self {
        let call = Self::begin().await;
        call.rig.post(CALLER, "merge", json!({})).await;
        hears_only(&call.caller.headset, &[SPECIALIST_HZ]).await;
        call
    }

    async fn specialist_gets_one_bye(&self) {
        self.trunk
            .respond(&self.trunk.expect("BYE").await, "200 OK", "")
            .await;
        assert_hang_ups(&self.trunk, &self.rig, 0, 1).await;
    }
}

async fn assert_hang_ups(trunk: &ScriptedTrunk, rig: &Rig, cancels: usize, byes: usize) {
    trunk.settle(rig.sip).await;
    assert_eq!(
        (trunk.all("CANCEL").len(), trunk.all("BYE").len()),
        (cancels, byes)
    );
}

#[tokio::test]
async fn a_merged_specialist_is_hung_up_when_the_caller_leaves() {
    for mode in ["drop_both_agents", "keep_agent_a", "keep_both"] {
        let call = Briefing::begin_on(
            Server::start().await,
            &format!("post_merge_mode = '{mode}'"),
        )
        .await;
        call.rig.post(CALLER, "merge", json!({})).await;
        call.rig.hang_up_caller().await;
        call.specialist_gets_one_bye().await;
        assert_eq!(call.rig.outcome(CALLER).await["result"], "completed");
        call.rig.sessions_fall_to(0).await;
    }
}

#[tokio::test]
async fn a_specialist_who_hangs_up_gets_no_bye_back() {
    let mut call = Briefing::merged().await;
    let response = call.trunk.request(&mut call.dialog, "BYE", "").await;
    assert!(response.text.starts_with("SIP/2.0 200"));
    call.rig.sessions_fall_to(0).await;
    assert_hang_ups(&call.trunk, &call.rig, 0, 0).await;
}

#[tokio::test]
async fn after_a_merge_only_the_agent_can_drop_the_specialist() {
    let call = Briefing::merged().await;
    let refusal = call
        .rig
        .try_post(&call.dialer_id, "abort", json!({}))
        .await
        .unwrap_err();
    assert_eq!(refusal.code(), Some("already_merged"));
    assert_eq!(
        call.rig.post(CALLER, "merge", json!({})).await["state"],
        "merged"
    );
    assert_eq!(
        call.rig.post(CALLER, "cancel", json!({})).await["result"],
        "completed"
    );
    call.specialist_gets_one_bye().await;
    hears_only(&call.caller.headset, &[AGENT_HZ]).await;
}

#[tokio::test]
async fn when_the_caller_leaves_mid_briefing_the_dialer_apologises_first() {
    let call = Briefing::begin().await;
    call.rig.hang_up_caller().await;
    assert_eq!(
        notice(&call.rig.dialer, "consult_ended").await["outcome"]["code"],
        "caller_left"
    );
    let refusal = call
        .rig
        .try_post(&call.dialer_id, "request-merge", json!({}))
        .await
        .unwrap_err();
    assert!(
        refusal.to_string().contains("The caller hung up."),
        "{refusal}"
    );
    assert_hang_ups(&call.trunk, &call.rig, 0, 0).await;
    call.rig.dialer.close();
    call.specialist_gets_one_bye().await;
    call.rig.sessions_fall_to(0).await;
}

#[tokio::test]
async fn a_dialer_that_leaves_ends_the_consult_unless_it_asked_for_the_merge() {
    let call = Briefing::begin().await;
    call.rig.dialer.close();
    assert_has(
        &call.rig.outcome(CALLER).await,
        json!({"code": "cancelled", "reason": "dialer_left"}),
    );
    call.specialist_gets_one_bye().await;

    let call = Briefing::begin().await;
    call.rig
        .post(&call.dialer_id, "request-merge", json!({}))
        .await;
    call.rig.dialer.send(json!({"action": "hangup"}));
    call.rig
        .engine
        .events
        .wait("agent_left", &call.dialer_id)
        .await;
    let message = call
        .rig
        .try_post(CALLER, "message", json!({"to": "dialer", "text": "Hello?"}))
        .await;
    assert_eq!(message.unwrap_err().code(), Some("agent_left"));
    call.rig.post(CALLER, "merge", json!({})).await;
    hears_only(&call.caller.headset, &[SPECIALIST_HZ]).await;
}

#[tokio::test]
async fn a_200_that_crosses_our_cancel_is_acknowledged_and_hung_up() {
    let trunk = ScriptedTrunk::start().await;
    let rig = Rig::start(trunk.address()).await;
    let _caller = rig.caller().await;
    rig.consult(json!({})).await;
    let invite = trunk.expect("INVITE").await;
    trunk.respond(&invite, "180 Ringing", "").await;
    rig.hang_up_caller().await;

    let cancel = trunk.expect("CANCEL").await;
    trunk.respond(&invite, "200 OK", &trunk.sdp()).await;
    trunk.respond(&cancel, "200 OK", "").await;
    trunk.expect("ACK").await;
    trunk
        .respond(&trunk.expect("BYE").await, "200 OK", "")
        .await;
    assert_eq!(rig.outcome(CALLER).await["code"], "caller_left");
    rig.sessions_fall_to(0).await;
    assert_hang_ups(&trunk, &rig, 1, 1).await;
}

#[tokio::test]
async fn a_cancel_waits_for_the_trunks_first_response() {
    let trunk = ScriptedTrunk::start().await;
    let rig = Rig::start(trunk.address()).await;
    let caller = rig.caller().await;
    rig.consult(json!({})).await;
    let invite = trunk.expect("INVITE").await;
    assert_eq!(
        rig.post(CALLER, "cancel", json!({})).await["code"],
        "cancelled"
    );
    hears_only(&caller.headset, &[AGENT_HZ]).await;
    assert_hang_ups(&trunk, &rig, 0, 0).await;

    trunk.respond(&invite, "100 Trying", "").await;
    trunk
        .respond(&trunk.expect("CANCEL").await, "200 OK", "")
        .await;
    trunk.respond(&invite, "487 Request Terminated", "").await;
    trunk.expect("ACK").await;
    assert_hang_ups(&trunk, &rig, 1, 0).await;
}

#[tokio::test]
async fn a_specialist_whose_rtp_stops_with_no_bye_is_hung_up() {
    let vanishes = async {
        let call = Briefing::begin().await;
        call.trunk.phone.send_to(None);
        call.specialist_gets_one_bye().await;
        let expected = json!({"code": "destination_left", "disconnect_reason": "phone_gone"});
        assert_has(&call.rig.outcome(CALLER).await, expected);
        hears_only(&call.caller.headset, &[AGENT_HZ]).await;
    };
    let has_forgotten_the_call = async {
        let call = Briefing::merged().await;
        call.trunk.phone.send_to(None);
        call.trunk
            .respond(&call.trunk.expect("OPTIONS").await, "481 No Such Call", "")
            .await;
        call.specialist_gets_one_bye().await;
        call.rig.sessions_fall_to(0).await;
    };
    let still_signals = async {
        let call = Briefing::begin_on(
            Server::start_with(&["--idle-timeout", "12s"], &[]).await,
            "",
        )
        .await;
        call.trunk.phone.send_to(None);
        call.trunk
            .respond(&call.trunk.expect("OPTIONS").await, "200 OK", "")
            .await;
        call.specialist_gets_one_bye().await;
        assert_eq!(
            call.rig.outcome(CALLER).await["disconnect_reason"],
            "idle_reaped"
        );
    };
    tokio::join!(vanishes, has_forgotten_the_call, still_signals);
}

#[tokio::test]
async fn an_engine_that_dies_takes_every_phone_call_with_it() {
    let trunk = ScriptedTrunk::start().await;
    let rig = Rig::start(trunk.address()).await;
    let mut dialog = trunk.new_call(rig.sip);
    trunk.request(&mut dialog, "INVITE", &trunk.sdp()).await;
    trunk.send_request(&dialog, "ACK", "").await;
    let caller_id = rig.answered_caller().await;
    rig.post(&caller_id, "start", json!({"context": "A double charge."}))
        .await;
    trunk
        .respond(&trunk.expect("INVITE").await, "180 Ringing", "")
        .await;

    rig.engine.process.signal(Signal::SIGKILL);
    trunk
        .respond(&trunk.expect("BYE").await, "200 OK", "")
        .await;
    trunk
        .respond(&trunk.expect("CANCEL").await, "200 OK", "")
        .await;
    assert_has(
        &rig.outcome(&caller_id).await,
        json!({"code": "room_closed", "disconnect_reason": "engine_lost"}),
    );
    assert_hang_ups(&trunk, &rig, 1, 1).await;
    assert_eq!(
        rig.api.get("/healthz").await.unwrap()["engine_connected"],
        false
    );
}

#[tokio::test]
async fn an_engine_that_restarts_at_once_loses_its_calls_and_takes_new_ones() {
    let mut call = Briefing::merged().await;
    call.rig.engine.process.signal(Signal::SIGKILL);
    call.rig.engine.process.exit().await;
    let address = call.rig.engine.url.trim_start_matches("http://").to_owned();
    call.rig.engine = Server::start_with(&["--listen", &address], &[]).await;
    call.specialist_gets_one_bye().await;
    assert_eq!(call.rig.outcome(CALLER).await["result"], "completed");

    let _caller = call.rig.caller().await;
    call.rig.consult(json!({"consult_timeout_sec": 1})).await;
    assert_eq!(call.rig.outcome(CALLER).await["code"], "timeout");
}

#[tokio::test]
async fn a_controller_that_is_stopped_hangs_up_and_returns_the_caller() {
    let mut call = Briefing::begin().await;
    call.rig.controller.signal(Signal::SIGTERM);
    call.trunk
        .respond(&call.trunk.expect("BYE").await, "200 OK", "")
        .await;
    assert!(call.rig.controller.exit().await.success());
    let outcome = call.rig.engine.events.wait("consult_end", CALLER).await;
    assert_has(
        &outcome,
        json!({"code": "cancelled", "reason": "controller_shutdown"}),
    );
    hears_only(&call.caller.headset, &[AGENT_HZ]).await;
    call.rig.sessions_fall_to(1).await;
    assert_eq!(call.trunk.all("BYE").len(), 1);
}

#[tokio::test]
async fn a_second_attempt_drops_the_first_specialist_and_ignores_its_dialer() {
    let call = Briefing::begin().await;
    let first = call.rig.post(&call.dialer_id, "abort", json!({})).await;
    assert_eq!(first["code"], "declined");
    call.rig.consult(json!({})).await;
    call.specialist_gets_one_bye().await;
    assert_eq!(
        call.rig
            .post(&call.dialer_id, "abort", json!({"code": "voicemail"}))
            .await,
        first
    );
    call.rig.reaches(CALLER, "dialing").await;
    hears_only(&call.caller.headset, &[HOLD_HZ]).await;
}
