//! Re-INVITEs, incoming calls and the gate in front of them.

use media_proxy::codec::Codec;
use media_proxy::probe::{Phone, Voice};
use serde_json::json;

use crate::peers::{ScriptedTrunk, sdp_of};
use crate::rig::*;
use crate::support::wait_until;

const VIDEO_ONLY: &str = "v=0\r\no=- 1 1 IN IP4 127.0.0.1\r\ns=-\r\nc=IN IP4 127.0.0.1\r\nt=0 0\r\nm=video 0 RTP/AVP 31\r\n";

#[tokio::test]
async fn a_re_invite_moves_the_audio_with_or_without_an_offer() {
    let mut call = Briefing::begin().await;
    for offers in [true, false] {
        let desk = Phone::bind(
            Codec::Pcmu,
            Voice::Tone(if offers { CALLER_HZ } else { AGENT_HZ }),
        )
        .await
        .unwrap();
        let sdp = sdp_of(&desk);
        let (in_invite, in_ack) = if offers { (&*sdp, "") } else { ("", &*sdp) };
        let response = call
            .trunk
            .request(&mut call.dialog, "INVITE", in_invite)
            .await;
        call.trunk.send_request(&call.dialog, "ACK", in_ack).await;
        desk.send_to(response.media_address());
        hears_only(&desk.headset, &[DIALER_HZ]).await;
        hears_only(
            &call.rig.dialer.headset,
            &[if offers { CALLER_HZ } else { AGENT_HZ }],
        )
        .await;
    }
}

#[tokio::test]
async fn requests_that_cannot_be_served_leave_the_call_up() {
    let mut call = Briefing::begin().await;
    for (method, sdp, status) in [
        ("INVITE", VIDEO_ONLY, 488),
        ("REFER", "", 405),
        ("UPDATE", "", 200),
        ("OPTIONS", "", 200),
    ] {
        let response = call.trunk.request(&mut call.dialog, method, sdp).await;
        assert!(
            response.text.starts_with(&format!("SIP/2.0 {status}")),
            "{}",
            response.text
        );
    }
    call.rig.post(CALLER, "merge", json!({})).await;
    hears_only(&call.trunk.phone.headset, &[CALLER_HZ]).await;
}

#[tokio::test]
async fn an_answer_with_no_usable_audio_is_hung_up() {
    for sdp in [VIDEO_ONLY, ""] {
        let trunk = ScriptedTrunk::start().await;
        let rig = Rig::start(trunk.address()).await;
        let _caller = rig.caller().await;
        rig.consult(json!({})).await;
        trunk
            .respond(&trunk.expect("INVITE").await, "200 OK", sdp)
            .await;
        trunk.expect("BYE").await;
        assert_has(
            &rig.outcome(CALLER).await,
            json!({"code": "dial_failed", "sip_status_code": 488}),
        );
    }
}

#[tokio::test]
async fn a_caller_may_leave_the_offer_to_us() {
    let trunk = ScriptedTrunk::start().await;
    let rig = Rig::start(trunk.address()).await;
    let mut dialog = trunk.new_call(rig.sip);
    let offer = trunk.request(&mut dialog, "INVITE", "").await;
    trunk.send_request(&dialog, "ACK", &trunk.sdp()).await;
    trunk.phone.send_to(offer.media_address());
    hears_only(&trunk.phone.headset, &[AGENT_HZ]).await;
    hears_only(&rig.agent.headset, &[SPECIALIST_HZ]).await;

    let metadata = rig.engine.status(&rig.answered_caller().await).await["metadata"].take();
    assert_eq!(
        metadata,
        json!({"from": "+15550100", "to": "support", "headers": {"x-tier": "gold"}})
    );
    rig.agent.send(json!({"action": "hangup"}));
    trunk.expect("BYE").await;
}

#[tokio::test]
async fn a_caller_who_cancels_or_offers_no_audio_leaves_no_session() {
    let trunk = ScriptedTrunk::start().await;
    let rig = Rig::start(trunk.address()).await;
    let refused = trunk
        .request(&mut trunk.new_call(rig.sip), "INVITE", VIDEO_ONLY)
        .await;
    assert!(refused.text.starts_with("SIP/2.0 488"), "{}", refused.text);

    // A stopped engine keeps the INVITE unanswered until the CANCEL has been seen.
    rig.engine.process.signal(nix::sys::signal::Signal::SIGSTOP);
    let dialog = trunk.new_call(rig.sip);
    trunk.send_request(&dialog, "INVITE", &trunk.sdp()).await;
    trunk.send_request(&dialog, "CANCEL", "").await;
    trunk.expect("SIP/2.0 487").await;
    rig.engine.process.signal(nix::sys::signal::Signal::SIGCONT);
    rig.engine
        .events
        .wait_for("its end", |event| event["type"] == "session_end")
        .await;
    rig.sessions_fall_to(0).await;
}

#[tokio::test]
async fn calls_are_taken_only_from_the_trunks_addresses() {
    let trunk = ScriptedTrunk::start().await;
    let rig = Rig::start_with(
        trunk.address(),
        Extra {
            sip: "accept_from = ['127.0.0.3']",
            ..Extra::default()
        },
    )
    .await;
    let stranger = ScriptedTrunk::start_on("127.0.0.2").await;
    stranger
        .send_request(&stranger.new_call(rig.sip), "INVITE", &stranger.sdp())
        .await;
    wait_until("a warning", async || {
        rig.controller.stderr().contains("127.0.0.2")
    })
    .await;
    trunk.settle(rig.sip).await;
    assert!(stranger.all("").is_empty() && rig.engine.events.all().is_empty());

    let listed = ScriptedTrunk::start_on("127.0.0.3").await;
    let response = listed
        .request(&mut listed.new_call(rig.sip), "INVITE", &listed.sdp())
        .await;
    assert!(response.text.starts_with("SIP/2.0 200"));
}

#[tokio::test]
async fn the_bye_follows_a_phone_that_has_moved() {
    let mut call = Briefing::begin().await;
    let moved = ScriptedTrunk::start().await;
    moved
        .request(&mut call.dialog, "INVITE", &moved.sdp())
        .await;
    moved.send_request(&call.dialog, "ACK", "").await;
    call.rig
        .post(&call.dialer_id, "abort", json!({"code": "voicemail"}))
        .await;
    moved.expect("BYE").await;
}

#[tokio::test]
async fn a_trunk_may_be_a_host_name() {
    let trunk = ScriptedTrunk::start().await;
    let rig = Rig::start(format!("localhost:{}", trunk.address().port())).await;
    let _caller = rig.caller().await;
    rig.consult(json!({})).await;
    trunk
        .respond(
            &trunk.expect("INVITE sip:4000@localhost:").await,
            "180 Ringing",
            "",
        )
        .await;
    rig.post(CALLER, "cancel", json!({})).await;
    trunk.expect("CANCEL").await;
}
