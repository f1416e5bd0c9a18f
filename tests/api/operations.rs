//! Start-up, probes, metrics, logs and the API description.

use media_proxy::probe::{ScriptedAgent, Voice};
use serde_json::{Value, json};

use crate::rig::{SESSIONS, UNLINK, fetch, hang_up, open};
use crate::support::{API_KEY, Process, Server, media_proxy, wait_until};

#[tokio::test]
async fn a_bad_start_names_the_cure() {
    let cases = [
        (&[][..], "", "openssl rand"),
        (&["--media-ip", "0.0.0.0"], API_KEY, "--public-ip"),
        (
            &["--callback-url", "http://127.0.0.1:1"],
            API_KEY,
            "MEDIA_PROXY_CALLBACK_SECRET",
        ),
        (&["--rtp-ports", "30000-20000"], API_KEY, "--rtp-ports"),
        (&["--asset-dir", "/no/such/folder"], API_KEY, "--asset-dir"),
        (
            &["--api-key-file", "/no/such/file"],
            API_KEY,
            "--api-key-file",
        ),
    ];
    for (flags, key, cure) in cases {
        let mut process = Process::spawn(
            media_proxy()
                .arg("serve")
                .args(flags)
                .env("MEDIA_PROXY_API_KEY", key),
        );
        assert!(!process.exit().await.success());
        assert!(process.stderr().contains(cure), "{}", process.stderr());
    }
}

#[tokio::test]
async fn a_key_file_may_have_a_bom_and_a_line_end() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, format!("\u{feff}{API_KEY}\r\n")).unwrap();
    let flags = ["--api-key-file", file.path().to_str().unwrap()];
    let server = Server::start_with(&flags, &[("MEDIA_PROXY_API_KEY", "")]).await;
    assert_eq!(open(&server, "a").await["session_id"], "a");
}

#[tokio::test]
async fn probes_and_metrics_need_no_key_and_show_no_session() {
    let server = Server::start().await;
    let health: Value = fetch(&server, "/healthz").await.json().await.unwrap();
    assert_eq!(health["version"], env!("CARGO_PKG_VERSION"));
    assert_eq!(health["commit"], env!("BUILD_COMMIT"));
    for id in ["private-1", "private-2", "private-3"] {
        open(&server, id).await;
        server.phase(id, "hold").await;
    }
    server
        .post(
            UNLINK,
            json!({"session_id": "private-1", "code": "voicemail"}),
        )
        .await;
    hang_up(&server, "private-2").await;
    server.events.wait("session_end", "private-2").await;
    let metrics = fetch(&server, "/metrics").await.text().await.unwrap();
    for line in [
        "sessions{kind=\"rtp\"} 2",
        "consults{phase=\"hold\"} 1",
        "consult_outcomes_total{result=\"failed\",code=\"voicemail\"} 1",
        "consult_outcomes_total{result=\"failed\",code=\"caller_left\"} 1",
        "session_ends_total{reason=\"hangup\"} 1",
        "deadline_lateness_seconds_bucket{le=\"0.005\"}",
        "concealed_seconds_total 0",
    ] {
        assert!(
            metrics.contains(&format!("\nmedia_proxy_{line}")),
            "{line} is not in\n{metrics}"
        );
    }
    assert!(!metrics.contains("private"));
}

#[tokio::test]
async fn the_api_description_is_whole_and_the_manual_has_every_route_and_code() {
    let server = Server::start().await;
    let text = fetch(&server, "/openapi.json").await.text().await.unwrap();
    let api: Value = serde_json::from_str(&text).unwrap();
    for reference in text.split("\"$ref\":\"#").skip(1) {
        let pointer = reference.split('"').next().unwrap();
        assert!(api.pointer(pointer).is_some(), "{pointer} is not defined");
    }
    let manual = [
        include_str!("../../docs/api.md"),
        include_str!("../../docs/outcomes.md"),
    ]
    .concat();
    for path in api["paths"].as_object().unwrap().keys() {
        assert!(
            manual.contains(&format!("{path}`")),
            "{path} is not in the manual"
        );
    }
    for schema in ["ProblemCode", "FailureCode", "EndReason", "Phase"] {
        for name in api["components"]["schemas"][schema]["enum"]
            .as_array()
            .unwrap()
        {
            assert!(
                manual.contains(&format!("`{}`", name.as_str().unwrap())),
                "{name} is not in the manual"
            );
        }
    }
}

#[tokio::test]
async fn logs_are_json_name_their_session_and_hold_no_secret_or_error() {
    let server = Server::start_with(&["--log-format", "json"], &[("RUST_LOG", "trace")]).await;
    let agent = ScriptedAgent::start(Voice::Silent).await.unwrap();
    let spec = json!({"url": format!("{}?token=url-secret", agent.url()), "headers": {"Authorization": "header-secret"}});
    let created = server
        .post(
            SESSIONS,
            json!({"session_id": "a", "srtp": true, "agent": spec}),
        )
        .await;
    let sdp = created["sdp"].as_str().unwrap();
    let srtp_key = sdp.split("inline:").nth(1).unwrap().lines().next().unwrap();
    server.phase("a", "hold").await;
    let status = server.status("a").await;
    hang_up(&server, "a").await;
    server.events.wait("session_end", "a").await;
    wait_until("the last line", async || {
        server.process.stderr().contains("session ended")
    })
    .await;

    let log = server.process.stderr();
    let shown = format!("{log}{status}{:?}", server.events.all());
    for secret in [API_KEY, "url-secret", "header-secret", srtp_key] {
        assert!(!shown.contains(secret), "{secret} is in {shown}");
    }
    for line in log
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap())
    {
        assert!(
            line["level"] != "ERROR" && line["level"] != "WARN",
            "{line}"
        );
        let session_id = line
            .get("session_id")
            .unwrap_or(&line["span"]["session_id"]);
        assert!(session_id == "a" || line["message"] == "started", "{line}");
    }
}
