//! Starts a headless browser that has a fake microphone and cannot look up any outside host.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use super::Process;

const CHROMIUM_FLAGS: &[&str] = &[
    "--headless",
    "--disable-gpu",
    "--disable-audio-output",
    "--disable-quic",
    "--no-first-run",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-features=WebRtcHideLocalIpsWithMdns,MediaRouter",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--allow-loopback-in-peer-connection",
    "--use-fake-device-for-media-stream",
    "--use-fake-ui-for-media-stream",
    "--autoplay-policy=no-user-gesture-required",
    "--remote-debugging-port=0",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BrowserKind {
    Chromium,
    Firefox,
}

/// Dropping it kills the browser, with no goodbye to anyone.
pub struct Browser {
    pub process: Process,
    pub profile: TempDir,
}

impl Browser {
    /// Set `CHROMIUM` or `FIREFOX` if the program goes by another name than Debian's.
    pub fn open(kind: BrowserKind, url: &str) -> Self {
        let profile = TempDir::new().unwrap();
        let mut command = match kind {
            BrowserKind::Chromium => chromium(profile.path()),
            BrowserKind::Firefox => firefox(profile.path()),
        };
        // A killed browser leaves files behind; here they go when the profile does.
        command
            .env("HOME", profile.path())
            .env("TMPDIR", profile.path());
        Self {
            process: Process::spawn(command.arg(url)),
            profile,
        }
    }

    /// The address of Chromium's DevTools and the path of its socket, once it listens. Firefox has none.
    pub fn devtools(&self) -> Option<(String, String)> {
        let file = std::fs::read_to_string(self.profile.path().join("DevToolsActivePort")).ok()?;
        let (port, path) = file.split_once('\n')?;
        Some((format!("127.0.0.1:{port}"), path.to_owned()))
    }
}

fn program(variable: &str, default: &str) -> Command {
    Command::new(std::env::var_os(variable).unwrap_or_else(|| default.into()))
}

fn chromium(profile: &Path) -> Command {
    let mut command = program("CHROMIUM", "chromium");
    command
        .args(CHROMIUM_FLAGS)
        .arg(format!("--user-data-dir={}", profile.display()));
    let we_are_root = profile.metadata().unwrap().uid() == 0;
    if we_are_root {
        command.arg("--no-sandbox");
    }
    command
}

fn firefox(profile: &Path) -> Command {
    std::fs::write(profile.join("user.js"), include_str!("firefox.prefs")).unwrap();
    let mut command = program("FIREFOX", "firefox-esr");
    command
        .args(["--headless", "--no-remote", "--profile"])
        .arg(profile);
    command
}
