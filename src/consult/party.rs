//! The names of a consult's rows and columns.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// One of a consult's two sessions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Caller,
    BLeg,
}

impl Side {
    pub const BOTH: [Side; 2] = [Side::Caller, Side::BLeg];

    pub const fn other(self) -> Side {
        match self {
            Side::Caller => Side::BLeg,
            Side::BLeg => Side::Caller,
        }
    }

    pub const fn human(self) -> Party {
        match self {
            Side::Caller => Party::Caller,
            Side::BLeg => Party::Specialist,
        }
    }

    pub const fn agent(self) -> Party {
        match self {
            Side::Caller => Party::Agent,
            Side::BLeg => Party::Dialer,
        }
    }
}

/// Somebody who listens and speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Party {
    Caller,
    Agent,
    Specialist,
    Dialer,
}

impl Party {
    pub const ALL: [Party; 4] = [
        Party::Caller,
        Party::Agent,
        Party::Specialist,
        Party::Dialer,
    ];

    pub const fn side(self) -> Side {
        match self {
            Party::Caller | Party::Agent => Side::Caller,
            Party::Specialist | Party::Dialer => Side::BLeg,
        }
    }

    pub const fn is_human(self) -> bool {
        matches!(self, Party::Caller | Party::Specialist)
    }

    /// The same role in the other session.
    pub const fn mirrored(self) -> Party {
        let other = self.side().other();
        if self.is_human() {
            other.human()
        } else {
            other.agent()
        }
    }

    pub const fn voice(self) -> Source {
        Source::ALL[self as usize]
    }

    pub const fn name(self) -> &'static str {
        self.voice().name()
    }
}

/// Something that can be heard: a party's voice, or one of the caller's two beds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    Caller,
    Agent,
    Specialist,
    Dialer,
    Hold,
    Ambience,
}

impl Source {
    /// The voices come first, in the order of [`Party::ALL`].
    pub const ALL: [Source; 6] = [
        Source::Caller,
        Source::Agent,
        Source::Specialist,
        Source::Dialer,
        Source::Hold,
        Source::Ambience,
    ];

    /// The session that it comes from.
    pub const fn side(self) -> Side {
        match self {
            Source::Specialist | Source::Dialer => Side::BLeg,
            _ => Side::Caller,
        }
    }

    pub const fn name(self) -> &'static str {
        [
            "caller",
            "agent",
            "specialist",
            "dialer",
            "hold",
            "ambience",
        ][self as usize]
    }
}
