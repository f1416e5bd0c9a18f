//! Faults of real senders, heard through the real engine.

use media_proxy::audio::Rate;
use media_proxy::codec::Codec;
use media_proxy::engine::EventKind;
use media_proxy::playout::Content;
use media_proxy::probe::signal::{decibels, rms};
use media_proxy::sim::PEER;

use crate::engine::{LISTENER, TALKER, deliver, listen, merged};
use crate::listen::{Heard, through_buffer};
use crate::sender::{Sender, ms, noise};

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
    let bare = through_buffer(&sender.sent, Rate::Hz16000);
    assert!(bare.totals().target_ms < 1.0);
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
        // Event 200 is not a key, which would be passed on in place of the tone.
        sender
            .tone(40)
            .packet(Content::Other, &[200, 10, 0, 160])
            .packet(Content::Audio(Codec::Pcmu), &[]);
    }
    let heard = listen(&sender);
    heard.assert_tone(200..1900);
    assert_undisturbed(&heard, 1900);
}

#[test]
fn a_gap_is_a_stall_unless_comfort_noise_announced_it() {
    for is_announced in [true, false] {
        let mut sender = Sender::new(Codec::Pcmu);
        sender.tone(1000);
        if is_announced {
            sender.packet(Content::ComfortNoise, &[60]);
        }
        let mut sim = merged(Codec::Pcmu, Codec::Pcmu);
        deliver(&mut sim, &sender.sent);
        sim.run_for(ms(10_000));
        let mut events = sim.events().iter();
        let has_stalled = events.any(|(_, event)| matches!(event.kind, EventKind::MediaStalled));
        assert_eq!(has_stalled, !is_announced);
    }
}

#[test]
fn csrcs_extensions_padding_and_stray_datagrams_leave_the_audio_exact() {
    const CSRCS: [u8; 8] = [0x7f; 8];
    const EXTENSION: [u8; 8] = [0xbe, 0xde, 0, 1, 0x12, 0x7f, 0x7f, 0x7f];
    const PADDING: [u8; 4] = [0x7f, 0x7f, 0x7f, 4];
    const RECEIVER_REPORT: [u8; 8] = [0x80, 201, 0, 1, 0, 0, 0x12, 0x34];
    let audio = noise(8000 * 2, 1);
    let mut sender = Sender::new(Codec::Slin);
    let mut sim = merged(Codec::Slin, Codec::Slin);
    for (number, packet) in sender.audio(&audio).sent.iter().enumerate() {
        let mut datagram = packet.datagram()[..12].to_vec();
        let parts = [
            (number & 1 != 0, 0x02, &CSRCS[..]),
            (number & 2 != 0, 0x10, &EXTENSION),
            (true, 0, &packet.payload),
            (number & 4 != 0, 0x20, &PADDING),
        ];
        for (_, flag, bytes) in parts.into_iter().filter(|part| part.0) {
            datagram[0] |= flag;
            datagram.extend(bytes);
        }
        for datagram in [&datagram[..], &[], &[0; 4], &RECEIVER_REPORT] {
            sim.deliver(TALKER, packet.arrival, PEER, datagram);
        }
    }
    sim.run_for(ms(2100));
    // The link fades the first frame in.
    let (said, heard) = (&audio[160..], sim.heard(LISTENER).samples);
    assert!(heard.windows(said.len()).any(|span| span == said));
}
