//! Agents in a consult, on the real server.

use media_proxy::audio::Rate;
use media_proxy::probe::signal::tone_level;
use media_proxy::probe::{ScriptedAgent, Voice};
use serde_json::json;

use crate::call::{
    AGENT_HZ, CALLER_HZ, DIALER_HZ, Leg, SPECIALIST_HZ, dial_in, event, heard_ms, hears, listen,
    stops_hearing,
};
use crate::dialing::closed_port;
use crate::native::hum;
use crate::support::{BrowserCaller, BrowserKind, Server, eventually, wait_until};

const PHASE: &str = "/v1/webrtc/consult/phase";
const OTHER_HZ: [f32; 2] = [2100.0, 2500.0];

async fn other_agents() -> (ScriptedAgent, ScriptedAgent) {
    let start = async |hz| ScriptedAgent::start(Voice::Tone(hz)).await.unwrap();
    (start(OTHER_HZ[0]).await, start(OTHER_HZ[1]).await)
}

#[tokio::test]
async fn a_briefing_queued_during_hold_never_reaches_the_caller() {
    let server = Server::start().await;
    let caller = Leg::silent(&server).await;
    let specialist = Leg::start(
        &server,
        Voice::Silent,
        Voice::Silent,
        json!({"parent_session_id": caller.id}),
    )
    .await;
    server
        .post(
            "/v1/webrtc/consult/link",
            json!({"session_id": caller.id, "phase": "hold"}),
        )
        .await;
    event(
        &caller.agent,
        "phase",
        json!({"phase": "hold", "hears": [], "heard_by": []}),
    )
    .await;
    caller.agent.burst(&hum(AGENT_HZ, 1));
    caller
        .agent
        .send(json!({"action": "mark", "name": "to nobody"}));
    specialist.agent.burst(&hum(DIALER_HZ, 120));
    specialist
        .agent
        .send(json!({"action": "mark", "name": "briefing"}));
    hears(&specialist.phone.headset, DIALER_HZ).await;
    event(&caller.agent, "mark", json!({"status": "unheard"})).await;

    server.phase(&caller.id, "merged_with_both").await;
    event(
        &specialist.agent,
        "mark",
        json!({"name": "briefing", "status": "cleared"}),
    )
    .await;
    event(
        &specialist.agent,
        "phase",
        json!({"phase": "merged_with_both", "heard_by": ["caller", "specialist"]}),
    )
    .await;
    specialist.agent.burst(&hum(OTHER_HZ[0], 60));
    hears(&caller.phone.headset, OTHER_HZ[0]).await;
    assert_eq!(
        [AGENT_HZ, DIALER_HZ].map(|hz| heard_ms(&caller.phone.headset, hz)),
        [0, 0]
    );
}

#[tokio::test]
async fn an_unreachable_second_translator_leaves_everything_as_it_was() {
    let server = Server::start().await;
    let (caller, specialist) = Leg::consult(&server, "hold").await;
    let ((reachable, _), (_held, nowhere)) = (other_agents().await, closed_port());
    let translators =
        json!({"caller": reachable.spec(), "specialist": {"url": format!("ws://{nowhere}")}});
    let request =
        json!({"session_id": caller.id, "phase": "translated", "translators": translators});
    let refusal = server.api.post(PHASE, request).await.unwrap_err();
    assert_eq!(
        (refusal.status(), refusal.code()),
        (Some(502), Some("agent_unreachable"))
    );

    listen(&specialist.phone.headset, 300).await;
    hears(&specialist.phone.headset, DIALER_HZ).await;
    assert_eq!(server.status(&caller.id).await["consult"]["phase"], "hold");
    for agent in [&caller.agent, &specialist.agent] {
        assert!(agent.is_connected() && agent.events_named("stop").is_empty());
    }
    wait_until("the first translator to be let go", async || {
        !reachable.is_connected()
    })
    .await;
    assert!(reachable.events().is_empty());
}

#[tokio::test]
async fn each_translator_hears_one_human_and_speaks_to_the_other() {
    let server = Server::start().await;
    let (caller, specialist) = Leg::consult(&server, "hold").await;
    let (for_caller, for_specialist) = other_agents().await;
    let translators = json!({"caller": for_caller.spec(), "specialist": for_specialist.spec()});
    server
        .post(
            PHASE,
            json!({"session_id": caller.id, "phase": "translated", "translators": translators}),
        )
        .await;

    let tones = [
        CALLER_HZ,
        SPECIALIST_HZ,
        OTHER_HZ[0],
        OTHER_HZ[1],
        AGENT_HZ,
        DIALER_HZ,
    ];
    let rows = [
        (&for_caller.headset, [1.0, 0.0, 0.0, 0.0, 0.0, 0.0]),
        (&for_specialist.headset, [0.0, 1.0, 0.0, 0.0, 0.0, 0.0]),
        (&caller.phone.headset, [0.0, 0.2, 0.0, 1.0, 0.0, 0.0]),
        (&specialist.phone.headset, [0.2, 0.0, 1.0, 0.0, 0.0, 0.0]),
    ];
    for (headset, expected) in rows {
        eventually(async || {
            let gains = tones.map(|hz| headset.level(hz) / 0.2);
            let right = gains
                .iter()
                .zip(expected)
                .all(|(gain, expected)| (gain - expected).abs() < 0.06);
            right
                .then_some(())
                .ok_or(format!("heard {gains:?}, not {expected:?}"))
        })
        .await;
    }
    server
        .post(
            "/v1/webrtc/consult/unlink",
            json!({"session_id": caller.id}),
        )
        .await;
    for translator in [&for_caller, &for_specialist] {
        event(translator, "stop", json!({"reason": "consult_ended"})).await;
    }
    hears(&caller.phone.headset, AGENT_HZ).await;
}

#[tokio::test]
async fn translation_works_for_a_browser_caller() {
    let server = Server::start().await;
    let browser = BrowserCaller::open(BrowserKind::Chromium, CALLER_HZ).await;
    let id = browser.call(&server.api, json!({})).await;
    let (specialist, _) = dial_in(
        &server,
        Voice::Tone(SPECIALIST_HZ),
        json!({"parent_session_id": id}),
    )
    .await;
    server.link(&id).await;
    let (for_caller, for_specialist) = other_agents().await;
    let translators = json!({"caller": for_caller.spec(), "specialist": for_specialist.spec()});
    server
        .post(
            PHASE,
            json!({"session_id": id, "phase": "translated", "translators": translators}),
        )
        .await;

    hears(&for_caller.headset, CALLER_HZ).await;
    hears(&specialist.headset, OTHER_HZ[0]).await;
    wait_until("the translation over the ducked original", async || {
        browser.hears(OTHER_HZ[1]).await
            && (0.025..0.055).contains(&browser.level(SPECIALIST_HZ).await)
    })
    .await;
}

#[tokio::test]
async fn an_agent_whispers_to_the_specialist_alone() {
    let server = Server::start().await;
    let (caller, specialist) = Leg::consult(&server, "merged").await;
    stops_hearing(&caller.phone.headset, AGENT_HZ).await;
    let gains = json!({"specialist": {"agent": 1}, "agent": {"caller": 1}});
    let from = caller.phone.headset.position();
    server
        .post(
            PHASE,
            json!({"session_id": caller.id, "phase": "merged", "gains": gains}),
        )
        .await;
    event(
        &caller.agent,
        "phase",
        json!({"hears": ["caller"], "heard_by": ["specialist"]}),
    )
    .await;
    hears(&specialist.phone.headset, AGENT_HZ).await;
    hears(&caller.agent.headset, CALLER_HZ).await;
    listen(&caller.phone.headset, 300).await;
    assert!(
        tone_level(
            &caller.phone.headset.heard_since(from),
            Rate::Hz8000,
            AGENT_HZ
        ) < 0.005
    );
}

#[tokio::test]
async fn an_agent_is_replaced_detached_and_attached_with_no_gap_between_the_humans() {
    let server = Server::start().await;
    let (caller, specialist) = Leg::consult(&server, "merged_with_agent").await;
    let (second, third) = other_agents().await;
    let headset = &caller.phone.headset;
    // A phone in a busy test can itself be late, and then the engine rightly conceals the gap.
    let concealed = async || {
        server.status(&specialist.id).await["inbound"]["concealed_ms"]
            .as_u64()
            .unwrap()
    };
    eventually(async || {
        hears(headset, SPECIALIST_HZ).await;
        let (from, concealed_before) = (headset.position(), concealed().await);
        server
            .api
            .put(&caller.path("agent"), second.spec())
            .await
            .unwrap();
        hears(headset, OTHER_HZ[0]).await;
        server.api.delete(&caller.path("agent")).await.unwrap();
        stops_hearing(headset, OTHER_HZ[0]).await;
        server
            .api
            .put(&caller.path("agent"), third.spec())
            .await
            .unwrap();
        hears(headset, OTHER_HZ[1]).await;
        if concealed().await > concealed_before {
            return Err("the specialist's phone was late".into());
        }
        let heard = headset.heard_since(from);
        let levels = heard
            .windows(160)
            .step_by(40)
            .map(|window| tone_level(window, Rate::Hz8000, SPECIALIST_HZ));
        let quietest = levels.fold(1.0, f32::min);
        assert!(quietest > 0.12, "the specialist fell to {quietest}");
        Ok(())
    })
    .await;
    event(&caller.agent, "stop", json!({"reason": "replaced"})).await;
    event(&second, "stop", json!({"reason": "detached"})).await;
    event(&third, "phase", json!({"phase": "merged_with_agent"})).await;
}

#[tokio::test]
async fn an_agents_hangup_cannot_cut_off_two_humans() {
    let server = Server::start().await;
    let (caller, specialist) = Leg::consult(&server, "merged_with_agent").await;
    caller.agent.send(json!({"action": "hangup"}));
    event(&caller.agent, "stop", json!({})).await;
    stops_hearing(&caller.phone.headset, AGENT_HZ).await;
    hears(&caller.phone.headset, SPECIALIST_HZ).await;
    hears(&specialist.phone.headset, CALLER_HZ).await;
    assert!(server.events.of("session_end", &caller.id).is_empty());
}
