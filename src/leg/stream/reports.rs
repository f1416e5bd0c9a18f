//! RTCP: what we tell the peer about its audio, and what it tells us about ours.

use std::time::{Duration, Instant};

use bytes::BytesMut;
use rtc::rtcp::goodbye::Goodbye;
use rtc::rtcp::header::{HEADER_LENGTH, Header, PacketType};
use rtc::rtcp::packet::{self, Packet};
use rtc::rtcp::receiver_report::ReceiverReport;
use rtc::rtcp::reception_report::ReceptionReport;
use rtc::rtcp::sender_report::SenderReport;
use rtc::rtcp::source_description::{
    SdesType, SourceDescription, SourceDescriptionChunk, SourceDescriptionItem,
};
use rtc::shared::marshal::Unmarshal;
use rtc::shared::time::SystemInstant;

use super::{Receiver, Sender};
use crate::leg::Epoch;

/// Report delays are in 16.16 fixed-point seconds.
const UNITS_PER_SECOND: f32 = 65536.0;

/// Tells RTCP from RTP on one port, by the packet types that RFC 5761 sets aside.
pub fn is_rtcp(datagram: &[u8]) -> bool {
    matches!(datagram, [_, 192..=223, ..])
}

pub fn cname(ssrc: u32) -> String {
    format!("media-proxy-{ssrc:08x}")
}

pub struct Reports {
    /// The peer's latest report on our stream.
    pub about_us: Option<ReceptionReport>,
    pub round_trip_ms: Option<f32>,
    epoch: Epoch,
    interval: Duration,
    next_due: Option<Instant>,
    packets_at_last_report: u64,
    /// The middle of its NTP time, and when it came.
    last_sender_report: Option<(u32, Instant)>,
}

impl Reports {
    pub fn new(epoch: Epoch, interval: Duration) -> Self {
        Self {
            about_us: None,
            round_trip_ms: None,
            epoch,
            interval,
            next_due: None,
            packets_at_last_report: 0,
            last_sender_report: None,
        }
    }

    /// Reads a compound packet, and lets the encoder know of loss. Returns `None` if it is not RTCP.
    ///
    /// Only reports are parsed, so that a vendor's odd extension cannot spoil the one before it.
    pub fn read(&mut self, mut compound: &[u8], sender: &mut Sender, at: Instant) -> Option<()> {
        while !compound.is_empty() {
            let header = Header::unmarshal(&mut { compound }).ok()?;
            let mut part = compound.split_off(..HEADER_LENGTH + 4 * usize::from(header.length))?;
            let blocks = match header.packet_type {
                PacketType::SenderReport => {
                    let report = SenderReport::unmarshal(&mut part).ok()?;
                    self.last_sender_report = Some((ntp_middle(report.ntp_time), at));
                    report.reports
                }
                PacketType::ReceiverReport => ReceiverReport::unmarshal(&mut part).ok()?.reports,
                _ => continue,
            };
            if let Some(block) = blocks.into_iter().find(|block| block.ssrc == sender.ssrc) {
                self.take_block(block, sender, at);
            }
        }
        Some(())
    }

    fn take_block(&mut self, block: ReceptionReport, sender: &mut Sender, at: Instant) {
        sender
            .encoder
            .report_loss(f32::from(block.fraction_lost) / 256.0, at);
        if block.last_sender_report != 0 {
            let since_ours = ntp_middle(self.ntp_time(at)).wrapping_sub(block.last_sender_report);
            self.round_trip_ms =
                Some(since_ours.saturating_sub(block.delay) as f32 * 1000.0 / UNITS_PER_SECOND);
        }
        self.about_us = Some(block);
    }

    /// Whether to write a report now. The first comes after half an interval, as RFC 3550 suggests.
    pub fn take_due(&mut self, now: Instant) -> bool {
        let is_due = now >= *self.next_due.get_or_insert(now + self.interval / 2);
        if is_due {
            self.next_due = Some(now + self.interval);
        }
        is_due
    }

    /// A sealed compound packet.
    pub fn write(
        &mut self,
        sender: &mut Sender,
        receiver: &mut Receiver,
        now: Instant,
        goodbye: bool,
    ) -> Option<BytesMut> {
        let ssrc = sender.ssrc;
        let mut reports = Vec::from_iter(receiver.reception.report());
        if let (Some(block), Some((ntp_middle, at))) =
            (reports.first_mut(), self.last_sender_report)
        {
            block.last_sender_report = ntp_middle;
            block.delay = (now.duration_since(at).as_secs_f32() * UNITS_PER_SECOND) as u32;
        }
        let has_sent =
            std::mem::replace(&mut self.packets_at_last_report, sender.packets) != sender.packets;
        let report: Box<dyn Packet> = if has_sent {
            Box::new(SenderReport {
                ssrc,
                ntp_time: self.ntp_time(now),
                rtp_time: sender.timestamp(),
                packet_count: sender.packets as u32,
                octet_count: sender.payload_bytes as u32,
                reports,
                ..Default::default()
            })
        } else {
            Box::new(ReceiverReport {
                ssrc,
                reports,
                ..Default::default()
            })
        };
        let name = SourceDescriptionItem {
            sdes_type: SdesType::SdesCname,
            text: cname(ssrc).into(),
        };
        let chunks = vec![SourceDescriptionChunk {
            source: ssrc,
            items: vec![name],
        }];
        let mut packets = vec![report, Box::new(SourceDescription { chunks })];
        if goodbye {
            packets.push(Box::new(Goodbye {
                sources: vec![ssrc],
                ..Default::default()
            }));
        }
        let mut compound = packet::marshal(&packets).ok()?;
        sender.protection.seal(&mut compound).then_some(compound)
    }

    fn ntp_time(&self, at: Instant) -> u64 {
        SystemInstant::unix2ntp(self.epoch.unix_time(at))
    }
}

fn ntp_middle(ntp_time: u64) -> u32 {
    (ntp_time >> 16) as u32
}
