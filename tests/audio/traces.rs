//! Captures from Asterisk and baresip, replayed with their own timing. See tests/traces/README.md.

use media_proxy::audio::{FRAME, Rate, to_f32};
use media_proxy::probe::signal::{correlate, decibels, rms};

use crate::listen::{Heard, pull_at};
use crate::pcap;
use crate::sender::ms;

pub fn speech(name: &str) -> Vec<f32> {
    let path = format!("{}/tests/traces/{name}.wav", env!("CARGO_MANIFEST_DIR"));
    let mut file = hound::WavReader::open(path).unwrap();
    file.samples()
        .map(|sample| to_f32(sample.unwrap()))
        .collect()
}

fn replay(name: &str, rate: Rate) -> Heard {
    let sent = pcap::read(name);
    let frames = sent[sent.len() - 1].arrival.as_millis() as u32 / 20 + 20;
    pull_at(&sent, rate, (0..frames).map(|n| (ms(15) + FRAME * n, true)))
}

/// Asserts that `clip` plays within 60 ms of `start_ms`, all at one lag, with at least `least_snr_db`.
#[track_caller]
fn assert_plays(heard: &Heard, start_ms: usize, clip: &[f32], least_snr_db: f32) {
    // Asterisk leaves off the end of a file.
    let clip = &clip[..clip.len() - heard.rate.frame_samples()];
    let from = start_ms.saturating_sub(60) * heard.rate.samples_per_ms();
    let span = &heard.samples[from..][..clip.len() + 120 * heard.rate.samples_per_ms()];
    let lag = correlate(clip, span).lag;
    let error: Vec<f32> = clip
        .iter()
        .zip(&span[lag..])
        .map(|(said, heard)| said - heard)
        .collect();
    let snr_db = decibels(rms(clip)) - decibels(rms(&error));
    assert!(
        snr_db >= least_snr_db,
        "{snr_db} dB at {start_ms} ms: {:?}",
        heard.totals()
    );
}

fn arrival_ms(name: &str, packet_number: usize) -> usize {
    pcap::read(name)[packet_number - 1].arrival.as_millis() as usize
}

#[test]
fn asterisk_playback_in_each_codec() {
    for (name, rate, source, snr_db) in [
        ("play_ulaw", Rate::Hz8000, "speech_a_8k", 37.0),
        ("play_alaw", Rate::Hz8000, "speech_a_8k", 37.0),
        ("play_g722", Rate::Hz16000, "speech_a_16k", 25.2),
        ("play_slin16", Rate::Hz16000, "speech_a_16k", 90.0),
    ] {
        let heard = replay(name, rate);
        assert_plays(&heard, 0, &speech(source), snr_db);
        assert_eq!(heard.totals().concealed_ms, 0, "{name}");
    }
}

#[test]
fn asterisk_playback_after_a_pause() {
    let name = "pause_second_playback_ulaw";
    let heard = replay(name, Rate::Hz8000);
    for packet_number in [1, 103] {
        assert_plays(
            &heard,
            arrival_ms(name, packet_number),
            &speech("speech_b_8k"),
            37.0,
        );
    }
    assert_eq!(heard.totals().concealed_ms, 0);
}

#[test]
fn asterisk_moves_a_channel_between_bridges() {
    let name = "bridge_change_ulaw";
    let heard = replay(name, Rate::Hz8000);
    for packet_number in [1, 102, 203] {
        assert_plays(
            &heard,
            arrival_ms(name, packet_number),
            &speech("speech_b_8k"),
            37.0,
        );
    }
    assert_eq!(heard.totals().concealed_ms, 0);
}

#[test]
fn asterisk_relays_an_impaired_30_ms_caller() {
    let name = "relay_30ms_impaired_slin16";
    let (sent, heard) = (pcap::read(name), replay(name, Rate::Hz16000));
    // There is no exact answer, but nearly every packet should be heard as it came.
    let is_heard = |payload: &[u8]| {
        let samples: Vec<f32> = payload
            .as_chunks()
            .0
            .iter()
            .map(|&bytes| to_f32(i16::from_be_bytes(bytes)))
            .collect();
        heard
            .samples
            .windows(160)
            .any(|span| span == &samples[160..])
    };
    let played = sent
        .iter()
        .filter(|packet| is_heard(&packet.payload))
        .count();
    assert!(
        played >= sent.len() * 95 / 100,
        "{played}: {:?}",
        heard.totals()
    );
    let deepest_ms = heard
        .stats
        .iter()
        .map(|stats| stats.depth_ms)
        .fold(0.0, f32::max);
    assert!(deepest_ms <= 80.0, "{deepest_ms} ms");
}

#[test]
fn baresip_speech_plays_through_its_key_presses() {
    let heard = replay("baresip_pcmu_dtmf", Rate::Hz8000);
    assert_plays(&heard, 0, &speech("speech_a_8k"), 37.0);
    assert_eq!(heard.totals().concealed_ms, 0);
}
