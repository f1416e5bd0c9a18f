//! The gain table of each phase, as pure data.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize, Serializer};
use utoipa::ToSchema;

use super::{Party, Source};

/// The most that an override may boost a source: +12 dB.
pub const MAX_GAIN: f64 = 4.0;

/// The original voice under its translation: present enough to follow turns, too low to compete.
const DUCKED: f64 = 0.2;

/// A stage of a warm transfer. Any phase may follow any other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    Off,
    Hold,
    HoldListening,
    Merged,
    MergedWithAgent,
    MergedWithBoth,
    Translated,
}

impl Phase {
    pub const ALL: [Phase; 7] = [
        Phase::Off,
        Phase::Hold,
        Phase::HoldListening,
        Phase::Merged,
        Phase::MergedWithAgent,
        Phase::MergedWithBoth,
        Phase::Translated,
    ];

    /// The two humans are talking to each other.
    pub const fn is_hand_off(self) -> bool {
        !matches!(self, Phase::Off | Phase::Hold | Phase::HoldListening)
    }

    pub const fn name(self) -> &'static str {
        match self {
            Phase::Off => "off",
            Phase::Hold => "hold",
            Phase::HoldListening => "hold_listening",
            Phase::Merged => "merged",
            Phase::MergedWithAgent => "merged_with_agent",
            Phase::MergedWithBoth => "merged_with_both",
            Phase::Translated => "translated",
        }
    }
}

/// `{listener: {source: gain}}`.
pub type GainTable = BTreeMap<Party, BTreeMap<Source, f64>>;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum GainError {
    #[error("gains.{0}.{0}: nobody can hear themselves")]
    HearsItself(&'static str),
    #[error("gains.{listener}.{from}: {gain} is outside 0 to {MAX_GAIN}")]
    OutOfRange {
        listener: &'static str,
        from: &'static str,
        gain: f64,
    },
}

/// Checked cells to lay over a phase's table.
#[derive(Clone, Debug, Default)]
pub struct GainOverrides(Vec<(Party, Source, f64)>);

impl TryFrom<GainTable> for GainOverrides {
    type Error = GainError;

    fn try_from(table: GainTable) -> Result<Self, GainError> {
        let mut cells = Vec::new();
        for (listener, row) in table {
            for (source, gain) in row {
                if source == listener.voice() {
                    return Err(GainError::HearsItself(listener.name()));
                }
                if !(0.0..=MAX_GAIN).contains(&gain) {
                    return Err(GainError::OutOfRange {
                        listener: listener.name(),
                        from: source.name(),
                        gain,
                    });
                }
                cells.push((listener, source, gain));
            }
        }
        Ok(Self(cells))
    }
}

/// How loudly each party hears each source.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ConsultMatrix([[f64; Source::ALL.len()]; Party::ALL.len()]);

impl ConsultMatrix {
    pub fn for_phase(phase: Phase) -> Self {
        use Source::*;
        // Rows: what the caller, the agent, the specialist and the dialer hear.
        let rows: [&[Source]; 4] = match phase {
            Phase::Off => [&[Agent, Ambience], &[Caller], &[Dialer], &[Specialist]],
            Phase::Hold => [&[Hold, Ambience], &[], &[Dialer], &[Specialist]],
            Phase::HoldListening => [&[Specialist, Dialer], &[], &[Dialer], &[Specialist]],
            Phase::Merged => [&[Specialist], &[], &[Caller], &[]],
            Phase::MergedWithAgent => [
                &[Specialist, Agent],
                &[Caller, Specialist],
                &[Caller, Agent],
                &[],
            ],
            Phase::MergedWithBoth => [
                &[Specialist, Agent, Dialer],
                &[Caller, Specialist],
                &[Caller, Agent, Dialer],
                &[Caller, Specialist],
            ],
            Phase::Translated => [&[Dialer], &[Caller], &[Agent], &[Specialist]],
        };
        let mut matrix =
            Self(rows.map(|row| Source::ALL.map(|source| f64::from(row.contains(&source)))));
        if phase == Phase::Translated {
            matrix.set(Party::Caller, Specialist, DUCKED);
            matrix.set(Party::Specialist, Caller, DUCKED);
        }
        matrix
    }

    #[must_use]
    pub fn with(mut self, overrides: &GainOverrides) -> Self {
        for &(listener, source, gain) in &overrides.0 {
            self.set(listener, source, gain);
        }
        self
    }

    /// The table as the B-leg sees it once it stands alone, in the caller's rows. The beds stay behind.
    #[must_use]
    pub fn mirrored(&self) -> Self {
        let mut mirrored = Self::default();
        for listener in Party::ALL {
            for speaker in Party::ALL {
                mirrored.set(
                    listener.mirrored(),
                    speaker.mirrored().voice(),
                    self.gain(listener, speaker.voice()),
                );
            }
        }
        mirrored
    }

    pub fn gain(&self, listener: Party, source: Source) -> f64 {
        self.0[listener as usize][source as usize]
    }

    pub fn hears(&self, listener: Party, source: Source) -> bool {
        self.gain(listener, source) > 0.0
    }

    pub fn is_heard(&self, source: Source) -> bool {
        Party::ALL
            .into_iter()
            .any(|listener| self.hears(listener, source))
    }

    /// Whether any audio passes from one session to the other.
    pub fn crosses_sessions(&self) -> bool {
        Party::ALL.into_iter().any(|listener| {
            Source::ALL
                .into_iter()
                .any(|source| source.side() != listener.side() && self.hears(listener, source))
        })
    }

    /// Every cell but each party's own, closed ones included.
    fn to_table(self) -> GainTable {
        let row = |listener: Party| {
            let others = Source::ALL
                .into_iter()
                .filter(|&source| source != listener.voice());
            others
                .map(|source| (source, self.gain(listener, source)))
                .collect()
        };
        Party::ALL
            .into_iter()
            .map(|listener| (listener, row(listener)))
            .collect()
    }

    fn set(&mut self, listener: Party, source: Source, gain: f64) {
        self.0[listener as usize][source as usize] = gain;
    }
}

impl Serialize for ConsultMatrix {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.to_table().serialize(serializer)
    }
}
