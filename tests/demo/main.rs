//! The `demo` command and its console, run as a user runs them.

#[path = "../support/mod.rs"]
mod support;

mod console;
mod guard;
mod page;
mod transfer;

use support::{Process, media_proxy};

/// Starts `demo --browser`, and returns it with the address that it prints.
async fn start_console() -> (Process, String) {
    let mut demo = Process::spawn(media_proxy().args(["demo", "--browser", "--no-open"]));
    let url = demo.line_after("The console is at ").await;
    (demo, url)
}
