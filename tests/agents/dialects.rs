//! Each dialect's bytes on the wire, with no socket.

use base64::prelude::{BASE64_STANDARD, Engine};
use media_proxy::agent::AgentSpec;
use media_proxy::agent::dialect::{Message, Protocol};
use media_proxy::agent::port::Playback::Heard;
use media_proxy::agent::port::{Notice, Request, ToAgent, pcm_bytes};
use media_proxy::audio::{Rate, to_f32, to_i16};
use media_proxy::probe::signal::{find_click, tone_level};
use prost::encoding::{bytes, uint32};
use serde_json::{Value, json};

use crate::rig::{Rig, counting};

fn rig(dialect: &str, input_rate: Rate, output_rate: Rate) -> Rig {
    let spec = json!({"url": "ws://127.0.0.1", "dialect": dialect, "parameters": {"name": "a \"b\"", "tier": 2}});
    let spec: AgentSpec = serde_json::from_value(spec).unwrap();
    let mut rig = Rig::with_rates(input_rate, output_rate);
    rig.protocol = Some(Protocol::new(&spec, "call-1"));
    rig
}

fn text(json: Value) -> Message {
    Message::text(json.to_string())
}

fn texts(rig: &Rig) -> Vec<Value> {
    let texts = rig.messages.iter().filter(|message| message.is_text());
    texts
        .map(|message| serde_json::from_str(message.to_text().unwrap()).unwrap())
        .collect()
}

fn notify_of_everything(rig: &mut Rig) {
    rig.port.notify(Notice::Phase {
        phase: "off",
        hears: vec!["caller"],
        heard_by: vec![],
    });
    rig.port.notify(Notice::Dtmf {
        digit: '#',
        from: "caller",
    });
    rig.port.notify(Notice::Message(json!({"text": "hi"})));
}

#[test]
fn native_events_are_as_documented() {
    let mut rig = rig("native", Rate::Hz16000, Rate::Hz16000);
    rig.receive(Message::binary(pcm_bytes(counting(Rate::Hz16000, 100))));
    rig.receive(text(json!({"action": "mark", "name": "m"})));
    rig.receive(text(json!({"action": "clear"})));
    notify_of_everything(&mut rig);
    rig.port.push_heard(Some(&[to_f32(0x1234); 320]));
    rig.drain();
    let parameters = json!({"name": "a \"b\"", "tier": 2});
    assert_eq!(
        texts(&rig),
        [
            json!({"event": "start", "session_id": "call-1", "input_rate": 16000, "output_rate": 16000, "parameters": parameters}),
            json!({"event": "mark", "name": "m", "status": "cleared"}),
            json!({"event": "cleared", "played_ms": 0, "dropped_ms": 100}),
            json!({"event": "phase", "phase": "off", "hears": ["caller"], "heard_by": []}),
            json!({"event": "dtmf", "digit": "#", "from": "caller"}),
            json!({"event": "message", "data": {"text": "hi"}}),
        ]
    );
    assert_eq!(
        rig.messages.last(),
        Some(&Message::binary([0x34, 0x12].repeat(320)))
    );
}

#[test]
fn a_bad_native_message_is_explained_and_changes_nothing() {
    let cases = [
        ("{".to_owned(), "not an action"),
        (r#"{"action":"shout"}"#.into(), "unknown variant `shout`"),
        (r#"{"action":"mark"}"#.into(), "missing field `name`"),
        (
            r#"{"action":"clear","now":true}"#.into(),
            "unknown field `now`",
        ),
        (r#"{"event":"clear"}"#.into(), "missing field `action`"),
        (
            r#"{"action":"dtmf","digits":"1;2"}"#.into(),
            "digits must be",
        ),
        (
            json!({"action": "mark", "name": "é".repeat(200)}).to_string(),
            "at most 256 bytes",
        ),
        (
            json!({"action": "é".repeat(9000)}).to_string(),
            "unknown variant",
        ),
        ("[".repeat(60_000), "not an action"),
        ("x".repeat(70_000), "audio goes in binary messages"),
    ];
    for (message, cause) in cases {
        let (mut rig, speech) = (
            rig("native", Rate::Hz16000, Rate::Hz16000),
            counting(Rate::Hz16000, 200),
        );
        rig.speak(&speech);
        rig.receive(Message::text(message));
        rig.run(Heard, 10);
        let error = &texts(&rig)[1];
        let detail = error["detail"].as_str().unwrap();
        assert!(
            error["event"] == "error" && detail.contains(cause) && detail.len() < 300,
            "{error}"
        );
        assert!(rig.played == speech && rig.port.poll_request().is_none());
    }
}

#[test]
fn twilio_messages_are_twilios() {
    let mut rig = rig("twilio", Rate::Hz8000, Rate::Hz8000);
    // Mu-law 0x80 is the largest positive sample.
    rig.receive(text(
        json!({"event": "media", "media": {"payload": BASE64_STANDARD.encode([0x80; 1600])}}),
    ));
    rig.receive(text(
        json!({"event": "mark", "streamSid": "any", "mark": {"name": "m"}}),
    ));
    notify_of_everything(&mut rig);
    rig.run(Heard, 2);
    rig.receive(text(json!({"event": "clear"})));
    rig.drain();
    let stop = rig
        .protocol
        .as_mut()
        .unwrap()
        .encode(ToAgent::Stop { reason: "hangup" });
    rig.messages.extend(stop);
    assert_eq!(rig.played, [32124; 320]);

    let sent = texts(&rig);
    assert_eq!(
        sent.len(),
        rig.messages.len(),
        "Pipecat dies on a binary message"
    );
    let start = &sent[1]["start"];
    let (stream, call, account) = (&start["streamSid"], &start["callSid"], &start["accountSid"]);
    for (sid, prefix) in [(stream, "MZ"), (call, "CA"), (account, "AC")] {
        assert!(
            sid.as_str()
                .is_some_and(|sid| sid.starts_with(prefix) && sid.len() == 34)
        );
    }
    let event = |number: &str, name: &str, body| json!({"event": name, "sequenceNumber": number, "streamSid": stream, name: body});
    let silence = BASE64_STANDARD.encode([0xff; 160]);
    assert_eq!(
        sent,
        [
            json!({"event": "connected", "protocol": "Call", "version": "1.0.0"}),
            event(
                "1",
                "start",
                json!({
                    "streamSid": stream, "callSid": call, "accountSid": account, "tracks": ["inbound"],
                    "customParameters": {"session_id": "call-1", "name": "a \"b\"", "tier": "2"},
                    "mediaFormat": {"encoding": "audio/x-mulaw", "sampleRate": 8000, "channels": 1},
                })
            ),
            event("2", "dtmf", json!({"track": "inbound_track", "digit": "#"})),
            event("3", "message", json!({"data": {"text": "hi"}})),
            event(
                "4",
                "media",
                json!({"track": "inbound", "chunk": "1", "timestamp": "0", "payload": silence})
            ),
            event(
                "5",
                "media",
                json!({"track": "inbound", "chunk": "2", "timestamp": "20", "payload": silence})
            ),
            event("6", "mark", json!({"name": "m"})),
            event("7", "stop", json!({"accountSid": account, "callSid": call})),
        ]
    );
}

fn pipecat_frame(tag: u32, body: Vec<u8>) -> Message {
    let mut frame = Vec::new();
    bytes::encode(tag, &body, &mut frame);
    Message::binary(frame)
}

fn pipecat_audio(audio: Vec<u8>, hz: u32, channels: u32) -> Message {
    let mut body = Vec::new();
    bytes::encode(3, &audio, &mut body);
    uint32::encode(4, &hz, &mut body);
    uint32::encode(5, &channels, &mut body);
    pipecat_frame(2, body)
}

#[test]
fn pipecat_audio_plays_alike_at_any_rate_layout_or_wrapping() {
    for (hz, channels, wav) in [
        (24000, 1, true),
        (24000, 2, false),
        (8000, 1, false),
        (22050, 1, false),
        (44100, 2, true),
    ] {
        let mut rig = rig("pipecat", Rate::Hz16000, Rate::Hz24000);
        let sample =
            |n| to_i16(0.25 * (std::f32::consts::TAU * (n * 1000 % hz) as f32 / hz as f32).sin());
        let samples: Vec<i16> = (0..hz).flat_map(|n| vec![sample(n); channels]).collect();
        for chunk in samples.chunks(1234) {
            let header = if wav {
                [b"RIFF\0\0\0\0WAVE".as_slice(), &[0x55; 32]].concat()
            } else {
                Vec::new()
            };
            rig.receive(pipecat_audio(
                [header, pcm_bytes(chunk.to_vec())].concat(),
                hz,
                channels as u32,
            ));
        }
        rig.run(Heard, 55);
        rig.played
            .iter_mut()
            .filter(|sample| sample.abs() < 500)
            .for_each(|sample| *sample = 0);
        assert!(
            rig.speech().len().abs_diff(24_000) < 24,
            "{hz} Hz gave {} samples",
            rig.speech().len()
        );
        let middle: Vec<f32> = rig.played[1000..23_000]
            .iter()
            .copied()
            .map(to_f32)
            .collect();
        assert!(
            (tone_level(&middle, Rate::Hz24000, 1000.0) - 0.25).abs() < 0.005,
            "{hz} Hz"
        );
        assert_eq!(find_click(&middle, Rate::Hz24000, 1000.0), None, "{hz} Hz");
    }
}

#[test]
fn a_pipecat_interruption_clears_even_speech_held_for_conversion() {
    let mut rig = rig("pipecat", Rate::Hz16000, Rate::Hz24000);
    rig.receive(pipecat_audio(pcm_bytes([9000; 16_050]), 16000, 1));
    rig.receive(pipecat_frame(5, Vec::new()));
    rig.receive(pipecat_audio(pcm_bytes([0; 16_000]), 16000, 1));
    rig.run(Heard, 60);
    assert_eq!((rig.speech().len(), rig.clears().len()), (0, 1));
}

#[test]
fn a_pipecat_server_message_can_carry_an_action() {
    let mut rig = rig("pipecat", Rate::Hz16000, Rate::Hz24000);
    for kind in ["bot-output", "server-message"] {
        let json =
            json!({"label": "rtvi-ai", "type": kind, "data": {"action": "dtmf", "digits": "42"}});
        let mut body = Vec::new();
        bytes::encode(1, &json.to_string().into_bytes(), &mut body);
        rig.receive(pipecat_frame(4, body));
    }
    assert_eq!(
        [rig.port.poll_request(), rig.port.poll_request()],
        [Some(Request::Dtmf("42".into())), None]
    );
    notify_of_everything(&mut rig);
    rig.run(Heard, 1);
    assert!(
        rig.messages.iter().all(Message::is_binary),
        "a text message kills the bot"
    );
}

#[test]
fn garbage_in_another_dialect_is_refused_and_plays_nothing() {
    let cases = [
        ("twilio", Message::binary(vec![1; 160])),
        ("twilio", text(json!({"event": "media"}))),
        (
            "twilio",
            text(json!({"event": "media", "media": {"payload": "not base64!"}})),
        ),
        (
            "twilio",
            text(json!({"event": "mark", "mark": {"name": 7}})),
        ),
        ("pipecat", text(json!({"action": "clear"}))),
        ("pipecat", Message::binary(vec![0xff; 50])),
        ("pipecat", pipecat_audio(vec![1; 4000], 1, 1)),
        ("pipecat", pipecat_audio(vec![1; 4000], u32::MAX, 1)),
        ("pipecat", pipecat_audio(vec![1; 4000], 8000, u32::MAX)),
    ];
    for (dialect, message) in cases {
        let mut rig = rig(dialect, Rate::Hz8000, Rate::Hz8000);
        rig.receive(message.clone());
        rig.run(Heard, 5);
        assert_eq!(
            (rig.errors().len(), rig.speech().len()),
            (1, 0),
            "{dialect}: {message:?}"
        );
    }
}
