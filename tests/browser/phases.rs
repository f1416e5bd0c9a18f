//! Every cell of every phase, between Chromium, an RTP phone and two agents.

use std::time::Duration;

use media_proxy::codec::Codec;
use media_proxy::probe::signal::{decibels, tone_level};
use media_proxy::probe::{Phone, ScriptedAgent, TONE_AMPLITUDE, Voice};
use serde_json::json;

use crate::support::{BrowserCaller, BrowserKind, eventually};
use crate::{AGENT_HZ, CALLER_HZ, Call, DIALER_HZ, SPECIALIST_HZ};

const NAMES: [&str; 5] = ["caller", "agent", "specialist", "dialer", "hold"];
const TONES_HZ: [f32; 5] = [CALLER_HZ, AGENT_HZ, SPECIALIST_HZ, DIALER_HZ, 425.0];

const OPEN_TOLERANCE_DB: f32 = 2.0;
/// Codec noise stays under this, and the quietest open cell is at -14.
const CLOSED_DB: f32 = -40.0;

/// Gains by listener and then source, both in the order of `NAMES`.
type Table = [[f32; 5]; 4];

#[rustfmt::skip]
const PHASES: [(&str, Table); 7] = [
    //                      caller hears            agent hears           specialist hears       dialer hears
    ("off",               [[0., 1., 0.,  0., 0.], [1., 0., 0., 0., 0.], [0.,  0., 0., 1., 0.], [0., 0., 1., 0., 0.]]),
    ("hold",              [[0., 0., 0.,  0., 1.], [0., 0., 0., 0., 0.], [0.,  0., 0., 1., 0.], [0., 0., 1., 0., 0.]]),
    ("hold_listening",    [[0., 0., 1.,  1., 0.], [0., 0., 0., 0., 0.], [0.,  0., 0., 1., 0.], [0., 0., 1., 0., 0.]]),
    ("merged",            [[0., 0., 1.,  0., 0.], [0., 0., 0., 0., 0.], [1.,  0., 0., 0., 0.], [0., 0., 0., 0., 0.]]),
    ("merged_with_agent", [[0., 1., 1.,  0., 0.], [1., 0., 1., 0., 0.], [1.,  1., 0., 0., 0.], [0., 0., 0., 0., 0.]]),
    ("merged_with_both",  [[0., 1., 1.,  1., 0.], [1., 0., 1., 0., 0.], [1.,  1., 0., 1., 0.], [1., 0., 1., 0., 0.]]),
    ("translated",        [[0., 0., 0.2, 1., 0.], [1., 0., 0., 0., 0.], [0.2, 1., 0., 0., 0.], [0., 0., 1., 0., 0.]]),
];

struct Consult {
    call: Call,
    phone: Phone,
    dialer: ScriptedAgent,
}

impl Consult {
    /// The gain of each cell, as measured at the listener.
    async fn measure(&self) -> Table {
        let played = self.call.browser.heard().await;
        let [agent, specialist, dialer] = [
            &self.call.agent.headset,
            &self.phone.headset,
            &self.dialer.headset,
        ]
        .map(|headset| TONES_HZ.map(|hz| headset.level(hz)));
        let caller = TONES_HZ.map(|hz| tone_level(&played, BrowserCaller::RATE, hz));
        [caller, agent, specialist, dialer].map(|row| row.map(|level| level / TONE_AMPLITUDE))
    }
}

fn compare(phase: &str, measured: Table, expected: Table) -> Result<(), String> {
    for (listener, (measured, expected)) in NAMES.iter().zip(measured.iter().zip(expected)) {
        for (source, (&measured, expected)) in NAMES.iter().zip(measured.iter().zip(expected)) {
            let right = match expected {
                0.0 => decibels(measured) < CLOSED_DB,
                _ => decibels(measured / expected).abs() < OPEN_TOLERANCE_DB,
            };
            if !right {
                return Err(format!(
                    "in {phase}, {listener} hears {source} at {measured}, not {expected}"
                ));
            }
        }
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn every_cell_of_every_phase_is_open_or_closed_as_the_table_says() {
    let consult = Consult {
        call: Call::start(BrowserKind::Chromium).await,
        phone: Phone::bind(Codec::Pcmu, Voice::Tone(SPECIALIST_HZ))
            .await
            .unwrap(),
        dialer: ScriptedAgent::start(Voice::Tone(DIALER_HZ)).await.unwrap(),
    };
    let server = &consult.call.server;
    let fields = json!({"parent_session_id": Call::ID, "agent": consult.dialer.spec()});
    consult.phone.join(&server.api, fields).await.unwrap();
    server.link(Call::ID).await;

    for (phase, expected) in PHASES {
        server.phase(Call::ID, phase).await;
        // Two windows with no audio in common must agree, so that a passing moment is not enough.
        eventually(async || {
            compare(phase, consult.measure().await, expected)?;
            tokio::time::sleep(Duration::from_millis(250)).await;
            compare(phase, consult.measure().await, expected)
        })
        .await;
    }
}
