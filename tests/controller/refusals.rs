//! Keys, policy, tools and bad input, as a model or an operator meets them.

use futures_util::future::join_all;
use media_proxy::client::EngineClient;
use serde_json::json;

use crate::peers::{ClosedPort, ScriptedTrunk};
use crate::rig::*;
use crate::support::{API_KEY, media_proxy};

/// Billing takes a `dnis`. Concierge is for gold customers, and its dialer is at `url`.
async fn two_destinations(trunk: &ScriptedTrunk, condition: &str, url: &str) -> Rig {
    let destination = &format!(
        "allow_llm_chosen_dnis = true\n[[destinations]]\nid = 'vip'\nlabel = 'Concierge'\n\
         description = 'gold customers'\ndial_number = '4100'\ndialer.url = '{url}'\ncondition = \"{condition}\""
    );
    let top = r"allowed_destination_regexes = ['4\d{3}']";
    Rig::start_with(
        trunk.address(),
        Extra {
            top,
            destination,
            ..Extra::default()
        },
    )
    .await
}

#[tokio::test]
async fn a_refused_start_says_what_to_do_and_changes_nothing() {
    let (trunk, down) = (ScriptedTrunk::start().await, ClosedPort::new());
    let rig = two_destinations(&trunk, "metadata.tier == 'gold'", &down.url()).await;
    let _caller = rig.caller().await;
    for (mut body, code, words) in [
        (
            json!({"destination": "legal"}),
            "ambiguous_destination",
            r#""Billing", "vip""#,
        ),
        (
            json!({"destination": "billing", "dnis": "+19005550100"}),
            "destination_not_allowed",
            "not allowed",
        ),
        (
            json!({"destination": "billing", "dnis": "4002\r\nX-A: 1"}),
            "invalid_request",
            "dial digits",
        ),
        (
            json!({"destination": "vip", "dnis": "4002"}),
            "dnis_not_allowed",
            "without `dnis`",
        ),
        (
            json!({"destination": "vip"}),
            "condition_not_met",
            "Choose another",
        ),
        (json!({"holdMode": "music"}), "invalid_request", "holdMode"),
        (
            json!({"hold_mode": "jazz"}),
            "invalid_request",
            "listen_only",
        ),
        (
            json!({"consult_timeout_sec": -1}),
            "invalid_request",
            "consult_timeout_sec",
        ),
        (json!({"context": " "}), "invalid_request", "context"),
        (
            json!({"context": "x".repeat(20_000)}),
            "too_large",
            "Shorten",
        ),
    ] {
        body.as_object_mut()
            .unwrap()
            .entry("context")
            .or_insert(json!("A double charge."));
        let refusal = rig.try_post(CALLER, "start", body).await.unwrap_err();
        assert!(
            refusal.code() == Some(code) && refusal.to_string().contains(words),
            "{refusal}"
        );
    }
    let body = json!({"context": "A double charge.", "destination": "Billing"});
    assert_eq!(
        rig.try_post("nobody", "start", body)
            .await
            .unwrap_err()
            .code(),
        Some("session_not_found")
    );
    assert_eq!(
        rig.try_post(CALLER, "merge", json!({}))
            .await
            .unwrap_err()
            .code(),
        Some("no_consult")
    );
    trunk.settle(rig.sip).await;
    assert!(
        trunk.all("INVITE").is_empty() && rig.engine.events.of("consult_phase", CALLER).is_empty()
    );

    // The longest context that the controller takes must suit the engine too.
    rig.post(
        CALLER,
        "start",
        json!({"context": "x".repeat(16_000), "destination": "BILLING!", "dnis": "4002"}),
    )
    .await;
    assert_eq!(
        trunk
            .expect("INVITE sip:4000@")
            .await
            .header("X-Target-DNIS"),
        "4002"
    );
    let outcome = rig
        .post(CALLER, "cancel", json!({"reason": "é\n".repeat(2000)}))
        .await;
    assert_eq!(outcome["code"], "cancelled");
}

#[tokio::test]
async fn a_broken_condition_warns_and_a_dead_dialer_rings_nobody() {
    let (trunk, down) = (ScriptedTrunk::start().await, ClosedPort::new());
    let rig = two_destinations(&trunk, "metadata.missing > 1", &down.url()).await;
    let _caller = rig.caller().await;
    let refusal = rig
        .try_post(
            CALLER,
            "start",
            json!({"context": "Hello.", "destination": "vip"}),
        )
        .await;
    assert_eq!(refusal.unwrap_err().code(), Some("agent_unreachable"));
    assert!(rig.controller.stderr().contains("cannot be evaluated"));
    trunk.settle(rig.sip).await;
    assert!(trunk.all("INVITE").is_empty() && rig.engine.status(CALLER).await["consult"].is_null());
}

#[tokio::test]
async fn repeated_starts_dial_once_at_a_time_and_not_for_ever() {
    let trunk = ScriptedTrunk::start().await;
    let rig = Rig::start(trunk.address()).await;
    let _caller = rig.caller().await;
    let start = || rig.try_post(CALLER, "start", json!({"context": "A double charge."}));
    for _ in 0..20 {
        let replies = join_all([start(), start(), start()]).await;
        let refusals: Vec<_> = replies
            .iter()
            .filter_map(|reply| reply.as_ref().err()?.code())
            .collect();
        assert_eq!(refusals, ["consult_in_progress"; 2]);
        rig.post(CALLER, "cancel", json!({})).await;
    }
    assert_eq!(start().await.unwrap_err().code(), Some("too_many_attempts"));
    rig.sessions_fall_to(1).await;

    rig.hang_up_caller().await;
    let _same_id_again = rig.caller().await;
    start().await.unwrap();
}

#[tokio::test]
async fn the_tools_list_the_destinations_and_their_routes_work() {
    let (trunk, down) = (ScriptedTrunk::start().await, ClosedPort::new());
    let rig = two_destinations(&trunk, "true", &down.url()).await;
    let _caller = rig.caller().await;
    let tools = rig.api.get("/tools").await.unwrap();
    let choice = &tools["agent"][0]["parameters"]["properties"]["destination"];
    assert_eq!(choice["enum"], json!(["Billing", "vip"]));
    assert!(
        choice["description"]
            .as_str()
            .unwrap()
            .contains("vip (Concierge: gold customers)")
    );
    assert!(
        !tools.to_string().contains("4100"),
        "a model has no need of the numbers"
    );

    let run = async |role: &str, name: &str, mut arguments: serde_json::Value| {
        let tool = tools[role]
            .as_array()
            .unwrap()
            .iter()
            .find(|tool| tool["name"] == name)
            .unwrap();
        let fields = arguments.as_object_mut().unwrap();
        assert!(
            fields
                .keys()
                .all(|field| tool["parameters"]["properties"][field].is_object())
        );
        fields.extend(tool["fixed"].as_object().unwrap().clone());
        rig.post(CALLER, tool["route"].as_str().unwrap(), arguments)
            .await
    };
    let start = json!({"context": "A double charge.", "destination": "Billing", "dnis": null});
    run("agent", "start_consult", start.clone()).await;
    trunk.answer().await;
    rig.reaches(CALLER, "briefing").await;
    run("dialer", "send_to_origin", json!({"text": "Which card?"})).await;
    run("agent", "send_to_consult", json!({"text": "The Visa."})).await;
    assert_eq!(
        notice(&rig.dialer, "consult_message").await["text"],
        "The Visa."
    );
    assert_eq!(
        run("dialer", "request_merge", json!({})).await["merge_requested"],
        true
    );
    assert_eq!(
        run("agent", "merge_calls", json!({})).await["state"],
        "merged"
    );
    assert_eq!(
        run("agent", "cancel_consult", json!({})).await["result"],
        "completed"
    );
    run("agent", "start_consult", start).await;
    assert_eq!(
        run("dialer", "abort_consult", json!({"code": "voicemail"})).await["code"],
        "voicemail"
    );
}

#[tokio::test]
async fn each_key_opens_only_its_own_door() {
    let trunk = ScriptedTrunk::start().await;
    let rig = Rig::start(trunk.address()).await;
    let with_engine_key = EngineClient::new(&rig.url, API_KEY);
    for path in ["/tools", "/consult/x"] {
        assert_eq!(
            with_engine_key.get(path).await.unwrap_err().status(),
            Some(401)
        );
    }
    assert_eq!(
        with_engine_key
            .post("/consult/x/start", json!({}))
            .await
            .unwrap_err()
            .status(),
        Some(401)
    );
    assert_eq!(
        with_engine_key.get("/healthz").await.unwrap()["engine_connected"],
        true
    );
    let engine = EngineClient::new(&rig.engine.url, CONTROLLER_KEY);
    assert_eq!(
        engine.get("/v1/sessions").await.unwrap_err().status(),
        Some(401)
    );
}

#[test]
fn check_validates_without_keys_and_names_the_file() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let run = |number: &str, flags: &[&str]| {
        let config = format!(
            "sip.trunk = '127.0.0.1:9'\n[[destinations]]\nlabel = 'A'\ndial_number = {number}\ndialer.url = 'ws://127.0.0.1:9'"
        );
        std::fs::write(&file, config).unwrap();
        let output = media_proxy()
            .args(["controller", "--config"])
            .arg(file.path())
            .args(flags)
            .output()
            .unwrap();
        (
            output.status.success(),
            String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
        )
    };
    let (valid, said) = run("'100'", &["--check"]);
    assert!(valid && said.contains("\"A\" dials 100"), "{said}");
    let (valid, said) = run("100", &["--check"]);
    let place = format!(
        "{}: line 4: `destinations[0].dial_number`",
        file.path().display()
    );
    assert!(
        !valid && said.contains(&place) && said.contains("in quotes"),
        "{said}"
    );
    let (started, said) = run("'100'", &[]);
    assert!(!started && said.contains("MEDIA_PROXY_API_KEY"), "{said}");
}
