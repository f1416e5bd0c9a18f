//! The console's buttons: a phase each, and what the built-in parties say during it.

use serde::{Deserialize, Serialize};

use crate::demo::cast::Role::{self, Agent, Dialer, Specialist};
use crate::demo::clips::{self, Clip};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scene {
    Off,
    Hold,
    HoldListening,
    Merged,
    MergedWithAgent,
    MergedWithBoth,
    Whisper,
    Translated,
}

impl Scene {
    pub fn phase(self) -> &'static str {
        match self {
            Scene::Off => "off",
            Scene::Hold => "hold",
            Scene::HoldListening => "hold_listening",
            Scene::Merged | Scene::Whisper => "merged",
            Scene::MergedWithAgent => "merged_with_agent",
            Scene::MergedWithBoth => "merged_with_both",
            Scene::Translated => "translated",
        }
    }

    /// Spoken in turn, over and over. Muted parties speak too, so that one can hear the muting.
    pub fn lines(self) -> &'static [(Role, Clip)] {
        match self {
            Scene::Off => &[
                (Agent, clips::GREETING),
                (Specialist, clips::PICKUP),
                (Dialer, clips::BRIEFING),
            ],
            Scene::Hold | Scene::HoldListening => &[
                (Specialist, clips::PICKUP),
                (Dialer, clips::BRIEFING),
                (Agent, clips::WAITING),
            ],
            Scene::Merged => &[
                (Specialist, clips::REFUND),
                (Agent, clips::WAITING),
                (Dialer, clips::RETIRED),
            ],
            Scene::MergedWithAgent | Scene::MergedWithBoth => &[
                (Agent, clips::INTRODUCTION),
                (Specialist, clips::REFUND),
                (Dialer, clips::RETIRED),
            ],
            Scene::Whisper => &[(Agent, clips::WHISPER), (Specialist, clips::REFUND)],
            Scene::Translated => &[
                (Specialist, clips::SPANISH),
                (Dialer, clips::TO_CALLER),
                (Agent, clips::TO_SPECIALIST),
            ],
        }
    }
}
