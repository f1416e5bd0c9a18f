//! The reference call controller: warm transfers over a SIP trunk, on the engine's public HTTP API.
//!
//! The engine is the one authority on who is in a call. A [`sip::Line`] ties a SIP dialog to an
//! engine session, so that whichever ends first ends the other. A consult therefore never touches a
//! dialog: it hangs up the session, and it learns its outcome from the engine's `consult_end`.

mod config;
mod consult;
mod engine;
mod policy;
mod refusal;
mod routes;
mod sip;
mod tools;
mod translation;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

use self::config::Config;
use self::consult::Consults;
use self::engine::Engine;
use self::sip::Trunk;

/// How long each step of shutting down waits for an engine or a trunk that does not answer.
const SHUTDOWN_STEP_LIMIT: Duration = Duration::from_secs(4);

/// The command's flags.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The TOML file that names the engine, the SIP trunk and the destinations
    #[arg(long, env = "MEDIA_PROXY_CONFIG", value_name = "FILE")]
    config: PathBuf,
    /// Validate the file, print what each destination dials, and exit
    #[arg(long)]
    check: bool,
}

/// Runs the command to its end.
pub async fn run(args: Args) -> anyhow::Result<()> {
    let config = Arc::new(Config::load(&args.config)?);
    if args.check {
        print!("{}", config.summary());
        return Ok(());
    }
    let api_key = key_from_env("MEDIA_PROXY_API_KEY", "the key that the engine was given")?;
    let controller_key = key_from_env(
        "MEDIA_PROXY_CONTROLLER_KEY",
        "a new key for your agents, such as the output of `openssl rand -hex 32`",
    )?;
    ensure!(
        api_key != controller_key,
        "MEDIA_PROXY_CONTROLLER_KEY must differ from MEDIA_PROXY_API_KEY: agents hold it, and must not reach the engine"
    );
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;

    let file = args.config.display();
    let listener = TcpListener::bind(config.listen)
        .await
        .with_context(|| format!("{file}: `listen`: cannot use {}", config.listen))?;
    let engine = Engine::connect(&config.engine, &api_key).await?;
    let trunk = Trunk::start(config.clone(), engine.clone())
        .await
        .with_context(|| file.to_string())?;
    println!("listening on http://{}", listener.local_addr()?);
    println!("SIP on {} {}", config.sip.transport, trunk.address());

    let consults = Arc::new(Consults::new(config.clone(), engine.clone(), trunk.clone()));
    let router = routes::router(&config, consults.clone(), engine, controller_key);
    tokio::select! {
        served = axum::serve(listener, router).into_future() => served?,
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    tracing::info!("shutting down: hanging up every SIP call");
    let _late = tokio::time::timeout(SHUTDOWN_STEP_LIMIT, consults.cancel_all()).await;
    let _late = tokio::time::timeout(SHUTDOWN_STEP_LIMIT, trunk.hang_up_all()).await;
    Ok(())
}

fn key_from_env(variable: &str, what: &str) -> anyhow::Result<String> {
    let key = std::env::var(variable).unwrap_or_default();
    ensure!(!key.trim().is_empty(), "set {variable} to {what}");
    Ok(key.trim().to_owned())
}
