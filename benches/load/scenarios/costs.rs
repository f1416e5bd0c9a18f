//! What each codec, dialect and option costs, as a change to one of two plain calls.

use std::time::Duration;

use anyhow::{Context, Result};
use media_proxy::agent::Dialect;
use media_proxy::client::session_path;
use media_proxy::codec::Codec;
use serde_json::json;

use crate::Options;
use crate::generator::{Crowd, Habit};
use crate::measure::{WARM_UP, Window, mean_ms, print_head};
use crate::servers::{Leg, Proxy, Shape};

#[derive(clap::Args)]
pub struct Args {
    /// Calls at once
    #[arg(long, default_value_t = 40)]
    calls: usize,
    /// How long to measure each row
    #[arg(long, default_value = "6s", value_parser = super::window)]
    window: Duration,
    /// Only the rows whose names hold this text; may be repeated
    #[arg(long)]
    only: Vec<String>,
}

pub async fn run(args: &Args, options: &Options, crowd: &Crowd) -> Result<()> {
    let phone = |specialist| Shape {
        specialist,
        ..Shape::TWO_PARTIES
    };
    let agents = |dialect, habit| Shape {
        agents: Some((dialect, habit)),
        ..Shape::FOUR_PARTIES
    };
    let rows = [
        ("2 parties, pcmu", Shape::TWO_PARTIES, false),
        ("2 parties, pcmu with SRTP", phone(Leg::Srtp), false),
        ("2 parties, pcma", phone(Leg::Rtp(Codec::Pcma)), false),
        ("2 parties, g722", phone(Leg::Rtp(Codec::G722)), false),
        ("2 parties, slin", phone(Leg::Rtp(Codec::Slin)), false),
        ("2 parties, slin16", phone(Leg::Rtp(Codec::Slin16)), false),
        ("2 parties, opus", phone(Leg::Rtp(Codec::Opus)), false),
        ("4 parties, native", Shape::FOUR_PARTIES, false),
        ("4 parties, native, recorded", Shape::FOUR_PARTIES, true),
        (
            "4 parties, native, each turn sent at once",
            agents(Dialect::Native, Habit::Bursts),
            false,
        ),
        (
            "4 parties, twilio",
            agents(Dialect::Twilio, Habit::Streams),
            false,
        ),
        (
            "4 parties, pipecat",
            agents(Dialect::Pipecat, Habit::Streams),
            false,
        ),
    ];
    print_head(&["WebRTC caller with", "CPU, ms per call-second", "Delay, ms"]);
    for (name, shape, is_recorded) in rows
        .into_iter()
        .filter(|row| super::is_wanted(&args.only, row.0))
    {
        let (proxy, mut calls) = (Proxy::start(options, crowd, &[]).await?, Vec::new());
        proxy.fill(&mut calls, shape, args.calls).await?;
        for call in calls.iter().filter(|_| is_recorded) {
            proxy
                .api
                .post(
                    &format!("{}/recording", session_path(&call.sessions[0].0)),
                    json!({}),
                )
                .await?;
        }
        tokio::time::sleep(WARM_UP).await;
        let window = Window::measure(proxy.process.pid(), &calls, shape.phase, args.window).await?;
        let cpu_ms = window.cpu_ms_per_call_second();
        let delay_ms = mean_ms(&window.audit.context(name)?.delays).unwrap_or(f64::NAN);
        println!("| {name} | {cpu_ms:.2} | {delay_ms:.1} |");
    }
    Ok(())
}
