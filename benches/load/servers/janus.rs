//! Janus's AudioBridge: one room for each call, with plain RTP participants.

use std::io::{Read, Write};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use media_proxy::codec::Codec;
use media_proxy::consult::Party;
use serde_json::{Value, json};
use socket2::{Domain, SockAddr, Socket, Type};
use tempfile::TempDir;

use super::MEDIA_PORTS;
use crate::call::Call;
use crate::generator::{Crowd, Format, Link, Part, UdpEnd};
use crate::support::Process;
use crate::{Options, host};

/// Janus sometimes exits at its start, having looked for its transport before that was up.
const START_ATTEMPTS: usize = 10;
const START_TIME: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub struct Room {
    pub hz: u32,
    pub parties: usize,
    /// Packets held before decoding. Janus's default is 6.
    pub prebuffering: u32,
}

pub struct Janus {
    pub process: Process,
    socket: Socket,
    session_id: Value,
    _folder: TempDir,
}

impl Janus {
    pub async fn start(options: &Options) -> Result<Self> {
        let folder = TempDir::new()?;
        configure(folder.path(), &options.peers)?;
        for _ in 0..START_ATTEMPTS {
            let mut command =
                host::pinned(&options.server_cores, options.peers.join("usr/bin/janus"));
            let process = Process::spawn(
                command
                    .arg("-o")
                    .arg("-F")
                    .arg(folder.path())
                    .arg("-C")
                    .arg(folder.path().join("janus.jcfg")),
            );
            tokio::time::sleep(START_TIME).await;
            let socket = Socket::new(Domain::UNIX, Type::from(nix::libc::SOCK_SEQPACKET), None)?;
            socket.set_read_timeout(Some(Duration::from_secs(10)))?;
            if socket
                .connect(&SockAddr::unix(folder.path().join("api"))?)
                .is_ok()
                && let Ok(created) = exchange(&socket, json!({"janus": "create"}))
            {
                return Ok(Self {
                    process,
                    socket,
                    session_id: created["data"]["id"].clone(),
                    _folder: folder,
                });
            }
        }
        bail!("Janus does not start; scripts/bench unpacks it and installs its libraries")
    }

    pub fn place(&self, crowd: &Crowd, room: Room) -> Result<Call> {
        let (call_number, mut call) = (crowd.next_call_number(), Call::default());
        let room_id = call_number + 1;
        let parties = [
            Party::Caller,
            Party::Specialist,
            Party::Agent,
            Party::Dialer,
        ];
        for (turn, party) in parties.into_iter().take(room.parties).enumerate() {
            let attach = json!({"janus": "attach", "session_id": self.session_id, "plugin": "janus.plugin.audiobridge"});
            let handle_id = exchange(&self.socket, attach)?["data"]["id"].take();
            if turn == 0 {
                self.ask(
                    &handle_id,
                    json!({
                        "request": "create", "room": room_id, "sampling_rate": room.hz,
                        "default_prebuffering": room.prebuffering, "allow_rtp_participants": true,
                    }),
                )?;
            }
            let (end, codec) = (
                UdpEnd::bind()?,
                if turn == 0 { Codec::Opus } else { Codec::Pcmu },
            );
            let rtp = json!({
                "ip": end.address.ip(), "port": end.address.port(),
                "payload_type": codec.default_payload_type(), "fec": codec == Codec::Opus,
            });
            let joined = self.ask(
                &handle_id,
                json!({"request": "join", "room": room_id, "codec": codec, "rtp": rtp}),
            )?;
            let port = joined["rtp"]["port"]
                .as_u64()
                .context("Janus named no RTP port")?;
            let link = Link::rtp(end, ([127, 0, 0, 1], port as u16).into(), codec, None);
            let part = Part {
                call_number,
                turn,
                turns: room.parties,
            };
            call.lines
                .push((party, crowd.join(link, Format::Rtp(codec), part)));
        }
        Ok(call)
    }

    fn ask(&self, handle_id: &Value, body: Value) -> Result<Value> {
        let request = json!({"janus": "message", "session_id": self.session_id, "handle_id": handle_id, "body": body});
        let reply = exchange(&self.socket, request)?["plugindata"]["data"].take();
        ensure!(reply["error"].is_null(), "AudioBridge refused: {reply}");
        Ok(reply)
    }
}

fn exchange(mut socket: &Socket, mut request: Value) -> Result<Value> {
    request["transaction"] = rand::random::<u64>().to_string().into();
    socket.write_all(request.to_string().as_bytes())?;
    let mut buffer = [0; 8192];
    loop {
        let length = socket.read(&mut buffer)?;
        let reply: Value = serde_json::from_slice(&buffer[..length])?;
        if reply["transaction"] == request["transaction"] && reply["janus"] != "ack" {
            ensure!(reply["janus"] != "error", "Janus refused: {reply}");
            return Ok(reply);
        }
    }
}

/// Only AudioBridge and the Unix socket are loaded, and nothing leaves loopback.
fn configure(folder: &Path, root: &Path) -> Result<()> {
    let modules = root.join(format!(
        "usr/lib/{}-linux-gnu/janus",
        std::env::consts::ARCH
    ));
    for (kind, module) in [
        ("plugins", "libjanus_audiobridge.so"),
        ("transports", "libjanus_pfunix.so"),
    ] {
        std::fs::create_dir(folder.join(kind))?;
        let from = modules.join(kind).join(module);
        std::fs::copy(&from, folder.join(kind).join(module))
            .with_context(|| format!("reading {}", from.display()))?;
    }
    std::fs::create_dir(folder.join("none"))?;
    let (dir, (first_port, last_port)) = (folder.display(), MEDIA_PORTS);
    let core = format!(
        r#"general: {{
            plugins_folder = "{dir}/plugins"
            transports_folder = "{dir}/transports"
            events_folder = "{dir}/none"
            loggers_folder = "{dir}/none"
            interface = "127.0.0.1"
            session_timeout = 0
            debug_level = 2
        }}
        nat: {{ ice_enforce_list = "lo" }}"#
    );
    let bridge = format!(
        r#"general: {{ local_ip = "127.0.0.1"; rtp_port_range = "{first_port}-{last_port}" }}"#
    );
    let transport =
        format!(r#"general: {{ enabled = true; json = "compact"; path = "{dir}/api" }}"#);
    for (name, text) in [
        ("janus", core),
        ("janus.plugin.audiobridge", bridge),
        ("janus.transport.pfunix", transport),
    ] {
        std::fs::write(folder.join(format!("{name}.jcfg")), text + "\n")?;
    }
    Ok(())
}
