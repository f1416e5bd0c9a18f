//! Adds WebRTC consults in steps, until the server refuses one or falls behind.

use std::time::Duration;

use anyhow::Result;

use crate::Options;
use crate::call::Call;
use crate::generator::Crowd;
use crate::measure::{Window, mean_ms, percentile_ms, print_head};
use crate::servers::{MAX_LATE_SHARE, Proxy, Shape, is_at_capacity};

const FIRST_STEP: usize = 10;
const SETTLING_TIME: Duration = Duration::from_millis(2500);

const SHAPES: [(&str, Shape); 3] = [
    ("4 parties", Shape::FOUR_PARTIES),
    ("hold", Shape::HOLD),
    ("2 parties", Shape::TWO_PARTIES),
];

#[derive(clap::Args)]
pub struct Args {
    /// Calls added at each step
    #[arg(long, default_value_t = 40, value_parser = clap::value_parser!(u16).range(1..))]
    step: u16,
    /// How long to measure each step
    #[arg(long, default_value = "8s", value_parser = super::window)]
    window: Duration,
    /// Only "4 parties", "hold" or "2 parties"; may be repeated
    #[arg(long)]
    only: Vec<String>,
}

pub async fn run(args: &Args, options: &Options, crowd: &Crowd) -> Result<()> {
    for (name, shape) in SHAPES
        .into_iter()
        .filter(|(name, _)| super::is_wanted(&args.only, name))
    {
        print_head(&[
            name,
            "CPU, ms per call-second",
            "Frames over 5 ms late",
            "Delay, ms",
            "Pacing error p99, ms",
            "Server's / generator's core",
        ]);
        let proxy = Proxy::start(options, crowd, &[]).await?;
        let (mut calls, mut held) = (Vec::new(), 0);
        let step = usize::from(args.step);
        for count in [FIRST_STEP]
            .into_iter()
            .chain((step..).step_by(step).filter(|&count| count > FIRST_STEP))
        {
            fill_to_the_limit(&proxy, &mut calls, shape, count).await?;
            if calls.len() > held && keeps_time(&proxy, &calls, shape, args.window).await? {
                held = calls.len();
            }
            if held < count {
                let limit = if held == calls.len() {
                    "refused the next"
                } else {
                    "fell behind at the next step"
                };
                println!("\n{name}: the server held {held} calls, and {limit}.");
                break;
            }
        }
    }
    Ok(())
}

/// Places up to `count` calls and lets them settle. A refusal is final only once the load has been measured afresh.
pub async fn fill_to_the_limit(
    proxy: &Proxy<'_>,
    calls: &mut Vec<Call>,
    shape: Shape,
    count: usize,
) -> Result<()> {
    loop {
        let before = calls.len();
        match proxy.fill(calls, shape, count).await {
            Err(error) if !is_at_capacity(&error) => return Err(error),
            _ if calls.len() == before => return Ok(()),
            _ => tokio::time::sleep(SETTLING_TIME).await,
        }
    }
}

async fn keeps_time(
    proxy: &Proxy<'_>,
    calls: &[Call],
    shape: Shape,
    length: Duration,
) -> Result<bool> {
    let before = proxy.metrics().await?;
    let window = Window::measure(proxy.process.pid(), calls, shape.phase, length).await?;
    let late_share = proxy.metrics().await?.late_share_since(&before);
    let heard = match &window.audit {
        Ok(audit) => format!(
            "{} | {:.2}",
            mean_ms(&audit.delays).map_or("-".into(), |delay| format!("{delay:.1}")),
            percentile_ms(&audit.pacing_errors, 99)
        ),
        Err(error) => format!("{error:#} | -"),
    };
    println!(
        "| {} | {:.2} | {:.3}% | {heard} | {:.0}% / {:.0}% |",
        calls.len(),
        window.cpu_ms_per_call_second(),
        100.0 * late_share,
        100.0 * window.server_load,
        100.0 * window.generator_load
    );
    Ok(late_share < MAX_LATE_SHARE && window.audit.is_ok())
}
