//! The command line.

use std::io::IsTerminal;
use std::process::ExitCode;

use clap::{Parser, Subcommand, ValueEnum};
use media_proxy::{controller, demo, server};
use tracing::subscriber::set_global_default;
use tracing_subscriber::filter::{EnvFilter, LevelFilter, Targets};
use tracing_subscriber::layer::SubscriberExt;

/// A sidecar media server for warm transfers
#[derive(Parser)]
#[command(version = concat!(env!("CARGO_PKG_VERSION"), " (", env!("BUILD_COMMIT"), ")"))]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Format of the log on standard error; RUST_LOG sets its level
    #[arg(
        long,
        global = true,
        env = "MEDIA_PROXY_LOG_FORMAT",
        default_value = "text"
    )]
    log_format: LogFormat,
}

#[derive(Subcommand)]
enum Command {
    /// Run the engine
    Serve(Box<server::Config>),
    /// Run the reference call controller, which dials specialists over SIP
    Controller(controller::Args),
    /// Run a whole warm transfer on loopback
    Demo(demo::Args),
}

#[derive(Clone, Copy, ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

#[tokio::main]
async fn main() -> ExitCode {
    let cli = Cli::parse();
    let default_level = if matches!(cli.command, Command::Demo(_)) {
        LevelFilter::WARN
    } else {
        LevelFilter::INFO
    };
    start_logging(cli.log_format, default_level);
    media_proxy::tls::install_crypto_provider();
    let result = match cli.command {
        Command::Serve(config) => server::run(*config).await,
        Command::Controller(args) => controller::run(args).await,
        Command::Demo(args) => demo::run(args).await,
    };
    if let Err(error) = &result {
        eprintln!("error: {error:#}");
    }
    ExitCode::from(u8::from(result.is_err()))
}

fn start_logging(format: LogFormat, default_level: LevelFilter) {
    // Whatever RUST_LOG says: libraries log whole handshakes, keys included, and from media threads.
    let libraries = Targets::new()
        .with_target("media_proxy", LevelFilter::TRACE)
        .with_target("rsipstack", LevelFilter::WARN);
    let wanted = EnvFilter::builder()
        .with_default_directive(default_level.into())
        .from_env_lossy();
    let filters = tracing_subscriber::registry().with(libraries).with(wanted);
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .with_target(false);
    // Not `init`, whose bridge from the `log` crate would be asked about every WebSocket frame.
    let installed = match format {
        LogFormat::Text => {
            set_global_default(filters.with(lines.with_ansi(std::io::stderr().is_terminal())))
        }
        LogFormat::Json => {
            set_global_default(filters.with(lines.json().flatten_event(true).with_span_list(false)))
        }
    };
    installed.expect("logging starts once");
}
