//! The controller's TOML file. Every error names the file, the key and the cure.

mod agent;
mod destination;
mod sip;

use std::fmt::Write;
use std::net::SocketAddr;
use std::path::Path;

use anyhow::{Context, anyhow, bail, ensure};
use serde::Deserialize;
use url::Url;

pub use self::agent::Agent;
pub use self::destination::{
    ConsultTimeout, Destination, Headers, HoldMode, PostMergeMode, SipUser,
};
pub use self::sip::{SipConfig, SipTransport};
use super::policy::{self, AllowList, Policy};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    #[serde(default = "default_listen")]
    pub listen: SocketAddr,
    #[serde(default = "default_engine")]
    pub engine: String,
    #[serde(default)]
    allowed_destination_regexes: AllowList,
    pub sip: SipConfig,
    /// Absent: calls from the trunk are refused.
    pub inbound: Option<Inbound>,
    #[serde(default)]
    pub destinations: Vec<Destination>,
}

/// What answers a call that comes in from the trunk.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Inbound {
    pub agent: Agent,
}

fn default_listen() -> SocketAddr {
    ([127, 0, 0, 1], 3000).into()
}

fn default_engine() -> String {
    "http://127.0.0.1:8080".into()
}

impl Config {
    pub fn load(file: &Path) -> anyhow::Result<Self> {
        let folder = file.parent().unwrap_or(Path::new(""));
        std::fs::read_to_string(file)
            .map_err(|error| anyhow!("cannot read it as UTF-8 text: {error}"))
            .and_then(|text| Self::parse(&text, folder))
            .map_err(|error| anyhow!("{}: {error:#}", file.display()))
    }

    /// Files that `text` names are looked for in `folder`.
    pub fn parse(text: &str, folder: &Path) -> anyhow::Result<Self> {
        let document = toml::Deserializer::parse(text).map_err(|error| {
            let (line, cause) = (line_of(&error, text), error.message());
            anyhow!("line {line} is not valid TOML: {cause}")
        })?;
        let mut config: Self = serde_path_to_error::deserialize(document).map_err(|error| {
            // Not toml's own rendering, which quotes the line: it may hold a password.
            let (line, cause) = (line_of(error.inner(), text), error.inner().message());
            match error.path().iter().next() {
                Some(_) => anyhow!("line {line}: `{}`: {cause}{}", error.path(), cure(cause)),
                None => anyhow!("{cause}{}", cure(cause)),
            }
        })?;
        config.sip.prepare(folder)?;
        config.check()?;
        Ok(config)
    }

    pub fn policy(&self) -> Policy<'_> {
        Policy {
            allow_list: &self.allowed_destination_regexes,
            routing_number: self.sip.routing_number.as_deref(),
        }
    }

    fn check(&self) -> anyhow::Result<()> {
        ensure!(
            Url::parse(&self.engine).is_ok_and(|url| matches!(url.scheme(), "http" | "https")),
            "`engine`: write the engine's address like \"http://127.0.0.1:8080\""
        );
        ensure!(
            !self.destinations.is_empty() || self.inbound.is_some(),
            "`destinations`: there is nobody to call; add a [[destinations]] table with a `label`, a `dial_number` and a `dialer`"
        );
        for (index, destination) in self.destinations.iter().enumerate() {
            self.check_destination(destination)
                .with_context(|| format!("`destinations[{index}]` ({})", destination.label))?;
        }
        Ok(())
    }

    fn check_destination(&self, destination: &Destination) -> anyhow::Result<()> {
        ensure!(
            !destination.label.trim().is_empty(),
            "`label` is empty; name the destination"
        );
        let chosen = policy::choose_destination(&self.destinations, Some(destination.name()));
        ensure!(
            chosen.is_ok_and(|chosen| std::ptr::eq(chosen, destination)),
            "a model could not tell it from another destination; give each its own `id` or `label`"
        );
        match self.policy().dial_target(destination, None) {
            Ok(_) | Err(policy::Denial::DnisRequired) => Ok(()),
            Err(denial) => bail!("{}", denial.for_operator()),
        }
    }

    /// What `--check` prints.
    pub fn summary(&self) -> String {
        let (listen, engine, sip) = (self.listen, &self.engine, &self.sip);
        let mut text = format!(
            "The config is valid.\nListens on {listen}, for the engine at {engine}\n\
             SIP over {} on {}, to the trunk at {}\nIncoming calls are {}\n",
            sip.transport,
            sip.listen,
            sip.trunk.0,
            if self.inbound.is_some() {
                "answered"
            } else {
                "refused"
            },
        );
        for destination in &self.destinations {
            let target = self.policy().dial_target(destination, None).ok();
            let number = target
                .as_ref()
                .map_or("the model's dnis", |target| &target.number);
            let _ = writeln!(text, "\"{}\" dials {number}", destination.label);
            for (name, value) in destination.headers.iter() {
                let _ = writeln!(text, "  {name}: {value}");
            }
        }
        text
    }
}

fn line_of(error: &toml::de::Error, text: &str) -> usize {
    let offset = error.span().map_or(0, |span| span.start);
    1 + text
        .bytes()
        .take(offset)
        .filter(|&byte| byte == b'\n')
        .count()
}

/// The cure for those of serde's messages that state only the fault.
fn cure(cause: &str) -> &'static str {
    if cause.contains("expected a string") {
        "; put the value in quotes"
    } else if cause.starts_with("missing field") {
        "; add it"
    } else if cause.contains("socket address") {
        "; write an IP address and a port, like \"127.0.0.1:5060\""
    } else if cause.contains("map, expected a sequence") {
        "; use double brackets, as in [[destinations]]"
    } else {
        ""
    }
}

#[cfg(test)]
pub(super) mod tests;
