//! Offers a server twice what it can hold.

use std::time::Duration;

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use tokio::time::{Instant, sleep};

use super::capacity::fill_to_the_limit;
use crate::Options;
use crate::call::Call;
use crate::generator::Crowd;
use crate::measure::{Window, ms, percentile_ms};
use crate::servers::{MAX_LATE_SHARE, Proxy, Shape, is_at_capacity};

const SHAPE: Shape = Shape::FOUR_PARTIES;

/// All the callers come within this time, and the refused ones try again as often.
const ARRIVAL_TIME: Duration = Duration::from_secs(5);
const MAX_CONCEALED_SHARE: f64 = 0.001;

#[derive(clap::Args)]
pub struct Args {
    /// How long the callers keep trying
    #[arg(long, default_value = "60s", value_parser = super::window)]
    duration: Duration,
    /// The server's capacity [default: what it admits when filled gradually]
    #[arg(long)]
    capacity: Option<usize>,
}

pub async fn run(args: &Args, options: &Options, crowd: &Crowd) -> Result<()> {
    let capacity = match args.capacity {
        Some(capacity) => capacity,
        None => {
            let (proxy, mut calls) = (Proxy::start(options, crowd, &[]).await?, Vec::new());
            fill_to_the_limit(&proxy, &mut calls, SHAPE, usize::MAX).await?;
            calls.len()
        }
    };
    let proxy = Proxy::start(options, crowd, &[]).await?;
    let (before, until) = (proxy.metrics().await?, Instant::now() + args.duration);
    let callers = try_join_all((0..2 * capacity).map(|_| keep_calling(&proxy, until))).await?;
    let calls: Vec<Call> = callers.into_iter().flatten().collect();
    let window = Window::measure(
        proxy.process.pid(),
        &calls,
        SHAPE.phase,
        crate::call::SHORTEST_TAPE,
    )
    .await?;
    let after = proxy.metrics().await?;

    let (late_share, concealed_share) = (
        after.late_share_since(&before),
        after.concealed_share_since(&before),
    );
    let humans = calls
        .iter()
        .flat_map(|call| &call.lines)
        .filter(|(party, _)| party.is_human());
    let longest_gap = humans
        .map(|(_, line)| line.longest_gap())
        .max()
        .unwrap_or_default();
    println!(
        "Capacity {capacity}; {} callers kept trying for {:?}.",
        2 * capacity,
        args.duration
    );
    println!(
        "Admitted {}, each with its B-leg; {} refusals with 503.",
        calls.len(),
        after.sum("refusals_total")
    );
    println!(
        "Frames over 5 ms late: {:.3}%. Audio concealed: {:.3}%.",
        100.0 * late_share,
        100.0 * concealed_share
    );
    println!(
        "Server's core {:.0}%, generator's {:.0}%.",
        100.0 * window.server_load,
        100.0 * window.generator_load
    );
    let audit = window.audit?;
    println!(
        "Heard on all {} sampled paths; pacing error p99 {:.2} ms; longest gap between packets {:.0} ms.",
        audit.paths,
        percentile_ms(&audit.pacing_errors, 99),
        ms(longest_gap)
    );
    ensure!(calls.len() < 2 * capacity, "nobody was refused");
    ensure!(
        calls.len() * 4 >= capacity * 3,
        "the server took much less than it can hold"
    );
    ensure!(
        after.sum("session_ends_total") == 0.0,
        "an admitted call ended"
    );
    ensure!(late_share < MAX_LATE_SHARE, "too many frames were late");
    ensure!(
        concealed_share < MAX_CONCEALED_SHARE,
        "too much audio was concealed"
    );
    println!("Passed.");
    Ok(())
}

async fn keep_calling(proxy: &Proxy<'_>, until: Instant) -> Result<Option<Call>> {
    sleep(ARRIVAL_TIME.mul_f64(rand::random())).await;
    loop {
        match proxy.place(SHAPE).await {
            Err(error) if !is_at_capacity(&error) => return Err(error),
            Err(_) if Instant::now() + ARRIVAL_TIME < until => sleep(ARRIVAL_TIME).await,
            outcome => return Ok(outcome.ok()),
        }
    }
}
