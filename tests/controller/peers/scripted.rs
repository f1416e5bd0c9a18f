//! A UDP trunk that says only what a test tells it to, for races that no real phone plays on cue.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};

use media_proxy::codec::Codec;
use media_proxy::probe::{Phone, Task, Voice};
use tokio::net::UdpSocket;

use crate::rig::SPECIALIST_HZ;
use crate::support::eventually;

#[derive(Clone)]
pub struct Message {
    pub text: String,
    source: SocketAddr,
}

impl Message {
    pub fn header(&self, name: &str) -> &str {
        let value = self
            .text
            .lines()
            .find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
        value
            .unwrap_or_else(|| panic!("no {name} in {}", self.text))
            .trim()
    }

    /// Where its SDP wants audio sent.
    pub fn media_address(&self) -> SocketAddr {
        let port = self
            .text
            .split_once("m=audio ")
            .unwrap()
            .1
            .split(' ')
            .next()
            .unwrap();
        super::loopback(port.parse().unwrap())
    }
}

pub struct ScriptedTrunk {
    pub phone: Phone,
    socket: Arc<UdpSocket>,
    /// Without retransmissions.
    received: Arc<Mutex<Vec<Message>>>,
    sequence: AtomicU32,
    _task: Task,
}

impl ScriptedTrunk {
    pub async fn start() -> Self {
        Self::start_on("127.0.0.1").await
    }

    pub async fn start_on(ip: &str) -> Self {
        let socket = Arc::new(UdpSocket::bind((ip, 0)).await.unwrap());
        let received = Arc::new(Mutex::new(Vec::<Message>::new()));
        let (reader, log) = (socket.clone(), received.clone());
        let task = Task::spawn(async move {
            let mut buffer = [0; 8192];
            while let Ok((length, source)) = reader.recv_from(&mut buffer).await {
                let text = String::from_utf8_lossy(&buffer[..length]).into_owned();
                let mut log = log.lock().unwrap();
                if log.iter().all(|earlier| earlier.text != text) {
                    log.push(Message { text, source });
                }
            }
        });
        let phone = Phone::bind(Codec::Pcmu, Voice::Tone(SPECIALIST_HZ))
            .await
            .unwrap();
        Self {
            phone,
            socket,
            received,
            sequence: AtomicU32::new(1),
            _task: task,
        }
    }

    pub fn address(&self) -> SocketAddr {
        self.socket.local_addr().unwrap()
    }

    /// The messages so far that start with `start`, such as `BYE`.
    pub fn all(&self, start: &str) -> Vec<Message> {
        let mut messages = self.received.lock().unwrap().clone();
        messages.retain(|message| message.text.starts_with(start));
        messages
    }

    pub async fn expect(&self, start: &str) -> Message {
        self.expect_where(start, |_| true).await
    }

    pub async fn expect_where(&self, start: &str, wanted: impl Fn(&Message) -> bool) -> Message {
        eventually(async || {
            self.all(start).into_iter().find(&wanted).ok_or_else(|| {
                let texts: Vec<_> = self
                    .all("")
                    .into_iter()
                    .map(|message| message.text)
                    .collect();
                format!("no {start} among:\n{}", texts.join("\n"))
            })
        })
        .await
    }

    pub fn sdp(&self) -> String {
        sdp_of(&self.phone)
    }

    pub async fn respond(&self, request: &Message, status: &str, sdp: &str) {
        let [via, from, to, call_id, sequence] =
            ["Via", "From", "To", "Call-ID", "CSeq"].map(|name| request.header(name));
        let tag = if to.contains("tag=") {
            ""
        } else {
            ";tag=trunk"
        };
        let head = format!(
            "SIP/2.0 {status}\r\nVia: {via}\r\nFrom: {from}\r\nTo: {to}{tag}\r\nCall-ID: {call_id}\r\nCSeq: {sequence}"
        );
        self.send(&head, sdp, request.source).await;
    }

    /// Answers the first INVITE, and starts talking.
    pub async fn answer(&self) -> Dialog {
        let invite = self.expect("INVITE").await;
        self.phone.send_to(invite.media_address());
        self.respond(&invite, "200 OK", &self.sdp()).await;
        self.expect("ACK").await;
        Dialog {
            local: format!("{};tag=trunk", invite.header("To")),
            remote: invite.header("From").into(),
            call_id: invite.header("Call-ID").into(),
            peer: invite.source,
        }
    }

    /// A dialog that its first INVITE will open.
    pub fn new_call(&self, peer: SocketAddr) -> Dialog {
        Dialog {
            local: format!("<sip:+15550100@{}>;tag=trunk", self.address()),
            remote: format!("<sip:support@{peer}>"),
            call_id: rand::random::<u64>().to_string(),
            peer,
        }
    }

    /// Sends a request and returns its final response, which is not yet acknowledged.
    pub async fn request(&self, dialog: &mut Dialog, method: &str, sdp: &str) -> Message {
        let sequence = format!("{} {method}", self.send_request(dialog, method, sdp).await);
        let is_final = |response: &Message| {
            response.header("CSeq") == sequence && !response.text.starts_with("SIP/2.0 1")
        };
        let response = self.expect_where("SIP/2.0", is_final).await;
        dialog.remote = response.header("To").into();
        response
    }

    /// Returns its sequence number. An ACK or CANCEL belongs to the request before it.
    pub async fn send_request(&self, dialog: &Dialog, method: &str, sdp: &str) -> u32 {
        let step = u32::from(!matches!(method, "ACK" | "CANCEL"));
        let sequence = self.sequence.fetch_add(step, Ordering::Relaxed) + step;
        let Dialog {
            local,
            remote,
            call_id,
            peer,
        } = dialog;
        let head = format!(
            "{method} sip:support@{peer} SIP/2.0\r\nVia: SIP/2.0/UDP {};branch=z9hG4bK{call_id}.{sequence}\r\n\
             From: {local}\r\nTo: {remote}\r\nCall-ID: {call_id}\r\nCSeq: {sequence} {method}\r\nMax-Forwards: 70\r\nX-Tier: gold",
            self.address(),
        );
        self.send(&head, sdp, *peer).await;
        sequence
    }

    /// Makes a round trip, after which whatever the controller sent earlier has arrived.
    pub async fn settle(&self, controller: SocketAddr) {
        let pong = self
            .request(&mut self.new_call(controller), "OPTIONS", "")
            .await;
        assert!(pong.header("Allow").contains("INVITE"));
    }

    async fn send(&self, head: &str, sdp: &str, to: SocketAddr) {
        let content_type = if sdp.is_empty() {
            ""
        } else {
            "Content-Type: application/sdp\r\n"
        };
        let (contact, length) = (self.address(), sdp.len());
        let text = format!(
            "{head}\r\nContact: <sip:{contact}>\r\n{content_type}Content-Length: {length}\r\n\r\n{sdp}"
        );
        self.socket.send_to(text.as_bytes(), to).await.unwrap();
    }
}

pub struct Dialog {
    local: String,
    remote: String,
    call_id: String,
    peer: SocketAddr,
}

pub fn sdp_of(phone: &Phone) -> String {
    format!(
        "v=0\r\no=- 1 1 IN IP4 127.0.0.1\r\ns=-\r\nc=IN IP4 127.0.0.1\r\nt=0 0\r\n\
         m=audio {} RTP/AVP 0 101\r\na=rtpmap:101 telephone-event/8000\r\n",
        phone.address().port()
    )
}
