//! Calls on real sockets.

use std::net::UdpSocket;

use media_proxy::client::session_path;
use media_proxy::codec::Codec;
use media_proxy::probe::{Phone, ScriptedAgent, Voice};
use media_proxy::sim::rtp_packet;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::rig::{LINK, Pair, SESSIONS, UNLINK, hang_up, open, refusal};
use crate::support::{Server, wait_until};

#[tokio::test]
async fn sessions_on_different_threads_are_linked_in_every_codec() {
    let server = Server::start_with(&["--workers", "2"], &[]).await;
    for codec in [
        Codec::Pcmu,
        Codec::Pcma,
        Codec::G722,
        Codec::Slin,
        Codec::Opus,
    ] {
        Pair::merged(&server, codec).await;
        hang_up(&server, "specialist").await;
        assert_eq!(
            server.api.get("/v1/sessions").await.unwrap()["sessions"],
            json!([])
        );
    }
}

#[tokio::test]
async fn slin16_sends_g722_back_unless_told_otherwise() {
    let server = Server::start().await;
    for (id, send_codec, expected) in [("a", Value::Null, "g722"), ("b", json!("slin16"), "slin16")]
    {
        server
            .post(
                SESSIONS,
                json!({"session_id": id, "codec": "slin16", "send_codec": send_codec}),
            )
            .await;
        assert_eq!(server.status(id).await["outbound"]["codec"], expected);
    }
}

#[tokio::test]
async fn a_failed_dial_ends_the_consult_with_its_evidence_and_the_metadata() {
    let server = Server::start().await;
    let id = "call 7/é?#%";
    server
        .post(
            SESSIONS,
            json!({"session_id": id, "codec": "pcmu", "metadata": {"crm": 7}}),
        )
        .await;
    let held = server.phase(id, "hold").await;
    assert_eq!(held["gains"]["caller"]["hold"], 1.0);
    let b_leg = server
        .post(
            SESSIONS,
            json!({"parent_session_id": id, "answered": false}),
        )
        .await;
    assert_eq!(
        server.link(id).await["consult_session_id"],
        b_leg["session_id"]
    );
    assert_eq!(
        server.status(id).await["consult"]["consult_id"],
        held["consult_id"]
    );

    let evidence = json!({"sip_status_code": 486, "sip_status": "Busy Here", "call_status": "busy",
        "disconnect_reason": "USER_REJECTED", "reason": "line\nbreak <b>"});
    let mut request = evidence.clone();
    request["session_id"] = b_leg["session_id"].clone();
    server.post("/v1/webrtc/hangup", request).await;
    let ended = server.events.wait("consult_end", id).await;
    let repeated = server
        .post(UNLINK, json!({"session_id": id, "code": "declined"}))
        .await;
    for outcome in [ended, repeated] {
        assert_eq!(
            (&outcome["code"], &outcome["metadata"]),
            (&json!("dial_failed"), &json!({"crm": 7}))
        );
        for (field, value) in evidence.as_object().unwrap() {
            assert_eq!(&outcome[field], value);
        }
    }
    assert_eq!(server.status(id).await["consult"], Value::Null);
}

#[tokio::test]
async fn racing_links_for_one_b_leg_have_one_winner() {
    let server = Server::start_with(&["--workers", "3"], &[]).await;
    for round in 0..20 {
        let [first, second, b_leg] = ["first", "second", "b"].map(|name| format!("{name}{round}"));
        for id in [&first, &second, &b_leg] {
            open(&server, id).await;
        }
        let link = |id| {
            server
                .api
                .post(LINK, json!({"session_id": id, "consult_session_id": b_leg}))
        };
        let (winner, lost) = match tokio::join!(link(&first), link(&second)) {
            (Ok(state), lost) | (lost, Ok(state)) => (state, lost),
            neither => panic!("{neither:?}"),
        };
        assert_eq!(refusal(lost), (409, "already_linked".into()));
        assert_eq!(server.status(&b_leg).await["consult"], winner);
    }
}

#[tokio::test]
async fn a_peer_whose_port_is_closed_for_a_while_is_heard_afterwards() {
    let server = Server::start().await;
    let address = UdpSocket::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap();
    let created = server
        .post(
            SESSIONS,
            json!({"session_id": "a", "codec": "pcmu", "remote": address}),
        )
        .await;
    wait_until("ten bounced packets", async || {
        server.status("a").await["outbound"]["packets"].as_u64() > Some(10)
    })
    .await;
    let socket = tokio::net::UdpSocket::bind(address).await.unwrap();
    assert_eq!(socket.recv(&mut [0; 2000]).await.unwrap(), 172);
    socket
        .send_to(
            &rtp_packet(0, 1, 1, 1, &[0xff; 160]),
            created["local"].as_str().unwrap(),
        )
        .await
        .unwrap();
    wait_until("the packet", async || {
        server.status("a").await["inbound"]["packets"] == 1
    })
    .await;
}

#[tokio::test]
async fn media_runs_over_ipv6() {
    let server = Server::start_with(&["--media-ip", "::1"], &[]).await;
    let socket = tokio::net::UdpSocket::bind("[::1]:0").await.unwrap();
    let port = socket.local_addr().unwrap().port();
    let sdp =
        format!("v=0\no=- 1 1 IN IP6 ::1\ns=-\nc=IN IP6 ::1\nt=0 0\nm=audio {port} RTP/AVP 8\n");
    let created = server
        .post(SESSIONS, json!({"session_id": "a", "sdp": sdp}))
        .await;
    assert!(
        created["sdp"]
            .as_str()
            .unwrap()
            .contains("c=IN IP6 ::1\r\n")
    );
    let (length, from) = socket.recv_from(&mut [0; 2000]).await.unwrap();
    assert_eq!((length, json!(from)), (172, created["local"].clone()));
    socket
        .send_to(&rtp_packet(8, 1, 1, 1, &[0xd5; 160]), from)
        .await
        .unwrap();
    wait_until("the packet", async || {
        server.status("a").await["inbound"]["codec"] == "pcma"
    })
    .await;
}

#[tokio::test]
async fn malformed_sdp_rtp_and_agent_messages_harm_no_other_call() {
    let server = Server::start_with(&["--workers", "1"], &[]).await;
    let mut pair = Pair::merged(&server, Codec::Pcmu).await;
    let agent = ScriptedAgent::start(Voice::Silent).await.unwrap();
    let rogue = UdpSocket::bind("127.0.0.1:0").unwrap();
    let fields =
        json!({"codec": "opus", "remote": rogue.local_addr().unwrap(), "agent": agent.spec()});
    let phone = server.post(SESSIONS, fields).await;
    let peer = media_proxy::probe::webrtc::Peer::new(
        std::time::Instant::now(),
        rogue.local_addr().unwrap(),
    )
    .unwrap();
    let browser = server
        .post("/v1/webrtc/offer", json!({"sdp": peer.offer()}))
        .await;
    let callers_port = server.status("caller").await;

    let mut rng = StdRng::seed_from_u64(1);
    for _ in 0..200 {
        let length = rng.random_range(0..1400);
        let garbage: Vec<u8> = (&mut rng).random_iter().take(length).collect();
        let as_opus = rtp_packet(111, 1, rng.random(), rng.random(), &garbage);
        for session in [&phone, &browser, &callers_port] {
            for datagram in [&garbage, &as_opus] {
                rogue
                    .send_to(datagram, session["local"].as_str().unwrap())
                    .unwrap();
            }
        }
        agent.send(json!({"action": String::from_utf8_lossy(&garbage)}));
        let mut sdp = peer.offer().to_owned();
        sdp.truncate(rng.random_range(0..sdp.find("a=ice-ufrag").unwrap()));
        let reply = server
            .api
            .post("/v1/webrtc/offer", json!({"sdp": sdp}))
            .await;
        assert_eq!(refusal(reply), (400, "invalid_request".into()));
    }
    pair.assert_two_way().await;
    assert!(
        server
            .events
            .all()
            .iter()
            .all(|event| event["type"] != "session_end")
    );
}

#[tokio::test]
async fn a_patch_moves_the_audio_and_sets_the_idle_timeout() {
    let server = Server::start().await;
    open(&server, "a").await;
    server.phase("a", "hold").await;
    let phone = Phone::bind(Codec::Pcmu, Voice::Silent).await.unwrap();
    let patch = async |fields| server.api.patch(&session_path("a"), fields).await.unwrap();
    patch(json!({"remote": phone.address()})).await;
    wait_until("the hold tone", async || phone.headset.hears(425.0)).await;
    assert_eq!(
        patch(json!({"idle_timeout_ms": 50})).await["idle_timeout_ms"],
        50
    );
    assert_eq!(
        server.events.wait("session_end", "a").await["reason"],
        "idle_reaped"
    );
}
