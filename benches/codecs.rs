//! The cost of one frame in each resampler, encoder and decoder.

#[allow(dead_code, reason = "the yardstick is for the quality benchmark")]
#[path = "quality/opus_peer.rs"]
mod opus_peer;
#[path = "support/speech.rs"]
mod speech;
mod support;

use std::time::Instant;

use criterion::Criterion;
use media_proxy::audio::{MAX_FRAME_SAMPLES, Rate, Resampler};
use media_proxy::codec::{Codec, Decoder, Encoder, MAX_PAYLOAD_BYTES};

const OPUS_RATE: Rate = Rate::Hz16000;

fn main() {
    support::run(|criterion| {
        resamplers(criterion);
        for codec in Codec::ALL {
            let name = format!("{codec:?}").to_lowercase();
            coders(criterion, &name, codec, OPUS_RATE, |_| {});
        }
        coders(
            criterion,
            "opus_narrowband",
            Codec::Opus,
            Rate::Hz8000,
            |_| {},
        );
        coders(criterion, "opus_fec", Codec::Opus, OPUS_RATE, |encoder| {
            encoder.report_loss(0.1, Instant::now())
        });
        for (name, rate) in [("wideband", Rate::Hz16000), ("fullband", Rate::Hz48000)] {
            let payloads = opus_peer::caller(&speech::samples(rate), rate).unwrap();
            decoder(
                criterion,
                &format!("opus_{name}_caller"),
                Codec::Opus,
                &payloads,
            );
        }
        let (mut encoder, mut out) = (Encoder::new(Codec::Opus, OPUS_RATE), [0; MAX_PAYLOAD_BYTES]);
        let silence = vec![0.0; OPUS_RATE.frame_samples()];
        support::per_frame(criterion, "encode/opus_silence", || {
            encoder.encode(&silence, &mut out)
        });
    });
}

fn resamplers(criterion: &mut Criterion) {
    for other in [Rate::Hz16000, Rate::Hz24000, Rate::Hz48000] {
        for (from, to) in [(Rate::Hz8000, other), (other, Rate::Hz8000)] {
            let (mut resampler, mut out) =
                (Resampler::new(from, to), vec![0.0; to.frame_samples()]);
            let speech = speech::samples(from);
            let mut frames = speech.chunks_exact(from.frame_samples()).cycle();
            let name = format!("resample/{}_to_{}", from.hz(), to.hz());
            support::per_frame(criterion, &name, || {
                resampler.process(frames.next().unwrap(), &mut out)
            });
        }
    }
}

/// Times both directions on speech that fills the band of `content_rate`.
fn coders(
    criterion: &mut Criterion,
    name: &str,
    codec: Codec,
    content_rate: Rate,
    set_up: fn(&mut Encoder),
) {
    let mut encoder = Encoder::new(codec, OPUS_RATE);
    encoder.set_content_rate(content_rate);
    set_up(&mut encoder);
    let payloads = speech::payloads(&mut encoder);

    let (speech, mut bytes) = (speech::samples(encoder.rate()), [0; MAX_PAYLOAD_BYTES]);
    let mut frames = speech.chunks_exact(encoder.rate().frame_samples()).cycle();
    support::per_frame(criterion, &format!("encode/{name}"), || {
        encoder.encode(frames.next().unwrap(), &mut bytes)
    });
    decoder(criterion, name, codec, &payloads);
}

fn decoder(criterion: &mut Criterion, name: &str, codec: Codec, payloads: &[Vec<u8>]) {
    let (mut decoder, mut out) = (Decoder::new(codec, OPUS_RATE), [0.0; MAX_FRAME_SAMPLES]);
    let mut payloads = payloads.iter().cycle();
    support::per_frame(criterion, &format!("decode/{name}"), || {
        decoder.decode(payloads.next().unwrap(), &mut out)
    });
}
