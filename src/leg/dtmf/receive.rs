//! Finds each press once among its many packets.

use std::time::{Duration, Instant};

use rtc::rtp::Header;

use super::{END_FLAG, Key};

/// Packets of one press may be reordered by this much. Later, the same numbers are a new press.
const REORDER_WINDOW: Duration = Duration::from_millis(250);

/// A press held until its 16-bit duration is this full goes on under a new timestamp.
const NEARLY_FULL_DURATION: u16 = 60_000;

#[derive(Clone, Copy)]
struct Press {
    key: Key,
    ssrc: u32,
    timestamp: u32,
    duration: u16,
    has_ended: bool,
    newest_sequence: u16,
    last_seen: Instant,
}

/// Remembers a few presses, since a late packet of one can follow the start of the next.
#[derive(Default)]
pub struct KeyDetector {
    newest_first: [Option<Press>; 4],
}

impl KeyDetector {
    /// Returns the key if this is the first packet seen of a press. Markers are not relied on.
    pub fn detect(&mut self, header: &Header, payload: &[u8], at: Instant) -> Option<Key> {
        let &[code, flags, duration_high, duration_low, ..] = payload else {
            return None;
        };
        let packet = Press {
            key: Key::from_code(code)?,
            ssrc: header.ssrc,
            timestamp: header.timestamp,
            duration: u16::from_be_bytes([duration_high, duration_low]),
            has_ended: flags & END_FLAG != 0,
            newest_sequence: header.sequence_number,
            last_seen: at,
        };
        let mut same_key = self
            .newest_first
            .iter_mut()
            .flatten()
            .filter(|known| known.key == packet.key);
        if let Some(known) = same_key.find(|known| known.goes_on_with(&packet)) {
            let has_ended = known.has_ended || packet.has_ended;
            if packet.is_newer_than(known) {
                *known = packet;
            }
            (known.has_ended, known.last_seen) = (has_ended, at);
            return None;
        }
        self.newest_first.rotate_right(1);
        self.newest_first[0] = Some(packet);
        Some(packet.key)
    }
}

impl Press {
    fn is_newer_than(&self, other: &Press) -> bool {
        (self.newest_sequence.wrapping_sub(other.newest_sequence) as i16) > 0
    }

    fn goes_on_with(&self, packet: &Press) -> bool {
        if packet.ssrc != self.ssrc {
            return false;
        }
        if packet.timestamp != self.timestamp {
            return !self.has_ended && self.duration >= NEARLY_FULL_DURATION;
        }
        // Some senders press the same key again under the same timestamp.
        let is_fresh = packet.is_newer_than(self)
            || packet.last_seen.duration_since(self.last_seen) > REORDER_WINDOW;
        !(self.has_ended && !packet.has_ended && is_fresh)
    }
}
