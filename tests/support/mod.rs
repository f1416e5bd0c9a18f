//! What the real-time tests share: the server as a process, its events, and browsers.
//!
//! Include it with `#[path = "../support/mod.rs"] mod support;`.

// Each test binary uses its own part of this.
#![allow(dead_code, unused_imports)]

mod browser;
mod caller;
mod events;
mod process;
mod server;

use std::time::Duration;

pub use browser::{Browser, BrowserKind};
pub use caller::BrowserCaller;
pub use events::Events;
pub use process::Process;
pub use server::{API_KEY, Server, media_proxy};

/// Long enough for a busy machine. Only a failing test ever waits this long.
pub const DEADLINE: Duration = Duration::from_secs(60);

const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Polls until `attempt` gives a value. At the deadline it panics, naming `what`.
pub async fn wait_for<T>(what: &str, mut attempt: impl AsyncFnMut() -> Option<T>) -> T {
    eventually(async || {
        attempt()
            .await
            .ok_or_else(|| format!("still waiting for {what}"))
    })
    .await
}

/// Polls until `condition` holds. At the deadline it panics, naming `what`.
pub async fn wait_until(what: &str, mut condition: impl AsyncFnMut() -> bool) {
    wait_for(what, async || condition().await.then_some(())).await;
}

/// Polls until `attempt` succeeds. At the deadline it panics with the last complaint.
pub async fn eventually<T>(mut attempt: impl AsyncFnMut() -> Result<T, String>) -> T {
    let started = std::time::Instant::now();
    loop {
        match attempt().await {
            Ok(value) => return value,
            Err(complaint) => assert!(
                started.elapsed() < DEADLINE,
                "after {DEADLINE:?}: {complaint}"
            ),
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}
