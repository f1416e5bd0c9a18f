//! Janus, rtpengine and media-proxy, one after another under the same load.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use media_proxy::codec::Codec;
use media_proxy::consult::Phase;

use super::chart::{self, Panel};
use crate::generator::Crowd;
use crate::measure::{WARM_UP, Window, mean_ms, percentile_ms, print_head};
use crate::servers::{Janus, Leg, Proxy, Room, Rtpengine, Shape};
use crate::{Options, host};

#[derive(clap::Args)]
pub struct Args {
    /// Calls at once. rtpengine gets half as many, which is what fits on a core
    #[arg(long, default_value_t = 40)]
    calls: usize,
    /// How long to measure each row
    #[arg(long, default_value = "12s", value_parser = super::window)]
    window: Duration,
    /// Only the rows whose names hold this text; may be repeated
    #[arg(long)]
    only: Vec<String>,
    /// Write the chart to this SVG file
    #[arg(long, conflicts_with = "only")]
    chart: Option<PathBuf>,
}

#[derive(Clone, Copy)]
enum Setup {
    Janus(Room),
    Rtpengine,
    Ours(Shape),
}

const JANUS_2: &str = "Janus, 2 parties, 8 kHz";
const JANUS_TUNED: &str = "Janus, 2 parties, 8 kHz, tuned";
const JANUS_4: &str = "Janus, 4 parties, 16 kHz";
const RTPENGINE: &str = "rtpengine, 2 parties";
const OURS_2: &str = "media-proxy, 2 parties, RTP";
const OURS_4: &str = "media-proxy, 4 parties, RTP";
const OURS_HOLD: &str = "media-proxy, hold, RTP";

const fn janus(hz: u32, parties: usize, prebuffering: u32) -> Setup {
    Setup::Janus(Room {
        hz,
        parties,
        prebuffering,
    })
}

const fn with_rtp_caller(shape: Shape) -> Setup {
    Setup::Ours(Shape {
        caller: Leg::Rtp(Codec::Opus),
        ..shape
    })
}

const SETUPS: [(&str, Setup); 10] = [
    (JANUS_2, janus(8000, 2, 6)),
    (JANUS_TUNED, janus(8000, 2, 2)),
    (JANUS_4, janus(16_000, 4, 6)),
    (RTPENGINE, Setup::Rtpengine),
    (OURS_2, with_rtp_caller(Shape::TWO_PARTIES)),
    (OURS_4, with_rtp_caller(Shape::FOUR_PARTIES)),
    (OURS_HOLD, with_rtp_caller(Shape::HOLD)),
    (
        "media-proxy, 2 parties, WebRTC",
        Setup::Ours(Shape::TWO_PARTIES),
    ),
    (
        "media-proxy, 4 parties, WebRTC",
        Setup::Ours(Shape::FOUR_PARTIES),
    ),
    ("media-proxy, hold, WebRTC", Setup::Ours(Shape::HOLD)),
];

struct Row {
    name: &'static str,
    cpu_ms: f64,
    memory_kb: f64,
    delay_ms: Option<f64>,
    pacing_p99_ms: f64,
}

type Figure = fn(&Row) -> Option<f64>;
const CPU: Figure = |row| Some(row.cpu_ms);
const MEMORY: Figure = |row| Some(row.memory_kb);
const DELAY: Figure = |row| row.delay_ms;
const PACING: Figure = |row| Some(row.pacing_p99_ms);

/// What is compared, our row, the other row, and how many times lower ours should be.
const TARGETS: [(&str, Figure, &str, &str, f64); 9] = [
    ("CPU, 4 parties, against Janus", CPU, OURS_4, JANUS_4, 3.0),
    ("CPU, 2 parties, against Janus", CPU, OURS_2, JANUS_2, 2.5),
    (
        "CPU on hold, against our 4 parties",
        CPU,
        OURS_HOLD,
        OURS_4,
        1.0 / 0.7,
    ),
    (
        "Delay, against tuned Janus",
        DELAY,
        OURS_2,
        JANUS_TUNED,
        2.0,
    ),
    ("Delay, against rtpengine", DELAY, OURS_2, RTPENGINE, 1.0),
    (
        "Pacing error, 2 parties, against Janus",
        PACING,
        OURS_2,
        JANUS_2,
        4.0,
    ),
    (
        "Pacing error, 4 parties, against Janus",
        PACING,
        OURS_4,
        JANUS_4,
        4.0,
    ),
    (
        "Memory, 2 parties, against Janus",
        MEMORY,
        OURS_2,
        JANUS_2,
        2.0,
    ),
    (
        "Memory, 4 parties, against Janus",
        MEMORY,
        OURS_4,
        JANUS_4,
        2.0,
    ),
];

pub async fn run(args: &Args, options: &Options, crowd: &Crowd) -> Result<()> {
    print_head(&[
        "Server",
        "Calls",
        "Paths heard",
        "CPU, ms per call-second",
        "Memory, kB per call",
        "Delay, ms",
        "Pacing error p50 / p99, ms",
        "Server's / generator's core",
    ]);
    let mut rows = Vec::new();
    for (name, setup) in SETUPS
        .into_iter()
        .filter(|(name, _)| super::is_wanted(&args.only, name))
    {
        rows.push(
            measure(name, setup, args, options, crowd)
                .await
                .context(name)?,
        );
    }
    let find =
        |name: &str, figure: Figure| rows.iter().find(|row| row.name == name).and_then(figure);

    print_head(&["Figure", "Times lower", "Target", "Met"]);
    for (what, figure, ours, other, target) in TARGETS {
        if let (Some(ours), Some(other)) = (find(ours, figure), find(other, figure)) {
            let verdict = if other / ours >= target { "yes" } else { "no" };
            println!("| {what} | {:.2} | {target:.2} | {verdict} |", other / ours);
        }
    }

    if let Some(path) = &args.chart {
        let panel = |title, figure, names: &[&'static str]| Panel {
            title,
            bars: names
                .iter()
                .filter_map(|&name| Some((name, find(name, figure)?)))
                .collect(),
        };
        let panels = [
            panel(
                "CPU, ms per call-second",
                CPU,
                &[OURS_2, JANUS_2, RTPENGINE, OURS_4, JANUS_4],
            ),
            panel(
                "Memory, kB per call",
                MEMORY,
                &[OURS_2, JANUS_2, RTPENGINE, OURS_4, JANUS_4],
            ),
            panel(
                "Delay, ms",
                DELAY,
                &[OURS_2, JANUS_2, JANUS_TUNED, RTPENGINE],
            ),
            panel(
                "Pacing error at p99, ms",
                PACING,
                &[OURS_2, JANUS_2, RTPENGINE, OURS_4, JANUS_4],
            ),
        ];
        std::fs::write(path, chart::render(&panels))?;
    }
    Ok(())
}

async fn measure(
    name: &'static str,
    setup: Setup,
    args: &Args,
    options: &Options,
    crowd: &Crowd,
) -> Result<Row> {
    let (idle_kb, window) = match setup {
        Setup::Janus(room) => {
            let janus = Janus::start(options).await?;
            let phase = if room.parties == 2 {
                Phase::Merged
            } else {
                Phase::MergedWithBoth
            };
            load(
                janus.process.pid(),
                args.calls,
                phase,
                args.window,
                async || janus.place(crowd, room),
            )
            .await?
        }
        Setup::Rtpengine => {
            let rtpengine = Rtpengine::start(options).await?;
            load(
                rtpengine.process.pid(),
                args.calls.div_ceil(2),
                Phase::Merged,
                args.window,
                async || rtpengine.place(crowd).await,
            )
            .await?
        }
        Setup::Ours(shape) => {
            let proxy = Proxy::start(options, crowd, &[]).await?;
            load(
                proxy.process.pid(),
                args.calls,
                shape.phase,
                args.window,
                async || proxy.place(shape).await,
            )
            .await?
        }
    };
    let (cpu_ms, memory_kb) = (
        window.cpu_ms_per_call_second(),
        (window.rss_kb - idle_kb) / window.calls as f64,
    );
    let audit = window.audit?;
    let [pacing_p50_ms, pacing_p99_ms] =
        [50, 99].map(|percent| percentile_ms(&audit.pacing_errors, percent));
    let delay_ms = mean_ms(&audit.delays);
    println!(
        "| {name} | {} | {} | {cpu_ms:.2} | {memory_kb:.0} | {} | {pacing_p50_ms:.2} / {pacing_p99_ms:.2} | {:.0}% / {:.0}% |",
        window.calls,
        audit.paths,
        delay_ms.map_or("-".into(), |delay| format!("{delay:.1}")),
        100.0 * window.server_load,
        100.0 * window.generator_load,
    );
    Ok(Row {
        name,
        cpu_ms,
        memory_kb,
        delay_ms,
        pacing_p99_ms,
    })
}

/// Returns the server's memory before the calls, and the measurement with them.
async fn load(
    pid: u32,
    count: usize,
    phase: Phase,
    length: Duration,
    place: impl AsyncFn() -> Result<crate::call::Call>,
) -> Result<(f64, Window)> {
    let idle_kb = host::memory_kb(pid, "VmRSS")?;
    let mut calls = Vec::new();
    for _ in 0..count {
        calls.push(place().await?);
        // A mixer's clock may start with its call, and real calls do not start in step.
        tokio::time::sleep(Duration::from_millis(rand::random_range(0..20))).await;
    }
    tokio::time::sleep(WARM_UP).await;
    Ok((idle_kb, Window::measure(pid, &calls, phase, length).await?))
}
