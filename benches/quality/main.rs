//! Plays speech through the real engine in virtual time, and writes what each side heard.
//! `scripts/quality` runs it and scores the files with `score.py`.

mod call;
mod clips;
mod opus_peer;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use media_proxy::audio::{FRAME, Rate, resample_clip, to_i16};
use media_proxy::codec::Codec;
use media_proxy::sim::Network;
use serde_json::{Value, json};

use call::Received;
use clips::Clip;

const CALLERS: [(&str, Rate); 2] = [
    ("Opus to PCMU", Rate::Hz8000),
    ("Wideband Opus to PCMU", Rate::Hz16000),
];

/// For each clip, caller and network. A score depends most on which packets were lost.
const LOSSY_CALLS: usize = 4;
const OTHER_CALLS: usize = 2;

/// Writes WAV files, and the list of pairs to score.
struct Results {
    folder: PathBuf,
    pairs: Vec<Value>,
}

fn main() -> Result<()> {
    let Some(folder) = std::env::var_os("QUALITY_DIR").map(PathBuf::from) else {
        println!("Run scripts/quality for the quality benchmark.");
        return Ok(());
    };
    let first_seed: u64 = std::env::var("QUALITY_SEED").map_or(Ok(1), |seed| seed.parse())?;
    let clips = match std::env::var_os("QUALITY_SPEECH") {
        Some(speech) => clips::from_folder(speech.as_ref())?,
        None => clips::standard(&folder)?,
    };
    let mut results = Results {
        folder,
        pairs: Vec::new(),
    };
    let mut seeds = first_seed * 1000..;
    for clip in &clips {
        for (column, rate) in CALLERS {
            let from_caller = opus_peer::caller(&clip.after_warm_up(rate), rate)?;
            for (row, network, pcmu_packet) in networks() {
                let is_lossy = network.loss > 0.0;
                let calls = if is_lossy { LOSSY_CALLS } else { OTHER_CALLS };
                for seed in seeds.by_ref().take(calls) {
                    let call = call::both_ways(clip, &from_caller, &network, pcmu_packet, seed);
                    results.add(row, column, clip, Rate::Hz8000, &call.to_pcmu)?;
                    results.add(row, "PCMU to Opus", clip, Rate::Hz8000, &call.to_opus)?;
                    if is_lossy || row == "clean" {
                        let row = format!("{row}, offline");
                        results.add(&row, column, clip, Rate::Hz8000, &call.to_pcmu_offline)?;
                    }
                }
            }
        }
        for seed in seeds.by_ref().take(OTHER_CALLS) {
            for (mode, is_reported) in [("CELT", false), ("SILK with FEC", true)] {
                let heard = call::toward_lossy_caller(clip, is_reported, seed);
                results.add("lossy caller", mode, clip, Rate::Hz16000, &heard)?;
            }
        }
        let alone = call::g711_alone(clip.at(Rate::Hz8000));
        results.add("clean, offline", "PCMU to Opus", clip, Rate::Hz8000, &alone)?;
        for (band, codec) in [("narrowband", Codec::Slin), ("wideband", Codec::Slin16)] {
            let rate = codec.sample_rate(Rate::Hz16000);
            results.add(band, "ours", clip, rate, &call::linear_to_opus(clip, codec))?;
            results.add(band, "SILK", clip, rate, &call::silk_alone(clip, rate))?;
        }
    }
    Ok(std::fs::write(
        results.folder.join("pairs.json"),
        serde_json::to_vec(&results.pairs)?,
    )?)
}

fn networks() -> [(&'static str, Network, Duration); 5] {
    let lossy = |loss| Network {
        loss,
        ..Network::default()
    };
    let jittery = Network {
        jitter: Duration::from_millis(80),
        ..Network::default()
    };
    [
        ("clean", Network::default(), FRAME),
        (
            "30 ms PCMU packets",
            Network::default(),
            Duration::from_millis(30),
        ),
        ("5% loss", lossy(0.05), FRAME),
        ("10% loss", lossy(0.10), FRAME),
        ("jitter 0-80 ms", jittery, FRAME),
    ]
}

impl Results {
    fn add(
        &mut self,
        row: &str,
        column: &str,
        clip: &Clip,
        rate: Rate,
        received: &Received,
    ) -> Result<()> {
        let said = format!("{}-{}.wav", clip.name, rate.hz());
        let heard = format!("{} {row} {column} {}.wav", clip.name, self.pairs.len());
        write_wav(&self.folder.join(&said), &clip.at(rate), rate)?;
        let samples = resample_clip(&received.samples, received.rate.hz(), rate);
        write_wav(&self.folder.join(&heard), &samples, rate)?;
        self.pairs.push(json!({
            "row": row, "column": column, "speech": clip.speech, "said": said, "heard": heard,
            "delay_ms": received.delay_ms, "kbit_per_s": received.kbit_per_s,
        }));
        Ok(())
    }
}

fn write_wav(path: &Path, samples: &[f32], rate: Rate) -> Result<()> {
    let spec = hound::WavSpec {
        channels: 1,
        sample_rate: rate.hz(),
        bits_per_sample: 16,
        sample_format: hound::SampleFormat::Int,
    };
    let mut file = hound::WavWriter::create(path, spec)?;
    samples
        .iter()
        .try_for_each(|&sample| file.write_sample(to_i16(sample)))?;
    Ok(file.finalize()?)
}
