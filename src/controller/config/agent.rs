//! An agent that the controller asks the engine to attach.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use url::Url;

/// The engine's `agent` object, checked here so that a slip shows at start-up and not mid-call.
#[derive(Clone, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Agent {
    url: SocketUrl,
    #[serde(skip_serializing_if = "Option::is_none")]
    dialect: Option<Dialect>,
    #[serde(skip_serializing_if = "Option::is_none")]
    input_rate: Option<RateHz>,
    #[serde(skip_serializing_if = "Option::is_none")]
    output_rate: Option<RateHz>,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    #[serde(default)]
    parameters: Map<String, Value>,
}

impl Agent {
    /// The request body for one call: the configured `parameters`, and then that call's.
    pub fn with_parameters<'a>(
        &self,
        parameters: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Self {
        let mut agent = self.clone();
        for (name, value) in parameters {
            agent.parameters.insert(name.into(), value.into());
        }
        agent
    }
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(try_from = "String")]
struct SocketUrl(String);

impl TryFrom<String> for SocketUrl {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        match Url::parse(&text) {
            Ok(url) if matches!(url.scheme(), "ws" | "wss") => Ok(Self(url.into())),
            _ => Err("write a ws:// or wss:// address, like \"ws://127.0.0.1:9000/dialer\""),
        }
    }
}

#[derive(Clone, Copy, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
enum Dialect {
    Native,
    Twilio,
    Pipecat,
}

#[derive(Clone, Copy, Deserialize, Serialize)]
#[serde(try_from = "u32")]
struct RateHz(u32);

impl TryFrom<u32> for RateHz {
    type Error = &'static str;

    fn try_from(hz: u32) -> Result<Self, Self::Error> {
        match hz {
            8_000 | 16_000 | 24_000 | 48_000 => Ok(Self(hz)),
            _ => Err("use 8000, 16000, 24000 or 48000"),
        }
    }
}
