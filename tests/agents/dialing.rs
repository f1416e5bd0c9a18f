//! Real sockets, with the test as the media thread.

use std::net::Ipv4Addr;

use futures_util::{SinkExt, StreamExt};
use media_proxy::agent::port::Playback::Heard;
use media_proxy::agent::port::{AgentPort, Request, pcm_bytes};
use media_proxy::agent::{AgentSpec, ConnectError, connect};
use media_proxy::audio::{Rate, to_i16};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;

use crate::rig::counting;
use crate::support::wait_for;

async fn listen() -> (TcpListener, String) {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    (listener, address)
}

/// Holds a port on which nothing listens, and gives its address.
pub fn closed_port() -> (TcpSocket, String) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind((Ipv4Addr::LOCALHOST, 0).into()).unwrap();
    let address = socket.local_addr().unwrap().to_string();
    (socket, address)
}

async fn attached() -> (AgentPort, WebSocketStream<TcpStream>) {
    let (listener, address) = listen().await;
    let spec = AgentSpec::new(format!("ws://{address}"));
    let accept =
        async { tokio_tungstenite::accept_async(listener.accept().await.unwrap().0).await };
    let (port, agent) = tokio::join!(connect(&spec, "call-1"), accept);
    (port.unwrap(), agent.unwrap())
}

async fn departure(port: &mut AgentPort) -> Request {
    wait_for("the agent to leave", async || port.poll_request()).await
}

fn left(reason: &str) -> Request {
    Request::Left {
        reason: reason.into(),
    }
}

#[tokio::test]
async fn a_wrong_description_is_refused_by_field_without_its_secrets() {
    let (_held, address) = closed_port();
    let url = format!("ws://{address}");
    let cases = [
        (
            json!({"url": format!("http://{address}/?key=s3cret")}),
            "url: must start with ws://",
        ),
        (json!({"url": "s3cret"}), "url: "),
        (
            json!({"url": url, "headers": {"Bearer s3cret": ""}}),
            "headers: a name",
        ),
        (
            json!({"url": url, "headers": {"X-Key": "s3cret\r\nX-Other: 1"}}),
            "headers.x-key: the value",
        ),
        (
            json!({"url": url, "headers": {"X-Key": "s3cret é"}}),
            "headers.x-key: the value",
        ),
        (
            json!({"url": url, "headers": {"Upgrade": "s3cret"}}),
            "headers.upgrade: ",
        ),
        (
            json!({"url": url, "dialect": "twilio", "output_rate": 16000}),
            "output_rate: ",
        ),
    ];
    for (spec, start) in cases {
        let spec: AgentSpec = serde_json::from_value(spec).unwrap();
        let error = connect(&spec, "call-1").await.unwrap_err();
        assert!(
            matches!(&error, ConnectError::Invalid(why) if why.starts_with(start)),
            "{error:?}"
        );
        assert!(
            !format!("{error} {spec:?}").contains("s3cret"),
            "{error} {spec:?}"
        );
    }
}

#[tokio::test]
async fn the_handshake_carries_the_secrets_and_its_failure_does_not() {
    let (listener, address) = listen().await;
    let mut spec = AgentSpec::new(format!("ws://bot:s3cret+%40&@{address}/s3cret?key=s3cret"));
    spec.headers.insert("X-Key".into(), "s3cret".into());
    let refuse = async {
        let (mut stream, mut request) = (listener.accept().await.unwrap().0, Vec::new());
        while !request.ends_with(b"\r\n\r\n") {
            request.push(stream.read_u8().await.unwrap());
        }
        stream
            .write_all(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 6\r\n\r\ns3cret")
            .await
            .unwrap();
        String::from_utf8(request).unwrap()
    };
    let (outcome, request) = tokio::join!(connect(&spec, "call-1"), refuse);
    assert!(
        request.starts_with("GET /s3cret?key=s3cret HTTP/1.1\r\n"),
        "{request}"
    );
    // The second is `bot:s3cret+@&`.
    for header in ["x-key: s3cret\r\n", ": Basic Ym90OnMzY3JldCtAJg==\r\n"] {
        assert!(request.contains(header), "{request}");
    }
    let expected =
        format!("could not reach the agent at ws://{address}: it answered HTTP 403 Forbidden");
    assert_eq!(outcome.unwrap_err().to_string(), expected);
}

#[tokio::test]
async fn a_closed_port_and_a_mute_server_are_unreachable() {
    let ((_held, closed), (_listener, mute)) = (closed_port(), listen().await);
    for (address, cause) in [(closed, "refused"), (mute, "no answer within 5 s")] {
        let error = connect(&AgentSpec::new(format!("ws://{address}")), "call-1")
            .await
            .unwrap_err();
        assert!(
            matches!(&error, ConnectError::Unreachable(why) if why.contains(cause)),
            "{error:?}"
        );
    }
}

#[tokio::test]
async fn an_unused_port_just_closes_and_a_used_one_says_why() {
    let (port, mut agent) = attached().await;
    drop(port);
    assert!(agent.next().await.unwrap().unwrap().is_close());

    let (mut port, agent) = attached().await;
    port.push_heard(None);
    port.stop("hangup");
    let received: Vec<Message> = agent.map(Result::unwrap).collect().await;
    let [start, audio, stop, close] = &received[..] else {
        panic!("{received:?}")
    };
    let json =
        |message: &Message| serde_json::from_str::<Value>(message.to_text().unwrap()).unwrap();
    assert_eq!(json(start)["session_id"], "call-1");
    assert_eq!(*audio, Message::binary(vec![0; 640]));
    assert_eq!(json(stop), json!({"event": "stop", "reason": "hangup"}));
    assert!(close.is_close());
}

#[tokio::test]
async fn speech_sent_before_a_dropped_connection_all_plays() {
    let (mut port, mut agent) = attached().await;
    let speech = counting(Rate::Hz16000, 20_000);
    agent
        .send(Message::binary(pcm_bytes(speech.clone())))
        .await
        .unwrap();
    drop(agent);
    assert_eq!(departure(&mut port).await, left("connection_lost"));

    let (mut played, mut frame) = (Vec::new(), [0.0; 320]);
    while !port.is_spent() {
        if port.pull_speech(Heard, &mut frame) {
            played.extend(frame.map(to_i16));
        }
        port.wake();
        tokio::task::yield_now().await;
    }
    assert!(played == speech);
}

#[tokio::test]
async fn an_agent_that_stops_reading_is_still_heard_until_it_is_given_up() {
    let (mut port, mut agent) = attached().await;
    let mut frames = 0;
    let request = loop {
        port.push_heard(None);
        port.wake();
        tokio::task::yield_now().await;
        frames += 1;
        if frames == 1400 {
            agent
                .send(Message::text(r#"{"action":"dtmf","digits":"1"}"#))
                .await
                .unwrap();
            assert_eq!(departure(&mut port).await, Request::Dtmf("1".into()));
        }
        assert!(frames < 50_000, "the agent was never given up");
        if let Some(request) = port.poll_request() {
            break request;
        }
    };
    assert_eq!(request, left("stalled"));
}

#[tokio::test]
async fn a_broken_or_oversized_frame_ends_that_agent_with_its_reason() {
    let huge = [[0x82, 127].as_slice(), &(65_u64 << 20).to_be_bytes()].concat();
    for (bytes, reason) in [
        (huge, "message_too_large"),
        (vec![0x81, 2, 0xff, 0xfe], "protocol_error"),
    ] {
        let (mut port, mut agent) = attached().await;
        agent.get_mut().write_all(&bytes).await.unwrap();
        assert_eq!(departure(&mut port).await, left(reason));
    }
}
