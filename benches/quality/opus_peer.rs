//! Opus as other software sends it, straight from libopus.

use media_proxy::audio::Rate;
use media_proxy::codec::MAX_PAYLOAD_BYTES;
use opus::{Application, Bitrate, Channels, Encoder, Signal};

/// A caller: 32 kbit/s with FEC.
pub fn caller(samples: &[f32], rate: Rate) -> opus::Result<Vec<Vec<u8>>> {
    let mut encoder = voice_encoder(rate)?;
    encoder.set_inband_fec(true)?;
    encoder.set_packet_loss_perc(10)?;
    encode(encoder, samples, rate)
}

/// The yardstick for our own encoder: SILK at complexity 5 and 32 kbit/s.
pub fn silk(samples: &[f32], rate: Rate) -> opus::Result<Vec<Vec<u8>>> {
    let mut encoder = voice_encoder(rate)?;
    encoder.set_complexity(5)?;
    encode(encoder, samples, rate)
}

fn voice_encoder(rate: Rate) -> opus::Result<Encoder> {
    let mut encoder = Encoder::new(rate.hz(), Channels::Mono, Application::Voip)?;
    encoder.set_signal(Signal::Voice)?;
    encoder.set_bitrate(Bitrate::Bits(32_000))?;
    Ok(encoder)
}

fn encode(mut encoder: Encoder, samples: &[f32], rate: Rate) -> opus::Result<Vec<Vec<u8>>> {
    let frames = samples.chunks_exact(rate.frame_samples());
    frames
        .map(|frame| encoder.encode_vec_float(frame, MAX_PAYLOAD_BYTES))
        .collect()
}
