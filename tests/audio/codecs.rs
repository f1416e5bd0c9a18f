//! Fixed bytes for the telephone codecs, and the behaviour of the Opus encoder.

use std::time::{Duration, Instant};

use media_proxy::audio::{MAX_FRAME_SAMPLES, Rate, to_f32};
use media_proxy::codec::g711::{i16_to_ulaw, ulaw_to_i16};
use media_proxy::codec::{Codec, Decoder, Encoder, MAX_PAYLOAD_BYTES};
use media_proxy::probe::signal::{correlate, find_click, rms, tone, tone_level};

use crate::sender::{OPUS_RATE, ms, noise};
use crate::traces::speech;

fn encode(encoder: &mut Encoder, frame: &[f32]) -> Vec<u8> {
    let mut out = [0; MAX_PAYLOAD_BYTES];
    let length = encoder.encode(frame, &mut out);
    out[..length].to_vec()
}

/// Encodes and decodes Opus, calling `before` with each frame's number. Returns the packets too.
fn opus_round_trip(
    audio: &[f32],
    rate: Rate,
    mut before: impl FnMut(&mut Encoder, usize),
) -> (Vec<f32>, Vec<Vec<u8>>) {
    let (mut encoder, mut decoder) = (
        Encoder::new(Codec::Opus, rate),
        Decoder::new(Codec::Opus, rate),
    );
    let (mut heard, mut packets) = (Vec::new(), Vec::new());
    for (number, frame) in audio.chunks_exact(rate.frame_samples()).enumerate() {
        before(&mut encoder, number);
        let (packet, mut out) = (encode(&mut encoder, frame), [0.0; MAX_FRAME_SAMPLES]);
        assert_eq!(decoder.decode(&packet, &mut out), Some(frame.len()));
        heard.extend(&out[..frame.len()]);
        packets.push(packet);
    }
    (heard, packets)
}

#[test]
fn known_samples_have_known_bytes() {
    for (codec, sample, bytes) in [
        (Codec::Slin16, 0x1234, &[0x12, 0x34][..]),
        (Codec::Slin, -2, &[0xff, 0xfe]),
        (Codec::Pcmu, 0, &[0xff]),
        (Codec::Pcmu, -32124, &[0x00]),
        (Codec::Pcma, 8, &[0xd5]),
        (Codec::Pcma, 32256, &[0xaa]),
    ] {
        let frame = vec![to_f32(sample); codec.sample_rate(OPUS_RATE).frame_samples()];
        let payload = encode(&mut Encoder::new(codec, OPUS_RATE), &frame);
        assert_eq!(payload, bytes.repeat(frame.len()), "{codec:?}");
        let mut out = vec![1.0; frame.len()];
        Decoder::new(codec, OPUS_RATE).decode(&payload, &mut out);
        assert_eq!(out, frame, "{codec:?}");
    }
    assert_eq!((i16_to_ulaw(-32124), ulaw_to_i16(0x80)), (0x00, 32124));
}

#[test]
fn empty_corrupt_and_oversized_payloads_are_refused() {
    for codec in Codec::ALL {
        assert_eq!(
            Decoder::new(codec, OPUS_RATE).decode(&[], &mut [0.0; 320]),
            None
        );
        assert_eq!(
            Decoder::new(codec, OPUS_RATE).decode(&[0xff; 1000], &mut [0.0; 320]),
            None
        );
    }
}

#[test]
fn opus_stays_under_64_kbit_in_both_modes() {
    for (rate, loss) in Rate::ALL
        .into_iter()
        .flat_map(|rate| [(rate, 0.0), (rate, 0.1)])
    {
        let audio = noise(rate.frame_samples() * 250, 1);
        let (_, packets) = opus_round_trip(&audio, rate, |encoder, _| {
            encoder.report_loss(loss, Instant::now())
        });
        let bits_per_second = packets.iter().map(Vec::len).sum::<usize>() * 8 / 5;
        assert!(bits_per_second <= 64_000, "{rate:?}: {bits_per_second}");
    }
}

#[test]
fn opus_changes_mode_and_bandwidth_without_a_click() {
    for rate in [Rate::Hz16000, Rate::Hz48000] {
        let start = Instant::now();
        let (heard, _) = opus_round_trip(
            &tone(rate, 317.0, 0.25, ms(6000)),
            rate,
            |encoder, frame| match frame {
                20 | 120 => encoder.set_content_rate(Rate::Hz8000),
                40 | 160 => encoder.set_content_rate(rate),
                60 => encoder.report_loss(0.1, start),
                220 => encoder.report_loss(0.0, start + Duration::from_secs(60)),
                _ => {}
            },
        );
        let heard = &heard[5 * rate.frame_samples()..];
        assert_eq!(
            find_click(heard, rate, 1200.0).map(|at| 5 + at / rate.frame_samples()),
            None
        );
        for span in heard.chunks_exact(5 * rate.frame_samples()) {
            assert!(tone_level(span, rate, 317.0) > 0.05 && rms(span) > 0.12);
        }
    }
}

#[test]
fn opus_rests_in_digital_silence_and_never_gates_quiet_speech() {
    let whisper: Vec<f32> = speech("speech_a_16k")
        .iter()
        .map(|sample| sample * 0.003)
        .collect();
    let audio = [
        tone(OPUS_RATE, 425.0, 0.2, ms(1000)),
        vec![0.0; 32_000],
        whisper.clone(),
    ]
    .concat();
    let (heard, packets) = opus_round_trip(&audio, OPUS_RATE, |_, _| {});
    assert!(packets[75..150].iter().all(|packet| packet.len() == 3));
    let found = correlate(&whisper, &heard[48_000..]);
    assert!(
        found.score > 0.95 && (found.gain - 1.0).abs() < 0.1,
        "{found:?}"
    );
    assert_eq!(found.lag, 40, "2.5 ms of look-ahead");
}
