//! The Pipecat example making a warm transfer, in both roles, with the controller's own tools.

use std::net::{Ipv4Addr, SocketAddr};

use media_proxy::codec::Codec;
use media_proxy::probe::{Phone, Voice};
use serde_json::{Value, json};
use tokio::net::{TcpSocket, UdpSocket};

use crate::call::{CALLER_HZ, DIALER_HZ, SPECIALIST_HZ, dial_in, hears};
use crate::mock_model::{MockModel, say, use_tool};
use crate::pipecat::start_bot;
use crate::support::{API_KEY, DEADLINE, Process, Server, media_proxy, wait_until};

const CONTROLLER_KEY: &str = "controller-key-0b7d21c8e94f6a35d0c1";
const BRIEF: &str = "Charged twice in March";

fn tool_names(request: &Value) -> Vec<&str> {
    request["tools"]
        .as_array()
        .unwrap()
        .iter()
        .map(|tool| tool["function"]["name"].as_str().unwrap())
        .collect()
}

/// The agent starts a consult, and merges once it is asked to. The dialer briefs, then asks.
fn play_role(request: &Value) -> Value {
    let history = request["messages"].to_string();
    let has_used = |tool: &str| history.contains(&format!(r#""name":"{tool}""#));
    if tool_names(request).contains(&"request_merge") {
        let was_told_to_go_on = history.contains("Go ahead");
        if was_told_to_go_on && !has_used("request_merge") {
            use_tool("request_merge", json!({}))
        } else {
            say(DIALER_HZ, 1000)
        }
    } else if !has_used("start_consult") {
        use_tool(
            "start_consult",
            json!({"destination": "Billing", "context": BRIEF}),
        )
    } else if history.contains("merge_calls") && !has_used("merge_calls") {
        use_tool("merge_calls", json!({}))
    } else {
        json!({"content": ""})
    }
}

/// Answers one INVITE on behalf of `phone`.
async fn answer(trunk: &UdpSocket, phone: &Phone) {
    let mut buffer = [0; 4096];
    let (length, from) = trunk.recv_from(&mut buffer).await.unwrap();
    let invite = std::str::from_utf8(&buffer[..length]).unwrap();
    let line = |prefix: &str| {
        invite
            .lines()
            .find(|line| line.starts_with(prefix))
            .unwrap()
    };
    let engine_port = line("m=audio").split(' ').nth(1).unwrap().parse().unwrap();
    phone.send_to(SocketAddr::from((Ipv4Addr::LOCALHOST, engine_port)));
    let port = phone.address().port();
    let sdp = format!(
        "v=0\r\no=- 1 1 IN IP4 127.0.0.1\r\ns=-\r\nc=IN IP4 127.0.0.1\r\nt=0 0\r\nm=audio {port} RTP/AVP 0\r\n"
    );
    let echoed = ["Via:", "From:", "Call-ID:", "CSeq:", "To:"]
        .map(line)
        .join("\r\n");
    let (contact, length) = (trunk.local_addr().unwrap(), sdp.len());
    let ok = format!(
        "SIP/2.0 200 OK\r\n{echoed};tag=1\r\nContact: <sip:billing@{contact}>\r\n\
         Content-Type: application/sdp\r\nContent-Length: {length}\r\n\r\n{sdp}"
    );
    trunk.send_to(ok.as_bytes(), from).await.unwrap();
}

#[tokio::test]
async fn the_bot_transfers_a_caller_as_both_agent_and_dialer() {
    let (server, model) = (Server::start().await, MockModel::start(play_role).await);
    let trunk = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
    // The bot and the controller each need the other's address, so this one is reserved first.
    let reserved = TcpSocket::new_v4().unwrap();
    reserved.bind((Ipv4Addr::LOCALHOST, 0).into()).unwrap();
    let listen = reserved.local_addr().unwrap();
    let controller_url = format!("http://{listen}");
    let keys = [
        ("MEDIA_PROXY_CONTROLLER_URL", &*controller_url),
        ("MEDIA_PROXY_CONTROLLER_KEY", CONTROLLER_KEY),
    ];
    let (_bot, origin) = start_bot(&model, &keys).await;

    let (engine, trunk_address) = (&server.url, trunk.local_addr().unwrap());
    let config = tempfile::NamedTempFile::new().unwrap();
    let settings = format!(
        r#"listen = "{listen}"
        engine = "{engine}"
        sip = {{ listen = "127.0.0.1:0", trunk = "{trunk_address}" }}
        [[destinations]]
        label = "Billing"
        dial_number = "+18005550199"
        dialer = {{ url = "{origin}/ws-client", dialect = "pipecat" }}"#
    );
    std::fs::write(&config, settings).unwrap();
    let mut command = media_proxy();
    command.args(["controller", "--config"]).arg(config.path());
    drop(reserved);
    let mut controller =
        Process::spawn(command.env("MEDIA_PROXY_API_KEY", API_KEY).envs([keys[1]]));
    controller.line_after("listening on ").await;

    let agent = json!({"url": format!("{origin}/ws-client"), "dialect": "pipecat"});
    let (caller, id) = dial_in(
        &server,
        Voice::Silent,
        json!({"agent": agent, "session_id": "call #1"}),
    )
    .await;
    let specialist = Phone::bind(Codec::Pcmu, Voice::Silent).await.unwrap();
    tokio::time::timeout(DEADLINE, answer(&trunk, &specialist))
        .await
        .expect("the bot starts a consult");
    hears(&specialist.headset, DIALER_HZ).await;

    let consult = server.status(&id).await["consult"].take();
    let dialer = media_proxy::client::session_path(consult["consult_session_id"].as_str().unwrap());
    server
        .post(
            &format!("{dialer}/agent/message"),
            json!({"data": {"text": "Go ahead"}}),
        )
        .await;
    wait_until("the merge", async || {
        server.status(&id).await["consult"]["phase"] == "merged"
    })
    .await;
    caller.headset.say(Voice::Tone(CALLER_HZ));
    specialist.headset.say(Voice::Tone(SPECIALIST_HZ));
    hears(&caller.headset, SPECIALIST_HZ).await;
    hears(&specialist.headset, CALLER_HZ).await;

    let chats = model.chats();
    assert_eq!(
        tool_names(&chats[0]),
        [
            "start_consult",
            "send_to_consult",
            "merge_calls",
            "cancel_consult"
        ]
    );
    assert!(chats[0]["tools"].to_string().contains("Billing"));
    let dialer_tools = ["send_to_origin", "request_merge", "abort_consult"];
    let briefing = chats
        .iter()
        .find(|chat| tool_names(chat) == dialer_tools)
        .unwrap();
    assert!(briefing["messages"].to_string().contains(BRIEF));
}
