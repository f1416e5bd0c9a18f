//! A scripted voice agent: a `native` agent socket on loopback.

use std::net::{Ipv4Addr, SocketAddr};

use futures_util::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, watch};
use tokio_tungstenite::tungstenite::{self, Message};

use super::{Headset, Task, Voice};
use crate::audio::{Rate, to_f32, to_i16};

/// Speech starts this many frames ahead of playout, so that a busy machine does not chop it.
const LEAD_FRAMES: usize = 5;

/// Serves one connection at a time. What its headset says is paced by the frames it receives.
pub struct ScriptedAgent {
    pub headset: Headset,
    address: SocketAddr,
    outbox: mpsc::UnboundedSender<Message>,
    log: watch::Receiver<Log>,
    _task: Task,
}

#[derive(Default)]
struct Log {
    events: Vec<Value>,
    connected: bool,
}

impl ScriptedAgent {
    /// An agent at 16 kHz.
    pub async fn start(voice: Voice) -> std::io::Result<Self> {
        Self::start_at(Rate::Hz16000, voice).await
    }

    pub async fn start_at(rate: Rate, voice: Voice) -> std::io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let headset = Headset::new(rate, voice);
        let (outbox, to_send) = mpsc::unbounded_channel();
        let (log_writer, log) = watch::channel(Log::default());
        let script = Script {
            headset: headset.clone(),
            to_send,
            log: log_writer,
        };
        Ok(Self {
            headset,
            address: listener.local_addr()?,
            outbox,
            log,
            _task: Task::spawn(script.serve(listener)),
        })
    }

    pub fn url(&self) -> String {
        format!("ws://{}/", self.address)
    }

    /// The `agent` field of a request that attaches this agent.
    pub fn spec(&self) -> Value {
        let rate = self.headset.rate();
        json!({"url": self.url(), "input_rate": rate, "output_rate": rate})
    }

    /// Sends an action, such as `{"action": "clear"}`.
    pub fn send(&self, action: Value) {
        self.send_message(Message::text(action.to_string()));
    }

    /// Sends all of `samples` at once, as a speech synthesiser would.
    pub fn burst(&self, samples: &[f32]) {
        for second in samples.chunks(self.headset.rate().hz() as usize) {
            self.send_message(pcm_message(second));
        }
    }

    /// Sends anything, well-formed or not. Messages wait for a connection, and keep their order.
    pub fn send_message(&self, message: Message) {
        self.outbox
            .send(message)
            .expect("the agent's task lives as long as the agent");
    }

    /// Leaves the call.
    pub fn close(&self) {
        self.send_message(Message::Close(None));
    }

    pub fn is_connected(&self) -> bool {
        self.log.borrow().connected
    }

    /// Every JSON message received so far.
    pub fn events(&self) -> Vec<Value> {
        self.log.borrow().events.clone()
    }

    /// Those of [`Self::events`] whose `event` is `name`.
    pub fn events_named(&self, name: &str) -> Vec<Value> {
        let mut events = self.events();
        events.retain(|event| event["event"] == name);
        events
    }
}

struct Script {
    headset: Headset,
    to_send: mpsc::UnboundedReceiver<Message>,
    log: watch::Sender<Log>,
}

impl Script {
    async fn serve(mut self, listener: TcpListener) {
        loop {
            if let Ok((stream, _)) = listener.accept().await {
                // However a connection ends, the agent waits for the next.
                let _ = self.converse(stream).await;
                self.log.send_modify(|log| log.connected = false);
            }
        }
    }

    async fn converse(&mut self, stream: TcpStream) -> tungstenite::Result<()> {
        stream.set_nodelay(true)?;
        let mut socket = tokio_tungstenite::accept_async(stream).await?;
        self.log.send_modify(|log| log.connected = true);
        let mut frames_owed = LEAD_FRAMES;
        loop {
            let received = tokio::select! {
                Some(message) = self.to_send.recv() => {
                    socket.send(message).await?;
                    continue;
                }
                received = socket.next() => received,
            };
            match received.transpose()? {
                Some(Message::Binary(pcm)) => {
                    self.headset.hear(&pcm_samples(&pcm));
                    frames_owed = LEAD_FRAMES.min(frames_owed + 1);
                    while frames_owed > 0
                        && let Some(frame) = self.headset.next_frame()
                    {
                        socket.send(pcm_message(&frame)).await?;
                        frames_owed -= 1;
                    }
                }
                Some(Message::Text(text)) => {
                    let event = serde_json::from_str(&text).unwrap_or_else(|_| json!(*text));
                    if event["event"] == "cleared" {
                        frames_owed = LEAD_FRAMES;
                    }
                    self.log.send_modify(|log| log.events.push(event));
                }
                Some(_) => {}
                None => return Ok(()),
            }
        }
    }
}

fn pcm_message(samples: &[f32]) -> Message {
    let pcm = samples
        .iter()
        .flat_map(|&sample| to_i16(sample).to_le_bytes());
    Message::binary(pcm.collect::<Vec<u8>>())
}

fn pcm_samples(pcm: &[u8]) -> Vec<f32> {
    let (pairs, _) = pcm.as_chunks();
    pairs
        .iter()
        .map(|&pair| to_f32(i16::from_le_bytes(pair)))
        .collect()
}
