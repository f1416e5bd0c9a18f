//! A real softphone that says a tone and records what it hears.

use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use media_proxy::audio::{Rate, to_f32, to_i16};
use media_proxy::probe::TONE_AMPLITUDE;
use media_proxy::probe::signal::{tone, tone_level};
use serde_json::json;
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::{free_ports, loopback};
use crate::rig::levels_become;
use crate::support::{Process, wait_until};

const RATE: Rate = Rate::Hz8000;
const LEVEL_WINDOW_SAMPLES: usize = 1600;

pub struct Baresip {
    process: Process,
    first_port: u16,
    folder: TempDir,
}

impl Baresip {
    pub async fn start(hz: f32) -> Self {
        Self::start_with(hz, "", "").await
    }

    /// Only the modules named here are loaded: none that registers, or asks a STUN server.
    pub async fn start_with(hz: f32, settings: &str, account_parameters: &str) -> Self {
        let (folder, port) = (TempDir::new().unwrap(), free_ports());
        write_tone(&folder.path().join("tone.wav"), hz);
        let (path, control, rtp) = (folder.path().display(), port + 2, port + 4);
        let config = format!(
            "sip_listen 127.0.0.1:{port}\nnet_interface 127.0.0.1\nctrl_tcp_listen 127.0.0.1:{control}\n\
             rtp_ports {rtp}-{}\nmodule_path /usr/lib/baresip/modules\nsnd_path {path}\n\
             audio_source aufile,{path}/tone.wav\naudio_player aubridge,nowhere\naudio_alert aubridge,alert\n\
             module g711.so\nmodule aufile.so\nmodule aubridge.so\nmodule sndfile.so\nmodule srtp.so\n\
             module_app account.so\nmodule_app menu.so\nmodule_app ctrl_tcp.so\n{settings}\n",
            rtp + 5,
        );
        let account =
            format!("<sip:4000@127.0.0.1>;regint=0;answermode=manual{account_parameters}\n");
        std::fs::write(folder.path().join("config"), config).unwrap();
        std::fs::write(folder.path().join("accounts"), account).unwrap();
        let mut process = Process::spawn(
            Command::new("baresip")
                .args(["-4", "-f"])
                .arg(folder.path()),
        );
        process.line_after("baresip is ready").await;
        Self {
            process,
            first_port: port,
            folder,
        }
    }

    /// For UDP and TCP.
    pub fn address(&self) -> SocketAddr {
        loopback(self.first_port)
    }

    pub fn tls_address(&self) -> SocketAddr {
        loopback(self.first_port + 1)
    }

    /// Runs one of its menu commands, and returns once it has.
    pub async fn command(&self, command: &str, parameters: &str) {
        let mut control = TcpStream::connect(loopback(self.first_port + 2))
            .await
            .unwrap();
        let request = json!({"command": command, "params": parameters}).to_string();
        control
            .write_all(format!("{}:{request},", request.len()).as_bytes())
            .await
            .unwrap();
        let mut reply = Vec::new();
        while !String::from_utf8_lossy(&reply).contains("\"response\"") {
            assert_ne!(
                control.read_buf(&mut reply).await.unwrap(),
                0,
                "no reply to {command}"
            );
        }
    }

    /// Waits for it to ring, and picks up.
    pub async fn answer(&self) {
        self.logs("Incoming call").await;
        self.command("accept", "").await;
    }

    pub async fn hears_only(&self, tones: &[f32]) {
        levels_become(tones, async |hz| {
            tone_level(&self.recently_heard(), RATE, hz)
        })
        .await;
    }

    pub async fn logs(&self, text: &str) {
        wait_until(text, async || self.process.stdout().contains(text)).await;
    }

    pub async fn is_hung_up_on(&self) {
        self.logs("session closed: Connection reset by peer").await;
    }

    /// The end of its newest recording, whose header is not final while the call lasts.
    fn recently_heard(&self) -> Vec<f32> {
        let files = std::fs::read_dir(self.folder.path())
            .unwrap()
            .map(|entry| entry.unwrap().path());
        let newest = files
            .filter(|path| path.to_string_lossy().ends_with("-dec.wav"))
            .max();
        let bytes = newest
            .map(|path| std::fs::read(path).unwrap())
            .unwrap_or_default();
        let (samples, _) = bytes.as_chunks();
        let recent = samples
            .last_chunk()
            .unwrap_or(&[[0; 2]; LEVEL_WINDOW_SAMPLES]);
        recent
            .iter()
            .map(|&pair| to_f32(i16::from_le_bytes(pair)))
            .collect()
    }
}

impl Drop for Baresip {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.process.stdout();
            eprintln!("--- baresip ---\n{log}");
        }
    }
}

/// baresip hangs up when its file ends, so this outlasts any test.
fn write_tone(path: &Path, hz: f32) {
    let format = hound::WavSpec {
        channels: 1,
        sample_rate: RATE.hz(),
        bits_per_sample: 16,
        sample_format: hound::SampleFormat::Int,
    };
    let mut wav = hound::WavWriter::create(path, format).unwrap();
    for sample in tone(RATE, hz, TONE_AMPLITUDE, Duration::from_secs(180)) {
        wav.write_sample(to_i16(sample)).unwrap();
    }
    wav.finalize().unwrap();
}
