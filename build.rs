//! Stamps the binary with the commit that it was built from, for `/healthz`.

use std::process::Command;
use std::{env, fs};

fn main() {
    println!("cargo::rerun-if-env-changed=MEDIA_PROXY_COMMIT");
    let commit = env::var("MEDIA_PROXY_COMMIT")
        .ok()
        .or_else(packaged_commit)
        .or_else(checked_out_commit);
    println!(
        "cargo::rustc-env=BUILD_COMMIT={}",
        commit.as_deref().unwrap_or("unknown")
    );
}

/// `cargo package` leaves the commit in this file.
fn packaged_commit() -> Option<String> {
    let info = fs::read_to_string(".cargo_vcs_info.json").ok()?;
    Some(info.split("\"sha1\"").nth(1)?.split('"').nth(1)?.to_owned())
}

fn checked_out_commit() -> Option<String> {
    // HEAD's log changes with every commit and checkout.
    println!(
        "cargo::rerun-if-changed={}",
        git(&["rev-parse", "--git-path", "logs/HEAD"])?
    );
    git(&["rev-parse", "HEAD"])
}

fn git(args: &[&str]) -> Option<String> {
    let output = Command::new("git").args(args).output().ok()?;
    output
        .status
        .success()
        .then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
}
