//! The three ways in which a party reaches a server: RTP, WebRTC, and an agent's WebSocket.

use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use bytes::{Bytes, BytesMut};
use media_proxy::agent::Dialect;
use media_proxy::codec::Codec;
use media_proxy::leg::{MAX_DATAGRAM_BYTES, is_rtcp};
use media_proxy::probe::{Packetizer, webrtc::Peer};
use media_proxy::worker::MediaSocket;
use rtc::rtp::packet::Packet;
use rtc::shared::marshal::{Marshal, Unmarshal};
use rtc::srtp::{context::Context, protection_profile::ProtectionProfile};
use tokio::net::{TcpListener, TcpSocket};
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};
use tokio_tungstenite::tungstenite::{Message, WebSocket};

use super::{Format, speech::Track};

const LOOPBACK: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 0);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);

/// So that a stalled agent soon pushes back.
const STALLED_RECEIVE_BUFFER_BYTES: u32 = 4096;

/// A loopback socket whose datagrams carry the kernel's arrival time, so it can be read at leisure.
pub struct UdpEnd {
    socket: MediaSocket,
    pub address: SocketAddr,
}

impl UdpEnd {
    pub fn bind() -> Result<Self> {
        let socket = MediaSocket::bind(LOOPBACK, None)?;
        Ok(Self {
            address: SocketAddr::new(LOOPBACK.ip(), socket.port()?),
            socket,
        })
    }

    pub fn send(&self, to: SocketAddr, datagram: &[u8]) {
        self.socket.send(to, datagram);
    }
}

/// How an agent treats its socket.
#[derive(Clone, Copy, PartialEq)]
pub enum Habit {
    /// A frame every 20 ms, like a phone.
    Streams,
    /// Each turn at once and nothing between, like a speech synthesiser.
    Bursts,
    /// Never reads or writes.
    Stalls,
}

/// Where one agent waits to be dialled.
pub struct AgentDoor {
    listener: TcpListener,
    habit: Habit,
}

impl AgentDoor {
    pub fn open(habit: Habit) -> Result<Self> {
        let socket = TcpSocket::new_v4()?;
        if habit == Habit::Stalls {
            socket.set_recv_buffer_size(STALLED_RECEIVE_BUFFER_BYTES)?;
        }
        socket.bind(LOOPBACK)?;
        Ok(Self {
            listener: socket.listen(1)?,
            habit,
        })
    }

    pub fn url(&self) -> Result<String> {
        Ok(format!("ws://{}", self.listener.local_addr()?))
    }

    pub async fn accept(self) -> Result<Link> {
        let (mut stream, _) = self.listener.accept().await?;
        stream.set_nodelay(true)?;
        let config = Some(WebSocketConfig::default().read_buffer_size(4096));
        tokio_tungstenite::accept_async_with_config(&mut stream, config).await?;
        let socket = Box::new(WebSocket::from_raw_socket(
            stream.into_std()?,
            Role::Server,
            config,
        ));
        Ok(Link::Agent {
            socket,
            habit: self.habit,
        })
    }
}

pub enum Link {
    Rtp {
        end: UdpEnd,
        server: SocketAddr,
        packetizer: Packetizer,
        /// For sending, then for receiving.
        srtp: Option<Box<[Context; 2]>>,
    },
    WebRtc {
        end: UdpEnd,
        peer: Box<Peer>,
    },
    Agent {
        socket: Box<WebSocket<TcpStream>>,
        habit: Habit,
    },
}

impl Link {
    pub fn rtp(
        end: UdpEnd,
        server: SocketAddr,
        codec: Codec,
        srtp: Option<Box<[Context; 2]>>,
    ) -> Self {
        Self::Rtp {
            end,
            server,
            packetizer: Packetizer::new(codec, rand::random()),
            srtp,
        }
    }

    /// `AES_CM_128_HMAC_SHA1_80` under a master key and salt.
    pub fn srtp_context(master: &[u8]) -> Result<Context> {
        let profile = ProtectionProfile::Aes128CmHmacSha1_80;
        let (key, salt) = master.split_at(profile.key_len());
        Ok(Context::new(
            key,
            salt,
            profile,
            None,
            None,
            rtc::crypto::default_provider()?.crypto(),
        )?)
    }

    /// Runs ICE and DTLS for a peer that has its answer, and says when the first audio came.
    pub async fn webrtc(end: UdpEnd, peer: Peer) -> Result<(Self, Instant)> {
        let (mut link, started) = (
            Self::WebRtc {
                end,
                peer: Box::new(peer),
            },
            Instant::now(),
        );
        let (mut first_audio_at, mut buffer) = (None, vec![0; MAX_DATAGRAM_BYTES]);
        loop {
            link.receive(&mut buffer, |at, _| {
                first_audio_at = first_audio_at.or(Some(at))
            });
            link.flush();
            if let Some(at) = first_audio_at {
                return Ok((link, at));
            }
            ensure!(
                started.elapsed() < CONNECT_TIMEOUT,
                "a WebRTC caller got no audio"
            );
            tokio::time::sleep(Duration::from_millis(1) + started.elapsed() / 20).await;
        }
    }

    pub(super) fn send(&mut self, track: &Track, frame: usize) {
        let payload = track.payloads[frame].clone();
        match self {
            Self::Rtp {
                end,
                server,
                packetizer,
                srtp,
            } => {
                let mut datagram = packetizer
                    .packet(payload)
                    .marshal()
                    .expect("a plain header");
                if let Some(contexts) = srtp {
                    contexts[0]
                        .encrypt_rtp_in_place(&mut datagram)
                        .expect("a valid packet");
                }
                end.send(*server, &datagram);
            }
            Self::WebRtc { peer, .. } => peer.send_opus(Instant::now(), payload),
            Self::Agent { socket, habit } => {
                let frames = match habit {
                    Habit::Streams => frame..frame + 1,
                    Habit::Bursts if frame == track.turn.start => track.turn.clone(),
                    Habit::Bursts | Habit::Stalls => return,
                };
                for payload in track.payloads[frames].iter().cloned() {
                    // A failure shows as missing audio.
                    let _ = socket.write(match track.format {
                        Format::Agent(Dialect::Twilio) => {
                            Message::Text(payload.try_into().expect("JSON is UTF-8"))
                        }
                        _ => Message::Binary(payload),
                    });
                }
            }
        }
        self.flush();
    }

    /// Hands each waiting payload to `hear`, with the time at which it came.
    pub(super) fn receive(&mut self, buffer: &mut [u8], mut hear: impl FnMut(Instant, Bytes)) {
        match self {
            Self::Rtp { end, srtp, .. } => {
                while let Some(arrival) = end.socket.receive(buffer) {
                    let mut datagram = BytesMut::from(&buffer[..arrival.len]);
                    if !is_rtcp(&datagram)
                        && srtp.as_mut().is_none_or(|contexts| {
                            contexts[1].decrypt_rtp_in_place(&mut datagram).is_ok()
                        })
                        && let Ok(packet) = Packet::unmarshal(&mut datagram)
                    {
                        hear(arrival.at, packet.payload);
                    }
                }
            }
            Self::WebRtc { end, peer } => {
                let now = Instant::now();
                peer.handle_time(now);
                while let Some(arrival) = end.socket.receive(buffer) {
                    peer.handle_datagram(now, arrival.from, &buffer[..arrival.len]);
                    while let Some(packet) = peer.poll_rtp() {
                        hear(arrival.at, packet.payload);
                    }
                }
            }
            Self::Agent {
                habit: Habit::Stalls,
                ..
            } => {}
            Self::Agent { socket, .. } => {
                while let Ok(message) = socket.read() {
                    // Shorter ones are events.
                    if message.len() > 300 {
                        hear(Instant::now(), Bytes::copy_from_slice(&message.into_data()));
                    }
                }
            }
        }
    }

    /// Says goodbye as a closing tab does.
    pub(super) fn close_tab(&mut self) {
        if let Self::WebRtc { peer, .. } = self {
            peer.close();
            self.flush();
        }
    }

    fn flush(&mut self) {
        match self {
            Self::Rtp { .. } => {}
            Self::WebRtc { end, peer } => {
                while let Some((to, datagram)) = peer.poll_datagram() {
                    end.send(to, &datagram);
                }
            }
            Self::Agent { socket, .. } => drop(socket.flush()),
        }
    }
}
