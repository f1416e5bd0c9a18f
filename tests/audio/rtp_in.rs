//! Faults of real senders and networks, heard through the real engine.

use media_proxy::audio::Rate;
use media_proxy::codec::Codec;
use media_proxy::playout::Content;
use media_proxy::probe::signal::{decibels, rms};
use rand::{RngExt, SeedableRng, rngs::StdRng};

use crate::engine::through_engine;
use crate::listen::{Heard, through_buffer};
use crate::sender::{Sender, ms};

/// The leg is set up as `slin16`, whatever then arrives.
fn listen(sender: &Sender) -> Heard {
    through_engine(&sender.sent, Codec::Slin16, Rate::Hz16000)
}

/// Asserts that nothing waits in the buffer, and that nothing was made up on the way.
#[track_caller]
fn assert_undisturbed(heard: &Heard, time_ms: usize) {
    let stats = heard.stats_at(time_ms);
    assert_eq!(
        (stats.depth_ms, stats.concealed_ms, stats.late_packets),
        (0.0, 0, 0),
        "{stats:?}"
    );
}

#[test]
fn a_new_ssrc_with_a_lower_sequence_number_is_heard_at_once() {
    for codec in Codec::ALL {
        let mut sender = Sender::new(codec);
        sender.tone(2000).switch_to(codec);
        (sender.ssrc, sender.sequence, sender.timestamp) = (7, 100, 5);
        let heard = listen(sender.tone(2000));
        heard.assert_tone(200..1980);
        heard.assert_tone(2060..3900);
        assert_undisturbed(&heard, 3900);
    }
}

#[test]
fn a_sender_that_renumbers_under_one_ssrc_is_heard_within_a_few_frames() {
    for packets_back in [30, 300, 3000] {
        let mut sender = Sender::new(Codec::Pcmu);
        sender.tone(2000);
        sender.sequence -= packets_back;
        sender.timestamp -= 160 * u32::from(packets_back);
        let heard = listen(sender.tone(2000));
        heard.assert_tone(2160..3900);
        assert_eq!(heard.stats_at(3900).depth_ms, 0.0);
    }
}

#[test]
fn timestamp_jumps_change_neither_sound_nor_delay() {
    for jump_ms in [-300_000, -1000, -20, 60, 1000, 300_000] {
        let mut sender = Sender::new(Codec::Pcmu);
        sender.tone(2000);
        sender.timestamp = sender.timestamp.wrapping_add_signed(jump_ms * 8);
        let heard = listen(sender.tone(2000));
        heard.assert_tone(200..3900);
        assert_undisturbed(&heard, 2100);
        assert_undisturbed(&heard, 3900);
    }
}

#[test]
fn sequence_numbers_and_timestamps_wrap() {
    for codec in Codec::ALL {
        let mut sender = Sender::new(codec);
        (sender.sequence, sender.timestamp) = (u16::MAX - 60, u32::MAX - 20_000);
        let heard = listen(sender.tone(4000));
        heard.assert_tone(200..3900);
        assert_undisturbed(&heard, 3900);
    }
}

#[test]
fn packet_length_comes_from_each_payload() {
    for codec in [Codec::Pcma, Codec::G722, Codec::Slin] {
        let mut sender = Sender::new(codec);
        for packet_ms in [40, 20, 10, 30, 60, 20] {
            sender.packet_ms = packet_ms;
            sender.tone(3000);
        }
        let heard = listen(&sender);
        heard.assert_no_click(200..17_900);
        for start_ms in (0..18_000).step_by(3000) {
            heard.assert_tone(start_ms + 200..start_ms + 2900);
        }
        assert_eq!(heard.stats_at(17_900).depth_ms, 0.0);
        assert!(heard.totals().concealed_ms <= 40, "{:?}", heard.totals());
    }
}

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
    assert!(heard.stats_at(9000).target_ms > 60.0);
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
    let heard = listen(&sender);
    let totals = heard.totals();
    assert!(totals.recovered_ms > 2 * totals.concealed_ms, "{totals:?}");
    assert_eq!(heard.stats_at(22_000).depth_ms, 0.0);
}

#[test]
fn opus_dtx_is_neither_loss_nor_jitter() {
    let mut sender = Sender::new(Codec::Opus);
    sender.tone(1000).silence(200);
    for _ in 0..5 {
        let header_only = [sender.sent[0].payload[0]];
        sender
            .packet(Content::Audio(Codec::Opus), &header_only)
            .pause(400)
            .silence(20);
    }
    let heard = listen(sender.tone(1000));
    heard.assert_silent(1300..3280);
    heard.assert_tone(3360..4200);
    assert_undisturbed(&heard, 4200);
    assert!(heard.totals().target_ms < 1.0);
}

#[test]
fn comfort_noise_plays_at_its_level_and_is_not_loss() {
    let mut sender = Sender::new(Codec::Pcmu);
    // Read as mu-law, these bytes would be loud.
    sender
        .tone(1000)
        .packet(Content::ComfortNoise, &[55, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10])
        .pause(3000);
    let heard = listen(sender.tone(1000));
    let level_db = decibels(rms(heard.span(1200..3900)));
    assert!((level_db + 55.0).abs() < 2.0, "{level_db} dB");
    heard.assert_tone(4060..4900);
    assert_undisturbed(&heard, 4900);
}

#[test]
fn a_pause_with_stopped_timestamps_adds_no_delay() {
    let mut sender = Sender::new(Codec::Pcmu);
    sender.tone(1000).now += ms(5000);
    let heard = listen(sender.tone(1000));
    heard.assert_silent(1200..5980);
    heard.assert_tone(6060..6900);
    assert_eq!(heard.stats_at(6900).depth_ms, 0.0);
}

#[test]
fn each_packet_is_decoded_by_its_own_payload_type() {
    let mut sender = Sender::new(Codec::Slin16);
    let codecs = [
        Codec::Slin16,
        Codec::Pcmu,
        Codec::G722,
        Codec::Pcma,
        Codec::Slin,
    ];
    for codec in codecs {
        sender.switch_to(codec);
        sender.tone(1000);
    }
    let heard = listen(&sender);
    for start_ms in (0..5000).step_by(1000) {
        heard.assert_tone(start_ms + 100..start_ms + 960);
    }
    assert_undisturbed(&heard, 4900);
}

#[test]
fn events_and_keep_alives_between_packets_are_not_loss() {
    let mut sender = Sender::new(Codec::Pcmu);
    for _ in 0..50 {
        sender
            .tone(40)
            .packet(Content::Other, &[1, 10, 0, 160])
            .packet(Content::Audio(Codec::Pcmu), &[]);
    }
    let heard = listen(&sender);
    heard.assert_tone(200..1900);
    assert_undisturbed(&heard, 1900);
}
