//! Admission, and the pool of ports.

use std::net::{SocketAddr, UdpSocket};

use serde_json::{Value, json};

use crate::rig::{SESSIONS, hang_up, http, open, refusal};
use crate::support::{API_KEY, Server, eventually};

fn port_of(created: &Value) -> u16 {
    created["local"]
        .as_str()
        .unwrap()
        .parse::<SocketAddr>()
        .unwrap()
        .port()
}

#[tokio::test]
async fn at_the_limit_a_caller_is_refused_and_a_b_leg_is_not() {
    let server = Server::start_with(&["--max-sessions", "2"], &[]).await;
    open(&server, "a").await;
    open(&server, "b").await;
    let request = http()
        .post(format!("{}{SESSIONS}", server.url))
        .bearer_auth(API_KEY);
    let response = request.send().await.unwrap();
    assert_eq!(response.status(), 503);
    assert_eq!(response.headers()["retry-after"], "2");
    server
        .post(
            SESSIONS,
            json!({"session_id": "b-leg", "parent_session_id": "a"}),
        )
        .await;
    hang_up(&server, "b-leg").await;
    hang_up(&server, "b").await;
    open(&server, "c").await;
}

#[tokio::test]
async fn a_half_taken_pair_is_passed_over_and_a_freed_port_rests() {
    let _taken = UdpSocket::bind("127.0.0.1:19001").unwrap();
    let server = Server::start_with(&["--rtp-ports", "19000-19005"], &[]).await;
    assert_eq!(port_of(&open(&server, "a").await), 19002);
    hang_up(&server, "a").await;
    assert_eq!(port_of(&open(&server, "b").await), 19004);
    assert_eq!(port_of(&open(&server, "c").await), 19002);
    assert_eq!(
        refusal(server.api.post(SESSIONS, json!({})).await),
        (503, "at_capacity".into())
    );
    UdpSocket::bind("127.0.0.1:19000").expect("the free half was let go");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_thousand_sessions_leave_no_port_descriptor_or_memory_behind() {
    let server = Server::start_with(&["--rtp-ports", "19100-19199"], &[]).await;
    let process = format!("/proc/{}", server.process.pid());
    let descriptors = || std::fs::read_dir(format!("{process}/fd")).unwrap().count();
    let memory_kb = || server.process.memory_kb();
    let churn = async |sessions| {
        for _ in 0..sessions {
            server
                .post(SESSIONS, json!({"session_id": "a", "codec": "opus"}))
                .await;
            hang_up(&server, "a").await;
        }
    };
    churn(100).await;
    let (baseline, baseline_kb) = (descriptors(), memory_kb());
    churn(1000).await;
    eventually(async || {
        (descriptors() <= baseline)
            .then_some(())
            .ok_or(format!("{} descriptors", descriptors()))
    })
    .await;
    // Their events are kept for five minutes, at under 2 kB a session.
    assert!(
        memory_kb() < baseline_kb + 4000,
        "{baseline_kb} kB became {}",
        memory_kb()
    );
}
