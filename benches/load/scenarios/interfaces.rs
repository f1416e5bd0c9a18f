//! How long a controller and its callers wait, on an idle server and a busy one.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures_util::future::{join_all, try_join_all};
use media_proxy::audio::FRAME;
use media_proxy::client::session_path;
use media_proxy::consult::Party;
use media_proxy::probe::signal::rms;
use serde_json::json;
use tokio::time::sleep;

use crate::Options;
use crate::call::Call;
use crate::generator::Crowd;
use crate::measure::{WARM_UP, ms, percentile_ms, print_head};
use crate::servers::{Proxy, Shape, is_at_capacity};

/// Calls that are timed side by side.
const PROBES: usize = 8;
const LISTED_SESSIONS: usize = 1000;
const LISTINGS: usize = 30;
const BURST_CALLS: usize = 200;

/// A change that has not been heard by then fails the run.
const LISTENING_TIME: Duration = Duration::from_millis(120);
/// A quarter of the room noise, which is all that a caller sends between turns.
const AUDIBLE_RMS: f32 = 0.0003;

#[derive(clap::Args)]
pub struct Args {
    /// Four-party WebRTC consults on the busy server
    #[arg(long, default_value_t = 50)]
    calls: usize,
    /// Timings of each request
    #[arg(long, default_value_t = 200)]
    samples: usize,
    /// Only "routes", "list" or "burst"; may be repeated
    #[arg(long)]
    only: Vec<String>,
}

/// Samples by name, in the order in which the names first came.
#[derive(Default)]
struct Timings(RefCell<Vec<(String, Vec<Duration>)>>);

impl Timings {
    fn add(&self, name: &str, sample: Duration) {
        let mut all = self.0.borrow_mut();
        match all.iter_mut().find(|(own, _)| own == name) {
            Some((_, samples)) => samples.push(sample),
            None => all.push((name.into(), vec![sample])),
        }
    }

    async fn time<T>(&self, name: &str, request: impl Future<Output = T>) -> T {
        let started = Instant::now();
        let reply = request.await;
        self.add(name, started.elapsed());
        reply
    }

    fn print(self) {
        for (name, samples) in self.0.into_inner() {
            println!(
                "| {name} | {:.1} | {:.1} |",
                percentile_ms(&samples, 50),
                percentile_ms(&samples, 99)
            );
        }
    }
}

pub async fn run(args: &Args, options: &Options, crowd: &Crowd) -> Result<()> {
    for running in [0, args.calls] {
        print_head(&[&format!("Beside {running} consults"), "p50, ms", "p99, ms"]);
        for part in ["routes", "list", "burst"]
            .into_iter()
            .filter(|part| super::is_wanted(&args.only, part))
        {
            let (proxy, mut calls) = (Proxy::start(options, crowd, &[]).await?, Vec::new());
            proxy.fill(&mut calls, Shape::FOUR_PARTIES, running).await?;
            sleep(if running > 0 { WARM_UP } else { Duration::ZERO }).await;
            calls
                .iter()
                .for_each(|call| call.line(Party::Caller).start_tape());
            let (before, timings) = (proxy.metrics().await?, Timings::default());
            match part {
                "routes" => time_routes(&proxy, &timings, args.samples.div_ceil(PROBES)).await?,
                "list" => time_list(&proxy, &timings, 2 * running).await?,
                _ => time_burst(&proxy, &timings).await?,
            }
            let late_share = proxy.metrics().await?.late_share_since(&before);
            for tape in calls
                .iter()
                .map(|call| call.line(Party::Caller).take_tape())
            {
                tape.pacing_errors()
                    .for_each(|error| timings.add("meanwhile: running calls' pacing error", error));
            }
            timings.print();
            let longest_gap = calls
                .iter()
                .map(|call| call.line(Party::Caller).longest_gap())
                .max();
            let gap = longest_gap.map_or(String::new(), |gap| {
                format!(", longest gap {:.0} ms", ms(gap))
            });
            println!(
                "| meanwhile: {:.3}% of frames over 5 ms late{gap} | | |",
                100.0 * late_share
            );
        }
    }
    Ok(())
}

async fn time_routes(proxy: &Proxy<'_>, timings: &Timings, rounds: usize) -> Result<()> {
    for _ in 0..rounds * PROBES {
        time_one_call(proxy, timings).await?;
    }
    let probe = async |_| {
        let (mut call, _) = proxy.call_in(Shape::TWO_PARTIES).await?;
        // Without a parent, the same B-leg can be linked again and again.
        proxy
            .add_specialist(&mut call, Shape::TWO_PARTIES, false)
            .await?;
        anyhow::Ok(call)
    };
    let probes = try_join_all((0..PROBES).map(probe)).await?;
    sleep(Duration::from_secs(1)).await;
    try_join_all(
        probes
            .iter()
            .map(|call| time_consults(proxy, timings, call, rounds)),
    )
    .await?;
    Ok(())
}

async fn time_one_call(proxy: &Proxy<'_>, timings: &Timings) -> Result<()> {
    sleep(FRAME.mul_f64(rand::random())).await;
    let (mut call, opening) = proxy.call_in(Shape::FOUR_PARTIES).await?;
    timings.add("WebRTC offer with an agent, to the answer", opening.answer);
    timings.add(
        "WebRTC offer with an agent, to first audio",
        opening.first_audio.context("no audio")?,
    );
    let opening = proxy
        .add_specialist(&mut call, Shape::FOUR_PARTIES, true)
        .await?;
    timings.add("RTP session with an agent", opening.answer);
    let session = session_path(&call.sessions[0].0);
    let recording = format!("{session}/recording");
    timings
        .time("one session's status", proxy.api.get(&session))
        .await?;
    timings
        .time("start a recording", proxy.api.post(&recording, json!({})))
        .await?;
    timings
        .time("stop a recording", proxy.api.delete(&recording))
        .await?;
    timings.time("/metrics", proxy.metrics()).await?;
    timings
        .time("hang up both legs", proxy.hang_up(&call))
        .await
}

/// With no agents, the specialist hears either the caller or digital silence, so each change is plain.
async fn time_consults(
    proxy: &Proxy<'_>,
    timings: &Timings,
    call: &Call,
    rounds: usize,
) -> Result<()> {
    let steps = [
        (
            "link",
            json!({"consult_session_id": call.sessions[1].0, "phase": "merged"}),
            true,
        ),
        ("phase", json!({"phase": "hold"}), false),
        ("phase", json!({"phase": "merged"}), true),
        ("unlink", json!({}), false),
    ];
    let specialist = call.line(Party::Specialist);
    for (route, request, hears_caller) in steps.iter().cycle().take(rounds * steps.len()) {
        sleep((2 * FRAME).mul_f64(rand::random())).await;
        specialist.start_tape();
        let asked_at = Instant::now();
        timings
            .time(route, proxy.consult(route, call, request.clone()))
            .await?;
        sleep(LISTENING_TIME).await;
        let is_changed = |payload| {
            (rms(&specialist.track.format.decode([payload])) > AUDIBLE_RMS) == *hears_caller
        };
        let tape = specialist.take_tape();
        let change = tape
            .heard
            .iter()
            .find(|(at, payload)| *at > asked_at && is_changed(payload));
        let (heard_at, _) = change.with_context(|| format!("{route} {request} was not heard"))?;
        let effect = if *hears_caller {
            "the first packet with the new voice"
        } else {
            "the first packet wholly without the old voice"
        };
        timings.add(&format!("{route}, to {effect}"), *heard_at - asked_at);
    }
    Ok(())
}

/// Makes up the number with ringing RTP sessions, since a core cannot mix as many calls.
async fn time_list(proxy: &Proxy<'_>, timings: &Timings, mut sessions: usize) -> Result<()> {
    let mut refusals = 0;
    while sessions < LISTED_SESSIONS && refusals < 6 {
        let created = proxy
            .api
            .post(
                "/v1/rtp/sessions",
                json!({"codec": "pcmu", "answered": false}),
            )
            .await;
        match created.map_err(anyhow::Error::from) {
            Ok(_) => (sessions, refusals) = (sessions + 1, 0),
            Err(error) if is_at_capacity(&error) => {
                refusals += 1;
                sleep(Duration::from_millis(500)).await;
            }
            Err(error) => return Err(error),
        }
    }
    for _ in 0..LISTINGS {
        sleep(5 * FRAME).await;
        timings
            .time(
                &format!("list {sessions} sessions"),
                proxy.fetch("/v1/sessions"),
            )
            .await?;
    }
    Ok(())
}

async fn time_burst(proxy: &Proxy<'_>, timings: &Timings) -> Result<()> {
    let outcomes = join_all((0..BURST_CALLS).map(|_| proxy.call_in(Shape::FOUR_PARTIES))).await;
    let admitted = outcomes
        .into_iter()
        .filter(|outcome| !outcome.as_ref().is_err_and(is_at_capacity));
    let admitted = admitted.collect::<Result<Vec<_>>>()?;
    let name = format!(
        "{BURST_CALLS} offers with agents at once ({} admitted), to first audio",
        admitted.len()
    );
    for (_, opening) in &admitted {
        timings.add(&name, opening.first_audio.context("no audio")?);
    }
    sleep(WARM_UP).await;
    Ok(())
}
