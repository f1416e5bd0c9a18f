//! Barge-in, and the engine's own flush, in virtual time.

use media_proxy::agent::port::MarkStatus::{Cleared, Played};
use media_proxy::agent::port::Playback::{self, Heard, Muted, Waiting};
use media_proxy::agent::port::{ToAgent, pcm_bytes};
use media_proxy::audio::{Rate, to_f32, to_i16};
use media_proxy::probe::signal::find_click;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::rig::{Rig, counting, pcm_tone};

const RATE: Rate = Rate::Hz16000;

/// Cut speech fades out, and speech after a flush fades in, over 5 ms.
const FADE_SAMPLES: usize = 80;

#[test]
fn clear_reports_what_was_played_and_is_quiet_within_5_ms() {
    let mut rig = Rig::new(RATE);
    rig.speak(&counting(RATE, 1000));
    rig.line.mark("first".into());
    rig.speak(&counting(RATE, 4000));
    rig.line.mark("second".into());
    rig.run(Heard, 65);
    rig.line.clear();
    rig.drain();
    assert_eq!(rig.clears(), [(1300, 3700)]);
    assert_eq!(
        rig.marks(),
        [("first", Played, 50), ("second", Cleared, 65)]
    );
    rig.run(Heard, 20);
    assert!((1300 * 16..=1305 * 16).contains(&rig.speech().len()));
}

#[test]
fn cut_speech_does_not_click() {
    for rate in Rate::ALL {
        for (hz, frames) in [(310.0, 3), (310.0, 4), (437.0, 5), (437.0, 6), (1013.0, 7)] {
            let mut rig = Rig::new(rate);
            rig.speak(&pcm_tone(rate, hz, 1000));
            rig.run(Heard, frames);
            rig.line.clear();
            rig.run(Heard, 3);
            let played: Vec<f32> = rig.played.iter().copied().map(to_f32).collect();
            assert_eq!(find_click(&played, rate, hz), None, "{rate:?} {hz}");
        }
    }
}

#[test]
fn clear_drops_a_spare_byte_and_a_flush_keeps_it() {
    let speech = counting(RATE, 400);
    let mut rig = Rig::new(RATE);
    rig.line.speak(&[7, 7, 7]);
    rig.line.clear();
    rig.speak(&speech);
    rig.run(Heard, 22);
    assert!(rig.speech() == speech);

    let (mut rig, pcm) = (Rig::new(RATE), pcm_bytes(speech.clone()));
    rig.line.speak(&pcm[..3]);
    rig.port.flush_speech();
    rig.line.speak(&pcm[3..]);
    rig.run(Heard, 22);
    assert!(rig.speech().ends_with(&speech[1 + FADE_SAMPLES..]));
}

#[test]
fn fill_clear_refill_has_the_full_ten_minutes_again() {
    let mut rig = Rig::new(Rate::Hz8000);
    let minute = counting(Rate::Hz8000, 60_000);
    for round in 1..=2 {
        for _ in 0..12 {
            rig.speak(&minute);
        }
        rig.line.mark("end".into());
        assert_eq!(rig.port.queued_ms(), 600_000);
        rig.line.clear();
        rig.run(Waiting, 1);
        assert_eq!(
            rig.errors(),
            vec!["speech was dropped: the queue holds 600 s"; round]
        );
        assert_eq!(rig.clears(), vec![(0, 720_000); round]);
        rig.speak(&[]);
    }
    rig.speak(&minute);
    rig.line.mark("minute".into());
    rig.run(Heard, 3000);
    assert!(rig.speech() == minute);
    assert_eq!(rig.marks()[2], ("minute", Played, 3002));
}

#[test]
fn a_flushed_briefing_never_plays_however_late_the_socket_task_is() {
    for late_frames in [0, 1, 30] {
        let (mut rig, greeting) = (Rig::new(RATE), counting(RATE, 1000));
        rig.speak(&vec![-9000; 16_000 * 20]);
        rig.line.mark("briefing".into());
        rig.run(Muted, 10);
        rig.port.flush_speech();
        assert_eq!(rig.port.queued_ms(), 0);
        for _ in 0..late_frames {
            rig.pull(Heard);
        }
        rig.speak(&greeting);
        rig.run(Heard, 55);
        assert!(
            rig.speech().ends_with(&greeting[FADE_SAMPLES..]),
            "{late_frames} frames late"
        );
        assert!(
            rig.played.iter().all(|&sample| sample != -9000)
                && rig.speech().len() <= greeting.len()
        );
        assert_eq!(rig.clears(), [(200, 19_800)]);
        assert_eq!(rig.marks()[0].1, Cleared);
    }
}

#[test]
fn a_flush_after_the_line_is_gone_still_ends_the_speech() {
    let mut rig = Rig::new(RATE);
    rig.speak(&counting(RATE, 5000));
    let Rig { mut port, line, .. } = rig;
    drop(line);
    port.flush_speech();
    assert!(!port.pull_speech(Heard, &mut [0.0; 320]));
    assert!(port.poll_request().is_some() && port.is_spent());
}

/// The two ends run flat out on two threads, so clears land in the middle of frames.
#[test]
fn played_ms_is_exact_when_clear_races_the_media_thread() {
    let Rig {
        mut port, mut line, ..
    } = Rig::new(Rate::Hz8000);
    port.push_heard(None);
    let media = std::thread::spawn(move || {
        let (mut frame, mut whole_frames) = ([0.0; 160], 0);
        while port.poll_request().is_none() {
            // A fade is never a whole frame.
            whole_frames +=
                u64::from(port.pull_speech(Heard, &mut frame) && to_i16(frame[159]) == 1000);
        }
        whole_frames
    });
    let (speech, mut played, mut dropped) = (pcm_bytes([1000; 3200]), 0, 0);
    for round in 0..20_000 {
        line.speak(&speech);
        (0..round % 64).for_each(|_| std::hint::spin_loop());
        line.clear();
        while let Some(item) = line.poll() {
            if let ToAgent::Cleared {
                played_ms,
                dropped_ms,
            } = item
            {
                (played, dropped) = (played_ms, dropped + dropped_ms);
            }
        }
    }
    drop(line);
    assert_eq!(played, media.join().unwrap() * 20);
    assert_eq!(played + dropped, 20_000 * 400);
}

#[derive(Clone, Debug)]
enum Step {
    Speak {
        samples: usize,
    },
    Mark,
    Clear,
    Flush,
    Frames(Playback, usize),
    /// A frame for which the socket's task does not run.
    Pull(Playback),
}

fn step() -> impl Strategy<Value = Step> {
    let playback = || prop_oneof![4 => Just(Heard), 1 => Just(Muted), 1 => Just(Waiting)];
    prop_oneof![
        2 => (0..400_usize).prop_map(|samples| Step::Speak { samples }),
        2 => (0..200_000_usize).prop_map(|samples| Step::Speak { samples }),
        2 => Just(Step::Mark),
        1 => Just(Step::Clear),
        1 => Just(Step::Flush),
        3 => (playback(), 1..40_usize).prop_map(|(playback, frames)| Step::Frames(playback, frames)),
        2 => playback().prop_map(Step::Pull),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Default::default() })]

    #[test]
    fn all_audio_is_accounted_for_and_every_mark_returns_in_order(steps in prop::collection::vec(step(), 0..40)) {
        let mut rig = Rig::new(RATE);
        let (mut sent_samples, mut marks) = (0, Vec::new());
        // Speech changes level at each cut, so any of it that outlives a cut shows.
        let mut level = 1000;
        let (mut fading_out, mut fading_in) = (false, false);
        for step in steps {
            let before = rig.played.len();
            match step {
                Step::Speak { samples } => {
                    rig.speak(&vec![level; samples]);
                    sent_samples += samples as u64;
                }
                Step::Mark => {
                    marks.push(marks.len().to_string());
                    rig.line.mark(marks[marks.len() - 1].clone());
                }
                Step::Clear => rig.line.clear(),
                Step::Flush => rig.port.flush_speech(),
                Step::Frames(playback, frames) => rig.run(playback, frames),
                Step::Pull(playback) => rig.pull(playback),
            }
            if matches!(step, Step::Clear | Step::Flush) {
                (level, fading_out) = (level + 500, true);
                fading_in |= matches!(step, Step::Flush);
            } else if rig.played.len() > before {
                let fade_samples = if std::mem::take(&mut fading_out) { FADE_SAMPLES } else { 0 };
                let mut new = &rig.played[before + fade_samples..];
                if fading_in && let Some(start) = new.iter().position(|&sample| sample != 0) {
                    (new, fading_in) = (&new[start + FADE_SAMPLES..], false);
                }
                prop_assert!(new.iter().all(|&sample| sample == 0 || sample == level));
            }
        }
        rig.line.clear();
        rig.run(Heard, 1);
        let clears = rig.clears();
        let dropped_ms: u64 = clears.iter().map(|&(_, dropped_ms)| dropped_ms).sum();
        prop_assert!((clears[clears.len() - 1].0 + dropped_ms).abs_diff(sent_samples / 16) <= 1);
        prop_assert_eq!(rig.marks().iter().map(|mark| mark.0).collect::<Vec<_>>(), marks);
    }
}
