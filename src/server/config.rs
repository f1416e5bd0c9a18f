//! The flags of `media-proxy serve`.

use std::net::{IpAddr, SocketAddr};
use std::num::NonZeroU8;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, ensure};
use clap::Parser;
use humantime::parse_duration;
use url::Url;

use crate::consult::HoldTone;
use crate::worker::PortRange;

/// It has no `Debug`, since it can hold the key.
#[derive(Parser)]
#[command(
    after_help = "The API key comes from MEDIA_PROXY_API_KEY or --api-key-file.\n\
    With --callback-url, MEDIA_PROXY_CALLBACK_SECRET signs the callbacks."
)]
pub struct Config {
    /// Address of the control API
    #[arg(long, env = "MEDIA_PROXY_LISTEN", default_value = "127.0.0.1:8080")]
    pub listen: SocketAddr,
    /// Address that media sockets bind
    #[arg(long, env = "MEDIA_PROXY_MEDIA_IP", default_value = "127.0.0.1")]
    pub media_ip: IpAddr,
    /// Address written into SDP [default: the media IP]
    #[arg(long, env = "MEDIA_PROXY_PUBLIC_IP")]
    pub public_ip: Option<IpAddr>,
    /// The one UDP port for all browsers
    #[arg(long, env = "MEDIA_PROXY_WEBRTC_PORT", default_value_t = 7880)]
    pub webrtc_port: u16,
    /// UDP ports for RTP sessions, two each
    #[arg(long, env = "MEDIA_PROXY_RTP_PORTS", default_value = "20000-29999")]
    pub rtp_ports: PortRange,
    /// Media threads [default: one per core]
    #[arg(long, env = "MEDIA_PROXY_WORKERS")]
    pub workers: Option<NonZeroU8>,
    /// Refuse new callers at this many sessions [default: the pairs in --rtp-ports]
    #[arg(long, env = "MEDIA_PROXY_MAX_SESSIONS")]
    pub max_sessions: Option<usize>,
    /// End a session that sends no media for this long
    #[arg(long, env = "MEDIA_PROXY_IDLE_TIMEOUT", default_value = "60s", value_parser = parse_duration)]
    pub idle_timeout: Duration,
    /// How long running calls may go on after SIGTERM
    #[arg(long, env = "MEDIA_PROXY_DRAIN_TIMEOUT", default_value = "30m", value_parser = parse_duration)]
    pub drain_timeout: Duration,
    /// The controller's base URL, for consult-end and session-end callbacks
    #[arg(long, env = "MEDIA_PROXY_CALLBACK_URL", hide_env_values = true)]
    pub callback_url: Option<Url>,
    /// Folder of ambience and hold audio
    #[arg(long, env = "MEDIA_PROXY_ASSET_DIR")]
    pub asset_dir: Option<PathBuf>,
    /// Folder for recordings
    #[arg(long, env = "MEDIA_PROXY_RECORDING_DIR")]
    pub recording_dir: Option<PathBuf>,
    /// File that holds the API key
    #[arg(long, env = "MEDIA_PROXY_API_KEY_FILE")]
    pub api_key_file: Option<PathBuf>,
    /// Pitch of the hold tone
    #[arg(long, env = "MEDIA_PROXY_HOLD_TONE_HZ", default_value_t = HoldTone::default().frequency_hz)]
    pub hold_tone_hz: f64,
    /// Length of each burst of the hold tone
    #[arg(long, env = "MEDIA_PROXY_HOLD_TONE_ON", default_value_t = HoldTone::default().on.into())]
    pub hold_tone_on: humantime::Duration,
    /// Silence between bursts of the hold tone
    #[arg(long, env = "MEDIA_PROXY_HOLD_TONE_OFF", default_value_t = HoldTone::default().off.into())]
    pub hold_tone_off: humantime::Duration,
    /// Peak level of the hold tone
    #[arg(long, env = "MEDIA_PROXY_HOLD_TONE_DBFS", default_value_t = HoldTone::default().peak_dbfs, allow_negative_numbers = true)]
    pub hold_tone_dbfs: f32,
    /// Never a flag, which any user could read in the process list.
    #[arg(skip = std::env::var("MEDIA_PROXY_API_KEY").ok())]
    pub api_key: Option<String>,
    #[arg(skip = std::env::var("MEDIA_PROXY_CALLBACK_SECRET").ok())]
    pub callback_secret: Option<String>,
}

impl Config {
    /// The defaults on free loopback ports, whatever the environment says.
    pub fn loopback(api_key: &str) -> Self {
        use clap::{CommandFactory, FromArgMatches};
        let command = Self::command().mut_args(|flag| flag.env(None));
        let flags = command.get_matches_from(["serve", "--listen=127.0.0.1:0", "--webrtc-port=0"]);
        Self {
            api_key: Some(api_key.into()),
            ..Self::from_arg_matches(&flags).expect("the defaults are valid")
        }
    }

    pub(super) fn check(&self) -> anyhow::Result<()> {
        ensure!(
            !self.advertised_ip().is_unspecified(),
            "--public-ip is required when --media-ip is {}: give the address at which peers reach this machine",
            self.media_ip
        );
        ensure!(
            !self.idle_timeout.is_zero(),
            "--idle-timeout must be above zero"
        );
        ensure!(
            (100.0..=3400.0).contains(&self.hold_tone_hz),
            "--hold-tone-hz must be from 100 to 3400, the telephone band"
        );
        ensure!(
            (-60.0..=0.0).contains(&self.hold_tone_dbfs),
            "--hold-tone-dbfs must be from -60 to 0"
        );
        let (on, off) = (
            self.hold_tone_on.as_millis(),
            self.hold_tone_off.as_millis(),
        );
        ensure!(
            (20..=60_000).contains(&on),
            "--hold-tone-on must be from 20ms to 60s"
        );
        ensure!(off <= 60_000, "--hold-tone-off must be at most 60s");
        for (flag, dir) in [
            ("--asset-dir", &self.asset_dir),
            ("--recording-dir", &self.recording_dir),
        ] {
            if let Some(dir) = dir {
                ensure!(dir.is_dir(), "{flag}: {} is not a folder", dir.display());
            }
        }
        Ok(())
    }

    pub(super) fn read_api_key(&self) -> anyhow::Result<String> {
        let text = match &self.api_key_file {
            Some(path) => std::fs::read_to_string(path)
                .with_context(|| format!("--api-key-file: cannot read {}", path.display()))?,
            None => self.api_key.clone().unwrap_or_default(),
        };
        let key = text.trim_start_matches('\u{feff}').trim();
        ensure!(
            !key.is_empty(),
            "there is no API key. Make one with\n    export MEDIA_PROXY_API_KEY=$(openssl rand -hex 32)\nor put one in a file and pass --api-key-file"
        );
        ensure!(
            key.bytes().all(|byte| byte.is_ascii_graphic()),
            "the API key must be one word of printable ASCII"
        );
        Ok(key.to_owned())
    }

    pub(super) fn advertised_ip(&self) -> IpAddr {
        self.public_ip.unwrap_or(self.media_ip)
    }

    pub(super) fn worker_count(&self) -> usize {
        self.workers
            .map_or_else(super::admission::cores, |count| count.get().into())
    }

    pub(super) fn hold_tone(&self) -> HoldTone {
        HoldTone {
            frequency_hz: self.hold_tone_hz,
            on: *self.hold_tone_on,
            off: *self.hold_tone_off,
            peak_dbfs: self.hold_tone_dbfs,
        }
    }
}
