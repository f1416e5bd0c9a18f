//! Ambience, hold audio and recording, on the real server.

use std::path::PathBuf;

use media_proxy::audio::Rate;
use media_proxy::probe::Voice;
use media_proxy::probe::signal::{rms, tone_level};
use nix::sys::signal::Signal;
use serde_json::json;
use tempfile::TempDir;

use crate::assets::make;
use crate::call::{
    AGENT_HZ, CALLER_HZ, DIALER_HZ, Leg, SPECIALIST_HZ, hears, listen, stops_hearing, tone_ms,
};
use crate::native::hum;
use crate::recorder::read_channels;
use crate::support::Server;

async fn server_with_folder() -> (Server, TempDir) {
    let dir = TempDir::new().unwrap();
    let path = dir.path().to_str().unwrap();
    (
        Server::start_with(&["--asset-dir", path, "--recording-dir", path], &[]).await,
        dir,
    )
}

async fn record(server: &Server, leg: &Leg, dir: &TempDir) -> PathBuf {
    dir.path().join(
        server.post(&leg.path("recording"), json!({})).await["file"]
            .as_str()
            .unwrap(),
    )
}

#[tokio::test]
async fn the_ambience_has_no_gap_through_barge_in_hold_audio_and_its_own_seam() {
    let (server, dir) = server_with_folder().await;
    make(
        dir.path(),
        "sox -n -r 44100 -c 2 -b 24 office.wav synth 0.2 sine 2100 vol 0.2",
    );
    make(
        dir.path(),
        "sox -n -r 22050 music.flac synth 1 sine 1500 vol 0.2",
    );
    let fields = json!({"ambience": "office", "hold_audio": "music.flac"});
    let leg = Leg::start(&server, Voice::Silent, Voice::Silent, fields).await;
    let headset = &leg.phone.headset;
    leg.agent.burst(&hum(AGENT_HZ, 100));
    hears(headset, AGENT_HZ).await;
    let (from, bed) = (headset.position(), headset.level(2100.0));
    leg.agent.send(json!({"action": "clear"}));
    stops_hearing(headset, AGENT_HZ).await;
    server.phase(&leg.id, "hold").await;
    hears(headset, 1500.0).await;

    assert!(bed > 0.1 && headset.level(425.0) < 0.005);
    for window in headset.heard_since(from).windows(80).step_by(20) {
        assert!((tone_level(window, Rate::Hz8000, 2100.0) / bed - 1.0).abs() < 0.15);
    }
}

#[tokio::test]
async fn a_bad_asset_is_refused_by_field_name_and_cause() {
    let (server, dir) = server_with_folder().await;
    make(dir.path(), "echo not audio > broken.wav");
    let refusal = server
        .api
        .post(
            "/v1/rtp/sessions",
            json!({"codec": "pcmu", "hold_audio": "broken.wav"}),
        )
        .await;
    let refusal = refusal.unwrap_err().to_string();
    for part in [
        "400 invalid_request",
        "hold_audio",
        "broken.wav",
        "not a readable",
    ] {
        assert!(refusal.contains(part), "{refusal}");
    }
}

#[tokio::test]
async fn a_party_is_recorded_on_its_own_channel_and_only_while_somebody_hears_them() {
    let (server, dir) = server_with_folder().await;
    let (caller, specialist) = Leg::consult(&server, "hold").await;
    hears(&specialist.agent.headset, SPECIALIST_HZ).await;
    let path = record(&server, &caller, &dir).await;
    listen(&caller.phone.headset, 1000).await;
    server.phase(&caller.id, "merged").await;
    listen(&caller.phone.headset, 1000).await;
    server.api.delete(&caller.path("recording")).await.unwrap();

    let channels = read_channels(&path);
    let merged_at = channels[0]
        .iter()
        .position(|&sample| sample != 0.0)
        .unwrap();
    let dialer_ends_at = channels[3]
        .iter()
        .rposition(|&sample| sample != 0.0)
        .unwrap();
    assert!(
        merged_at > 8000 && dialer_ends_at < merged_at + 2 * 320,
        "{merged_at} {dialer_ends_at}"
    );
    assert_eq!(rms(&channels[1]), 0.0, "nobody heard the agent");
    let tones = [CALLER_HZ, AGENT_HZ, SPECIALIST_HZ, DIALER_HZ];
    let present = channels
        .map(|channel| tones.map(|hz| u8::from(tone_ms(&channel, Rate::Hz16000, hz) > 100)));
    assert_eq!(
        present,
        [[1, 0, 0, 0], [0, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]
    );
}

#[tokio::test]
async fn after_kill_9_the_recording_opens_and_lacks_at_most_2_s() {
    let (mut server, dir) = server_with_folder().await;
    let leg = Leg::start(&server, Voice::Tone(CALLER_HZ), Voice::Silent, json!({})).await;
    let path = record(&server, &leg, &dir).await;
    let from = leg.phone.headset.position();
    listen(&leg.phone.headset, 4000).await;
    server.process.signal(Signal::SIGKILL);
    server.process.exit().await;

    let call_ms = (leg.phone.headset.position() - from) / 8;
    let [caller, ..] = read_channels(&path);
    assert!(
        caller.len() / 16 + 2000 >= call_ms,
        "{} ms of {call_ms}",
        caller.len() / 16
    );
    assert!(tone_ms(&caller, Rate::Hz16000, CALLER_HZ) > 1000);
    make(
        dir.path(),
        "python3 -c 'import sys, wave; wave.open(sys.argv[1])' *.wav",
    );
}

/// A limit on file size makes writes fail just as a full disk does, and needs no privileges.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_failed_write_stops_the_recording_with_an_event_and_not_the_call() {
    let (server, dir) = server_with_folder().await;
    make(
        dir.path(),
        &format!("prlimit --fsize=150000 --pid {}", server.process.pid()),
    );
    let leg = Leg::start(
        &server,
        Voice::Tone(CALLER_HZ),
        Voice::Tone(AGENT_HZ),
        json!({}),
    )
    .await;
    let path = record(&server, &leg, &dir).await;
    let failure = server.events.wait("recording_stopped", &leg.id).await;
    assert!(failure.to_string().contains("File too large"), "{failure}");
    assert!(read_channels(&path)[0].len() <= 150_000 / 8);
    listen(&leg.phone.headset, 300).await;
    hears(&leg.phone.headset, AGENT_HZ).await;
}
