//! What each browser offers is answered, and audio and keys get through.

use media_proxy::client::session_path;
use serde_json::json;

use crate::Call;
use crate::support::BrowserKind::{self, Chromium, Firefox};
use crate::support::{Server, wait_until};

async fn video_and_data_still_get_audio(kind: BrowserKind) {
    for shape in [
        json!({"media": ["audio", "video", "data"]}),
        // Here the video section alone carries the transport.
        json!({"media": ["video", "audio", "data"], "bundlePolicy": "max-bundle"}),
    ] {
        let call = Call::prepare(kind, Server::start().await).await;
        call.browser.run("newConnection", shape).await;
        let answer = call.answer().await;
        assert_eq!(answer.matches("\nm=").count(), 3, "{answer}");
        call.connect(&answer).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn chromium_offering_video_and_data_still_gets_audio() {
    video_and_data_still_get_audio(Chromium).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn firefox_offering_video_and_data_still_gets_audio() {
    video_and_data_still_get_audio(Firefox).await;
}

async fn keys_pass_both_ways(kind: BrowserKind) {
    let call = Call::start(kind).await;
    call.browser.press("115#").await;
    let pressed = || call.agent.events_named("dtmf");
    wait_until("the last key", async || {
        pressed().iter().any(|key| key["digit"] == "#")
    })
    .await;
    call.expect_two_way_audio().await;

    let keys = ["1", "1", "5", "#"];
    assert_eq!(
        pressed(),
        keys.map(|key| json!({"event": "dtmf", "digit": key, "from": "caller"}))
    );
    let events = call.server.events.of("dtmf", Call::ID);
    assert_eq!(
        events
            .iter()
            .map(|event| &event["digit"])
            .collect::<Vec<_>>(),
        keys
    );

    let route = format!("{}/dtmf", session_path(Call::ID));
    call.server
        .post(&route, json!({"digits": "5555555555"}))
        .await;
    let playing_a_five = async || {
        call.browser
            .level(770.0)
            .await
            .min(call.browser.level(1336.0).await)
            > 0.02
    };
    wait_until("the browser to play the key's two tones", playing_a_five).await;
    call.expect_two_way_audio().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn keys_pass_both_ways_with_chromium() {
    keys_pass_both_ways(Chromium).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn keys_pass_both_ways_with_firefox() {
    keys_pass_both_ways(Firefox).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn chromium_is_asked_for_wideband_and_keeps_its_usual_bitrate() {
    let call = Call::start(Chromium).await;
    let codecs = call.browser.stats("codec").await;
    let is_limited = |codec: &serde_json::Value| {
        codec["sdpFmtpLine"]
            .to_string()
            .contains("maxplaybackrate=16000")
    };
    assert!(codecs.iter().any(is_limited), "{codecs:?}");
    assert_eq!(
        call.browser.stats("outbound-rtp").await[0]["targetBitrate"],
        32_000
    );
}
