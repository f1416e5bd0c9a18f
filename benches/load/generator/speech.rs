//! What each party says: human speech in its turn, and room noise all the time.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use media_proxy::audio::{FRAME, Rate, resample_clip, to_f32};
use media_proxy::probe::signal::{rms, sample_count};
use rand::{RngExt, SeedableRng, rngs::StdRng};

use super::{ANALYSIS_RATE, Format};

/// Everybody has had a turn after this long, and the conversation repeats.
pub const CYCLE: Duration = Duration::from_secs(4);
pub const CYCLE_FRAMES: usize = (CYCLE.as_millis() / FRAME.as_millis()) as usize;

/// The length of the piece by which a party is recognised.
pub const CLIP_FRAMES: usize = 25;

/// Paths differ in delay, so the ends of a turn may overlap another party's.
const TURN_EDGE_FRAMES: usize = 6;

const RECORDED_RATE: Rate = Rate::Hz16000;
const PEAK: f32 = 0.4;
/// -59 dBFS.
const NOISE_PEAK: f32 = 0.002;

/// Files under /usr/share, from codec2-examples and pocketsphinx-testdata, and where a phrase starts in ms.
const EXCERPTS: [(&str, u64); 8] = [
    ("codec2/raw/speech_orig_16k.wav", 150),
    (
        "pocketsphinx/test/data/librivox/sense_and_sensibility_01_austen_64kb-0870.wav",
        300,
    ),
    ("codec2/raw/speech_orig_16k.wav", 2800),
    ("pocketsphinx/test/data/cards/005.wav", 300),
    ("codec2/raw/speech_orig_16k.wav", 5500),
    (
        "pocketsphinx/test/data/librivox/sense_and_sensibility_01_austen_64kb-0890.wav",
        400,
    ),
    ("codec2/raw/speech_orig_16k.wav", 8100),
    (
        "pocketsphinx/test/data/librivox/sense_and_sensibility_01_austen_64kb-0920.wav",
        400,
    ),
];

/// A party's place in a conversation.
#[derive(Clone, Copy)]
pub struct Part {
    /// Decides the voices, and where in the cycle the call is.
    pub call_number: usize,
    pub turn: usize,
    pub turns: usize,
}

/// One cycle of one party, ready to send.
pub struct Track {
    pub format: Format,
    pub payloads: Vec<Bytes>,
    pub turn: Range<usize>,
    /// The loudest piece of the turn as a receiver decodes it, and its first frame.
    pub clip: Vec<f32>,
    pub clip_start: usize,
    excerpt: usize,
}

pub struct Library {
    excerpts: Vec<Vec<f32>>,
    tracks: Vec<Arc<Track>>,
}

impl Library {
    pub fn load() -> Result<Self> {
        let read = |(file, start_ms)| {
            let path = format!("/usr/share/{file}");
            let mut file =
                hound::WavReader::open(&path).with_context(|| format!("reading {path}"))?;
            let samples: Vec<f32> = file
                .samples()
                .skip(sample_count(RECORDED_RATE, Duration::from_millis(start_ms)))
                .take(sample_count(RECORDED_RATE, CYCLE / 2))
                .map(|sample| sample.map(to_f32))
                .collect::<Result<_, _>>()?;
            let gain = PEAK
                / samples
                    .iter()
                    .fold(0.0, |peak, sample| sample.abs().max(peak));
            Ok(samples.iter().map(|sample| sample * gain).collect())
        };
        Ok(Self {
            excerpts: EXCERPTS.into_iter().map(read).collect::<Result<_>>()?,
            tracks: Vec::new(),
        })
    }

    /// Each track is encoded once, however many parties say it.
    pub fn track(&mut self, format: Format, part: Part) -> Arc<Track> {
        let excerpt = (part.call_number + part.turn) % EXCERPTS.len();
        let turn_frames = CYCLE_FRAMES / part.turns;
        let turn = part.turn * turn_frames..(part.turn + 1) * turn_frames;
        let is_wanted = |track: &&Arc<Track>| {
            (track.format, track.excerpt, &track.turn) == (format, excerpt, &turn)
        };
        self.tracks
            .iter()
            .find(is_wanted)
            .cloned()
            .unwrap_or_else(|| {
                let track = Arc::new(self.record(format, excerpt, turn));
                self.tracks.push(track.clone());
                track
            })
    }

    fn record(&self, format: Format, excerpt: usize, turn: Range<usize>) -> Track {
        let mut random = StdRng::seed_from_u64(excerpt as u64);
        let mut samples: Vec<f32> = (0..sample_count(RECORDED_RATE, CYCLE))
            .map(|_| random.random_range(-NOISE_PEAK..NOISE_PEAK))
            .collect();
        let frame_samples = RECORDED_RATE.frame_samples();
        let spoken = &mut samples[turn.start * frame_samples..turn.end * frame_samples];
        for (sample, speech) in spoken.iter_mut().zip(&self.excerpts[excerpt]) {
            *sample += speech;
        }
        let payloads = format.encode(&resample_clip(
            &samples,
            RECORDED_RATE.hz(),
            format.speaking_rate(),
        ));

        let decoded = format.decode(&payloads);
        let frame_samples = ANALYSIS_RATE.frame_samples();
        let clip_at =
            |frame: usize| &decoded[frame * frame_samples..][..CLIP_FRAMES * frame_samples];
        let clip_start = (turn.start + TURN_EDGE_FRAMES..turn.end - TURN_EDGE_FRAMES - CLIP_FRAMES)
            .max_by_key(|&frame| rms(clip_at(frame)).to_bits())
            .expect("a turn is longer than a clip");
        Track {
            format,
            payloads,
            turn,
            clip: clip_at(clip_start).to_vec(),
            clip_start,
            excerpt,
        }
    }
}
