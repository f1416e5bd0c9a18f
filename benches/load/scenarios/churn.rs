//! One seat of the soak: consult after consult, each of a random kind and with a random ending.

use std::cell::Cell;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use media_proxy::agent::Dialect;
use media_proxy::client::session_path;
use media_proxy::codec::Codec;
use media_proxy::consult::{Party, Phase};
use rand::seq::IndexedRandom;
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::call::{Audit, Call, SHORTEST_TAPE};
use crate::generator::{Habit, UdpEnd};
use crate::servers::{Leg, Proxy, Shape, is_at_capacity};

/// A human who gets no packet for this long has been dropped.
const MAX_GAP: Duration = Duration::from_millis(250);
const GARBAGE_INTERVAL: Duration = Duration::from_millis(500);

/// As in a real transfer, most of the time goes to the briefing and to the two humans.
const PHASES: [Phase; 8] = [
    Phase::Hold,
    Phase::Hold,
    Phase::Hold,
    Phase::HoldListening,
    Phase::Merged,
    Phase::Merged,
    Phase::MergedWithAgent,
    Phase::MergedWithBoth,
];

#[derive(Default)]
pub struct Tally {
    pub consults: Cell<usize>,
    pub with_stalled_agents: Cell<usize>,
    pub refused: Cell<usize>,
    pub failed: Cell<usize>,
    pub paths_heard: Cell<usize>,
    pub garbage_datagrams: Cell<usize>,
    pub longest_gap: Cell<Duration>,
}

pub struct Seat<'a> {
    pub proxy: &'a Proxy<'a>,
    pub tally: &'a Tally,
    pub stranger: &'a UdpEnd,
    pub until: Instant,
    /// Its first call lasts for the whole run.
    pub stays: bool,
}

impl Seat<'_> {
    pub async fn run(self) {
        while Instant::now() < self.until {
            if let Err(error) = self.one_consult().await {
                if is_at_capacity(&error) {
                    self.tally.refused.update(|count| count + 1);
                } else {
                    self.tally.failed.update(|count| count + 1);
                    eprintln!("a call failed: {error:#}");
                }
                sleep(Duration::from_secs(1)).await;
            }
        }
    }

    async fn one_consult(&self) -> Result<()> {
        let habit = pick(&[(Habit::Bursts, 6), (Habit::Streams, 3), (Habit::Stalls, 1)]);
        let dialect = pick(&[
            (Dialect::Native, 8),
            (Dialect::Twilio, 1),
            (Dialect::Pipecat, 1),
        ]);
        let shape = Shape {
            caller: pick(&[(Leg::WebRtc, 4), (Leg::Rtp(Codec::Pcma), 1)]),
            specialist: pick(&[
                (Leg::Rtp(Codec::Pcmu), 7),
                (Leg::Srtp, 2),
                (Leg::Rtp(Codec::G722), 1),
            ]),
            agents: Some((dialect, habit)),
            phase: Phase::Merged,
        };
        let call = self.proxy.place(shape).await?;
        self.tally.consults.update(|count| count + 1);
        self.tally
            .with_stalled_agents
            .update(|count| count + usize::from(habit == Habit::Stalls));
        let life = Duration::from_secs(rand::random_range(10..50));
        let ends_at = if self.stays {
            self.until
        } else {
            self.until.min(Instant::now() + life)
        };
        let lived = tokio::select! {
            lived = self.change_phases(&call, ends_at) => lived,
            never = self.send_garbage(&call) => never,
        };
        let ended = self.end(&call, shape).await;
        lived.and(ended)
    }

    async fn change_phases(&self, call: &Call, ends_at: Instant) -> Result<()> {
        while Instant::now() < ends_at {
            let phase = *PHASES.choose(&mut rand::rng()).expect("there are phases");
            self.proxy
                .consult("phase", call, json!({"phase": phase, "timeout_ms": 60_000}))
                .await?;
            if phase == Phase::Merged {
                call.start_tapes();
            }
            // Two cycles, so that one stumble is not taken for a dead path.
            sleep(2 * SHORTEST_TAPE).await;
            if phase == Phase::Merged {
                let mut audit = Audit::default();
                call.audit(&call.take_tapes(), phase, &mut audit)?;
                self.tally.paths_heard.update(|count| count + audit.paths);
            }
            for party in [Party::Caller, Party::Specialist] {
                let gap = call.line(party).longest_gap();
                self.tally.longest_gap.update(|longest| longest.max(gap));
                ensure!(gap < MAX_GAP, "{party:?} got no packet for {gap:?}");
            }
        }
        Ok(())
    }

    /// Only at ports that the server holds for this call, and only while it lasts.
    async fn send_garbage(&self, call: &Call) -> Result<()> {
        let (caller, b_leg) = (call.sessions[0].1, call.sessions[1].1);
        loop {
            sleep(GARBAGE_INTERVAL).await;
            for port in [caller, b_leg, SocketAddr::new(b_leg.ip(), b_leg.port() + 1)] {
                let mut garbage: Vec<u8> = rand::random_iter()
                    .take(rand::random_range(1..1400))
                    .collect();
                // Most of it starts like STUN, DTLS or RTP, and so gets past the first check.
                garbage[0] = pick(&[(0, 1), (22, 1), (0x80, 1), (garbage[0], 1)]);
                self.stranger.send(port, &garbage);
                self.tally.garbage_datagrams.update(|count| count + 1);
            }
        }
    }

    async fn end(&self, call: &Call, shape: Shape) -> Result<()> {
        call.lines.iter().for_each(|(_, line)| line.fall_silent());
        let ending = async {
            match rand::random_range(0..4) {
                0 => drop(
                    self.proxy
                        .consult("unlink", call, json!({"code": "declined"}))
                        .await?,
                ),
                1 => drop(
                    self.proxy
                        .api
                        .post("/v1/rtp/hangup", json!({"session_id": call.sessions[1].0}))
                        .await?,
                ),
                2 if shape.caller == Leg::WebRtc => {
                    call.line(Party::Caller).close_tab();
                    sleep(Duration::from_millis(300)).await;
                    let status = self.proxy.api.get(&session_path(&call.sessions[0].0)).await;
                    status.err().context("a closed tab was not noticed")?;
                }
                _ => {}
            }
            Ok(())
        };
        ending.await.and(self.proxy.hang_up(call).await)
    }
}

fn pick<T: Copy>(weighted: &[(T, u32)]) -> T {
    weighted
        .choose_weighted(&mut rand::rng(), |choice| choice.1)
        .expect("there are weights")
        .0
}
