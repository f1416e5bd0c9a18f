//! Drain and shutdown.

use media_proxy::codec::Codec;
use media_proxy::probe::{ScriptedAgent, Voice};
use nix::sys::signal::Signal;
use serde_json::json;

use crate::rig::{Pair, SESSIONS, fetch, hang_up, open, refusal};
use crate::support::{Server, wait_until};

async fn drain(server: &Server) {
    assert_eq!(fetch(server, "/readyz").await.status(), 200);
    server.process.signal(Signal::SIGTERM);
    wait_until("readiness to fail", async || {
        fetch(server, "/readyz").await.status() == 503
    })
    .await;
}

#[tokio::test]
async fn a_drain_refuses_new_callers_and_lets_running_calls_transfer_and_finish() {
    let mut server = Server::start().await;
    let mut pair = Pair::unlinked(&server, Codec::Pcmu).await;
    open(&server, "held").await;
    drain(&server).await;
    assert_eq!(fetch(&server, "/healthz").await.status(), 200);
    assert_eq!(
        refusal(server.api.post(SESSIONS, json!({})).await),
        (503, "draining".into())
    );

    pair.merge(&server).await;
    server
        .post(SESSIONS, json!({"parent_session_id": "held"}))
        .await;
    server.link("held").await;
    server.phase("held", "merged").await;
    hang_up(&server, "held").await;
    pair.assert_two_way().await;
    hang_up(&server, "caller").await;
    assert!(server.process.exit().await.success());
    assert_eq!(
        server.events.wait("session_end", "specialist").await["reason"],
        "consult_ended"
    );
}

#[tokio::test]
async fn a_second_signal_or_the_deadline_ends_the_calls_and_tells_everyone() {
    for drain_timeout in ["1h", "100ms"] {
        let mut server = Server::start_with(&["--drain-timeout", drain_timeout], &[]).await;
        let agent = ScriptedAgent::start(Voice::Silent).await.unwrap();
        server
            .post(SESSIONS, json!({"session_id": "a", "agent": agent.spec()}))
            .await;
        server.phase("a", "hold").await;
        if drain_timeout == "1h" {
            drain(&server).await;
        }
        server.process.signal(Signal::SIGINT);
        assert!(server.process.exit().await.success());
        assert_eq!(
            server.events.wait("consult_end", "a").await["code"],
            "room_closed"
        );
        assert_eq!(
            server.events.wait("session_end", "a").await["reason"],
            "shutdown"
        );
        wait_until("the agent's stop", async || {
            !agent.events_named("stop").is_empty()
        })
        .await;
        assert_eq!(agent.events_named("stop")[0]["reason"], "shutdown");
    }
}
