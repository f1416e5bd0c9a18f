//! What the real engine puts on the wire.

use media_proxy::audio::Rate;
use media_proxy::codec::Codec;
use media_proxy::consult::Phase;
use media_proxy::probe::signal::{decibels, rms, tone, tone_level};
use media_proxy::sim::{Heard, Network, PEER, Sent, Talk};
use rtc::rtcp::receiver_report::ReceiverReport;
use rtc::rtcp::reception_report::ReceptionReport;
use rtc::shared::marshal::Marshal;

use crate::engine::{LISTENER, TALKER, merged};
use crate::sender::{OPUS_RATE, ms};
use crate::traces::speech;

/// Asserts the size and timestamp step of every packet, and returns the payloads.
#[track_caller]
fn even_payloads(sent: &[Sent], bytes: usize, timestamp_step: u32) -> Vec<Vec<u8>> {
    let packets: Vec<_> = sent.iter().filter_map(Sent::rtp).collect();
    for pair in packets.windows(2) {
        assert_eq!(
            pair[1]
                .header
                .timestamp
                .wrapping_sub(pair[0].header.timestamp),
            timestamp_step
        );
    }
    assert!(packets.iter().all(|packet| packet.payload.len() == bytes));
    packets
        .iter()
        .map(|packet| packet.payload.to_vec())
        .collect()
}

#[test]
fn g722_is_160_bytes_160_ticks_and_320_samples_when_idle_and_on_hold() {
    let mut sim = merged(Codec::G722, Codec::Pcmu);
    sim.run_for(ms(1000));
    sim.set_phase(TALKER, Phase::Hold).unwrap();
    sim.run_for(ms(1000));
    let sent = sim.take_sent(TALKER);
    assert_eq!(even_payloads(&sent, 160, 160).len(), 100);
    let heard = Heard::decode(&sent);
    assert_eq!(heard.samples.len(), 100 * 320);
    assert!(rms(&heard.samples[..16_000]) < 1e-3);
    assert!(tone_level(&heard.samples[20_000..28_000], Rate::Hz16000, 425.0) > 0.2);
}

#[test]
fn slin16_is_big_endian_and_steps_by_320() {
    let mut sim = merged(Codec::Slin16, Codec::Slin16);
    let payload = [0x12, 0x34].repeat(320);
    sim.stream(TALKER, vec![payload.clone(); 50], &Talk::new(Codec::Slin16));
    sim.run_for(ms(900));
    let sent = sim.take_sent(LISTENER);
    assert!(
        even_payloads(&sent, 640, 320)[5..]
            .iter()
            .all(|sent| *sent == payload)
    );
    assert_eq!(
        Heard::decode(&sent).samples[5000],
        f32::from(0x1234i16) / 32768.0
    );
}

#[test]
fn tones_above_the_telephone_band_do_not_alias_into_it() {
    for codec in [Codec::Slin16, Codec::Opus] {
        for hz in [4100.0, 5000.0, 6000.0, 7000.0] {
            // Linear PCM, because mu-law would round a faint alias to nothing.
            let mut sim = merged(codec, Codec::Slin);
            sim.talk(
                TALKER,
                &tone(Rate::Hz16000, hz, 0.5, ms(1000)),
                &Talk::new(codec),
            );
            sim.run_for(ms(900));
            let alias = tone_level(
                sim.heard(LISTENER).since(ms(300)),
                Rate::Hz8000,
                8000.0 - hz,
            );
            println!("{codec:?} at {hz} Hz: {:.1} dB", decibels(alias / 0.5));
            assert!(sim.status(TALKER).leg.inbound.level_dbfs.unwrap() > -15.0);
            assert!(decibels(alias / 0.5) < -65.0, "{codec:?} at {hz} Hz");
        }
    }
}

#[test]
fn every_phase_change_keeps_one_ssrc_and_even_numbering() {
    for codec in [Codec::Pcmu, Codec::Opus] {
        let mut sim = merged(codec, codec);
        let network = Network {
            loss: 0.1,
            jitter: ms(40),
            ..Network::default()
        };
        let talk = Talk {
            network,
            ..Talk::new(codec)
        };
        for id in [TALKER, LISTENER] {
            sim.talk(id, &tone(talk.rate(), 440.0, 0.2, ms(6000)), &talk);
        }
        for from in Phase::ALL {
            for phase in Phase::ALL.into_iter().flat_map(|to| [from, to]) {
                sim.set_phase(TALKER, phase).unwrap();
                sim.run_for(ms(60));
            }
        }
        for id in [TALKER, LISTENER] {
            let packets: Vec<_> = sim.take_sent(id).iter().filter_map(Sent::rtp).collect();
            assert!(packets.len() > 280);
            for pair in packets.windows(2) {
                let (last, next) = (&pair[0].header, &pair[1].header);
                let steps = (
                    next.sequence_number.wrapping_sub(last.sequence_number),
                    next.timestamp.wrapping_sub(last.timestamp),
                );
                assert_eq!(steps, (1, codec.clock_rate_hz() / 50));
                assert_eq!((next.ssrc, next.marker), (last.ssrc, false));
            }
        }
    }
}

#[test]
fn opus_carries_fec_while_the_peer_reports_loss_and_for_15_seconds_more() {
    let mut sim = merged(Codec::Slin16, Codec::Opus);
    let talk = Talk::new(Codec::Slin16);
    sim.talk(TALKER, &speech("speech_a_16k").repeat(8), &talk);
    sim.run_for(ms(100));
    let ssrc = sim.take_sent(LISTENER)[0].rtp().unwrap().header.ssrc;
    // In 256ths. One is too little to turn FEC on, but enough to keep it on.
    for (fraction_lost, is_protected) in [
        (1, false),
        (13, true),
        (0, true),
        (1, true),
        (0, true),
        (0, true),
        (0, false),
    ] {
        let report = ReceiverReport {
            reports: vec![ReceptionReport {
                ssrc,
                fraction_lost,
                ..Default::default()
            }],
            ..Default::default()
        };
        sim.deliver(LISTENER, sim.elapsed(), PEER, report.marshal().unwrap());
        sim.run_for(ms(1000));
        sim.take_sent(LISTENER);
        sim.run_for(ms(4000));
        let sent = sim.take_sent(LISTENER);
        let redundant = (sent.iter().filter_map(Sent::rtp))
            .filter_map(|packet| Codec::Opus.redundant_samples(&packet.payload, OPUS_RATE))
            .count();
        let at = sim.elapsed();
        assert_eq!(
            sim.status(LISTENER).leg.outbound.fec,
            is_protected,
            "{at:?}"
        );
        assert!(
            if is_protected {
                redundant > 100
            } else {
                redundant == 0
            },
            "{at:?}"
        );
    }
}
