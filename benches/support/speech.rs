//! Speech with room noise, since codecs are cheaper on digital silence.

use media_proxy::audio::{Rate, resample_clip, to_f32};
use media_proxy::codec::{Encoder, MAX_PAYLOAD_BYTES};
use rand::{RngExt, SeedableRng, rngs::StdRng};

pub fn samples(rate: Rate) -> Vec<f32> {
    let wav = include_bytes!("../../tests/traces/speech_a_16k.wav");
    let (mut file, mut random) = (
        hound::WavReader::new(&wav[..]).unwrap(),
        StdRng::seed_from_u64(1),
    );
    let noisy = file
        .samples()
        .map(|sample| to_f32(sample.unwrap()) + random.random_range(-0.002..0.002));
    resample_clip(&noisy.collect::<Vec<_>>(), 16_000, rate)
}

pub fn payloads(encoder: &mut Encoder) -> Vec<Vec<u8>> {
    let (rate, mut out) = (encoder.rate(), [0; MAX_PAYLOAD_BYTES]);
    let encode = |frame: &[f32]| {
        let length = encoder.encode(frame, &mut out);
        out[..length].to_vec()
    };
    let samples = samples(rate);
    samples
        .chunks_exact(rate.frame_samples())
        .map(encode)
        .collect()
}
