//! Loss, jitter and stalls, heard through the real engine.

use media_proxy::audio::Rate;
use media_proxy::codec::Codec;
use media_proxy::probe::signal::rms;
use rand::{RngExt, SeedableRng, rngs::StdRng};

use crate::engine::listen;
use crate::listen::through_buffer;
use crate::sender::{Sender, ms};

#[test]
fn delay_returns_to_normal_within_five_seconds_of_a_stall() {
    for (codec, stall_ms) in [
        (Codec::Pcmu, 300),
        (Codec::Pcmu, 500),
        (Codec::Opus, 300),
        (Codec::Opus, 500),
    ] {
        let mut sender = Sender::new(codec);
        sender.tone(15_000).stall(ms(5000), ms(stall_ms as u64));
        let heard = listen(&sender);
        heard.assert_no_click(200..14_900);
        heard.assert_tone(5100 + stall_ms..14_900);
        assert!(
            heard.stats_at(5000 + stall_ms + 5000).depth_ms < 20.0,
            "{codec:?} {stall_ms}"
        );
        assert_eq!(heard.stats_at(12_000).depth_ms, 0.0);
        assert_eq!(heard.totals().late_packets, 0, "no speech is thrown away");
    }
}

#[test]
fn reordered_and_duplicated_packets_play_once_in_order() {
    let mut sender = Sender::new(Codec::Pcmu);
    sender.tone(10_000);
    let mut random = StdRng::seed_from_u64(1);
    let copies: Vec<_> = sender.sent.iter().step_by(10).cloned().collect();
    sender.sent.extend(copies);
    for packet in &mut sender.sent {
        packet.arrival += ms(random.random_range(0..60));
    }
    let heard = listen(&sender);
    heard.assert_tone(1000..9900);
    assert_eq!(heard.totals().duplicate_packets, 50);
    assert_eq!(
        heard.stats_at(9900).concealed_ms,
        heard.stats_at(2000).concealed_ms
    );
}

#[test]
fn the_buffer_empties_again_when_jitter_ends() {
    let mut sender = Sender::new(Codec::Pcmu);
    sender.tone(22_000);
    let mut random = StdRng::seed_from_u64(2);
    for packet in &mut sender.sent[100..500] {
        packet.arrival += ms(random.random_range(0..80));
    }
    let heard = listen(&sender);
    heard.assert_no_click(200..21_900);
    assert_eq!(
        heard.stats_at(9900).concealed_ms,
        heard.stats_at(4000).concealed_ms
    );
    assert_eq!(heard.stats_at(21_000).depth_ms, 0.0);
}

#[test]
fn one_loss_is_concealed_and_adds_no_delay() {
    for codec in Codec::ALL {
        let mut sender = Sender::new(codec);
        sender.tone(4000).sent.remove(100);
        let heard = listen(&sender);
        heard.assert_tone(200..3900);
        assert_eq!(
            (heard.totals().concealed_ms, heard.stats_at(3900).depth_ms),
            (20, 0.0)
        );
    }
}

#[test]
fn steady_loss_is_filled_from_both_sides_and_the_extra_delay_is_given_back() {
    let mut sender = Sender::new(Codec::Pcmu);
    sender
        .tone(18_000)
        .sent
        .retain(|packet| packet.arrival > ms(5000) || packet.sequence % 25 != 12);
    let heard = listen(&sender);
    heard.assert_tone(200..17_900);
    // Concealment from one side alone fades.
    for start_ms in (2000..5000).step_by(10) {
        let level = rms(heard.span(start_ms..start_ms + 10));
        assert!(
            level > 0.85 * rms(heard.span(100..200)),
            "{level} at {start_ms} ms"
        );
    }
    assert_eq!(
        (
            heard.stats_at(6000).depth_ms,
            heard.stats_at(17_900).depth_ms
        ),
        (20.0, 0.0)
    );
}

#[test]
fn opus_loss_is_rebuilt_from_fec_and_the_extra_delay_is_given_back() {
    let mut sender = Sender::new(Codec::Opus);
    sender.use_fec();
    let speech = crate::traces::speech("speech_a_16k");
    for _ in 0..5 {
        sender.audio(&speech);
    }
    sender
        .sent
        .retain(|packet| packet.arrival > ms(9000) || packet.sequence % 15 != 14);
    let heard = through_buffer(&sender.sent, Rate::Hz16000);
    let totals = heard.totals();
    assert!(totals.recovered_ms > 2 * totals.concealed_ms, "{totals:?}");
    assert_eq!(heard.stats_at(22_000).depth_ms, 0.0);
}

#[test]
fn a_sender_with_hiccups_is_waited_for_instead_of_concealed() {
    let mut sender = Sender::new(Codec::Pcmu);
    for packet in sender.tone(60_000).sent.iter_mut().skip(200).step_by(210) {
        packet.arrival += ms(5);
    }
    let heard = listen(&sender);
    // The first of the fourteen cannot be foreseen.
    assert!(heard.totals().concealed_ms <= 20, "{:?}", heard.totals());
    assert_eq!(heard.stats_at(59_900).depth_ms, 0.0);
}

#[test]
fn a_lossy_opus_caller_who_listens_for_a_while_stays_ready_for_fec() {
    let mut sender = Sender::new(Codec::Opus);
    sender.use_fec();
    sender
        .audio(&crate::traces::speech("speech_a_16k"))
        .silence(15_000);
    sender.sent.retain(|packet| packet.sequence % 15 != 14);
    let heard = through_buffer(&sender.sent, Rate::Hz16000);
    assert_eq!(heard.stats_at(19_000).target_ms, 20.0);
}
