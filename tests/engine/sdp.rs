//! Offer and answer on RTP legs.

use media_proxy::codec::Codec;
use media_proxy::leg::RemoteDescription;
use media_proxy::sim::{LegSpec, PEER, SessionSpec, Sim};

use crate::phone::{
    PHONE, SPEECH_HZ, agent_hears, answer, answered, description, offer, packets, send,
};
use crate::watch::{assert_ended, end_of, events, ms, secs};

fn headers(sim: &mut Sim) -> Vec<rtc::rtp::Header> {
    let sent = sim.take_sent(PHONE);
    sent.iter()
        .filter_map(|sent| Some(sent.rtp()?.header))
        .collect()
}

#[test]
fn the_answer_and_the_packets_use_the_offers_numbers_and_the_answers_ssrc() {
    let lines = [
        "a=rtpmap:109 opus/48000/2",
        "a=rtpmap:96 telephone-event/48000",
    ];
    let (mut sim, answer) = answered(&description("18 109 0 96", &lines));
    assert!(
        answer.contains("m=audio 20000 RTP/AVP 109 96\r\n"),
        "{answer}"
    );
    sim.run_for(ms(100));
    let headers = headers(&mut sim);
    assert_eq!(headers.len(), 5, "it sends before it has heard anything");
    for header in headers {
        assert_eq!(header.payload_type, 109);
        assert!(answer.contains(&format!("a=ssrc:{} ", header.ssrc)));
    }
}

#[test]
fn as_offerer_it_sends_nothing_until_the_answer_and_then_follows_each_one() {
    let mut sim = Sim::new(1);
    let ours = sim
        .open(PHONE, SessionSpec::leg(LegSpec::Offer { srtp: false }))
        .unwrap();
    assert!(ours.contains("RTP/AVP 9 0 8 111 101 110\r\n"), "{ours}");
    sim.run_for(ms(100));
    assert!(sim.take_sent(PHONE).is_empty());
    // Early media often comes from another box than the answered call.
    for (payload_type, port) in [(8, 40000), (9, 41000)] {
        let theirs =
            description(&payload_type.to_string(), &[]).replace("40000", &port.to_string());
        assert_eq!(sim.engine.signal(PHONE, &answer(&theirs)).unwrap(), None);
        sim.run_for(ms(20));
        let sent = sim.take_sent(PHONE).remove(0);
        assert_eq!(
            (sent.to.port(), sent.rtp().unwrap().header.payload_type),
            (port, payload_type)
        );
    }
}

#[test]
fn a_hold_is_answered_rightly_sends_nothing_is_not_reaped_and_resumes_cleanly() {
    let plain = description("0", &[]);
    let holds = [
        (description("0", &["a=sendonly"]), "a=recvonly"),
        (description("0", &["a=inactive"]), "a=inactive"),
        (
            plain.replace("c=IN IP4 127.0.0.1", "c=IN IP4 0.0.0.0"),
            "a=recvonly",
        ),
    ];
    for (hold, expected) in holds {
        let (mut sim, _) = answered(&plain);
        send(&mut sim, PEER, packets(SPEECH_HZ, ms(200)));
        sim.run_for(ms(200));
        let last = headers(&mut sim).pop().unwrap();
        let reply = sim.engine.signal(PHONE, &offer(&hold)).unwrap().unwrap();
        assert!(reply.contains(expected), "{reply}");
        sim.run_for(secs(100));
        assert_eq!(headers(&mut sim), []);
        assert_eq!(
            (end_of(&mut sim, PHONE), events(&mut sim, "media_stalled")),
            (None, vec![])
        );

        let reply = sim.engine.signal(PHONE, &offer(&plain)).unwrap().unwrap();
        assert!(reply.contains("a=sendrecv"), "{reply}");
        send(&mut sim, PEER, packets(900.0, ms(200)));
        sim.run_for(ms(200));
        assert!(agent_hears(&mut sim, PHONE, 900.0));
        let first = headers(&mut sim).remove(0);
        assert!(first.marker && first.ssrc == last.ssrc);
        assert_eq!(first.sequence_number.wrapping_sub(last.sequence_number), 1);
        assert_eq!(
            first.timestamp.wrapping_sub(last.timestamp),
            100 * 8000 + 160
        );
    }
}

#[test]
fn a_leg_held_by_sdp_is_reaped_after_an_hour() {
    let mut sim = Sim::new(1);
    let held = LegSpec::Answer(description("0", &["a=inactive"]));
    sim.open(PHONE, SessionSpec::leg(held)).unwrap();
    sim.run_for(secs(3601));
    assert_ended(&mut sim, PHONE, "idle_reaped", secs(3600));
}

#[test]
fn a_repeated_offer_gets_the_same_answer_and_a_changed_one_a_new_version() {
    let text = description("8 0", &[]);
    let (mut sim, first) = answered(&text);
    let mut reply = |text: &str| sim.engine.signal(PHONE, &offer(text)).unwrap().unwrap();
    assert_eq!(reply(&text), first);
    assert_eq!(
        reply(&description("0 8", &[])),
        first,
        "the codec in use is kept"
    );
    assert!(first.contains(" 1 IN IP4") && reply(&description("9", &[])).contains(" 2 IN IP4"));
    assert_eq!(sim.status(PHONE).leg.outbound.codec, Codec::G722);
}

#[test]
fn bare_line_feeds_and_a_video_section_are_taken() {
    let text = description("0", &["m=video 40002 RTP/AVP 96"]).replace("\r\n", "\n");
    let (_, answer) = answered(&text);
    assert!(
        answer.contains("m=audio 20000 ") && answer.contains("m=video 0 RTP/AVP 96"),
        "{answer}"
    );
}

#[test]
fn what_real_equipment_writes_loosely_is_taken() {
    let plain = description("0 101", &["a=rtpmap:101 telephone-event/8000"]);
    let variants = [
        plain.trim_end().to_owned(),
        plain.replace("s=-", "s= "),
        plain.replace("s=-", "s="),
        plain.replace("t=0 0", "b=AS:84\r\nt=0 0\r\na=X-nat:0"),
        plain.replace("t=0 0", "b=TIAS:64000\r\nb=X-YZ:1\r\nt=0 0"),
        plain.replace("101\r\n", "101 \r\nb=RS:0\r\nb=RR:0\r\n"),
        plain.replace("telephone-event", "TELEPHONE-EVENT"),
        plain.replace(
            "o=- 1 1",
            "o=CiscoSystemsSIP-GW-UserAgent 18446744073709551615 0",
        ),
        format!("{plain}\r\nm=image 0 udptl t38\r\n"),
    ];
    for text in variants {
        RemoteDescription::parse(&text).unwrap_or_else(|error| panic!("{error}: {text:?}"));
        assert!(answered(&text).1.contains("RTP/AVP 0 101\r\n"), "{text:?}");
    }
}

#[test]
fn an_unusable_offer_is_refused_with_its_cause_and_changes_nothing() {
    let plain = description("0", &[]);
    let (mut sim, _) = answered(&plain);
    let refusals = [
        ("hello".to_owned(), "cannot be parsed"),
        (plain.replace("audio", "video"), "no audio section"),
        (description("18", &[]), "none of our codecs"),
        (
            plain.replace("c=IN IP4 127.0.0.1", "c=IN IP4 pbx.example"),
            "not an IP address",
        ),
        (
            plain.replace("c=IN IP4 127.0.0.1", "c=IN IP6 ::1"),
            "IP family",
        ),
        (
            plain.replace("c=IN IP4 127.0.0.1", "c=IN IP4 224.0.0.1"),
            "one host",
        ),
        (plain.replace("RTP/AVP", "RTP/SAVP"), "a=crypto"),
        (
            plain.replace("RTP/AVP", "UDP/TLS/RTP/SAVPF"),
            "/v1/webrtc/offer",
        ),
        (description("0", &["a=mid:0\ra=evil"]), "control character"),
    ];
    for (text, cause) in refusals {
        let refusal = match RemoteDescription::parse(&text) {
            Ok(_) => sim
                .engine
                .signal(PHONE, &offer(&text))
                .unwrap_err()
                .to_string(),
            Err(error) => error.to_string(),
        };
        assert!(
            refusal.starts_with("sdp: ") && refusal.contains(cause),
            "{refusal}"
        );
    }
    send(&mut sim, PEER, packets(SPEECH_HZ, ms(200)));
    sim.run_for(ms(200));
    assert!(agent_hears(&mut sim, PHONE, SPEECH_HZ));
    assert!(sim.take_sent(PHONE).iter().all(|sent| sent.to == PEER));
}
