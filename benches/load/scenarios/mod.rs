//! One module for each subcommand.

pub mod capacity;
mod chart;
mod churn;
pub mod compare;
pub mod costs;
pub mod interfaces;
pub mod overload;
pub mod soak;

use std::time::Duration;

use crate::call::SHORTEST_TAPE;

/// Parses how long to measure, which must be long enough to hear everybody.
fn window(text: &str) -> Result<Duration, String> {
    let length = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    (length >= SHORTEST_TAPE)
        .then_some(length)
        .ok_or(format!("it must be at least {SHORTEST_TAPE:?}"))
}

/// Whether `--only` asks for the row called `name`.
fn is_wanted(only: &[String], name: &str) -> bool {
    only.is_empty() || only.iter().any(|part| name.contains(part))
}
