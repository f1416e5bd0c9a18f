//! Audio files as people save them, made here with sox and ffmpeg.

use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use media_proxy::audio::{Rate, to_f32};
use media_proxy::probe::signal::{find_click, tone_level};
use media_proxy::storage::assets::AssetStore;
use tempfile::TempDir;

const RATE: Rate = Rate::Hz16000;

/// Runs a shell command in `dir`.
pub fn make(dir: &Path, command: &str) {
    let output = Command::new("sh")
        .args(["-c", command])
        .current_dir(dir)
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{command}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
}

fn store() -> (TempDir, AssetStore) {
    let dir = TempDir::new().unwrap();
    make(
        dir.path(),
        "sox -D -n -r 48000 -b 16 plain.wav synth 1 sine 440 vol 0.25",
    );
    let store = AssetStore::new(Some(dir.path().into()));
    (dir, store)
}

fn twice_round(samples: &[i16]) -> Vec<f32> {
    samples.repeat(2).into_iter().map(to_f32).collect()
}

#[test]
fn every_usual_file_plays_like_a_plain_one_and_loops_without_a_click() {
    let (dir, store) = store();
    let ffmpeg = "ffmpeg -v error -i plain.wav";
    let files = [
        (
            "stereo-44k-24.wav",
            "sox plain.wav -r 44100 -c 2 -b 24 $F".to_owned(),
        ),
        (
            "float.wav",
            "sox plain.wav -r 96000 -e float -b 32 $F".into(),
        ),
        ("double.wav", "sox plain.wav -e float -b 64 $F".into()),
        ("8-bit.wav", "sox -D plain.wav -r 11025 -b 8 $F".into()),
        ("six.wav", "sox plain.wav -c 6 $F".into()),
        ("ulaw.wav", "sox plain.wav -r 8000 -e u-law $F".into()),
        ("alaw.wav", "sox plain.wav -r 8000 -e a-law $F".into()),
        ("adpcm.wav", "sox plain.wav -r 20200 -e ima-adpcm $F".into()),
        (
            "chunks.wav",
            format!("{ffmpeg} -metadata title=Lobby -write_bext 1 -rf64 auto $F"),
        ),
        ("piped.wav", format!("{ffmpeg} -f wav - | cat > $F")),
        ("Hold Music é.WAV", "cp plain.wav \"$F\"".into()),
        ("a.flac", "sox plain.wav -r 22050 -c 2 $F".into()),
        (
            "tagged.mp3",
            format!(
                "{ffmpeg} -ar 44100 -ac 2 -af 'pan=stereo|c0=c0|c1=c0' -metadata title=Lobby $F"
            ),
        ),
        (
            "really-mp3.wav",
            format!("{ffmpeg} -ar 16000 -b:a 64k -f mp3 $F"),
        ),
        (
            "vorbis.ogg",
            format!("{ffmpeg} -ar 32000 -c:a libvorbis $F"),
        ),
        (
            "stereo.opus",
            format!("{ffmpeg} -af 'pan=stereo|c0=c0|c1=c0' -c:a libopus $F"),
        ),
    ];
    for (name, command) in files {
        make(dir.path(), &format!("F='{name}'; {command}"));
        let samples = store.load(name, RATE).unwrap();
        let looped = twice_round(&samples);
        assert!(
            samples.len().abs_diff(16_000) < 1600,
            "{name} has {} samples",
            samples.len()
        );
        let level = tone_level(&looped[1000..15_000], RATE, 440.0);
        assert!((level - 0.25).abs() < 0.02, "{name} has level {level}");
        assert_eq!(find_click(&looped, RATE, 440.0), None, "{name}");
    }
}

#[test]
fn a_loop_keeps_its_length_and_any_other_cut_is_smoothed() {
    let (dir, store) = store();
    for rate in Rate::ALL {
        assert_eq!(
            store.load("plain.wav", rate).unwrap().len(),
            rate.hz() as usize
        );
    }
    for length in (13_230..13_330).step_by(9) {
        make(
            dir.path(),
            &format!(
                "sox -D -r 44100 -n -b 16 {length}.wav synth {length}s sine 440 0 15 vol 0.25"
            ),
        );
        for rate in Rate::ALL {
            let looped = twice_round(&store.load(&format!("{length}.wav"), rate).unwrap());
            assert_eq!(
                find_click(&looped, rate, 440.0),
                None,
                "{length} samples at {rate:?}"
            );
        }
    }
}

#[test]
fn a_file_is_decoded_once_until_it_changes() {
    let (dir, store) = store();
    let first = store.load("plain.wav", RATE).unwrap();
    assert!(Arc::ptr_eq(&first, &store.load("plain", RATE).unwrap()));
    make(
        dir.path(),
        "sox -n -r 16000 -b 16 plain.wav synth 2 sine 500 vol 0.25",
    );
    assert_eq!(store.load("plain", RATE).unwrap().len(), 32_000);
}

#[test]
fn a_bad_file_is_refused_by_name_and_cause() {
    let (dir, store) = store();
    let files = [
        ("missing.wav", "true", "no such file"),
        ("folder.wav", "mkdir $F", "no such file"),
        ("pipe.wav", "mkfifo $F", "no such file"),
        (
            "empty.wav",
            "touch $F",
            "not a readable WAV, MP3, FLAC or Ogg file",
        ),
        (
            "page.mp3",
            "echo '<html>Not found</html>' > $F",
            "not a readable",
        ),
        ("header.wav", "head -c 44 plain.wav > $F", "less than 20 ms"),
        (
            "slow.wav",
            "sox plain.wav -r 2000 $F",
            "sample rate must be",
        ),
        (
            "gsm.wav",
            "sox plain.wav -r 8000 -e gsm-full-rate $F",
            "unsupported",
        ),
        (
            "long.flac",
            "sox -D -r 4000 -n -b 16 $F trim 0 1201",
            "longer than 20 minutes",
        ),
        (
            "huge.wav",
            "cp plain.wav $F; dd if=/dev/null of=$F bs=1048576 seek=513",
            "larger than 512 MiB",
        ),
    ];
    for (name, command, cause) in files {
        make(dir.path(), &format!("F={name}; {command}"));
        let error = store.load(name, RATE).unwrap_err().to_string();
        assert!(error.contains(name) && error.contains(cause), "{error}");
    }
    assert!(
        AssetStore::new(None)
            .load("plain", RATE)
            .unwrap_err()
            .cause
            .contains("--asset-dir")
    );
}

#[test]
fn a_name_cannot_leave_the_folder() {
    let (dir, _) = store();
    make(
        dir.path(),
        "mkdir -p in/sub; cp plain.wav in/sub/a.wav; ln -s sub/a.wav in/near.wav; ln -s .. in/up",
    );
    let store = AssetStore::new(Some(dir.path().join("in")));
    assert!(store.load("sub/a", RATE).is_ok() && store.load("near.wav", RATE).is_ok());
    let absolute = dir.path().join("plain.wav");
    for name in [
        "../plain.wav",
        "sub/../../plain",
        absolute.to_str().unwrap(),
        "up/plain.wav",
        "",
        "a\0b",
    ] {
        let cause = store.load(name, RATE).unwrap_err().cause;
        assert!(
            cause.contains("inside the asset folder") || cause.contains("leaves the asset folder"),
            "{name}: {cause}"
        );
    }
}
