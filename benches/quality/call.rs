//! One merged call, and the codecs alone for comparison.

use std::time::{Duration, Instant};

use media_proxy::audio::{FRAME, Rate, resample_clip, to_f32, to_i16};
use media_proxy::codec::g711::{i16_to_ulaw, ulaw_to_i16};
use media_proxy::codec::{Codec, Decoder, Encoder, MAX_PAYLOAD_BYTES};
use media_proxy::consult::Phase;
use media_proxy::probe::signal::{correlate, rms};
use media_proxy::sim::{Heard, Network, PEER, SessionSpec, Sim, Talk, rtp_packet};
use rand::{RngExt, SeedableRng, rngs::StdRng};

use crate::clips::{Clip, WARM_UP_SECONDS};
use crate::opus_peer;

const NARROW: Rate = Rate::Hz8000;
const WIDE: Rate = Rate::Hz16000;

pub struct Received {
    pub samples: Vec<f32>,
    pub rate: Rate,
    pub delay_ms: Option<f64>,
    pub kbit_per_s: f64,
}

impl Received {
    /// Drops the warm-up.
    fn warm(mut self) -> Self {
        self.samples
            .drain(..WARM_UP_SECONDS * self.rate.hz() as usize);
        self
    }
}

/// What each side heard of one call.
pub struct Call {
    pub to_pcmu: Received,
    pub to_opus: Received,
    /// The caller's packets that were not lost, decoded with no deadline and coded as G.711.
    pub to_pcmu_offline: Received,
}

/// Both humans say the clip, each on its own clock phase, over `network` on the way to the server.
pub fn both_ways(
    clip: &Clip,
    from_caller: &[Vec<u8>],
    network: &Network,
    pcmu_packet: Duration,
    seed: u64,
) -> Call {
    let mut random = StdRng::seed_from_u64(seed);
    let caller_start = FRAME.mul_f64(random.random());
    let specialist = Talk {
        packet: pcmu_packet,
        after: FRAME.mul_f64(random.random()),
        network: network.clone(),
        ..Talk::new(Codec::Pcmu)
    };
    let mut sim = merged(Codec::Pcmu, seed);
    // The caller's losses are drawn here, so that the offline decode can have the same ones.
    let arrived = lose(from_caller.to_vec(), network.loss, &mut random);
    for (number, payload) in (0..).zip(&arrived).filter(|sent| !sent.1.is_empty()) {
        let at = caller_start + FRAME * number + network.jitter.mul_f64(random.random());
        let payload_type = Codec::Opus.default_payload_type();
        let datagram = rtp_packet(payload_type, 1, number as u16, number * 960, payload);
        sim.deliver("caller", at, PEER, datagram);
    }
    let specialist_sent = clip.after_warm_up(NARROW);
    sim.talk("specialist", &specialist_sent, &specialist);
    sim.run_for(FRAME * from_caller.len() as u32);

    let narrow = |payloads| resample_clip(&decode_opus(payloads).samples, WIDE.hz(), NARROW);
    Call {
        // Timing against the decoded stream leaves out the caller's own look-ahead.
        to_pcmu: listen(&mut sim, "specialist", &narrow(from_caller), caller_start).warm(),
        to_opus: listen(&mut sim, "caller", &specialist_sent, specialist.after).warm(),
        to_pcmu_offline: g711_alone(narrow(&arrived)).warm(),
    }
}

/// What the caller hears of a lossless source: our Opus encoder and the path to it.
pub fn linear_to_opus(clip: &Clip, codec: Codec) -> Received {
    let (mut sim, talk) = (merged(codec, 0), Talk::new(codec));
    sim.talk("specialist", &clip.at(talk.rate()), &talk);
    sim.run_for(length_of(clip));
    listen(&mut sim, "caller", &clip.at(NARROW), talk.after)
}

pub fn silk_alone(clip: &Clip, rate: Rate) -> Received {
    decode_opus(&opus_peer::silk(&clip.at(rate), rate).expect("the settings are valid"))
}

/// Our encoder toward a caller who loses a twentieth of its packets, and uses any FEC in the next.
pub fn toward_lossy_caller(clip: &Clip, is_reported: bool, seed: u64) -> Received {
    const LOSS: f32 = 0.05;
    let (mut encoder, mut bytes) = (Encoder::new(Codec::Opus, WIDE), [0; MAX_PAYLOAD_BYTES]);
    if is_reported {
        encoder.report_loss(LOSS, Instant::now());
    }
    let encode = |frame| {
        let length = encoder.encode(frame, &mut bytes);
        bytes[..length].to_vec()
    };
    let samples = clip.at(WIDE);
    let payloads = samples
        .chunks_exact(WIDE.frame_samples())
        .map(encode)
        .collect();
    decode_opus(&lose(
        payloads,
        LOSS.into(),
        &mut StdRng::seed_from_u64(seed),
    ))
}

/// Empties the payloads that are lost.
fn lose(mut payloads: Vec<Vec<u8>>, loss: f64, random: &mut StdRng) -> Vec<Vec<u8>> {
    let lost = payloads.iter_mut().filter(|_| random.random_bool(loss));
    lost.for_each(Vec::clear);
    payloads
}

/// The most that any path with a PCMU leg can score.
pub fn g711_alone(samples: Vec<f32>) -> Received {
    let round_trip = |sample: f32| to_f32(ulaw_to_i16(i16_to_ulaw(to_i16(sample))));
    let samples = samples.into_iter().map(round_trip).collect();
    Received {
        samples,
        rate: NARROW,
        delay_ms: None,
        kbit_per_s: 64.0,
    }
}

fn merged(specialist: Codec, seed: u64) -> Sim {
    let mut sim = Sim::new(seed);
    let opened = (sim.open("caller", SessionSpec::codec(Codec::Opus)))
        .and_then(|_| {
            sim.open(
                "specialist",
                SessionSpec::codec(specialist).b_leg_of("caller"),
            )
        })
        .and_then(|_| sim.link("caller", Phase::Merged));
    opened.expect("two sessions can be merged");
    sim
}

fn length_of(clip: &Clip) -> Duration {
    FRAME * (clip.at(NARROW).len() / NARROW.frame_samples()) as u32
}

fn listen(sim: &mut Sim, id: &str, said: &[f32], start: Duration) -> Received {
    let sent = sim.take_sent(id);
    let heard = Heard::decode(&sent);
    let bytes = sent
        .iter()
        .filter_map(|sent| Some(sent.rtp()?.payload.len()));
    Received {
        delay_ms: median_delay_ms(said, start, &heard),
        kbit_per_s: kbit_per_s(bytes.collect()),
        samples: heard.samples,
        rate: heard.rate,
    }
}

/// An empty payload stands for a lost one.
fn decode_opus(payloads: &[Vec<u8>]) -> Received {
    let mut decoder = Decoder::new(Codec::Opus, WIDE);
    let mut samples = vec![0.0; payloads.len() * WIDE.frame_samples()];
    for (index, out) in samples.chunks_mut(WIDE.frame_samples()).enumerate() {
        let next = payloads.get(index + 1).map_or(&[][..], Vec::as_slice);
        (decoder.decode(&payloads[index], out))
            .or_else(|| decoder.recover(next, out))
            .expect("libopus wrote it");
    }
    let kbit_per_s = kbit_per_s(payloads.iter().map(Vec::len).collect());
    Received {
        samples,
        rate: WIDE,
        delay_ms: None,
        kbit_per_s,
    }
}

/// The rate over the busiest second, so that pauses do not flatter it.
fn kbit_per_s(payload_bytes: Vec<usize>) -> f64 {
    let seconds = payload_bytes
        .chunks(50)
        .map(|second| second.iter().sum::<usize>());
    seconds.max().unwrap_or(0) as f64 * 8.0 / 1000.0
}

/// From when a sample of `said` (8 kHz, sent from `start`) left its sender to when it left us.
/// Each sample's time is its packet's, plus its place in the packet.
fn median_delay_ms(said: &[f32], start: Duration, heard: &Heard) -> Option<f64> {
    const PIECE_SAMPLES: usize = 2000;
    const SEARCH_SAMPLES: usize = 6000;
    const EARLY_SAMPLES: usize = 400;
    let samples = resample_clip(&heard.samples, heard.rate.hz(), NARROW);
    let time_ms =
        |packet: Duration, sample: usize| packet.as_secs_f64() * 1000.0 + sample as f64 / 8.0;
    let pieces = said
        .chunks_exact(PIECE_SAMPLES)
        .zip((0..).step_by(PIECE_SAMPLES));
    let mut delays: Vec<f64> = pieces
        .filter(|(piece, _)| rms(piece) > 0.01)
        .filter_map(|(piece, at): (_, usize)| {
            let from = at.saturating_sub(EARLY_SAMPLES);
            let found = correlate(piece, samples.get(from..from + SEARCH_SAMPLES)?);
            let (packet, offset) = (
                (from + found.lag) / NARROW.frame_samples(),
                (from + found.lag) % NARROW.frame_samples(),
            );
            (found.score > 0.7).then(|| time_ms(heard.sent_at[packet], offset) - time_ms(start, at))
        })
        .collect();
    delays.sort_by(f64::total_cmp);
    delays.get(delays.len() / 2).copied()
}
