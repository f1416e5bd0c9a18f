//! Reports on RTP legs.

use media_proxy::engine::Evidence;
use media_proxy::leg::{Port, is_rtcp};
use media_proxy::sim::{PEER, Sent, SessionSpec, Sim};
use rtc::rtcp::goodbye::Goodbye;
use rtc::rtcp::packet::unmarshal;
use rtc::rtcp::receiver_report::ReceiverReport;
use rtc::rtcp::reception_report::ReceptionReport;
use rtc::rtcp::sender_report::SenderReport;
use rtc::shared::marshal::Marshal;

use crate::phone::{PHONE, SPEECH_HZ, answered, description, packets, send};
use crate::watch::{ms, secs};

fn reports(sim: &mut Sim) -> Vec<Sent> {
    let mut sent = sim.take_sent(PHONE);
    sent.retain(|sent| is_rtcp(&sent.datagram));
    sent
}

fn part<T: Clone + 'static>(sent: &Sent) -> Option<T> {
    let packets = unmarshal(&mut &sent.datagram[..]).unwrap();
    packets
        .iter()
        .find_map(|packet| packet.as_any().downcast_ref().cloned())
}

#[test]
fn reports_go_where_the_sdp_says_and_end_with_a_goodbye() {
    for (lines, port, to_port) in [
        (&[][..], Port::Rtcp, 40001),
        (&["a=rtcp:45000 IN IP4 127.0.0.1"], Port::Rtcp, 45000),
        (&["a=rtcp-mux"], Port::Media, 40000),
    ] {
        let (mut sim, answer) = answered(&description("0", lines));
        assert_eq!(answer.contains("a=rtcp-mux"), port == Port::Media);
        sim.run_for(secs(10));
        sim.engine
            .hang_up(PHONE, Evidence::default(), sim.now())
            .unwrap();
        let reports = reports(&mut sim);
        assert!(
            reports
                .iter()
                .all(|sent| (sent.port, sent.to.port()) == (port, to_port))
        );
        let goodbyes: Vec<bool> = reports
            .iter()
            .map(|sent| part::<Goodbye>(sent).is_some())
            .collect();
        assert_eq!(goodbyes, [false, false, true]);
    }
}

#[test]
fn a_leg_without_sdp_gets_no_reports() {
    let mut sim = Sim::new(1);
    sim.open(PHONE, SessionSpec::default()).unwrap();
    sim.run_for(secs(10));
    sim.engine
        .hang_up(PHONE, Evidence::default(), sim.now())
        .unwrap();
    assert!(reports(&mut sim).is_empty());
}

#[test]
fn loss_is_reported_both_ways_with_the_round_trip() {
    let (mut sim, _) = answered(&description("0", &[]));
    let mut lossy = packets(SPEECH_HZ, secs(2));
    lossy.drain(40..50);
    send(&mut sim, PEER, lossy);
    sim.run_for(ms(2600));
    let sent = reports(&mut sim).remove(0);
    let ours: SenderReport = part(&sent).unwrap();
    assert_eq!(
        (ours.reports[0].total_lost, ours.reports[0].fraction_lost),
        (10, 25)
    );

    let block = ReceptionReport {
        ssrc: ours.ssrc,
        total_lost: 3,
        jitter: 80,
        last_sender_report: (ours.ntp_time >> 16) as u32,
        delay: 65536 / 4,
        ..Default::default()
    };
    let theirs = ReceiverReport {
        ssrc: 1,
        reports: vec![block],
        ..Default::default()
    };
    let broken_extended_report = [0x80, 207, 0, 2, 0, 0, 0, 1, 7, 0, 0xff, 0xff];
    sim.deliver_to(
        PHONE,
        Port::Rtcp,
        sent.at + ms(250 + 60),
        sent.to,
        [&theirs.marshal().unwrap()[..], &broken_extended_report].concat(),
    );
    sim.run_for(secs(1));
    let status = sim.status(PHONE).leg;
    assert_eq!(
        (status.inbound.lost_packets, status.outbound.lost_packets),
        (10, Some(3))
    );
    assert_eq!(status.outbound.jitter_ms, Some(10.0));
    assert!((status.outbound.round_trip_ms.unwrap() - 60.0).abs() < 0.1);
}
