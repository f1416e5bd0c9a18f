//! Reads the RTP in the captures of tests/traces: classic pcap, Ethernet, IPv4 and UDP.

use std::time::Duration;

use media_proxy::codec::Codec;
use media_proxy::playout::Content;

use crate::sender::Sent;

const FILE_HEADER_BYTES: usize = 24;
const UDP_PAYLOAD_OFFSET: usize = 14 + 20 + 8;
const RTCP_TYPES: std::ops::RangeInclusive<u8> = 200..=204;

/// The RTP packets of a capture, timed from the first.
pub fn read(name: &str) -> Vec<Sent> {
    let file = std::fs::read(format!(
        "{}/tests/traces/{name}.pcap",
        env!("CARGO_MANIFEST_DIR")
    ))
    .unwrap();
    let (mut rest, mut first, mut packets) = (&file[FILE_HEADER_BYTES..], None, Vec::new());
    while let Some((header, body)) = rest.split_first_chunk::<16>() {
        let field = |index: usize| u32::from_le_bytes(header.as_chunks().0[index]);
        let frame;
        (frame, rest) = body.split_at(field(2) as usize);
        let rtp = &frame[UDP_PAYLOAD_OFFSET..];
        if RTCP_TYPES.contains(&rtp[1]) {
            continue;
        }
        let time = Duration::new(field(0).into(), field(1) * 1000);
        let word = |index: usize| u32::from_be_bytes(rtp.as_chunks().0[index]);
        let codec = Codec::ALL
            .into_iter()
            .find(|codec| codec.default_payload_type() == rtp[1] & 0x7f);
        packets.push(Sent {
            arrival: time - *first.get_or_insert(time),
            content: codec.map_or(Content::Other, Content::Audio),
            ssrc: word(2),
            sequence: word(0) as u16,
            timestamp: word(1),
            marker: rtp[1] & 0x80 != 0,
            payload: rtp[12..].to_vec(),
        });
    }
    packets
}
