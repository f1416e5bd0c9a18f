//! Captures from Asterisk and baresip, replayed with their own timing. See tests/traces/README.md.

use media_proxy::audio::{FRAME, MAX_FRAME_SAMPLES, Rate, to_f32};
use media_proxy::codec::{Codec, Decoder};
use media_proxy::engine::EventKind;
use media_proxy::playout::Content;
use media_proxy::probe::signal::{correlate, decibels, rms};

use crate::engine::{deliver, merged, through_engine};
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

/// Pulls 15 ms after the first packet, clear of the senders' own hiccups, so that answers are exact.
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

/// The engine mixes just after packets usually arrive, so a hiccup can cost a concealed frame.
#[test]
fn the_engine_plays_every_capture_from_any_starting_moment() {
    for (name, codec, most_concealed_ms) in [
        ("play_ulaw", Codec::Pcmu, 40),
        ("play_alaw", Codec::Pcma, 40),
        ("play_g722", Codec::G722, 40),
        ("play_slin16", Codec::Slin16, 40),
        ("pause_second_playback_ulaw", Codec::Pcmu, 40),
        ("bridge_change_ulaw", Codec::Pcmu, 40),
        ("baresip_pcmu_dtmf", Codec::Pcmu, 40),
        ("relay_30ms_impaired_slin16", Codec::Slin16, 160),
    ] {
        let (mut sent, mut decoder) = (pcap::read(name), Decoder::new(codec, Rate::Hz16000));
        let audio = sent
            .iter()
            .filter(|packet| packet.content == Content::Audio(codec));
        let second_halves: Vec<_> = audio
            .map(|packet| {
                let mut frame = [0.0; MAX_FRAME_SAMPLES];
                let length = decoder.decode(&packet.payload, &mut frame).unwrap();
                frame[length / 2..length].to_vec()
            })
            .collect();
        for _ in 0..5 {
            sent.iter_mut().for_each(|packet| packet.arrival += ms(4));
            let heard = through_engine(&sent, codec, decoder.rate());
            let is_heard =
                |half: &&Vec<f32>| heard.samples.windows(half.len()).any(|span| span == *half);
            let played = second_halves.iter().filter(is_heard).count();
            let depths_ms = heard.stats.iter().map(|stats| stats.depth_ms);
            let (deepest_ms, totals) = (depths_ms.fold(0.0, f32::max), heard.totals());
            println!(
                "{name}: {played} of {} as sent, {} ms concealed, {deepest_ms} ms deep",
                second_halves.len(),
                totals.concealed_ms
            );
            assert!(played >= second_halves.len() * 9 / 10);
            assert!(totals.concealed_ms <= most_concealed_ms && deepest_ms <= 100.0);
        }
    }
}

#[test]
fn baresip_speech_plays_through_its_key_presses() {
    let heard = replay("baresip_pcmu_dtmf", Rate::Hz8000);
    assert_plays(&heard, 0, &speech("speech_a_8k"), 37.0);
    assert_eq!(heard.totals().concealed_ms, 0);
}

#[test]
fn baresip_keys_are_each_reported_once() {
    let mut sim = merged(Codec::Pcmu, Codec::Pcmu);
    deliver(&mut sim, &pcap::read("baresip_pcmu_dtmf"));
    sim.run_for(ms(8000));
    let keys = sim
        .events()
        .iter()
        .filter_map(|(_, event)| match event.kind {
            EventKind::Dtmf { digit, .. } => Some(digit),
            _ => None,
        });
    assert_eq!(keys.collect::<String>(), "159#");
}
