//! The `demo` command.

/// The command's flags.
#[derive(Debug, clap::Args)]
pub struct Args {}

/// Runs the command to its end.
pub async fn run(_args: Args) -> anyhow::Result<()> {
    anyhow::bail!("this command is not built yet")
}
