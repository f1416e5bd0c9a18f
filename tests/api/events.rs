//! The event stream.

use serde_json::json;

use crate::rig::{SESSIONS, hang_up, open};
use crate::support::Server;

#[tokio::test]
async fn a_stream_resumes_after_its_last_event_and_follows_one_session() {
    let server = Server::start().await;
    let mut stream = server.api.events(None, None).await.unwrap();
    open(&server, "a").await;
    let first = stream.next().await.unwrap();
    assert_eq!(
        (&first["type"], first["id"].as_str()),
        (&json!("session_start"), stream.last_id())
    );
    drop(stream);

    server
        .post(
            SESSIONS,
            json!({"session_id": "b", "parent_session_id": "a"}),
        )
        .await;
    open(&server, "other").await;
    server.link("a").await;
    server.phase("a", "merged").await;
    hang_up(&server, "b").await;

    let expected = [
        (
            "a",
            &[
                "consult_phase",
                "consult_phase",
                "consult_end",
                "session_end",
            ][..],
        ),
        (
            "b",
            &[
                "session_start",
                "consult_phase",
                "consult_phase",
                "consult_end",
                "session_end",
            ],
        ),
    ];
    for (id, kinds) in expected {
        let mut stream = server
            .api
            .events(Some(id), first["id"].as_str())
            .await
            .unwrap();
        for kind in kinds {
            assert_eq!(stream.next().await.unwrap()["type"], *kind, "{id}");
        }
    }
}

#[tokio::test]
async fn a_stream_that_is_not_read_holds_nothing_up_and_misses_nothing() {
    let server = Server::start().await;
    let mut slow = server.api.events(None, None).await.unwrap();
    // 16 MB in all, which is more than the sockets between us can hold.
    server
        .post(
            SESSIONS,
            json!({"session_id": "a", "metadata": "x".repeat(16_000)}),
        )
        .await;
    for phase in ["hold", "off"].repeat(500) {
        server.phase("a", phase).await;
    }
    assert_eq!(slow.next().await.unwrap()["type"], "session_start");
    for phase in ["hold", "off"].repeat(500) {
        assert_eq!(slow.next().await.unwrap()["phase"], phase);
    }
}
