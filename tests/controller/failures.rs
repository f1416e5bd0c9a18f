//! Transfers that fail, against SIPp: the right outcome, and the caller back within a second.

use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::peers::ClosedPort;
use crate::peers::sipp::{PAUSE, Sipp, TAKE_ACK, TAKE_INVITE, accept, hang_up, respond};
use crate::rig::*;
use crate::support::wait_until;

/// Runs a consult that fails by itself when `cue` passes through SIPp.
async fn fails(steps: &[&str], fields: Value, cue: &str, expected: Value) {
    let mut sipp = Sipp::answering("u1", steps).await;
    let rig = Rig::start(sipp.address).await;
    let caller = rig.caller().await;
    rig.consult(fields).await;
    sipp.logs(cue).await;
    assert_agent_returns_within_a_second(&caller.headset, caller.headset.position()).await;

    let outcome = rig.outcome(CALLER).await;
    assert_has(&outcome, json!({"result": "failed", "phase": "hold"}));
    assert_has(&outcome, expected);
    assert_eq!(
        notice(&rig.agent, "consult_ended").await["outcome"],
        outcome
    );
    sipp.passes().await;
    rig.sessions_fall_to(1).await;
    assert_eq!(rig.engine.events.of("consult_end", CALLER).len(), 1);
}

#[tokio::test]
async fn a_rejection_keeps_its_sip_status() {
    let rejections = [
        (486, "Busy Here"),
        (480, "Temporarily Unavailable"),
        (603, "Decline"),
        (503, "No Circuits Left"),
    ];
    join_all(rejections.map(async |(code, phrase)| {
        let status = format!("{code} {phrase}");
        let rejection = respond(&format!("{status}\nReason: Q.850;cause=17"));
        let steps = [TAKE_INVITE, &respond("180 Ringing"), PAUSE, &rejection, TAKE_ACK];
        let expected = json!({"code": "dial_failed", "sip_status_code": code, "sip_status": phrase, "reason": "Q.850;cause=17"});
        fails(&steps, json!({}), &status, expected).await;
    }))
    .await;
}

#[tokio::test]
async fn no_answer_times_out_and_cancels() {
    let terminated = respond("487 Request Terminated");
    let steps = [
        TAKE_INVITE,
        &respond("180 Ringing"),
        &accept("CANCEL"),
        &terminated,
        TAKE_ACK,
    ];
    let expected = json!({"code": "timeout", "sip_status_code": null});
    fails(
        &steps,
        json!({"consult_timeout_sec": 2}),
        "CANCEL sip:4000@",
        expected,
    )
    .await;
}

#[tokio::test]
async fn a_hang_up_mid_briefing_is_destination_left() {
    let steps = [TAKE_INVITE, &respond("200 OK"), TAKE_ACK, PAUSE, &hang_up()];
    fails(
        &steps,
        json!({}),
        "BYE sip:",
        json!({"code": "destination_left", "disconnect_reason": "sip_bye"}),
    )
    .await;
}

#[tokio::test]
async fn the_dialer_reports_a_refusal_or_voicemail() {
    join_all(["declined", "voicemail"].map(async |code| {
        let mut sipp = Sipp::answering(
            "u1",
            &[TAKE_INVITE, &respond("200 OK"), TAKE_ACK, &accept("BYE")],
        )
        .await;
        let rig = Rig::start(sipp.address).await;
        let caller = rig.caller().await;
        let dialer_id = rig.consult(json!({})).await;
        // SIPp echoes, so the dialer hears itself once the line is open.
        hears_only(&rig.dialer.headset, &[DIALER_HZ]).await;
        hears_only(&caller.headset, &[HOLD_HZ]).await;

        let position = caller.headset.position();
        let outcome = rig
            .post(
                &dialer_id,
                "abort",
                json!({"code": code, "reason": "at lunch"}),
            )
            .await;
        assert_has(
            &outcome,
            json!({"result": "failed", "code": code, "reason": "at lunch"}),
        );
        assert_agent_returns_within_a_second(&caller.headset, position).await;
        assert_eq!(rig.post(CALLER, "cancel", json!({})).await, outcome);
        if code == "declined" {
            notice(&rig.dialer, "consult_ended").await;
            assert!(
                !sipp.messages().contains("BYE sip:"),
                "no time for a goodbye"
            );
            rig.dialer.send(json!({"action": "hangup"}));
        }
        sipp.passes().await;
        rig.sessions_fall_to(1).await;
    }))
    .await;
}

/// SIPp checks the digest itself, and answers only the right password.
async fn authenticates(transport: (&str, &str), password: &str) -> Rig {
    let challenge = respond(
        "401 Unauthorized\nWWW-Authenticate: Digest realm=\"trunk\", nonce=\"47ebe028cda119c3\", qop=\"auth\"",
    );
    let verify = TAKE_INVITE.replace(
        "<action>",
        "<action><verifyauth assign_to=\"valid\" username=\"acme\" password=\"open-sesame\"/>",
    );
    let steps = [
        TAKE_INVITE,
        &challenge,
        TAKE_ACK,
        &verify,
        "<nop test=\"valid\" next=\"valid\"/>\n",
        &respond("403 Forbidden"),
        "<recv request=\"ACK\" next=\"end\"/>\n",
        "<label id=\"valid\"/>\n",
        &respond("200 OK"),
        TAKE_ACK,
        PAUSE,
        &hang_up(),
        "<label id=\"end\"/>\n",
    ];
    let mut sipp = Sipp::answering(transport.1, &steps).await;
    let sip = &format!(
        "transport = '{}'\nusername = 'acme'\npassword = '{password}'",
        transport.0
    );
    let rig = Rig::start_with(
        sipp.address,
        Extra {
            sip,
            ..Extra::default()
        },
    )
    .await;
    let _caller = rig.caller().await;
    rig.consult(json!({})).await;
    sipp.passes().await;
    assert_eq!(
        sipp.messages().matches("X-Target-DNIS: 4001").count(),
        sipp.messages().matches("INVITE sip:").count()
    );
    let log = rig.controller.stderr();
    assert!(
        !log.contains(password) && !log.contains("response="),
        "{log}"
    );
    rig
}

#[tokio::test]
async fn digest_authentication_works_on_udp_and_tcp() {
    for transport in [("udp", "u1"), ("tcp", "t1")] {
        let rig = authenticates(transport, "open-sesame").await;
        assert_eq!(rig.outcome(CALLER).await["code"], "destination_left");
    }
    let rig = authenticates(("udp", "u1"), "a-wrong-guess").await;
    assert_has(
        &rig.outcome(CALLER).await,
        json!({"code": "dial_failed", "sip_status_code": 403}),
    );
}

#[tokio::test]
async fn a_tcp_trunk_that_is_down_fails_at_once_with_the_cause() {
    let down = ClosedPort::new();
    let rig = Rig::start_with(
        down.address(),
        Extra {
            sip: "transport = 'tcp'",
            ..Extra::default()
        },
    )
    .await;
    let caller = rig.caller().await;
    rig.consult(json!({})).await;
    let outcome = rig.outcome(CALLER).await;
    assert_has(
        &outcome,
        json!({"code": "dial_failed", "sip_status_code": 503}),
    );
    assert!(
        outcome["reason"].as_str().unwrap().contains("refused"),
        "{outcome}"
    );
    hears_only(&caller.headset, &[AGENT_HZ]).await;
    wait_until("the dialer to be let go", async || {
        !rig.dialer.is_connected()
    })
    .await;
}
