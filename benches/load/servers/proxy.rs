//! media-proxy, as a process and through its public API.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use base64::{Engine, engine::general_purpose::STANDARD as BASE64};
use media_proxy::agent::Dialect;
use media_proxy::client::{ClientError, EngineClient};
use media_proxy::codec::Codec;
use media_proxy::consult::{Party, Phase, Side};
use media_proxy::probe::webrtc::Peer;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{MEDIA_PORTS, Metrics, phone_sdp};
use crate::call::Call;
use crate::generator::{AgentDoor, Crowd, Format, Habit, Link, Part, UdpEnd};
use crate::support::{API_KEY, Process};
use crate::{Options, host};

/// No run is as long.
const CONSULT_TIMEOUT_MS: u64 = 3_600_000;

#[derive(Clone, Copy, PartialEq)]
pub enum Leg {
    WebRtc,
    Rtp(Codec),
    /// PCMU, with keys in the SDP.
    Srtp,
}

/// Who is in a call, and how they reach it.
#[derive(Clone, Copy)]
pub struct Shape {
    pub caller: Leg,
    pub specialist: Leg,
    /// Each human has such an agent.
    pub agents: Option<(Dialect, Habit)>,
    pub phase: Phase,
}

impl Shape {
    pub const TWO_PARTIES: Self = Self {
        caller: Leg::WebRtc,
        specialist: Leg::Rtp(Codec::Pcmu),
        agents: None,
        phase: Phase::Merged,
    };
    pub const FOUR_PARTIES: Self = Self {
        agents: Some((Dialect::Native, Habit::Streams)),
        phase: Phase::MergedWithBoth,
        ..Self::TWO_PARTIES
    };
    pub const HOLD: Self = Self {
        phase: Phase::Hold,
        ..Self::FOUR_PARTIES
    };

    /// On hold there are two conversations; otherwise everybody takes turns in one.
    fn part(self, party: Party, call_number: usize) -> Part {
        let (side, is_agent) = (party.side() as usize, usize::from(!party.is_human()));
        let (turn, turns) = match (self.agents, self.phase) {
            (None, _) => (side, 2),
            (Some(_), Phase::Hold) => (side ^ is_agent, 2),
            (Some(_), _) => (side + 2 * is_agent, 4),
        };
        Part {
            call_number,
            turn,
            turns,
        }
    }
}

/// How long a new session took, from the request.
pub struct Opening {
    pub answer: Duration,
    /// For WebRTC.
    pub first_audio: Option<Duration>,
}

pub struct Proxy<'a> {
    pub process: Process,
    pub api: EngineClient,
    crowd: &'a Crowd,
    http: reqwest::Client,
    _recordings: TempDir,
}

impl<'a> Proxy<'a> {
    pub async fn start(options: &Options, crowd: &'a Crowd, flags: &[&str]) -> Result<Self> {
        let recordings = TempDir::new()?;
        let mut process = Process::spawn(
            host::pinned(&options.server_cores, &options.program)
                .args(["serve", "--listen=127.0.0.1:0", "--webrtc-port=0"])
                .arg(format!("--rtp-ports={}-{}", MEDIA_PORTS.0, MEDIA_PORTS.1))
                .arg("--recording-dir")
                .arg(recordings.path())
                .args(flags)
                .env("MEDIA_PROXY_API_KEY", API_KEY)
                .env("MEDIA_PROXY_CALLBACK_SECRET", API_KEY),
        );
        let api = EngineClient::new(&process.line_after("listening on ").await, API_KEY);
        let http = reqwest::Client::builder()
            .no_proxy()
            .tls_certs_only([])
            .build()?;
        Ok(Self {
            process,
            api,
            crowd,
            http,
            _recordings: recordings,
        })
    }

    /// A reply's text, unparsed.
    pub async fn fetch(&self, path: &str) -> Result<String> {
        let request = self
            .http
            .get(format!("{}{path}", self.api.base_url()))
            .bearer_auth(API_KEY);
        Ok(request.send().await?.error_for_status()?.text().await?)
    }

    pub async fn metrics(&self) -> Result<Metrics> {
        self.fetch("/metrics").await.map(Metrics)
    }

    /// A linked consult in the shape's phase.
    pub async fn place(&self, shape: Shape) -> Result<Call> {
        let (mut call, _) = self.call_in(shape).await?;
        // Not a `ClientError`, so that it never passes for the refusal of a new caller.
        let added = self.add_specialist(&mut call, shape, true).await;
        added.map_err(|error| anyhow::anyhow!("a running call got no B-leg: {error:#}"))?;
        self.consult(
            "link",
            &call,
            json!({"phase": shape.phase, "timeout_ms": CONSULT_TIMEOUT_MS}),
        )
        .await?;
        Ok(call)
    }

    /// Places calls one after another until there are `count`.
    pub async fn fill(&self, calls: &mut Vec<Call>, shape: Shape, count: usize) -> Result<()> {
        while calls.len() < count {
            calls.push(self.place(shape).await?);
        }
        Ok(())
    }

    /// The caller's session alone.
    pub async fn call_in(&self, shape: Shape) -> Result<(Call, Opening)> {
        let mut call = Call {
            number: self.crowd.next_call_number(),
            ..Call::default()
        };
        let opening = self.open(&mut call, shape, Side::Caller, json!({})).await?;
        Ok((call, opening))
    }

    pub async fn add_specialist(
        &self,
        call: &mut Call,
        shape: Shape,
        has_parent: bool,
    ) -> Result<Opening> {
        let request = if has_parent {
            json!({"parent_session_id": call.sessions[0].0})
        } else {
            json!({})
        };
        self.open(call, shape, Side::BLeg, request).await
    }

    pub async fn consult(&self, route: &str, call: &Call, mut request: Value) -> Result<Value> {
        request["session_id"] = json!(call.sessions[0].0);
        Ok(self
            .api
            .post(&format!("/v1/webrtc/consult/{route}"), request)
            .await?)
    }

    /// Ends whichever of its sessions still run.
    pub async fn hang_up(&self, call: &Call) -> Result<()> {
        call.lines.iter().for_each(|(_, line)| line.fall_silent());
        for (id, _) in &call.sessions {
            match self
                .api
                .post("/v1/webrtc/hangup", json!({"session_id": id}))
                .await
            {
                Err(error) if error.code() != Some("session_not_found") => return Err(error.into()),
                _ => {}
            }
        }
        Ok(())
    }

    async fn open(
        &self,
        call: &mut Call,
        shape: Shape,
        side: Side,
        mut request: Value,
    ) -> Result<Opening> {
        let leg = if side == Side::Caller {
            shape.caller
        } else {
            shape.specialist
        };
        let (end, srtp_key) = (UdpEnd::bind()?, rand::random::<[u8; 30]>());
        let mut peer = None;
        let (route, codec) = match leg {
            Leg::WebRtc => {
                request["sdp"] = peer
                    .insert(Peer::new(Instant::now(), end.address)?)
                    .offer()
                    .into();
                ("/v1/webrtc/offer", Codec::Opus)
            }
            Leg::Rtp(codec) => {
                (request["codec"], request["send_codec"], request["remote"]) =
                    (json!(codec), json!(codec), json!(end.address));
                ("/v1/rtp/sessions", codec)
            }
            Leg::Srtp => {
                let formats = format!(
                    "RTP/SAVP 0\r\na=crypto:1 AES_CM_128_HMAC_SHA1_80 inline:{}",
                    BASE64.encode(srtp_key)
                );
                request["sdp"] = phone_sdp(end.address, &formats).into();
                ("/v1/rtp/sessions", Codec::Pcmu)
            }
        };
        let door = shape
            .agents
            .map(|(_, habit)| AgentDoor::open(habit))
            .transpose()?;
        if let (Some(door), Some((dialect, _))) = (&door, shape.agents) {
            request["agent"] = json!({"url": door.url()?, "dialect": dialect});
        }

        let asked_at = Instant::now();
        let (created, agent) = tokio::try_join!(
            async { anyhow::Ok(self.api.post(route, request).await?) },
            async {
                match door {
                    Some(door) => door.accept().await.map(Some),
                    None => Ok(None),
                }
            }
        )?;
        let mut opening = Opening {
            answer: asked_at.elapsed(),
            first_audio: None,
        };
        let text = |name: &str| {
            created[name]
                .as_str()
                .with_context(|| format!("the reply has no {name}"))
        };
        let server = text("local")?.parse()?;
        let link = if let Some(mut peer) = peer {
            peer.accept_answer(Instant::now(), text("sdp")?)?;
            let (link, first_audio_at) = Link::webrtc(end, peer).await?;
            opening.first_audio = Some(first_audio_at - asked_at);
            link
        } else if leg == Leg::Srtp {
            let key = text("sdp")?
                .split_once("inline:")
                .and_then(|(_, rest)| rest.lines().next());
            let their_key = BASE64.decode(key.context("the answer has no key")?)?;
            let contexts = [
                Link::srtp_context(&srtp_key)?,
                Link::srtp_context(&their_key)?,
            ];
            Link::rtp(end, server, codec, Some(contexts.into()))
        } else {
            Link::rtp(end, server, codec, None)
        };

        call.sessions.push((text("session_id")?.to_owned(), server));
        let mut seat = |party, link, format| {
            call.lines.push((
                party,
                self.crowd
                    .join(link, format, shape.part(party, call.number)),
            ))
        };
        seat(side.human(), link, Format::Rtp(codec));
        if let (Some(link), Some((dialect, _))) = (agent, shape.agents) {
            seat(side.agent(), link, Format::Agent(dialect));
        }
        Ok(opening)
    }
}

/// Whether the server turned a new caller away with 503 `at_capacity`.
pub fn is_at_capacity(error: &anyhow::Error) -> bool {
    let refusal = error.downcast_ref::<ClientError>();
    refusal.is_some_and(|refusal| {
        (refusal.status(), refusal.code()) == (Some(503), Some("at_capacity"))
    })
}
