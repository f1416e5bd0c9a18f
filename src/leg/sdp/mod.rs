//! Reading and writing session descriptions, for both kinds of leg.

mod read;
mod write;

pub use read::{MAX_SDP_BYTES, RemoteDescription};
pub use write::{LocalOrigin, SdpText};

/// Which way audio flows, from the view of whoever wrote the description.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Direction {
    pub sends: bool,
    pub receives: bool,
}

impl Direction {
    pub const BOTH: Direction = Direction {
        sends: true,
        receives: true,
    };
    pub const NEITHER: Direction = Direction {
        sends: false,
        receives: false,
    };
    const ALL: [Direction; 4] = [
        Self::BOTH,
        Self::NEITHER,
        Direction {
            sends: true,
            receives: false,
        },
        Direction {
            sends: false,
            receives: true,
        },
    ];

    /// The same flow from the other end's view.
    pub fn reversed(self) -> Self {
        Self {
            sends: self.receives,
            receives: self.sends,
        }
    }

    pub fn attribute(self) -> &'static str {
        match (self.sends, self.receives) {
            (true, true) => "sendrecv",
            (true, false) => "sendonly",
            (false, true) => "recvonly",
            (false, false) => "inactive",
        }
    }
}
