//! Load tests of the whole server, alone and beside Janus and rtpengine. Linux only.
//!
//! Run them with `scripts/bench` and `scripts/soak`. docs/performance.md has the definitions.

mod call;
mod generator;
mod host;
mod measure;
#[expect(dead_code, reason = "only the caller's encoder is used here")]
#[path = "../quality/opus_peer.rs"]
mod opus_peer;
mod scenarios;
mod servers;
#[path = "../../tests/support/mod.rs"]
mod support;

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use scenarios::{capacity, compare, costs, interfaces, overload, soak};

/// Load tests of media-proxy
#[derive(Parser)]
#[command(bin_name = "scripts/bench")]
struct Cli {
    #[command(subcommand)]
    scenario: Scenario,
    #[command(flatten)]
    options: Options,
}

#[derive(Args)]
struct Options {
    /// Cores for the server, as taskset takes them
    #[arg(long, global = true, default_value = "0")]
    server_cores: String,
    /// Core for the load generator
    #[arg(long, global = true, default_value = "1")]
    generator_core: String,
    /// The media-proxy to measure
    #[arg(long, global = true, default_value = env!("CARGO_BIN_EXE_media-proxy"), hide_default_value = true)]
    program: PathBuf,
    /// Where Janus and rtpengine are unpacked; / if they are installed
    #[arg(long, global = true, default_value = "target/peers/root")]
    peers: PathBuf,
}

#[derive(Subcommand)]
enum Scenario {
    /// Janus, rtpengine and media-proxy under the same load
    Compare(compare::Args),
    /// Add WebRTC consults until the server refuses them or falls behind
    Capacity(capacity::Args),
    /// Time the routes, idle and under load, then a long list and a burst of calls
    #[command(alias = "latency")]
    Interfaces(interfaces::Args),
    /// The cost of each codec and dialect, SRTP and recording
    Costs(costs::Args),
    /// Offer twice the capacity; fails unless the excess is refused and the rest stay clean
    Overload(overload::Args),
    /// Churn, garbage, stalled agents and a dead callback receiver; fails on a drop or a leak
    Soak(soak::Args),
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    // A plain `cargo bench` or `cargo test --benches` comes here too, with no scenario.
    if std::env::var_os("LOAD_BENCH").is_none() {
        println!("The load tests take minutes and need two quiet cores: run scripts/bench.");
        return Ok(());
    }
    let Cli { scenario, options } =
        Cli::parse_from(std::env::args().filter(|word| word != "--bench"));
    host::pin_self(&options.generator_core)?;
    let (_, most_descriptors) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most_descriptors, most_descriptors)?;
    println!(
        "{}. Server on core {}, generator on core {}.",
        host::describe(),
        options.server_cores,
        options.generator_core
    );

    let crowd = generator::Crowd::start()?;
    match scenario {
        Scenario::Compare(args) => compare::run(&args, &options, &crowd).await,
        Scenario::Capacity(args) => capacity::run(&args, &options, &crowd).await,
        Scenario::Interfaces(args) => interfaces::run(&args, &options, &crowd).await,
        Scenario::Costs(args) => costs::run(&args, &options, &crowd).await,
        Scenario::Overload(args) => overload::run(&args, &options, &crowd).await,
        Scenario::Soak(args) => soak::run(&args, &options, &crowd).await,
    }
}
