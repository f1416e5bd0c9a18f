//! The cost of one frame through the jitter buffer, decoding included, and through an agent's queues.

#[path = "support/speech.rs"]
mod speech;
mod support;

use std::time::Instant;

use criterion::Criterion;
use media_proxy::agent::port::{self, Playback};
use media_proxy::audio::{FRAME, MAX_FRAME_SAMPLES, Rate, to_i16};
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
        agent_queues(criterion);
    });
}

/// Both ends of both queues: a frame of speech in and a frame of hearing out.
fn agent_queues(criterion: &mut Criterion) {
    const RATE: Rate = Rate::Hz16000;
    let (mut agent, mut line) = port::pair(RATE, RATE);
    let pcm = port::pcm_bytes(speech::samples(RATE).into_iter().map(to_i16));
    let mut chunks = pcm.chunks_exact(2 * RATE.frame_samples()).cycle();
    let mut frame = [0.0; RATE.frame_samples()];
    support::per_frame(criterion, "agent_queues/both_ways", || {
        line.speak(chunks.next().unwrap());
        let has_speech = agent.pull_speech(Playback::Heard, &mut frame);
        agent.push_heard(has_speech.then_some(&frame));
        std::iter::from_fn(|| line.poll()).count()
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
