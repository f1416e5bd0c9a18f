//! The speech: espeak-ng, and recordings from Debian's pocketsphinx-testdata and codec2-examples.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use media_proxy::audio::{Rate, resample_clip, to_f32};

const RATE: Rate = Rate::Hz16000;
const PEAK: f32 = 0.5;

/// Not scored: a call adapts to its network once, which would weigh too much in ten seconds.
pub const WARM_UP_SECONDS: usize = 3;

const SENTENCES: [&str; 2] = [
    "Good morning, you have reached the billing team. I can see two charges on the ninth of March, \
     and I will refund the second one today. Is there anything else?",
    "My parcel was due on Thursday, but the tracking page has not changed for a week. \
     The order number is four seven two, eight one five. Could you check where it is?",
];

/// PESQ of G.711 itself differs by 0.4 between these two kinds, so they are kept apart.
const VOICES: [(&str, [&str; 2]); 2] = [
    ("synthetic, low voice", ["en-us", "en"]),
    ("synthetic, high voice", ["en-us+f3", "en+f2"]),
];

const LIBRIVOX: &str = "pocketsphinx/test/data/librivox/sense_and_sensibility_01_austen_64kb";

pub struct Clip {
    pub name: String,
    /// The kind of speech, by which scores are grouped.
    pub speech: String,
    samples: Vec<f32>,
}

impl Clip {
    /// Joins the files, with half a second of silence at each end.
    fn read(name: &str, speech: &str, paths: &[impl AsRef<Path>]) -> Result<Self> {
        let mut samples = vec![0.0; RATE.hz() as usize / 2];
        for path in paths.iter().map(AsRef::as_ref) {
            let mut file = hound::WavReader::open(path)
                .with_context(|| format!("reading {}", path.display()))?;
            ensure!(file.spec().channels == 1, "{} is not mono", path.display());
            let own: Vec<f32> = file
                .samples()
                .map(|sample| sample.map(to_f32))
                .collect::<Result<_, _>>()?;
            let gain = PEAK / own.iter().fold(0.0, |peak, sample| sample.abs().max(peak));
            samples.extend(
                resample_clip(&own, file.spec().sample_rate, RATE)
                    .iter()
                    .map(|sample| sample * gain),
            );
        }
        samples.resize(samples.len() + RATE.hz() as usize / 2, 0.0);
        Ok(Self {
            name: name.into(),
            speech: speech.into(),
            samples,
        })
    }

    pub fn at(&self, rate: Rate) -> Vec<f32> {
        resample_clip(&self.samples, RATE.hz(), rate)
    }

    /// The clip after [`WARM_UP_SECONDS`] of its own start, which end in a pause.
    pub fn after_warm_up(&self, rate: Rate) -> Vec<f32> {
        let (clip, second) = (self.at(rate), rate.hz() as usize);
        let mut samples = clip.clone();
        samples.truncate(WARM_UP_SECONDS * second - second / 2);
        samples.resize(WARM_UP_SECONDS * second, 0.0);
        [samples, clip].concat()
    }
}

/// Reads 16-bit WAV files from one subfolder for each kind of speech.
pub fn from_folder(folder: &Path) -> Result<Vec<Clip>> {
    let list = |folder: &Path| -> Result<BTreeSet<PathBuf>> {
        let entries = folder
            .read_dir()
            .with_context(|| format!("listing {}", folder.display()))?;
        entries.map(|entry| Ok(entry?.path())).collect()
    };
    let name = |path: &Path| path.file_stem().unwrap_or_default().display().to_string();
    let mut clips = Vec::new();
    for kind in list(folder)? {
        for file in list(&kind)? {
            let full_name = format!("{}-{}", name(&kind), name(&file));
            clips.push(Clip::read(&full_name, &name(&kind), &[file])?);
        }
    }
    ensure!(!clips.is_empty(), "{} has no clips", folder.display());
    Ok(clips)
}

pub fn standard(scratch: &Path) -> Result<Vec<Clip>> {
    let mut clips = Vec::new();
    for (speech, voices) in VOICES {
        for (voice, sentence) in voices.into_iter().zip(SENTENCES) {
            let path = scratch.join("espeak.wav");
            let status = Command::new("espeak-ng")
                .args(["-v", voice, "-w"])
                .arg(&path)
                .arg(sentence)
                .status();
            ensure!(
                status.context("running espeak-ng")?.success(),
                "espeak-ng failed"
            );
            clips.push(Clip::read(voice, speech, &[path])?);
        }
    }
    let book = |part: &str| format!("/usr/share/{LIBRIVOX}-{part}.wav");
    let cards = |part: u32| format!("/usr/share/pocketsphinx/test/data/cards/00{part}.wav");
    for (name, paths) in [
        (
            "sentences",
            vec!["/usr/share/codec2/raw/speech_orig_16k.wav".into()],
        ),
        ("book-1", vec![book("0870"), book("0880")]),
        ("book-2", vec![book("0890"), book("0930")]),
        ("cards", (1..=5).map(cards).collect()),
    ] {
        clips.push(Clip::read(name, "human", &paths)?);
    }
    Ok(clips)
}
