//! Keeps a server full of changing consults and bad neighbours, then checks that it gives everything back.

use std::fmt;
use std::time::Duration;

use anyhow::{Result, ensure};
use futures_util::future::join_all;
use media_proxy::client::EngineClient;
use tokio::net::TcpListener;
use tokio::time::{Instant, sleep};

use super::churn::{Seat, Tally};
use crate::generator::{Crowd, UdpEnd};
use crate::measure::ms;
use crate::servers::Proxy;
use crate::support::API_KEY;
use crate::{Options, host};

const RAMP_TIME: Duration = Duration::from_secs(10);
const REPORTS: u32 = 10;
const ONE_SEAT_STAYS_IN: usize = 10;

/// The server keeps events for five minutes, so that streams can resume.
const MAX_RECOVERY_TIME: Duration = Duration::from_secs(330);

/// For tables that have grown, and pages that the allocator cannot return. A leak of 3 kB a consult exceeds it.
const MEMORY_ALLOWANCE_KB: f64 = 8192.0;

#[derive(clap::Args)]
pub struct Args {
    /// How long the load lasts
    #[arg(long, default_value = "20m", value_parser = super::window)]
    duration: Duration,
    /// Consults at once
    #[arg(long, default_value_t = 100)]
    calls: usize,
}

struct Holdings {
    sessions: f64,
    memory_kb: f64,
    descriptors: usize,
    free_port_pairs: f64,
    callbacks_waiting: f64,
}

impl Holdings {
    async fn of(proxy: &Proxy<'_>) -> Result<Self> {
        let (metrics, pid) = (proxy.metrics().await?, proxy.process.pid());
        Ok(Self {
            sessions: metrics.sum("sessions{"),
            // Without the program's own pages, which are read in as they are first used.
            memory_kb: host::memory_kb(pid, "RssAnon")?,
            descriptors: host::descriptors(pid)?,
            free_port_pairs: metrics.sum("free_rtp_port_pairs"),
            callbacks_waiting: metrics.sum("callbacks_waiting"),
        })
    }

    fn is_back_at(&self, baseline: &Self) -> bool {
        self.sessions + self.callbacks_waiting == 0.0
            && self.memory_kb <= baseline.memory_kb + MEMORY_ALLOWANCE_KB
            && self.descriptors <= baseline.descriptors
            && self.free_port_pairs == baseline.free_port_pairs
    }
}

impl fmt::Display for Holdings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} sessions, {:.1} MB, {} descriptors, {} free port pairs, {} calls' callbacks waiting",
            self.sessions,
            self.memory_kb / 1024.0,
            self.descriptors,
            self.free_port_pairs,
            self.callbacks_waiting
        )
    }
}

pub async fn run(args: &Args, options: &Options, crowd: &Crowd) -> Result<()> {
    // Nobody accepts on it until the load is over, so every callback hangs.
    let receiver = TcpListener::bind("127.0.0.1:0").await?;
    let callback_flag = format!("--callback-url=http://{}", receiver.local_addr()?);
    let mut proxy = Proxy::start(options, crowd, &[&callback_flag]).await?;
    let (baseline, before) = (Holdings::of(&proxy).await?, proxy.metrics().await?);
    println!("Baseline: {baseline}");

    let (tally, stranger, started) = (Tally::default(), UdpEnd::bind()?, Instant::now());
    let take_seat = async |number: usize| {
        sleep(RAMP_TIME.mul_f64(number as f64 / args.calls as f64)).await;
        let stays = number.is_multiple_of(ONE_SEAT_STAYS_IN);
        Seat {
            proxy: &proxy,
            tally: &tally,
            stranger: &stranger,
            until: started + args.duration,
            stays,
        }
        .run()
        .await;
    };
    let report = async {
        for _ in 0..REPORTS {
            sleep(args.duration / REPORTS).await;
            let load = proxy.metrics().await?.sum("load ");
            println!(
                "{:>5} s: {}, load {load:.2}",
                started.elapsed().as_secs(),
                Holdings::of(&proxy).await?
            );
        }
        anyhow::Ok(())
    };
    tokio::join!(join_all((0..args.calls).map(take_seat)), report).1?;

    let answer = async || [(axum::http::header::CONNECTION, "close")];
    tokio::spawn(axum::serve(receiver, axum::Router::new().fallback(answer)).into_future());
    // The generator's idle connections would count among the server's descriptors.
    proxy.api = EngineClient::new(proxy.api.base_url(), API_KEY);
    let stopped = Instant::now();
    let left = loop {
        let holdings = Holdings::of(&proxy).await?;
        if holdings.is_back_at(&baseline) || stopped.elapsed() > MAX_RECOVERY_TIME {
            break holdings;
        }
        sleep(Duration::from_secs(2)).await;
    };
    println!(
        "{} s after the last call: {left}",
        stopped.elapsed().as_secs()
    );

    let after = proxy.metrics().await?;
    println!(
        "{} consults, {} with stalled agents; {} failed, {} refused; {} paths heard; {} garbage datagrams.",
        tally.consults.get(),
        tally.with_stalled_agents.get(),
        tally.failed.get(),
        tally.refused.get(),
        tally.paths_heard.get(),
        tally.garbage_datagrams.get()
    );
    println!(
        "Frames over 5 ms late: {:.3}%. Audio concealed: {:.3}%. Longest gap between packets: {:.0} ms.",
        100.0 * after.late_share_since(&before),
        100.0 * after.concealed_share_since(&before),
        ms(tally.longest_gap.get())
    );
    let ends = |reason| after.sum(&format!("session_ends_total{{reason=\"{reason}\""));
    let asked_ends: f64 = ["hangup", "peer_closed", "consult_ended"]
        .map(ends)
        .iter()
        .sum();
    let consults = tally.consults.get() as f64;
    ensure!(tally.failed.get() == 0, "a healthy call failed");
    ensure!(
        tally.refused.get() * 20 <= tally.consults.get(),
        "the server did not hold {} consults",
        args.calls
    );
    ensure!(
        asked_ends == 2.0 * consults,
        "{asked_ends} sessions ended as asked, of {}",
        2.0 * consults
    );
    ensure!(
        after.sum("consult_outcomes_total") == consults,
        "not every consult had exactly one outcome"
    );
    ensure!(
        left.is_back_at(&baseline),
        "the server did not return to its baseline"
    );
    println!("Passed.");
    Ok(())
}
