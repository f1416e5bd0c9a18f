//! Somewhere a caller can be transferred to.

use std::collections::BTreeMap;
use std::ops::Deref;

use serde::Deserialize;
use serde_json::Value;

use super::Agent;
use crate::controller::translation::Translation;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Destination {
    pub id: Option<String>,
    pub label: String,
    /// Tells the model when to choose it.
    pub description: Option<String>,
    pub dial_number: Option<SipUser>,
    #[serde(default)]
    pub headers: Headers,
    #[serde(default)]
    pub allow_llm_chosen_dnis: bool,
    pub condition: Option<Condition>,
    pub dialer: Agent,
    pub briefing_script: Option<String>,
    pub ivr_navigation_goal: Option<String>,
    #[serde(default)]
    pub hold_mode: HoldMode,
    #[serde(default)]
    pub post_merge_mode: PostMergeMode,
    #[serde(default)]
    pub consult_timeout_sec: ConsultTimeout,
    pub post_merge_translation: Option<Translation>,
}

impl Destination {
    /// What a model should call it.
    pub fn name(&self) -> &str {
        self.id.as_deref().unwrap_or(&self.label)
    }
}

/// What the caller hears until the merge.
#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HoldMode {
    #[default]
    Music,
    ListenOnly,
    TalkAndListen,
}

/// Which agents stay after the merge.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PostMergeMode {
    #[default]
    DropBothAgents,
    KeepAgentA,
    KeepBoth,
}

/// How long a consult may go on without a merge.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "f64")]
pub struct ConsultTimeout {
    pub ms: u64,
}

impl ConsultTimeout {
    pub const MAX_SECONDS: u32 = 3600;
}

impl Default for ConsultTimeout {
    fn default() -> Self {
        Self { ms: 180_000 }
    }
}

impl TryFrom<f64> for ConsultTimeout {
    type Error = String;

    fn try_from(seconds: f64) -> Result<Self, String> {
        if !(1.0..=Self::MAX_SECONDS.into()).contains(&seconds) {
            return Err(format!("use 1 to {} seconds", Self::MAX_SECONDS));
        }
        Ok(Self {
            ms: (seconds * 1000.0).round() as u64,
        })
    }
}

/// The user part of a SIP address: a phone number, an extension or a softphone's name.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct SipUser(String);

impl SipUser {
    pub fn is_valid(text: &str) -> bool {
        let allowed = |c: char| c.is_ascii_alphanumeric() || "+*#-_.".contains(c);
        (1..=64).contains(&text.len()) && text.chars().all(allowed)
    }
}

impl TryFrom<String> for SipUser {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if !Self::is_valid(&text) {
            return Err(format!(
                "{text:?} cannot be dialled; write only the number or user name, with no spaces, brackets or host, like \"+18005550199\""
            ));
        }
        Ok(Self(text))
    }
}

impl Deref for SipUser {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

/// `X-` headers for the INVITE. Names keep their spelling and match in any case.
#[derive(Clone, Default, Deserialize)]
#[serde(try_from = "BTreeMap<String, String>")]
pub struct Headers(Vec<(String, String)>);

impl Headers {
    pub fn iter(&self) -> impl Iterator<Item = &(String, String)> {
        self.0.iter()
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.position(name).map(|index| self.0[index].1.as_str())
    }

    pub fn set(&mut self, name: &str, value: &str) {
        match self.position(name) {
            Some(index) => self.0[index].1 = value.into(),
            None => self.0.push((name.into(), value.into())),
        }
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.iter()
            .position(|(own, _)| own.eq_ignore_ascii_case(name))
    }
}

impl TryFrom<BTreeMap<String, String>> for Headers {
    type Error = String;

    fn try_from(table: BTreeMap<String, String>) -> Result<Self, String> {
        let mut headers = Self::default();
        for (name, value) in table {
            let is_token = name
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
            if !is_token || !name.to_ascii_lowercase().starts_with("x-") {
                return Err(format!(
                    "{name:?} must start with X- and hold only letters, digits, `-`, `_` and `.`"
                ));
            }
            if value.chars().any(char::is_control) {
                return Err(format!(
                    "the value of {name} has a line break or control character; remove it"
                ));
            }
            if headers.get(&name).is_some() {
                return Err(format!("{name} appears twice, in different case; keep one"));
            }
            headers.set(&name, value.trim());
        }
        Ok(headers)
    }
}

/// A CEL expression over a session's metadata.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct Condition(cel::Program);

impl Condition {
    /// The expression sees `metadata`, and each of its fields by its own name.
    pub fn evaluate(&self, metadata: &Value) -> anyhow::Result<bool> {
        let fields = metadata.as_object().cloned().unwrap_or_default();
        let mut context = cel::Context::default();
        for (name, value) in &fields {
            context.add_variable(name, value)?;
        }
        context.add_variable("metadata", &fields)?;
        match self.0.execute(&context) {
            Ok(cel::Value::Bool(verdict)) => Ok(verdict),
            Ok(_) => anyhow::bail!("its value is neither true nor false"),
            Err(error) => anyhow::bail!("{error}"),
        }
    }
}

impl TryFrom<String> for Condition {
    type Error = String;

    fn try_from(source: String) -> Result<Self, String> {
        cel::Program::compile(&source).map(Self).map_err(|error| {
            format!("write a CEL expression, like metadata.tier == 'gold'\n{error}")
        })
    }
}
