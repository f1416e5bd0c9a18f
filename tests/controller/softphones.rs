//! Whole transfers between real programs.

use std::time::Duration;

use media_proxy::audio::Rate;
use media_proxy::probe::signal::correlate;
use serde_json::json;
use tempfile::TempDir;

use crate::peers::sipp::{RECORDINGS, Sipp};
use crate::peers::{Baresip, ScriptedTrunk};
use crate::rig::*;
use crate::support::{BrowserCaller, BrowserKind, wait_until};

/// Takes a caller from the agent, through hold and the briefing, to the specialist.
async fn transfer(
    rig: &Rig,
    caller_id: &str,
    caller_hears: impl AsyncFn(&[f32]),
    specialist: &Baresip,
) {
    caller_hears(&[AGENT_HZ]).await;
    hears_only(&rig.agent.headset, &[CALLER_HZ]).await;
    rig.post(caller_id, "start", json!({"context": "A double charge."}))
        .await;
    caller_hears(&[HOLD_HZ]).await;
    specialist.answer().await;
    specialist.hears_only(&[DIALER_HZ]).await;
    hears_only(&rig.dialer.headset, &[SPECIALIST_HZ]).await;

    let dialer_id = parameters(&rig.dialer).unwrap()["session_id"].take();
    rig.post(dialer_id.as_str().unwrap(), "request-merge", json!({}))
        .await;
    notice(&rig.agent, "merge_requested").await;
    rig.post(caller_id, "merge", json!({})).await;
    caller_hears(&[SPECIALIST_HZ]).await;
    specialist.hears_only(&[CALLER_HZ]).await;
}

async fn assert_completed(rig: &Rig, caller_id: &str) {
    assert_has(
        &rig.outcome(caller_id).await,
        json!({"result": "completed", "code": null}),
    );
    rig.sessions_fall_to(0).await;
}

#[tokio::test]
async fn a_chromium_caller_reaches_baresip_and_either_hanging_up_ends_the_other() {
    for caller_leaves in [true, false] {
        let specialist = Baresip::start(SPECIALIST_HZ).await;
        let rig = Rig::start(specialist.address()).await;
        let caller = BrowserCaller::open(BrowserKind::Chromium, CALLER_HZ).await;
        let id = caller
            .call(&rig.engine.api, json!({"agent": rig.agent.spec()}))
            .await;
        let hears =
            async |tones: &[f32]| levels_become(tones, async |hz| caller.level(hz).await).await;
        transfer(&rig, &id, hears, &specialist).await;
        if caller_leaves {
            caller.hang_up().await;
            specialist.is_hung_up_on().await;
        } else {
            specialist.command("hangup", "").await;
            assert_eq!(
                rig.engine.events.wait("session_end", &id).await["reason"],
                "consult_ended"
            );
        }
        assert_completed(&rig, &id).await;
    }
}

/// `tls`: the settings of both phones, and of the controller's `[sip]`.
async fn transfer_a_sip_caller(transport: &str, tls: (&str, &str), caller_leaves: bool) -> Rig {
    let secure = transport == "tls";
    let account = if secure { ";mediaenc=srtp-mand" } else { "" };
    let specialist = Baresip::start_with(SPECIALIST_HZ, tls.0, account).await;
    let caller = Baresip::start_with(CALLER_HZ, tls.0, account).await;
    let trunk = if secure {
        specialist.tls_address()
    } else {
        specialist.address()
    };
    let sip = &format!("transport = '{transport}'\n{}", tls.1);
    let rig = Rig::start_with(
        trunk,
        Extra {
            sip,
            ..Extra::default()
        },
    )
    .await;

    caller
        .command(
            "dial",
            &format!("sip:support@{};transport={transport}", rig.sip),
        )
        .await;
    let id = rig.answered_caller().await;
    transfer(
        &rig,
        &id,
        async |tones: &[f32]| caller.hears_only(tones).await,
        &specialist,
    )
    .await;
    if secure {
        specialist.logs("SRTP is Enabled").await;
        caller.logs("SRTP is Enabled").await;
    }
    let (leaves, stays) = if caller_leaves {
        (&caller, &specialist)
    } else {
        (&specialist, &caller)
    };
    leaves.command("hangup", "").await;
    stays.is_hung_up_on().await;
    assert_completed(&rig, &id).await;
    rig
}

#[tokio::test]
async fn a_sip_caller_is_transferred_over_udp() {
    tokio::join!(
        transfer_a_sip_caller("udp", ("", ""), true),
        transfer_a_sip_caller("udp", ("", ""), false)
    );
}

#[tokio::test]
async fn a_sip_caller_is_transferred_over_tcp() {
    tokio::join!(
        transfer_a_sip_caller("tcp", ("", ""), true),
        transfer_a_sip_caller("tcp", ("", ""), false)
    );
}

/// Writes a self-signed certificate and its key to one file, and returns its path.
fn certificate(folder: &TempDir, name: &str) -> String {
    let made = rcgen::generate_simple_self_signed([name.to_owned()]).unwrap();
    let path = folder.path().join(format!("{name}.pem"));
    std::fs::write(&path, made.cert.pem() + &made.signing_key.serialize_pem()).unwrap();
    path.display().to_string()
}

#[tokio::test]
async fn a_sip_caller_is_transferred_over_tls_with_srtp() {
    let folder = TempDir::new().unwrap();
    let pem = certificate(&folder, "127.0.0.1");
    let phone = format!("sip_certificate {pem}");
    let sip = format!("ca_file = '{pem}'\ncert_file = '{pem}'\nkey_file = '{pem}'");
    let transfer = |caller_leaves| transfer_a_sip_caller("tls", (&phone, &sip), caller_leaves);
    let (rig, _) = tokio::join!(transfer(true), transfer(false));
    assert!(
        !rig.controller.stderr().contains("inline:"),
        "an SRTP key reached the log"
    );
}

#[tokio::test]
async fn a_tls_trunk_is_dialled_only_if_its_certificate_is_trusted_and_its_own() {
    let folder = TempDir::new().unwrap();
    let (right, other) = (
        certificate(&folder, "127.0.0.1"),
        certificate(&folder, "other.example"),
    );
    for (presented, trusted) in [(&right, &right), (&right, &other), (&other, &other)] {
        let settings = format!("sip_certificate {presented}");
        let specialist = Baresip::start_with(SPECIALIST_HZ, &settings, "").await;
        let sip = &format!("transport = 'tls'\nsrtp = false\nca_file = '{trusted}'");
        let rig = Rig::start_with(
            specialist.tls_address(),
            Extra {
                sip,
                ..Extra::default()
            },
        )
        .await;
        let _caller = rig.caller().await;
        rig.consult(json!({})).await;
        if trusted == &right {
            specialist.answer().await;
            specialist.hears_only(&[DIALER_HZ]).await;
            specialist.command("hangup", "").await;
            // With no certificate the controller cannot listen: the BYE must find its own connection.
            assert_eq!(rig.outcome(CALLER).await["disconnect_reason"], "sip_bye");
        } else {
            let outcome = rig.outcome(CALLER).await;
            assert_has(
                &outcome,
                json!({"code": "dial_failed", "disconnect_reason": "trunk_unreachable"}),
            );
            assert!(
                outcome["reason"].as_str().unwrap().contains("certificate"),
                "{outcome}"
            );
        }
    }
}

fn digits(rig: &Rig) -> String {
    rig.agent
        .events_named("dtmf")
        .iter()
        .map(|event| event["digit"].as_str().unwrap())
        .collect()
}

#[tokio::test]
async fn baresip_presses_keys_holds_and_resumes() {
    let caller = Baresip::start(CALLER_HZ).await;
    let rig = Rig::start(caller.address()).await;
    caller
        .command("dial", &format!("sip:support@{}", rig.sip))
        .await;
    caller.hears_only(&[AGENT_HZ]).await;
    caller.command("sndcode", "159#").await;
    wait_until("four digits", async || digits(&rig).len() >= 4).await;

    caller.command("hold", "").await;
    hears_only(&rig.agent.headset, &[]).await;
    tokio::time::sleep(Duration::from_secs(3)).await;
    caller.command("resume", "").await;
    hears_only(&rig.agent.headset, &[CALLER_HZ]).await;
    assert_eq!(digits(&rig), "159#");
}

/// The audio of SIPp's capture, decoded by sox and not by the code under test.
fn stock_speech() -> Vec<f32> {
    const FILE_HEADER: usize = 24;
    const PACKET_HEADERS: usize = 16 + 14 + 20 + 8 + 12;
    const PAYLOAD: usize = 240;
    let capture = std::fs::read(format!("{RECORDINGS}/g711a.pcap"))
        .expect("Debian's sip-tester is installed");
    let packets = capture[FILE_HEADER..].chunks_exact(PACKET_HEADERS + PAYLOAD);
    let alaw = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(
        &alaw,
        packets
            .flat_map(|packet| &packet[PACKET_HEADERS..])
            .copied()
            .collect::<Vec<_>>(),
    )
    .unwrap();
    let mut sox = std::process::Command::new("sox");
    sox.args(["-t", "al", "-r", "8000"])
        .arg(alaw.path())
        .args(["-t", "f32", "-r", "16000", "-"]);
    let decoded = sox.output().expect("sox is installed").stdout;
    decoded
        .as_chunks()
        .0
        .iter()
        .map(|&bytes| f32::from_ne_bytes(bytes))
        .collect()
}

#[tokio::test]
async fn sipps_stock_30_ms_alaw_call_is_heard_with_its_key() {
    let rig = Rig::start(ScriptedTrunk::start().await.address()).await;
    assert_eq!(rig.agent.headset.rate(), Rate::Hz16000);
    Sipp::playing_stock_call(rig.sip).passes().await;
    rig.sessions_fall_to(0).await;
    assert_eq!(digits(&rig), "1");

    // In pieces, because the jitter buffer may move the speech a little as it adapts.
    let (speech, heard) = (stock_speech(), rig.agent.headset.heard());
    let pieces = speech
        .chunks_exact(3200)
        .filter(|piece| media_proxy::probe::signal::rms(piece) > 0.01);
    let mut scores: Vec<_> = pieces.map(|piece| correlate(piece, &heard).score).collect();
    scores.sort_by(f32::total_cmp);
    println!("correlation of each 200 ms: {scores:?}");
    assert!(
        scores.len() >= 20 && scores[scores.len() / 4] > 0.9,
        "{scores:?}"
    );
}
