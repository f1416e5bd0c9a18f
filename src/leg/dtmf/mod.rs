//! Key presses, as RFC 4733 events or as tones.

mod receive;
mod send;

pub use receive::KeyDetector;
pub use send::{KeyFrame, KeySender, MAX_QUEUED_KEYS};

/// In the order of RFC 4733's event codes.
const SYMBOLS: &[u8; 16] = b"0123456789*#ABCD";

/// The top bit of an event's second byte.
const END_FLAG: u8 = 0x80;

/// One of the sixteen keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key(u8);

impl Key {
    fn from_code(code: u8) -> Option<Key> {
        (usize::from(code) < SYMBOLS.len()).then_some(Key(code))
    }

    pub fn symbol(self) -> char {
        SYMBOLS[usize::from(self.0)].into()
    }
}

/// One step of a dial string.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stroke {
    Press(Key),
    /// Half a second, written `,` or `w`.
    Pause,
}

impl Stroke {
    /// Reads a dial string, or returns the first character that has no place in one.
    pub fn parse_all(digits: &str) -> Result<Vec<Stroke>, char> {
        let stroke = |symbol: char| match symbol.to_ascii_uppercase() {
            ',' | 'W' => Ok(Stroke::Pause),
            upper => (SYMBOLS.iter().position(|&known| char::from(known) == upper))
                .map(|code| Stroke::Press(Key(code as u8)))
                .ok_or(symbol),
        };
        digits.chars().map(stroke).collect()
    }
}
