//! Opening simulated sessions.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use ipnet::IpNet;
use serde_json::Value;

use super::Sim;
use super::wire::SimWire;
use crate::audio::Rate;
use crate::codec::Codec;
use crate::consult::{ClipLoop, HoldSource, HoldTone};
use crate::engine::{EngineError, Session, SessionSetup};
use crate::leg::{DtlsIdentity, Leg, LegSettings, RemoteDescription, RtpMode, RtpOptions};

/// Where every simulated phone is, unless a test says otherwise.
pub const PEER: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 40000);
const LOCAL: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 20000);

#[derive(Clone, Debug)]
pub enum LegSpec {
    Fixed(Codec),
    /// A phone's offer.
    Answer(String),
    Offer {
        srtp: bool,
    },
    /// A browser's offer.
    Browser(String),
}

/// The default is an answered PCMU phone at [`PEER`], with no agent.
#[derive(Clone, Debug)]
pub struct SessionSpec {
    pub leg: LegSpec,
    pub send_codec: Option<Codec>,
    pub remote: Option<SocketAddr>,
    pub accept_from: Option<IpNet>,
    pub parent_id: Option<String>,
    /// Attaches a [`super::SimAgent`] under the session's id, with these input and output rates.
    pub agent_rates: Option<(Rate, Rate)>,
    /// At 16 kHz.
    pub ambience: Option<Arc<[i16]>>,
    pub idle_timeout: Duration,
    pub answered: bool,
}

impl Default for SessionSpec {
    fn default() -> Self {
        Self::codec(Codec::Pcmu)
    }
}

impl SessionSpec {
    pub fn codec(codec: Codec) -> Self {
        Self {
            remote: Some(PEER),
            ..Self::leg(LegSpec::Fixed(codec))
        }
    }

    /// A leg that learns its peer from SDP or ICE.
    pub fn leg(leg: LegSpec) -> Self {
        Self {
            leg,
            send_codec: None,
            remote: None,
            accept_from: None,
            parent_id: None,
            agent_rates: None,
            ambience: None,
            idle_timeout: Duration::from_secs(60),
            answered: true,
        }
    }

    #[must_use]
    pub fn with_agent(self) -> Self {
        Self {
            agent_rates: Some((Rate::Hz16000, Rate::Hz16000)),
            ..self
        }
    }

    #[must_use]
    pub fn b_leg_of(self, parent_id: &str) -> Self {
        Self {
            parent_id: Some(parent_id.into()),
            ..self
        }
    }
}

impl Sim {
    /// Opens a session under an id that is not in use, and returns its SDP.
    pub fn open(&mut self, id: &str, spec: SessionSpec) -> Result<String, EngineError> {
        let wire = SimWire::new(self.epoch.instant, self.clock.clone());
        let settings = LegSettings::new(self.epoch, LOCAL, LOCAL.ip(), spec.agent_rates);
        let phone = |mode| {
            let options = RtpOptions {
                mode,
                send_codec: spec.send_codec,
                remote: spec.remote,
                accept_from: spec.accept_from,
            };
            Leg::phone(options, settings, Box::new(wire.clone()))
        };
        let (leg, sdp) = match &spec.leg {
            LegSpec::Fixed(codec) => phone(RtpMode::Fixed(*codec)),
            LegSpec::Answer(offer) => {
                phone(RtpMode::Answer(Box::new(RemoteDescription::parse(offer)?)))
            }
            LegSpec::Offer { srtp } => phone(RtpMode::Offer { srtp: *srtp }),
            LegSpec::Browser(offer) => {
                let identity = DtlsIdentity::generate().expect("a key can be made");
                Leg::browser(
                    &RemoteDescription::parse(offer)?,
                    &identity,
                    settings,
                    Box::new(wire.clone()),
                )
            }
        }?;
        let setup = SessionSetup {
            id: id.into(),
            parent_id: spec.parent_id.map(Into::into),
            metadata: Value::Null,
            agent: spec
                .agent_rates
                .map(|(input, output)| self.new_agent(id, input, output)),
            hold: HoldSource::tone(HoldTone::default(), leg.send_rate()),
            leg,
            ambience: spec
                .ambience
                .map(|samples| ClipLoop::new(samples, Rate::Hz16000)),
            idle_timeout: spec.idle_timeout,
            answered: spec.answered,
        };
        let now = self.now();
        self.engine.add(Session::new(setup, now), now)?;
        self.wires.insert(id.into(), wire);
        Ok(sdp)
    }
}
