//! What each party hears and is told, in each mode.

use std::time::Duration;

use media_proxy::audio::Rate;
use media_proxy::probe::signal::{tone, tone_level};
use media_proxy::probe::{ScriptedAgent, TONE_AMPLITUDE, Voice};
use serde_json::json;

use crate::peers::{Baresip, ClosedPort, ScriptedTrunk};
use crate::rig::*;
use crate::support::{Server, wait_until};

#[tokio::test]
async fn the_dialer_hears_early_media_and_is_heard_only_once_answered() {
    let trunk = ScriptedTrunk::start().await;
    let rig = Rig::start(trunk.address()).await;
    let caller = rig.caller().await;
    let dialer_id = rig.consult(json!({})).await;
    let invite = trunk.expect("INVITE sip:4000@127.0.0.1").await;
    assert_eq!(
        (invite.header("X-Target-DNIS"), invite.header("X-Queue")),
        ("4001", "gold; eu")
    );

    trunk.phone.send_to(invite.media_address());
    trunk
        .respond(&invite, "183 Session Progress", &trunk.sdp())
        .await;
    hears_only(&rig.dialer.headset, &[SPECIALIST_HZ]).await;
    hears_only(&caller.headset, &[HOLD_HZ]).await;
    assert!(
        trunk
            .phone
            .headset
            .heard()
            .iter()
            .all(|sample| sample.abs() < 0.001)
    );
    assert_eq!(
        rig.try_post(CALLER, "merge", json!({}))
            .await
            .unwrap_err()
            .code(),
        Some("not_answered")
    );
    let brief = parameters(&rig.dialer).unwrap();
    assert_has(
        &brief,
        json!({"brief": "A double charge.", "session_id": dialer_id, "caller_session_id": CALLER}),
    );
    assert!(
        brief["ivr_navigation_goal"]
            .as_str()
            .unwrap()
            .starts_with("Reach a human")
    );

    // The 183 gave the answer, so the 200 need not repeat it.
    trunk.respond(&invite, "200 OK", "").await;
    hears_only(&trunk.phone.headset, &[DIALER_HZ]).await;
    notice(&rig.dialer, "specialist_answered").await;
}

#[tokio::test]
async fn the_dialer_presses_keys_at_a_real_phone() {
    let specialist = Baresip::start(SPECIALIST_HZ).await;
    let rig = Rig::start(specialist.address()).await;
    let _caller = rig.caller().await;
    rig.consult(json!({})).await;
    specialist.answer().await;
    rig.reaches(CALLER, "briefing").await;
    rig.dialer.send(json!({"action": "dtmf", "digits": "7"}));
    specialist.logs("received event: '7'").await;
}

#[tokio::test]
async fn a_script_replaces_the_context_and_the_agents_exchange_messages() {
    let destination =
        "briefing_script = 'Say it is urgent.'\nivr_navigation_goal = 'Choose refunds.'";
    let Briefing {
        rig,
        dialer_id,
        trunk: _trunk,
        caller: _caller,
        ..
    } = Briefing::begin_on(Server::start().await, destination).await;
    let brief = parameters(&rig.dialer).unwrap();
    assert_has(
        &brief,
        json!({"brief": "Say it is urgent.", "ivr_navigation_goal": "Choose refunds."}),
    );
    assert!(!brief.to_string().contains("double charge"));

    rig.post(
        &dialer_id,
        "message",
        json!({"to": "agent", "text": "Which card?"}),
    )
    .await;
    rig.post(
        CALLER,
        "message",
        json!({"to": "dialer", "text": "The Visa."}),
    )
    .await;
    assert_has(
        &notice(&rig.agent, "consult_message").await,
        json!({"from": "dialer", "text": "Which card?"}),
    );
    assert_has(
        &notice(&rig.dialer, "consult_message").await,
        json!({"from": "agent", "text": "The Visa."}),
    );
}

#[tokio::test]
async fn a_listening_caller_hears_the_greeting_that_waited_for_the_answer() {
    let trunk = ScriptedTrunk::start().await;
    let rig = Rig::start(trunk.address()).await;
    let caller = rig.caller().await;
    rig.dialer.headset.say(Voice::Silent);
    rig.dialer.burst(&tone(
        Rate::Hz16000,
        DIALER_HZ,
        TONE_AMPLITUDE,
        Duration::from_secs(30),
    ));
    rig.consult(json!({"hold_mode": "listen_only", "post_merge_mode": "keep_agent_a"}))
        .await;
    hears_only(&caller.headset, &[HOLD_HZ]).await;

    trunk.answer().await;
    hears_only(&caller.headset, &[SPECIALIST_HZ, DIALER_HZ]).await;
    hears_only(&trunk.phone.headset, &[DIALER_HZ]).await;
    rig.post(CALLER, "merge", json!({})).await;
    hears_only(&trunk.phone.headset, &[CALLER_HZ, AGENT_HZ]).await;
}

#[tokio::test]
async fn a_talking_caller_stays_with_the_agent_and_then_joins_the_briefing() {
    let trunk = ScriptedTrunk::start().await;
    let rig = Rig::start(trunk.address()).await;
    let caller = rig.caller().await;
    rig.consult(json!({"hold_mode": "talk_and_listen", "post_merge_mode": "keep_both"}))
        .await;
    let position = caller.headset.position();
    wait_until("half a second of ringing", async || {
        caller.headset.position() > position + 4000
    })
    .await;
    assert!(tone_level(&caller.headset.heard_since(position), Rate::Hz8000, HOLD_HZ) < 0.01);
    hears_only(&caller.headset, &[AGENT_HZ]).await;

    trunk.answer().await;
    hears_only(&caller.headset, &[AGENT_HZ, SPECIALIST_HZ, DIALER_HZ]).await;
    hears_only(&trunk.phone.headset, &[CALLER_HZ, DIALER_HZ]).await;
    hears_only(&rig.dialer.headset, &[CALLER_HZ, SPECIALIST_HZ]).await;
    hears_only(&rig.agent.headset, &[CALLER_HZ]).await;
    rig.post(CALLER, "merge", json!({})).await;
    hears_only(&trunk.phone.headset, &[CALLER_HZ, AGENT_HZ, DIALER_HZ]).await;
}

fn translation(caller_url: &str, specialist_url: &str) -> String {
    format!(
        "[destinations.post_merge_translation]\nactivation = 'agent_decides'\n\
         caller.url = '{caller_url}'\nspecialist.url = '{specialist_url}'"
    )
}

#[tokio::test]
async fn a_merge_is_translated_as_the_dialer_asked() {
    let for_caller = ScriptedAgent::start(Voice::Tone(2100.0)).await.unwrap();
    let for_specialist = ScriptedAgent::start(Voice::Tone(2500.0)).await.unwrap();
    let call = Briefing::begin_on(
        Server::start().await,
        &translation(&for_caller.url(), &for_specialist.url()),
    )
    .await;
    let wish = json!({"translation_needed": true, "customer_language": "es-MX", "specialist_language": "en"});
    call.rig.post(&call.dialer_id, "request-merge", wish).await;
    assert_eq!(
        call.rig
            .post(CALLER, "merge", json!({"customer_language": ""}))
            .await["phase"],
        "translated"
    );

    hears_only(&for_caller.headset, &[CALLER_HZ]).await;
    hears_only(&for_specialist.headset, &[SPECIALIST_HZ]).await;
    wait_until("both translations", async || {
        call.trunk.phone.headset.hears(2100.0) && call.caller.headset.hears(2500.0)
    })
    .await;
    assert_has(
        &parameters(&for_caller).unwrap(),
        json!({"source_language": "es-MX", "target_language": "en"}),
    );
}

#[tokio::test]
async fn a_refused_translation_leaves_the_briefing_as_it_was() {
    let reachable = ScriptedAgent::start(Voice::Silent).await.unwrap();
    let down = ClosedPort::new();
    let destination = translation(&reachable.url(), &down.url());
    let call = Briefing::begin_on(Server::start().await, &destination).await;
    for (wish, code) in [
        (
            json!({"translation_needed": true, "customer_language": "es"}),
            "invalid_request",
        ),
        (
            json!({"translation_needed": true, "customer_language": "Spanish", "specialist_language": "en"}),
            "invalid_request",
        ),
        (json!({"translation_needed": true}), "agent_unreachable"),
    ] {
        let refusal = call.rig.try_post(CALLER, "merge", wish).await.unwrap_err();
        assert_eq!(refusal.code(), Some(code));
        assert!(refusal.to_string().contains("not merged"), "{refusal}");
    }
    assert!(call.rig.agent.is_connected() && call.rig.dialer.is_connected());
    hears_only(&call.trunk.phone.headset, &[DIALER_HZ]).await;
    assert_eq!(
        call.rig.engine.status(CALLER).await["consult"]["phase"],
        "hold"
    );
    assert_eq!(
        call.rig.post(CALLER, "merge", json!({})).await["phase"],
        "merged"
    );
}
