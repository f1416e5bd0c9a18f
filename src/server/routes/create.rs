//! Creating sessions. All the slow work is done here, before a media thread sees one.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::Serialize;
use serde_json::Value;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::agents::dial;
use super::sessions::SdpType;
use super::{AppState, Routes};
use crate::agent::AgentSpec;
use crate::agent::port::AgentPort;
use crate::audio::Rate;
use crate::codec::Codec;
use crate::consult::{ClipLoop, HoldSource};
use crate::engine::{SessionId, SessionSetup};
use crate::leg::{Leg, LegSettings, RemoteDescription, RtpMode, RtpOptions};
use crate::server::App;
use crate::server::problem::{Problem, ProblemCode};
use crate::server::request::{Body, Id, Network, request_body};

/// One pair in this many is kept for the B-legs of running calls.
const PAIRS_PER_RESERVED_PAIR: usize = 10;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(create_webrtc_session))
        .routes(routes!(create_rtp_session))
}

/// The fields that both kinds of session take.
struct SessionFields {
    id: Option<SessionId>,
    agent: Option<AgentSpec>,
    ambience: Option<String>,
    hold_audio: Option<String>,
    idle_timeout: Option<Duration>,
    metadata: Value,
}

#[derive(Serialize, ToSchema)]
struct Created {
    session_id: String,
    /// Where the peer sends its media, as `ip:port`.
    #[schema(value_type = String)]
    local: SocketAddr,
    #[serde(rename = "type")]
    kind: SdpType,
    sdp: String,
}

request_body!(OfferRequest + session_fields {
    /// The browser's offer.
    sdp: String,
    /// Taken so that an `RTCSessionDescription` can be relayed as it is.
    #[serde(rename = "type")]
    kind: Option<SdpType>,
});

/// Answers a browser's offer.
#[utoipa::path(post, path = "/v1/webrtc/offer", request_body = OfferRequest, responses((status = CREATED, body = Created)))]
async fn create_webrtc_session(
    State(app): AppState,
    Body(mut request): Body<OfferRequest>,
) -> Result<(StatusCode, Json<Created>), Problem> {
    if let Some(SdpType::Answer) = request.kind {
        return Err(Problem::invalid("type", "this route takes an offer"));
    }
    let offer = RemoteDescription::parse(&request.sdp)?;
    app.admission.space_browser().await?;
    let build = |settings| {
        let (leg, sdp) = Leg::browser(&offer, &app.identity, settings, app.shared_port.open())?;
        Ok((leg, settings.local, sdp))
    };
    create(
        &app,
        request.take_session_fields(),
        None,
        true,
        SdpType::Answer,
        build,
    )
    .await
}

request_body!(RtpRequest + session_fields {
    /// For a peer that does not negotiate. With neither this nor `sdp`, we offer.
    codec: Option<Codec>,
    /// The peer's offer.
    sdp: Option<String>,
    /// By default `codec`, except that `slin16` sends `g722`.
    send_codec: Option<Codec>,
    /// Puts SRTP in our offer, and requires it of the answer.
    srtp: Option<bool>,
    /// The peer, as `ip:port`.
    #[schema(value_type = Option<String>)]
    remote: Option<SocketAddr>,
    /// Lets a peer behind NAT latch, once.
    accept_from: Option<Network>,
    /// Makes this the B-leg of that caller.
    parent_session_id: Option<Id>,
    /// False while the phone is ringing.
    answered: Option<bool>,
});

/// Opens an RTP session.
#[utoipa::path(post, path = "/v1/rtp/sessions", request_body = RtpRequest, responses((status = CREATED, body = Created)))]
async fn create_rtp_session(
    State(app): AppState,
    Body(mut request): Body<RtpRequest>,
) -> Result<(StatusCode, Json<Created>), Problem> {
    let fields = request.take_session_fields();
    let (mode, kind) = match (request.codec, &request.sdp, request.srtp.unwrap_or(false)) {
        (None, None, srtp) => (RtpMode::Offer { srtp }, SdpType::Offer),
        (_, _, true) => {
            return Err(Problem::invalid(
                "srtp",
                "it applies only when we offer, so give neither codec nor sdp",
            ));
        }
        (Some(codec), None, _) => (RtpMode::Fixed(codec), SdpType::Offer),
        (None, Some(sdp), _) => (
            RtpMode::Answer(Box::new(RemoteDescription::parse(sdp)?)),
            SdpType::Answer,
        ),
        (Some(_), Some(_), _) => {
            return Err(Problem::invalid("codec", "give codec or sdp, not both"));
        }
    };
    let accept_from = request.accept_from.map(|network| network.0);
    let options = RtpOptions {
        mode,
        send_codec: request.send_codec,
        remote: request.remote,
        accept_from,
    };
    let parent_id = request.parent_session_id.map(|id| id.0);
    let reserved_pairs = if parent_id.is_some() {
        0
    } else {
        app.rtp_ports.pairs() / PAIRS_PER_RESERVED_PAIR
    };
    let build = |settings: LegSettings| {
        if app.rtp_ports.free_pairs() <= reserved_pairs {
            return Err(ProblemCode::AtCapacity.because("--rtp-ports has no pair to spare"));
        }
        let (port, wire) = app.rtp_ports.open().map_err(|error| {
            ProblemCode::AtCapacity.because(format_args!("no RTP port: {error}"))
        })?;
        let local = SocketAddr::new(settings.local.ip(), port);
        let (leg, sdp) = Leg::phone(options, LegSettings { local, ..settings }, wire)?;
        Ok((leg, local, sdp))
    };
    create(
        &app,
        fields,
        parent_id,
        request.answered.unwrap_or(true),
        kind,
        build,
    )
    .await
}

/// Whatever fails, everything made so far is dropped and the id is free again.
async fn create(
    app: &Arc<App>,
    fields: SessionFields,
    parent_id: Option<SessionId>,
    answered: bool,
    kind: SdpType,
    build_leg: impl FnOnce(LegSettings) -> Result<(Leg, SocketAddr, String), Problem>,
) -> Result<(StatusCode, Json<Created>), Problem> {
    let is_b_leg = parent_id.is_some();
    app.admission.check_door(is_b_leg)?;
    let id = fields
        .id
        .unwrap_or_else(|| format!("s_{:032x}", rand::random::<u128>()).into());
    let reservation = app.workers.reserve(id.clone(), parent_id.as_deref())?;
    if !is_b_leg {
        app.admission.check_room(app.workers.sessions())?;
    }

    let agent_rates = fields.agent.as_ref().and_then(|spec| spec.rates().ok());
    let (leg, local, sdp) = build_leg(LegSettings::new(
        app.epoch,
        app.webrtc_address,
        app.config.media_ip,
        agent_rates,
    ))?;
    // An answer may yet make a narrowband leg wideband.
    let bed_rate = leg.send_rate().max(Rate::Hz16000);
    let ambience = load_bed(app, "ambience", fields.ambience, bed_rate).await?;
    let hold = match load_bed(app, "hold_audio", fields.hold_audio, bed_rate).await? {
        Some(clip) => HoldSource::Clip(clip),
        None => HoldSource::tone(app.config.hold_tone(), leg.send_rate()),
    };
    let agent: Option<AgentPort> = match &fields.agent {
        Some(spec) => Some(dial(spec, &id, "agent").await?),
        None => None,
    };

    // The server may have begun to stop while the agent was dialled.
    app.admission.check_door(is_b_leg)?;
    let idle_timeout = fields.idle_timeout.unwrap_or(app.config.idle_timeout);
    let setup = SessionSetup {
        id: id.clone(),
        parent_id,
        metadata: fields.metadata,
        leg,
        agent,
        hold,
        ambience,
        idle_timeout,
        answered,
    };
    app.workers.add(reservation, setup).await?;
    Ok((
        StatusCode::CREATED,
        Json(Created {
            session_id: id.to_string(),
            local,
            kind,
            sdp,
        }),
    ))
}

async fn load_bed(
    app: &Arc<App>,
    field: &str,
    name: Option<String>,
    rate: Rate,
) -> Result<Option<ClipLoop>, Problem> {
    let (Some(name), app) = (name, app.clone()) else {
        return Ok(None);
    };
    let samples = tokio::task::spawn_blocking(move || app.assets.load(&name, rate)).await?;
    Ok(Some(ClipLoop::new(
        samples.map_err(|error| Problem::invalid(field, error))?,
        rate,
    )))
}
