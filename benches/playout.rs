//! The cost of one frame through the jitter buffer, decoding included.

#[path = "support/speech.rs"]
mod speech;
mod support;

use std::time::Instant;

use criterion::Criterion;
use media_proxy::audio::{FRAME, MAX_FRAME_SAMPLES, Rate};
use media_proxy::codec::{Codec, Encoder};
use media_proxy::playout::{Content, JitterBuffer, Packet};

const OPUS_RATE: Rate = Rate::Hz16000;

/// The packets that arrive just before the pull with a given number.
type Arrivals = fn(u32) -> std::ops::Range<u32>;

fn main() {
    let clean: Arrivals = |n| n..n + 1;
    let tenth_lost: Arrivals = |n| n..n + u32::from(n % 10 != 9);
    let bursts_of_four: Arrivals = |n| if n % 4 == 3 { n - 3..n + 1 } else { 0..0 };
    // Every ten seconds a 300 ms stall, whose delay then has to be worked off.
    let stalls: Arrivals = |n| match n % 500 {
        ..484 => n..n + 1,
        499 => n - 15..n + 1,
        _ => 0..0,
    };
    support::run(|criterion| {
        for codec in [Codec::Pcmu, Codec::Opus] {
            jitter_buffer(criterion, codec, "clean", true, clean);
            jitter_buffer(criterion, codec, "unheard", false, clean);
            jitter_buffer(criterion, codec, "tenth_lost", true, tenth_lost);
            jitter_buffer(criterion, codec, "bursts", true, bursts_of_four);
            jitter_buffer(criterion, codec, "stalls", true, stalls);
        }
    });
}

fn jitter_buffer(
    criterion: &mut Criterion,
    codec: Codec,
    name: &str,
    heard: bool,
    arrivals: Arrivals,
) {
    let payloads = speech::payloads(&mut Encoder::new(codec, OPUS_RATE));
    let (mut buffer, mut out) = (JitterBuffer::new(OPUS_RATE), [0.0; MAX_FRAME_SAMPLES]);
    let (mut now, mut pulls) = (Instant::now(), 0);
    let name = format!("jitter_buffer/{codec:?}_{name}").to_lowercase();
    support::per_frame(criterion, &name, || {
        for number in arrivals(pulls) {
            buffer.push(Packet {
                content: Content::Audio(codec),
                ssrc: 1,
                sequence: number as u16,
                timestamp: number.wrapping_mul(codec.clock_rate_hz() / 50),
                marker: false,
                payload: &payloads[number as usize % payloads.len()],
                arrived: now,
            });
        }
        let rate = buffer.pull(now + FRAME / 10, heard, &mut out);
        (now, pulls) = (now + FRAME, pulls + 1);
        rate
    });
}
