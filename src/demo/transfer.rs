//! Plays one warm transfer, and reports who heard whom.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, ensure};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::cast::{Role, SpecialistLeg, hang_up, set_phase};
use super::clips::{self, Clip};
use super::hearing::{HEARD_THRESHOLD, likeness};
use crate::audio::{FRAME, to_i16};
use crate::client::EngineClient;
use crate::probe::signal::tone;
use crate::probe::webrtc::Caller;
use crate::probe::{Headset, ScriptedAgent, Voice};

use Role::{Agent, Dialer, Specialist};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
/// Lets a line cross the server before the next one starts.
const PAUSE: Duration = Duration::from_millis(400);
const HOLD_TONE_HZ: f32 = 425.0;

struct Act {
    phase: &'static str,
    summary: &'static str,
    /// The lines of a beat are spoken at once. Muted parties speak too, or a leak could not show.
    beats: &'static [&'static [(Role, Clip)]],
}

const OPENING: Act = Act {
    phase: "off",
    summary: "the caller talks to the agent",
    beats: &[
        &[(Agent, clips::GREETING)],
        &[(Role::Caller, clips::PROBLEM)],
        &[(Agent, clips::FETCHING)],
    ],
};

const CONSULT: [Act; 3] = [
    Act {
        phase: "hold",
        summary: "the caller waits while the dialer briefs the specialist",
        beats: &[
            &[(Specialist, clips::PICKUP), (Agent, clips::WAITING)],
            &[(Dialer, clips::BRIEFING), (Role::Caller, clips::MUTTERING)],
        ],
    },
    Act {
        phase: "merged_with_agent",
        summary: "the agent introduces the two",
        beats: &[
            &[(Agent, clips::INTRODUCTION), (Dialer, clips::RETIRED)],
            &[(Role::Caller, clips::THANKS)],
            &[(Specialist, clips::PICKUP)],
        ],
    },
    Act {
        phase: "merged",
        summary: "the two humans are alone",
        beats: &[
            &[(Specialist, clips::REFUND), (Agent, clips::WAITING)],
            &[(Role::Caller, clips::GOODBYE), (Dialer, clips::RETIRED)],
        ],
    },
];

/// The parties on the call so far, in the order of [`Role::ALL`].
struct Stage {
    headsets: Vec<Headset>,
    cells: usize,
    wrong_cells: usize,
}

pub async fn play(engine: &EngineClient, output: &Path) -> anyhow::Result<()> {
    std::fs::create_dir_all(output)
        .with_context(|| format!("cannot create {}", output.display()))?;
    println!(
        "A warm transfer through a real server at {}.",
        engine.base_url()
    );
    println!("The caller is on WebRTC, the specialist on RTP, and both agents on WebSockets.");

    let agent = ScriptedAgent::start(Voice::Silent).await?;
    let caller = Caller::call(engine, Voice::Silent, json!({"agent": agent.spec()})).await?;
    let id = &caller.session_id;
    first_audio(&caller.headset).await?;
    let mut stage = Stage {
        headsets: vec![caller.headset.clone(), agent.headset.clone()],
        cells: 0,
        wrong_cells: 0,
    };
    stage.perform(engine, id, &OPENING).await?;

    let leg = SpecialistLeg::dial(engine, id).await?;
    first_audio(&leg.phone.headset).await?;
    stage
        .headsets
        .extend([leg.phone.headset.clone(), leg.dialer.headset.clone()]);
    for act in &CONSULT {
        stage.perform(engine, id, act).await?;
    }
    hang_up(engine, id).await?;
    stage.finish(output)
}

async fn first_audio(headset: &Headset) -> anyhow::Result<()> {
    let arrival = async {
        while headset.position() == 0 {
            sleep(FRAME).await;
        }
    };
    timeout(CONNECT_TIMEOUT, arrival)
        .await
        .context("no audio came; does a firewall block UDP on 127.0.0.1?")
}

impl Stage {
    async fn perform(&mut self, engine: &EngineClient, id: &str, act: &Act) -> anyhow::Result<()> {
        println!("\n{}: {}", act.phase, act.summary);
        let state = set_phase(engine, id, act.phase, json!({})).await?;
        let bookmarks: Vec<usize> = self.headsets.iter().map(Headset::position).collect();
        for beat in act.beats {
            for &(role, clip) in *beat {
                println!("  {:>10}: \"{}\"", role.name(), clip.text());
                self.headsets[role as usize].say(clip.voice());
            }
            let longest = beat.iter().map(|(_, clip)| clip.duration()).max();
            sleep(longest.unwrap_or_default() + PAUSE).await;
        }
        self.report(act, &bookmarks, &state["gains"]);
        Ok(())
    }

    /// Prints what each party measurably heard, and holds that against the engine's gain table.
    fn report(&mut self, act: &Act, bookmarks: &[usize], gains: &Value) {
        let present = &Role::ALL[..self.headsets.len()];
        let sources = || present.iter().map(|role| role.name()).chain(["hold"]);
        let heading: String = sources().map(|name| format!("{name:<12}")).collect();
        println!("\n{:20}{}", "", heading.trim_end());
        for ((listener, headset), &bookmark) in present.iter().zip(&self.headsets).zip(bookmarks) {
            let (heard, rate) = (headset.heard_since(bookmark), headset.rate());
            let mut row = format!("  {:>10} heard  ", listener.name());
            for source in sources() {
                let mut lines = act.beats.iter().copied().flatten();
                let sound = match lines.find(|(role, _)| role.name() == source) {
                    Some((_, clip)) => clip.samples(rate),
                    None => tone(rate, HOLD_TONE_HZ, 1.0, Duration::from_secs(1)),
                };
                let score = likeness(&sound, &heard, rate);
                let audible = score > HEARD_THRESHOLD;
                let open = gains[listener.name()][source]
                    .as_f64()
                    .is_some_and(|gain| gain > 0.0);
                let cell = match (audible, open) {
                    (true, true) => format!("yes {score:.2}"),
                    (false, false) => "-".to_owned(),
                    (true, false) => format!("LEAK {score:.2}"),
                    (false, true) => format!("LOST {score:.2}"),
                };
                row += &format!("{cell:<12}");
                self.cells += 1;
                self.wrong_cells += usize::from(audible != open);
            }
            println!("{}", row.trim_end());
        }
    }

    fn finish(&self, output: &Path) -> anyhow::Result<()> {
        println!("\nEach figure is the correlation between what one said and another received.");
        println!("Listen to what each party heard:");
        for (role, headset) in Role::ALL.iter().zip(&self.headsets) {
            let path = output.join(format!("{}.wav", role.name()));
            write_wav(&path, headset)
                .with_context(|| format!("cannot write {}", path.display()))?;
            println!("  {}", path.display());
        }
        let Self {
            cells, wrong_cells, ..
        } = self;
        ensure!(
            *wrong_cells == 0,
            "{wrong_cells} of {cells} cells differ from the gain table"
        );
        println!("All {cells} cells match the gain table.");
        Ok(())
    }
}

fn write_wav(path: &Path, headset: &Headset) -> hound::Result<()> {
    let format = hound::WavSpec {
        channels: 1,
        sample_rate: headset.rate().hz(),
        bits_per_sample: 16,
        sample_format: hound::SampleFormat::Int,
    };
    let mut file = hound::WavWriter::create(path, format)?;
    for sample in headset.heard() {
        file.write_sample(to_i16(sample))?;
    }
    file.finalize()
}
