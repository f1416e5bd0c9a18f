//! Promises of the jitter buffer that only exact control of its pulls can show.

use std::time::{Duration, Instant};

use media_proxy::audio::{FRAME, MAX_FRAME_SAMPLES, Rate};
use media_proxy::codec::Codec;
use media_proxy::playout::{Content, JitterBuffer};
use media_proxy::probe::signal::rms;
use proptest::prelude::*;
use rand::{RngExt, SeedableRng, rngs::StdRng};

use crate::listen::{pull_at, push, through_buffer};
use crate::sender::{OPUS_RATE, Sender, Sent, ms, noise};

#[test]
fn a_clean_path_is_bit_exact_with_no_delay() {
    let audio = noise(16_000 * 20, 1);
    let mut sender = Sender::new(Codec::Slin16);
    let mut random = StdRng::seed_from_u64(1);
    for packet in &mut sender.audio(&audio).sent {
        packet.arrival += Duration::from_micros(random.random_range(0..3000));
    }
    let heard = through_buffer(&sender.sent, Rate::Hz16000);
    assert!(heard.samples == audio);
    assert!(heard.stats.iter().all(|stats| stats.depth_ms == 0.0));
}

#[test]
fn other_packet_lengths_are_bit_exact_with_the_least_delay() {
    // A pull comes 5 ms into every 20: it needs the 10 ms packet sent 5 ms after it, and every
    // third one the 30 ms packet sent then.
    for (packet_ms, delay_ms) in [(10, 10), (30, 10), (40, 0), (60, 0)] {
        let audio = noise(8000 * 6, 2);
        let mut sender = Sender::new(Codec::Slin);
        sender.packet_ms = packet_ms;
        let heard = through_buffer(&sender.audio(&audio).sent, Rate::Hz8000);
        assert!(
            heard.span(delay_ms..5000 + delay_ms) == &audio[..40_000],
            "{packet_ms} ms"
        );
    }
}

#[test]
fn slewing_deadlines_disturb_nothing() {
    let audio = noise(8000 * 4, 3);
    let mut sender = Sender::new(Codec::Slin);
    let wait_us = |frame: u32| 18_000u32.saturating_sub(500 * frame).max(1000);
    let pulls = (0..200).map(|n| (FRAME * n + Duration::from_micros(wait_us(n).into()), true));
    assert!(pull_at(&sender.audio(&audio).sent, Rate::Hz8000, pulls).samples == audio);
}

#[test]
fn the_backlog_of_a_server_stall_is_worked_off() {
    let mut sender = Sender::new(Codec::Pcmu);
    let frames = (0..100).chain(115..400);
    let pulls = frames.map(|n| (FRAME * n + ms(2), true));
    let heard = pull_at(&sender.tone(8000).sent, Rate::Hz8000, pulls);
    heard.assert_tone(100..7600);
    assert_eq!(
        (heard.totals().depth_ms, heard.totals().target_ms),
        (0.0, 0.0)
    );
}

#[test]
fn the_depth_changes_in_pauses_and_leaves_speech_untouched() {
    let word = noise(8 * 400, 4);
    let mut sender = Sender::new(Codec::Slin);
    for _ in 0..12 {
        sender.audio(&word).silence(200);
    }
    sender.stall(ms(3460), ms(40));
    let heard = through_buffer(&sender.sent, Rate::Hz8000);
    assert_eq!(
        (heard.totals().stretched_ms, heard.totals().depth_ms),
        (40, 0.0)
    );
    let whole_words = heard
        .samples
        .windows(word.len())
        .filter(|span| *span == word);
    assert_eq!(whole_words.count(), 12);
}

#[test]
fn what_was_said_unheard_is_never_played() {
    for (codec, stall_ms) in [
        (Codec::Pcmu, 0),
        (Codec::Pcmu, 400),
        (Codec::Opus, 0),
        (Codec::Opus, 400),
    ] {
        let mut sender = Sender::new(codec);
        sender.silence(1000).tone(980).silence(1020).tone(1000);
        sender.stall(ms(1800), ms(stall_ms));
        let pulls = (0..200).map(|n| (FRAME * n + ms(2), !(50..100).contains(&n)));
        let heard = pull_at(&sender.sent, Rate::Hz16000, pulls);
        assert!(rms(heard.span(0..2980)) < 1e-3, "{codec:?} {stall_ms}");
        heard.assert_tone(3060..3980);
        assert_eq!(
            (heard.totals().depth_ms, heard.totals().late_packets),
            (0.0, 0)
        );
    }
}

#[test]
fn a_source_that_is_heard_again_resumes_at_once() {
    for codec in Codec::ALL {
        let mut sender = Sender::new(codec);
        let pulls = (0..150).map(|n| (FRAME * n + ms(2), !(50..100).contains(&n)));
        let heard = pull_at(&sender.tone(3000).sent, codec.sample_rate(OPUS_RATE), pulls);
        heard.assert_no_click(1500..2980);
        heard.assert_tone(2060..2980);
        assert_eq!(
            (heard.totals().depth_ms, heard.totals().concealed_ms),
            (0.0, 0)
        );
    }
}

fn any_packet() -> impl Strategy<Value = Sent> {
    let content = prop_oneof![
        8 => prop::sample::select(&Codec::ALL[..]).prop_map(Content::Audio),
        1 => Just(Content::ComfortNoise),
        1 => Just(Content::Other),
    ];
    let sequence = prop_oneof![0..40u16, any::<u16>()];
    let timestamp = prop_oneof![(0..40u32).prop_map(|n| n * 160), 0..9000u32, any::<u32>()];
    let bytes = prop_oneof![0..4usize, Just(160), 0..1500usize];
    (
        0..60u64,
        content,
        0..20u32,
        sequence,
        timestamp,
        any::<bool>(),
        bytes,
        any::<u64>(),
    )
        .prop_map(
            |(wait_ms, content, ssrc, sequence, timestamp, marker, bytes, seed)| Sent {
                arrival: ms(wait_ms),
                content,
                ssrc: ssrc / 18,
                sequence,
                timestamp,
                marker,
                payload: StdRng::seed_from_u64(seed)
                    .random_iter()
                    .take(bytes)
                    .collect(),
            },
        )
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 200,
        rng_seed: prop::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_packets_are_survived_and_a_good_stream_then_plays(
        packets in prop::collection::vec((any_packet(), prop::bool::weighted(0.9)), 1..80),
    ) {
        let (start, mut frame) = (Instant::now(), [0.0; MAX_FRAME_SAMPLES]);
        let (mut now, mut deadline) = (Duration::ZERO, Duration::ZERO);
        let mut buffer = JitterBuffer::new(OPUS_RATE);
        for (mut packet, is_heard) in packets {
            now += packet.arrival;
            packet.arrival = now;
            push(&mut buffer, start, &packet);
            while deadline < now {
                deadline += FRAME;
                buffer.pull(start + deadline, is_heard, &mut frame);
                prop_assert!(frame.iter().all(|sample| sample.is_finite()));
                prop_assert!(buffer.stats().depth_ms <= 1300.0);
            }
        }
        let mut sender = Sender::new(Codec::Slin);
        sender.now = deadline + ms(15);
        let last_frame = noise(160, 5);
        for packet in &sender.silence(12_000).audio(&last_frame).sent {
            push(&mut buffer, start, packet);
            deadline += FRAME;
            buffer.pull(start + deadline, true, &mut frame);
        }
        prop_assert_eq!(&frame[..160], &last_frame[..], "{:?}", buffer.stats());
    }
}
