//! How a request describes an agent.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use url::Url;
use utoipa::ToSchema;

use crate::audio::Rate;

/// An AI agent: a WebSocket server that the engine dials.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct AgentSpec {
    /// A `ws://` or `wss://` address.
    pub url: String,
    #[serde(default)]
    pub dialect: Dialect,
    /// The rate at which the agent hears: 8000, 16000 (default), 24000 or 48000 Hz.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<u32>)]
    pub input_rate: Option<Rate>,
    /// The rate at which the agent speaks: 8000, 16000 (default), 24000 or 48000 Hz.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<u32>)]
    pub output_rate: Option<Rate>,
    /// HTTP headers for the handshake, such as `Authorization`. They are never logged or shown.
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
    /// Handed to the agent when it starts.
    #[serde(default)]
    #[schema(value_type = Object)]
    pub parameters: Map<String, Value>,
}

/// The messages that an agent understands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Dialect {
    #[default]
    Native,
    /// Twilio Media Streams.
    Twilio,
    /// Pipecat's protobuf frames.
    Pipecat,
}

impl AgentSpec {
    /// A native agent with every default.
    pub fn new(url: impl Into<String>) -> Self {
        Self {
            url: url.into(),
            ..Self::default()
        }
    }

    /// The input and output rates, or why the dialect cannot use the ones given.
    pub fn rates(&self) -> Result<(Rate, Rate), String> {
        let (input, output) = match self.dialect {
            Dialect::Native => (Rate::Hz16000, Rate::Hz16000),
            Dialect::Twilio => (Rate::Hz8000, Rate::Hz8000),
            // A stock bot's rates, so that nothing is converted twice.
            Dialect::Pipecat => (Rate::Hz16000, Rate::Hz24000),
        };
        let rates = (
            self.input_rate.unwrap_or(input),
            self.output_rate.unwrap_or(output),
        );
        if self.dialect == Dialect::Twilio && rates != (input, output) {
            let field = if rates.0 == input {
                "output_rate"
            } else {
                "input_rate"
            };
            return Err(format!("{field}: the twilio dialect is always 8000 Hz"));
        }
        Ok(rates)
    }

    /// The URL's scheme, host and port. Any other part may hold a secret.
    pub fn origin(&self) -> String {
        Url::parse(&self.url).map_or_else(
            |_| "an invalid URL".into(),
            |url| url.origin().ascii_serialization(),
        )
    }
}

impl fmt::Debug for AgentSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AgentSpec")
            .field("origin", &self.origin())
            .field("dialect", &self.dialect)
            .field("input_rate", &self.input_rate)
            .field("output_rate", &self.output_rate)
            .finish_non_exhaustive()
    }
}
