//! Drives a [`Peer`] from a loopback socket and the real clock.

use std::net::Ipv4Addr;
use std::time::Instant;

use serde_json::{Value, json};
use tokio::net::UdpSocket;
use tokio::sync::watch;

use super::Peer;
use crate::audio::FRAME;
use crate::client::EngineClient;
use crate::codec::Codec;
use crate::probe::phone::text_field;
use crate::probe::stream::{Coder, MAX_DATAGRAM_BYTES};
use crate::probe::{Headset, Task, Voice};

/// A caller who speaks and listens at 16 kHz. Dropped, it vanishes like a killed browser.
pub struct Caller {
    pub headset: Headset,
    pub session_id: String,
    closing: watch::Sender<()>,
    _task: Task,
}

impl Caller {
    /// Posts an offer and starts to connect. Its voice waits for the connection.
    ///
    /// `fields` is the rest of the request, such as `agent`.
    pub async fn call(
        engine: &EngineClient,
        voice: Voice,
        mut fields: Value,
    ) -> anyhow::Result<Self> {
        let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let mut peer = Peer::new(Instant::now(), socket.local_addr()?)?;
        fields["sdp"] = json!(peer.offer());
        let created = engine.post("/v1/webrtc/offer", fields).await?;
        peer.accept_answer(Instant::now(), text_field(&created, "sdp")?)?;
        let coder = Coder::new(Codec::Opus, voice);
        let closing = watch::Sender::new(());
        Ok(Self {
            headset: coder.headset.clone(),
            session_id: text_field(&created, "session_id")?.to_owned(),
            _task: Task::spawn(run(socket, peer, coder, closing.subscribe())),
            closing,
        })
    }

    /// Says goodbye as a closing tab does, and returns once that is sent.
    pub async fn close(&self) {
        self.closing.send_replace(());
        self.closing.closed().await;
    }
}

async fn run(
    socket: UdpSocket,
    mut peer: Peer,
    mut coder: Coder,
    mut closing: watch::Receiver<()>,
) {
    let mut frames = tokio::time::interval(FRAME);
    let mut buffer = [0; MAX_DATAGRAM_BYTES];
    let mut open = true;
    while open {
        tokio::select! {
            _ = frames.tick() => {
                peer.handle_time(Instant::now());
                if peer.is_connected() {
                    peer.send_opus(Instant::now(), coder.next_payload());
                }
            }
            received = socket.recv_from(&mut buffer) => {
                if let Ok((length, from)) = received {
                    peer.handle_datagram(Instant::now(), from, &buffer[..length]);
                }
            }
            _ = closing.changed() => {
                peer.close();
                open = false;
            }
        }
        while let Some(packet) = peer.poll_rtp() {
            coder.hear(&packet);
        }
        while let Some((to, datagram)) = peer.poll_datagram() {
            // A datagram that cannot be sent counts as lost.
            let _ = socket.send_to(&datagram, to).await;
        }
    }
}
