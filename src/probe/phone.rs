//! A plain RTP telephone on loopback.

use std::net::{Ipv4Addr, SocketAddr};

use anyhow::Context;
use rtc::rtp::packet::Packet;
use rtc::shared::marshal::{Marshal, Unmarshal};
use serde_json::{Value, json};
use tokio::net::UdpSocket;
use tokio::sync::watch;

use super::stream::{Coder, MAX_DATAGRAM_BYTES, Packetizer};
use super::{Headset, Task, Voice};
use crate::audio::FRAME;
use crate::client::EngineClient;
use crate::codec::Codec;

/// Listens from the start, and sends a packet every 20 ms while it has somewhere to send.
pub struct Phone {
    pub headset: Headset,
    codec: Codec,
    address: SocketAddr,
    destination: watch::Sender<Option<SocketAddr>>,
    _task: Task,
}

impl Phone {
    pub async fn bind(codec: Codec, voice: Voice) -> std::io::Result<Self> {
        let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let coder = Coder::new(codec, voice);
        let destination = watch::Sender::new(None);
        Ok(Self {
            headset: coder.headset.clone(),
            codec,
            address: socket.local_addr()?,
            _task: Task::spawn(run(socket, codec, coder, destination.subscribe())),
            destination,
        })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Starts sending, or with `None` stops, as if the cable were pulled.
    pub fn send_to(&self, destination: impl Into<Option<SocketAddr>>) {
        self.destination.send_replace(destination.into());
    }

    /// Creates this phone's RTP session and starts sending to it. Returns the session's id.
    ///
    /// `fields` is the rest of the request, such as `agent` or `parent_session_id`.
    pub async fn join(&self, engine: &EngineClient, mut fields: Value) -> anyhow::Result<String> {
        fields["codec"] = json!(self.codec);
        fields["remote"] = json!(self.address);
        let created = engine.post("/v1/rtp/sessions", fields).await?;
        self.send_to(text_field(&created, "local")?.parse::<SocketAddr>()?);
        Ok(text_field(&created, "session_id")?.to_owned())
    }
}

pub(super) fn text_field<'a>(reply: &'a Value, name: &str) -> anyhow::Result<&'a str> {
    reply[name]
        .as_str()
        .with_context(|| format!("the engine's reply has no `{name}`"))
}

async fn run(
    socket: UdpSocket,
    codec: Codec,
    mut coder: Coder,
    destination: watch::Receiver<Option<SocketAddr>>,
) {
    let mut packetizer = Packetizer::new(codec, rand::random());
    let mut frames = tokio::time::interval(FRAME);
    let mut buffer = [0; MAX_DATAGRAM_BYTES];
    loop {
        tokio::select! {
            _ = frames.tick() => {
                let Some(to) = *destination.borrow() else { continue };
                if let Ok(datagram) = packetizer.packet(coder.next_payload()).marshal() {
                    // Like any phone, it keeps sending to a port that has closed.
                    let _ = socket.send_to(&datagram, to).await;
                }
            }
            received = socket.recv(&mut buffer) => {
                if let Ok(length) = received
                    && let Ok(packet) = Packet::unmarshal(&mut &buffer[..length])
                {
                    coder.hear(&packet);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[tokio::test]
    async fn two_phones_hear_each_other_and_not_themselves() {
        for codec in [Codec::Pcmu, Codec::G722, Codec::Opus] {
            let near = Phone::bind(codec, Voice::Tone(600.0)).await.unwrap();
            let far = Phone::bind(codec, Voice::Tone(900.0)).await.unwrap();
            near.send_to(far.address());
            far.send_to(near.address());
            let settled = 12 * near.headset.rate().frame_samples();
            let listen = async {
                while near.headset.position().min(far.headset.position()) < settled {
                    tokio::time::sleep(FRAME).await;
                }
            };
            tokio::time::timeout(Duration::from_secs(20), listen)
                .await
                .unwrap();
            assert!(
                near.headset.hears(900.0) && far.headset.hears(600.0),
                "{codec:?}"
            );
            assert!(near.headset.level(600.0) < 0.005, "{codec:?}");
        }
    }
}
