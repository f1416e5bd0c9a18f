//! How an agent's speech is paced, in virtual time.

use media_proxy::agent::port::MarkStatus::{Played, Unheard};
use media_proxy::agent::port::Playback::{Heard, Muted, Waiting};
use media_proxy::agent::port::{MAX_MARKS, Notice, Request, ToAgent, pcm_bytes, pcm_samples};
use media_proxy::audio::{Rate, to_f32};
use serde_json::json;

use crate::rig::{Rig, counting};

const RATE: Rate = Rate::Hz16000;

#[test]
fn seconds_of_speech_in_one_write_start_at_once_and_play_in_real_time() {
    for rate in Rate::ALL {
        let (mut rig, speech) = (Rig::new(rate), counting(rate, 12_000));
        rig.speak(&speech);
        assert_eq!(rig.port.queued_ms(), 12_000);
        rig.run(Heard, 600);
        assert!(rig.played == speech, "{rate:?}");
        assert_eq!(rig.port.queued_ms(), 0);
    }
}

#[test]
fn pcm_split_at_any_byte_plays_like_unsplit() {
    let speech = counting(RATE, 500);
    for chunk_bytes in [1, 3, 641, 4095] {
        let mut rig = Rig::new(RATE);
        for chunk in pcm_bytes(speech.clone()).chunks(chunk_bytes) {
            rig.line.speak(chunk);
            rig.line.speak(&[]);
        }
        rig.run(Heard, 25);
        assert!(rig.played == speech, "chunks of {chunk_bytes}");
    }
}

#[test]
fn a_pause_mid_word_loses_nothing_and_half_a_frame_plays_without_waiting() {
    let (mut rig, speech) = (Rig::new(RATE), counting(RATE, 720));
    let (before, after) = speech.split_at(310 * 16);
    rig.speak(before);
    rig.run(Heard, 16);
    assert!(rig.speech() == before);
    rig.run(Heard, 5);
    rig.speak(after);
    rig.run(Heard, 21);
    rig.played.retain(|&sample| sample != 0);
    assert!(rig.played == speech);
}

/// Sends chunks in real time from `offset_ms`, each but the first `late_ms(index)` late.
fn paced(chunk_ms: usize, offset_ms: usize, late_ms: impl Fn(usize) -> usize) -> (Rig, Vec<i16>) {
    let (mut rig, speech) = (Rig::new(RATE), counting(RATE, 3000));
    let mut chunks = speech.chunks(chunk_ms * 16).enumerate().peekable();
    let due_ms = |index| offset_ms + index * chunk_ms + if index == 0 { 0 } else { late_ms(index) };
    for frame in 0..180 {
        while let Some((_, chunk)) = chunks.next_if(|&(index, _)| due_ms(index) <= frame * 20) {
            rig.speak(chunk);
        }
        rig.run(Heard, 1);
    }
    (rig, speech)
}

#[test]
fn a_paced_agent_never_runs_dry_and_waits_at_most_60_ms() {
    for offset_ms in 0..20 {
        for (chunk_ms, late_ms) in [(10, 25), (20, 35), (32, 20), (40, 35), (100, 35), (137, 20)] {
            let (rig, speech) = paced(chunk_ms, offset_ms, |index| index % 2 * late_ms);
            assert!(
                rig.speech() == speech,
                "{chunk_ms} ms chunks at offset {offset_ms}"
            );
            let first = rig.played.iter().position(|&sample| sample != 0).unwrap();
            assert!(first / 16 - offset_ms < 60);
        }
    }
}

#[test]
fn an_agent_that_keeps_being_late_gets_a_longer_head_start() {
    let (rig, speech) = paced(20, 0, |index| if index % 10 == 9 { 130 } else { 0 });
    let gaps = rig
        .speech()
        .windows(2)
        .filter(|pair| pair[0] != 0 && pair[1] == 0)
        .count();
    assert_eq!(gaps, 1);
    assert!(
        rig.speech()
            .iter()
            .filter(|&&sample| sample != 0)
            .eq(&speech)
    );
}

#[test]
fn speech_waits_for_the_leg_and_drains_while_muted() {
    let (mut rig, speech) = (Rig::new(RATE), counting(RATE, 1000));
    rig.speak(&speech[..6400]);
    rig.line.mark("heard".into());
    rig.speak(&speech[6400..]);
    rig.line.mark("muted".into());
    rig.run(Waiting, 100);
    assert_eq!((rig.port.queued_ms(), rig.speech().len()), (1000, 0));
    rig.run(Heard, 25);
    rig.run(Muted, 25);
    assert!(rig.speech() == &speech[..8000]);
    rig.line.mark("nothing queued".into());
    rig.drain();
    assert_eq!(
        rig.marks(),
        [
            ("heard", Played, 120),
            ("muted", Unheard, 150),
            ("nothing queued", Unheard, 150)
        ]
    );
}

#[test]
fn marks_return_at_playout_one_for_one_even_with_equal_names() {
    let mut rig = Rig::new(RATE);
    for _ in 0..3 {
        rig.speak(&counting(RATE, 410));
        rig.line.mark("same".into());
    }
    rig.line.mark("same".into());
    rig.run(Heard, 70);
    assert_eq!(
        rig.marks(),
        [21, 41, 62, 62].map(|frame| ("same", Played, frame))
    );
}

#[test]
fn a_late_socket_task_costs_no_speech_and_no_frame_of_the_timeline() {
    let (mut rig, speech) = (Rig::new(RATE), counting(RATE, 2000));
    rig.speak(&speech);
    for _ in 0..15 {
        rig.pull(Heard);
    }
    rig.drain();
    rig.run(Heard, 85);
    assert!(rig.played == speech);

    rig.sent.clear();
    for level in 1..=100 {
        rig.port.push_heard(Some(&[to_f32(level); 320]));
    }
    rig.drain();
    rig.port.push_heard(Some(&[to_f32(101); 320]));
    rig.drain();
    let levels = rig.sent.iter().map(|(_, item)| match item {
        ToAgent::Audio(pcm) if pcm.len() == 640 => pcm_samples(pcm).next().unwrap(),
        other => panic!("{other:?}"),
    });
    let expected = (1..=16).chain([0; 84]).chain([101]);
    assert_eq!(levels.collect::<Vec<_>>(), expected.collect::<Vec<_>>());
}

#[test]
fn a_hangup_follows_the_goodbye_even_if_the_socket_closes_first() {
    let (mut rig, goodbye) = (Rig::new(RATE), counting(RATE, 1000));
    rig.speak(&goodbye);
    rig.line.dtmf("1,#");
    rig.line.hangup();
    rig.line.leave("closed");
    assert_eq!(rig.port.poll_request(), Some(Request::Dtmf("1,#".into())));
    assert_eq!(
        rig.port.poll_request(),
        Some(Request::Left {
            reason: "closed".into()
        })
    );
    for _ in 0..51 {
        assert_eq!(
            (rig.port.poll_request(), rig.port.is_spent()),
            (None, false)
        );
        rig.run(Heard, 1);
    }
    assert!(rig.speech() == goodbye && !rig.port.is_spent());
    assert_eq!(rig.port.poll_request(), Some(Request::Hangup));
    assert_eq!((rig.port.poll_request(), rig.port.is_spent()), (None, true));
}

#[test]
fn a_hangup_does_not_wait_for_speech_that_cannot_play() {
    for interrupt in [
        |rig: &mut Rig| rig.run(Waiting, 1),
        |rig: &mut Rig| rig.line.clear(),
        |rig: &mut Rig| rig.port.flush_speech(),
    ] {
        let mut rig = Rig::new(RATE);
        rig.speak(&counting(RATE, 5000));
        rig.line.hangup();
        interrupt(&mut rig);
        let hangup = (0..3).find_map(|_| {
            let request = rig.port.poll_request();
            rig.run(Heard, 1);
            request
        });
        assert_eq!(hangup, Some(Request::Hangup));
    }
}

#[test]
fn start_comes_first_and_stop_last_and_an_unused_port_sends_neither() {
    let Rig { port, mut line, .. } = Rig::new(RATE);
    line.mark("early".into());
    drop(port);
    assert_eq!((line.poll(), line.is_stopped()), (None, true));

    let Rig {
        mut port, mut line, ..
    } = Rig::new(RATE);
    line.mark("early".into());
    assert_eq!(line.poll(), None);
    let notice = Notice::Message(json!("last words"));
    assert!(port.notify(notice.clone()));
    port.stop("hangup");
    let mark = ToAgent::Mark {
        name: "early".into(),
        status: Played,
    };
    let sent: Vec<_> = std::iter::from_fn(|| line.poll()).collect();
    assert_eq!(
        sent,
        [
            ToAgent::Start,
            mark,
            ToAgent::Notice(notice),
            ToAgent::Stop { reason: "hangup" }
        ]
    );
}

#[test]
fn an_agent_that_reads_nothing_meets_limits_instead_of_growing() {
    let mut rig = Rig::new(RATE);
    let accepted = (0..1000)
        .filter(|_| rig.port.notify(Notice::Message(json!(1))))
        .count();
    assert_eq!(accepted, 64);
    for _ in 0..3 * MAX_MARKS {
        rig.line.mark("again".into());
        rig.line.clear();
        rig.line.dtmf("1");
    }
    rig.drain();
    assert!(rig.sent.len() < MAX_MARKS + 2000);

    for frame in 0..1516 {
        assert!(!rig.line.is_stalled(), "after {frame} frames");
        rig.port.push_heard(None);
    }
    assert!(rig.line.is_stalled());
}
