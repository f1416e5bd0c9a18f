//! Gets back the memory that one large message took.
//!
//! The WebSocket library grows its read buffer to fit a message and then reuses it for ever, unless
//! that message is still held when the buffer next runs out of room. So a large message is held until
//! then. That is at most one read's worth of input away, which an agent that has fallen silent can be
//! made to send by answering pings.

use bytes::Bytes;
use tokio_tungstenite::tungstenite::Message;

/// The library clears this much before every read, so a larger buffer costs time on every frame.
pub(super) const READ_BUFFER_BYTES: usize = 4096;
const WORTH_HOLDING_BYTES: usize = 16 << 10;
const WORTH_PINGING_BYTES: usize = 256 << 10;
/// The most that a ping may carry.
const PING: [u8; 125] = [0; _];

#[derive(Default)]
pub(super) struct Shrinker {
    held: Option<Bytes>,
    pings_left: usize,
}

impl Shrinker {
    /// Takes each message once it has been acted on.
    pub fn note(&mut self, message: Message) {
        if message.len() >= WORTH_PINGING_BYTES {
            self.pings_left = 2 * READ_BUFFER_BYTES / PING.len();
        }
        if message.len() >= WORTH_HOLDING_BYTES {
            self.held = Some(message.into_data());
        }
    }

    /// Frees the old buffer once the library has left it. Until then, may give a ping to send.
    pub fn poll(&mut self) -> Option<Message> {
        if self.held.take_if(|message| message.is_unique()).is_some() {
            self.pings_left = 0;
        }
        self.pings_left = self.pings_left.checked_sub(1)?;
        Some(Message::Ping(Bytes::from_static(&PING)))
    }
}
