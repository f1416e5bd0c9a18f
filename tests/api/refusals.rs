//! Bad requests get a problem document that names the cause, and change nothing.

use serde_json::{Value, json};

use crate::rig::{LINK, PHASE, SESSIONS, UNLINK, fetch, http, open, refusal};
use crate::support::{API_KEY, Server};

async fn post_text(server: &Server, path: &str, body: String) -> Value {
    let request = http()
        .post(format!("{}{path}", server.url))
        .bearer_auth(API_KEY);
    let response = request.body(body).send().await.unwrap();
    assert_eq!(
        response.headers()["content-type"],
        "application/problem+json"
    );
    let status = response.status().as_u16();
    let problem: Value = response.json().await.unwrap();
    assert_eq!(problem["status"], status);
    problem
}

#[tokio::test]
async fn every_v1_route_needs_the_key() {
    let server = Server::start().await;
    let api: Value = fetch(&server, "/openapi.json").await.json().await.unwrap();
    let mut checked = 0;
    for (path, operations) in api["paths"].as_object().unwrap() {
        for method in operations
            .as_object()
            .unwrap()
            .keys()
            .filter(|_| path.starts_with("/v1"))
        {
            for authorization in [
                "",
                "Bearer",
                "Bearer wrong",
                API_KEY,
                &format!("Bearer {API_KEY}x"),
            ] {
                let request = http().request(
                    method.to_uppercase().parse().unwrap(),
                    format!("{}{path}", server.url),
                );
                let response = request
                    .header("authorization", authorization)
                    .send()
                    .await
                    .unwrap();
                assert_eq!(response.status(), 401, "{method} {path}");
            }
            checked += 1;
        }
    }
    assert_eq!(checked, 18);
}

#[tokio::test]
async fn a_bad_field_is_refused_by_name() {
    let server = Server::start().await;
    open(&server, "a").await;
    let agent = json!({"url": "ws://127.0.0.1:1/"});
    let gains = |gains| json!({"session_id": "a", "phase": "hold", "gains": gains});
    let cases = [
        (
            PHASE,
            json!({"sessionId": "a", "phase": "hold"}),
            "sessionId",
        ),
        (
            LINK,
            json!({"session_id": "a", "consultSessionId": "b"}),
            "consultSessionId",
        ),
        (
            SESSIONS,
            json!({"agent": {"url": "ws://127.0.0.1:1/", "inputRate": 8000}}),
            "inputRate",
        ),
        (PHASE, json!({"session_id": "a"}), "phase"),
        (
            PHASE,
            json!({"session_id": "a", "phase": "merge"}),
            "merged_with_both",
        ),
        (
            PHASE,
            json!({"session_id": "a", "phase": "hold", "timeout_ms": 0}),
            "timeout_ms",
        ),
        (
            PHASE,
            json!({"session_id": "a", "phase": "hold", "timeout_ms": u64::MAX}),
            "timeout_ms",
        ),
        (PHASE, gains(json!({"boss": {"caller": 1}})), "boss"),
        (PHASE, gains(json!({"caller": {"boss": 1}})), "boss"),
        (
            PHASE,
            gains(json!({"caller": {"caller": 1}})),
            "gains.caller.caller",
        ),
        (
            PHASE,
            gains(json!({"caller": {"agent": 4.1}})),
            "gains.caller.agent",
        ),
        (
            PHASE,
            gains(json!({"caller": {"agent": -1}})),
            "gains.caller.agent",
        ),
        (
            PHASE,
            json!({"session_id": "a", "phase": "hold", "translators": {"caller": agent, "specialist": agent}}),
            "translators",
        ),
        (
            UNLINK,
            json!({"session_id": "a", "code": "timeout"}),
            "code",
        ),
        (
            UNLINK,
            json!({"session_id": "a", "reason": "x".repeat(4097)}),
            "reason",
        ),
        (SESSIONS, json!({"session_id": ""}), "session_id"),
        (SESSIONS, json!({"session_id": "a\nb"}), "session_id"),
        (
            SESSIONS,
            json!({"session_id": "x".repeat(129)}),
            "session_id",
        ),
        (
            SESSIONS,
            json!({"metadata": "x".repeat(17_000)}),
            "metadata",
        ),
        (SESSIONS, json!({"codec": "g729"}), "codec"),
        (SESSIONS, json!({"codec": "pcmu", "sdp": ""}), "codec"),
        (SESSIONS, json!({"sdp": "v".repeat(70_000)}), "sdp"),
        (SESSIONS, json!({"remote": "127.0.0.1"}), "remote"),
        (SESSIONS, json!({"remote": "0.0.0.0:4000"}), "remote"),
        (SESSIONS, json!({"accept_from": "anyone"}), "accept_from"),
        (SESSIONS, json!({"ambience": "office.wav"}), "--asset-dir"),
        ("/v1/sessions/a/recording", json!({}), "--recording-dir"),
        ("/v1/sessions/a/dtmf", json!({"digits": "12x"}), "'x'"),
        ("/v1/sessions/a/sdp", json!({"type": "answer"}), "sdp"),
        (LINK, json!(["a"]), "body"),
    ];
    let texts = cases.map(|(path, body, named)| (path, body.to_string(), named));
    let broken = [
        (LINK, "{\"session_id\":".into(), "EOF"),
        (SESSIONS, "{} {}".into(), "trailing"),
    ];
    for (path, body, named) in texts.into_iter().chain(broken) {
        let problem = post_text(&server, path, body).await;
        assert_eq!(problem["code"], "invalid_request", "{problem}");
        assert!(
            problem["detail"].as_str().unwrap().contains(named),
            "{named}: {problem}"
        );
    }
    let sessions = server.api.get("/v1/sessions").await.unwrap();
    assert_eq!(sessions["sessions"].as_array().unwrap().len(), 1);
    assert_eq!(sessions["sessions"][0]["consult"], Value::Null);
}

#[tokio::test]
async fn each_refusal_has_its_status_and_code() {
    let server = Server::start().await;
    open(&server, "a").await;
    let keys = json!({"digits": "1".repeat(200)});
    server.post("/v1/sessions/a/dtmf", keys.clone()).await;
    let dead_agent = json!({"session_id": "b", "agent": {"url": "ws://127.0.0.1:1/"}});
    let cases = [
        (
            PHASE,
            json!({"session_id": "b", "phase": "hold"}),
            404,
            "session_not_found",
        ),
        (
            SESSIONS,
            json!({"parent_session_id": "b"}),
            404,
            "session_not_found",
        ),
        (
            LINK,
            json!({"session_id": "a"}),
            404,
            "consult_leg_not_found",
        ),
        (
            LINK,
            json!({"session_id": "a", "consult_session_id": "b"}),
            404,
            "consult_leg_not_found",
        ),
        ("/v1/nothing", json!({}), 404, "route_not_found"),
        ("/v1/sessions", json!({}), 405, "method_not_allowed"),
        (SESSIONS, json!({"session_id": "a"}), 409, "session_exists"),
        (
            PHASE,
            json!({"session_id": "a", "phase": "merged"}),
            409,
            "not_linked",
        ),
        (UNLINK, json!({"session_id": "a"}), 409, "not_linked"),
        (
            PHASE,
            json!({"session_id": "a", "phase": "hold", "consult_id": "old"}),
            409,
            "stale_consult",
        ),
        (
            "/v1/sessions/a/agent/message",
            json!({"data": 1}),
            409,
            "no_agent",
        ),
        (
            SESSIONS,
            json!({"sdp": "v".repeat(263_000)}),
            413,
            "too_large",
        ),
        ("/v1/sessions/a/dtmf", keys, 429, "queue_full"),
        (SESSIONS, dead_agent, 502, "agent_unreachable"),
    ];
    for (path, body, status, code) in cases {
        assert_eq!(
            refusal(server.api.post(path, body).await),
            (status, code.into()),
            "{path}"
        );
    }
    // The failed creation left its id free.
    open(&server, "b").await;
}
