//! The scripted transfer.

use std::path::Path;

use media_proxy::audio::{Rate, resample_clip, to_f32};
use media_proxy::probe::signal::{rms, tone_level};

use crate::support::{Process, media_proxy};

const RATE: Rate = Rate::Hz8000;

fn read_wav(folder: &Path, party: &str) -> Vec<f32> {
    let file = hound::WavReader::open(folder.join(format!("{party}.wav"))).unwrap();
    let hz = file.spec().sample_rate;
    let samples: Vec<f32> = file
        .into_samples()
        .map(|sample| to_f32(sample.unwrap()))
        .collect();
    resample_clip(&samples, hz, RATE)
}

/// The sources that the report says `listener` heard in `phase`.
fn heard<'a>(report: &'a str, phase: &str, listener: &str) -> Vec<&'a str> {
    let (_, act) = report.split_once(&format!("\n{phase}: ")).unwrap();
    let table = act.split("\n\n").nth(1).unwrap();
    let sources = table.lines().next().unwrap().split_whitespace();
    let row = table
        .lines()
        .find_map(|line| line.split_once(&format!("{listener} heard")));
    let cells = row
        .unwrap()
        .1
        .split_whitespace()
        .filter(|word| word.parse::<f32>().is_err());
    sources
        .zip(cells)
        .filter(|(_, cell)| *cell != "-")
        .map(|(source, _)| source)
        .collect()
}

#[tokio::test]
async fn the_demo_reports_who_heard_whom_and_writes_it_down() {
    let folder = tempfile::tempdir().unwrap();
    let mut demo = Process::spawn(media_proxy().arg("demo").current_dir(&folder));
    let status = demo.exit().await;
    let report = demo.stdout();
    assert!(status.success(), "{report}");
    assert!(
        report.ends_with("All 66 cells match the gain table.\n"),
        "{report}"
    );
    assert_eq!(heard(&report, "off", "caller"), ["agent"]);
    assert_eq!(heard(&report, "hold", "caller"), ["hold"]);
    assert_eq!(heard(&report, "hold", "specialist"), ["dialer"]);
    assert_eq!(
        heard(&report, "merged_with_agent", "caller"),
        ["agent", "specialist"]
    );
    assert_eq!(heard(&report, "merged", "specialist"), ["caller"]);
    assert!(heard(&report, "merged", "dialer").is_empty());

    for party in ["caller", "agent", "specialist", "dialer"] {
        let audio = read_wav(&folder.path().join("demo-output"), party);
        assert!(rms(&audio) > 0.005, "{party} heard nothing");
        let mut half_seconds = audio.chunks_exact(RATE.hz() as usize / 2);
        let held = half_seconds.any(|half| tone_level(half, RATE, 425.0) > 0.15);
        assert_eq!(held, party == "caller", "the hold tone in {party}.wav");
    }
}

#[tokio::test]
async fn an_output_folder_that_cannot_be_made_is_named() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut demo = Process::spawn(media_proxy().args(["demo", "--output"]).arg(file.path()));
    assert!(!demo.exit().await.success());
    assert!(
        demo.stderr()
            .contains(&format!("cannot create {}", file.path().display()))
    );
}
