//! The `demo` command: a real server on loopback, driven through its public API alone.

mod cast;
mod clips;
mod console;
mod hearing;
mod transfer;

use std::path::PathBuf;

use crate::client::EngineClient;
use crate::server::{Config, Server};

/// The command's flags.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Open a console page and be the caller yourself
    #[arg(long)]
    browser: bool,

    /// The console's port on 127.0.0.1 [default: a free one]
    #[arg(long, requires = "browser")]
    port: Option<u16>,

    /// Only print the console's address
    #[arg(long, requires = "browser")]
    no_open: bool,

    /// Where to write what each party heard
    #[arg(
        long,
        value_name = "DIR",
        default_value = "demo-output",
        conflicts_with = "browser"
    )]
    output: PathBuf,
}

/// Runs the command to its end.
pub async fn run(args: Args) -> anyhow::Result<()> {
    let api_key = secret();
    let server = Server::start(Config::loopback(&api_key)).await?;
    let engine = EngineClient::new(&server.url(), &api_key);
    let result = if args.browser {
        console::serve(engine, args.port.unwrap_or(0), !args.no_open).await
    } else {
        transfer::play(&engine, &args.output).await
    };
    server.shutdown().await;
    result
}

fn secret() -> String {
    format!("{:032x}", rand::random::<u128>())
}
