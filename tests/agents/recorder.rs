//! Recording files, with the test as the media thread.

use std::path::Path;

use media_proxy::audio::to_f32;
use media_proxy::storage::recording::{self, RecordingError};
use tempfile::TempDir;

/// The four channels of a recording.
pub fn read_channels(path: &Path) -> [Vec<f32>; 4] {
    let mut reader = hound::WavReader::open(path).unwrap();
    assert_eq!(
        (reader.spec().channels, reader.spec().sample_rate),
        (4, 16_000)
    );
    let samples: Vec<f32> = reader
        .samples()
        .map(|sample| to_f32(sample.unwrap()))
        .collect();
    std::array::from_fn(|channel| samples.iter().skip(channel).step_by(4).copied().collect())
}

#[test]
fn each_party_has_its_own_channel_on_one_timeline() {
    let dir = TempDir::new().unwrap();
    let mut tap = recording::start(dir.path(), "call-1", None).unwrap();
    let path = dir.path().join(tap.file());
    let mut expected: [Vec<f32>; 4] = Default::default();
    for frame in 0..150 {
        let frames = [1, 2, 3, 4]
            .map(|party| (frame % party == 0).then(|| vec![to_f32(party * 1000 + frame); 320]));
        tap.push(frames.each_ref().map(Option::as_deref));
        for (channel, frame) in expected.iter_mut().zip(frames) {
            channel.extend(frame.unwrap_or(vec![0.0; 320]));
        }
    }
    assert_eq!(tap.failure(), None);
    tap.finish().wait();
    assert!(read_channels(&path) == expected);
}

#[test]
fn a_writer_that_falls_behind_keeps_the_timeline() {
    let dir = TempDir::new().unwrap();
    let mut tap = recording::start(dir.path(), "call-1", Some("late")).unwrap();
    for _ in 0..1000 {
        tap.push([Some(&[0.5; 320]), None, None, None]);
    }
    drop(tap);
    recording::wait_for_all();
    let [caller, ..] = read_channels(&dir.path().join("late.wav"));
    assert_eq!(caller.len(), 1000 * 320);
    assert!(caller[..200 * 320].iter().all(|&sample| sample == 0.5));
}

#[test]
fn a_file_is_never_overwritten_and_a_name_cannot_leave_the_folder() {
    let dir = TempDir::new().unwrap();
    std::fs::write(dir.path().join("taken.wav"), "keep me").unwrap();
    let start = |session_id, name| recording::start(dir.path(), session_id, name);
    assert_eq!(start("a", Some("taken.wav")).unwrap().file(), "taken-2.wav");
    assert_eq!(start("a", Some("taken")).unwrap().file(), "taken-3.wav");
    assert_eq!(
        std::fs::read(dir.path().join("taken.wav")).unwrap(),
        b"keep me"
    );

    for name in [
        "../out",
        "a/b",
        ".hidden",
        "-rf",
        "",
        "a\nb",
        &"a".repeat(201),
    ] {
        let outcome = recording::start(dir.path(), "a", Some(name));
        assert!(
            matches!(outcome, Err(RecordingError::InvalidName(_))),
            "{name}"
        );
    }
    let tap = start("../../sip:a@b", None).unwrap();
    assert!(tap.file().ends_with("Z-.._.._sip_a_b.wav") && dir.path().join(tap.file()).is_file());
    let outcome = recording::start(&dir.path().join("taken.wav"), "a", None);
    assert!(matches!(outcome, Err(RecordingError::Io(_))));
}
