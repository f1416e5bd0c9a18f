//! Where a call may go. A caller can talk a model into anything, so what a model sends is a wish.

use regex::Regex;
use serde::Deserialize;
use serde_json::Value;

use super::config::{Destination, Headers, SipUser};
use super::refusal::Refusal;

const DNIS_HEADER: &str = "X-Target-DNIS";
const MAX_DNIS_DIGITS: usize = 32;

/// Reads a model's hint as an id, then as a label, then as "the only one there is".
pub fn choose_destination<'a>(
    destinations: &'a [Destination],
    hint: Option<&str>,
) -> Result<&'a Destination, Refusal> {
    let hint = hint.unwrap_or_default().trim();
    let matching = |is_match: &dyn Fn(&Destination) -> bool| {
        destinations
            .iter()
            .filter(|destination| is_match(destination))
            .collect::<Vec<_>>()
    };
    let letters = letters_and_digits(hint);
    let candidates = [
        matching(&|destination| destination.id.as_deref() == Some(hint)),
        matching(&|destination| {
            !letters.is_empty() && letters_and_digits(&destination.label) == letters
        }),
        matching(&|_| true),
    ];
    match candidates
        .iter()
        .find(|found| !found.is_empty())
        .map(Vec::as_slice)
    {
        Some([only]) => Ok(only),
        Some(choices) => {
            let names: Vec<_> = choices
                .iter()
                .map(|choice| format!("\"{}\"", choice.name()))
                .collect();
            Err(Refusal::invalid(
                "ambiguous_destination",
                format!(
                    "It is not clear whom to call. Try again with `destination` set to one of: {}.",
                    names.join(", ")
                ),
            ))
        }
        None => Err(Refusal::forbidden(
            "destination_not_allowed",
            "No destination is set up. Tell the caller that you cannot transfer them.",
        )),
    }
}

fn letters_and_digits(text: &str) -> String {
    text.chars()
        .filter(|c| c.is_alphanumeric())
        .flat_map(char::to_lowercase)
        .collect()
}

/// A false condition refuses. A broken one must not strand a caller, so it allows and warns.
pub fn check_condition(destination: &Destination, metadata: &Value) -> Result<(), Refusal> {
    let label = &destination.label;
    match destination
        .condition
        .as_ref()
        .map(|condition| condition.evaluate(metadata))
    {
        None | Some(Ok(true)) => Ok(()),
        Some(Ok(false)) => Err(Refusal::forbidden(
            "condition_not_met",
            format!(
                "{label} is not available for this call. Choose another destination, or help the caller yourself."
            ),
        )),
        Some(Err(error)) => {
            let error = error.to_string();
            tracing::warn!(
                destination = label,
                error,
                "the condition cannot be evaluated, so the call is allowed"
            );
            Ok(())
        }
    }
}

/// `allowed_destination_regexes`.
#[derive(Default, Deserialize)]
pub struct AllowList(Vec<WholeMatch>);

impl AllowList {
    fn allows(&self, text: &str) -> bool {
        self.0.is_empty() || self.0.iter().any(|pattern| pattern.0.is_match(text))
    }
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
struct WholeMatch(Regex);

impl TryFrom<String> for WholeMatch {
    type Error = String;

    fn try_from(pattern: String) -> Result<Self, String> {
        // Compiled alone first: a stray bracket could otherwise close the group and escape the anchors.
        Regex::new(&pattern)
            .and_then(|_| Regex::new(&format!(r"\A(?:{pattern})\z")))
            .map(Self)
            .map_err(|error| {
                format!(r"write a regex in single quotes, like '\+1800\d{{7}}'; {error}")
            })
    }
}

/// What goes into the INVITE.
pub struct DialTarget {
    pub number: String,
    pub headers: Headers,
}

pub struct Policy<'a> {
    pub allow_list: &'a AllowList,
    pub routing_number: Option<&'a str>,
}

impl Policy<'_> {
    /// The one decision on what is dialled: at start-up with no `chosen_dnis`, and for each call.
    pub fn dial_target(
        &self,
        destination: &Destination,
        chosen_dnis: Option<&str>,
    ) -> Result<DialTarget, Denial> {
        let mut headers = destination.headers.clone();
        if let Some(dnis) = chosen_dnis {
            if !destination.allow_llm_chosen_dnis {
                return Err(Denial::DnisNotAccepted);
            }
            if !is_dial_digits(dnis) {
                return Err(Denial::DnisNotDigits);
            }
            headers.set(DNIS_HEADER, dnis);
        }
        let may_dial_chosen = destination.allow_llm_chosen_dnis && !self.allow_list.0.is_empty();
        let number = (destination.dial_number.as_deref())
            .or(self.routing_number)
            .or(chosen_dnis.filter(|_| may_dial_chosen))
            .or(destination
                .headers
                .get(DNIS_HEADER)
                .filter(|dnis| SipUser::is_valid(dnis)))
            .ok_or(if may_dial_chosen {
                Denial::DnisRequired
            } else {
                Denial::NoNumber
            })?;
        let mut dialled = std::iter::once(number).chain(headers.get(DNIS_HEADER));
        if let Some(barred) = dialled.find(|text| !self.allow_list.allows(text)) {
            return Err(Denial::NotAllowed(barred.to_owned()));
        }
        let number = number.to_owned();
        Ok(DialTarget { number, headers })
    }
}

fn is_dial_digits(text: &str) -> bool {
    let digits = text.strip_prefix('+').unwrap_or(text);
    (1..=MAX_DNIS_DIGITS).contains(&digits.len())
        && digits
            .chars()
            .all(|c| c.is_ascii_digit() || c == '*' || c == '#')
}

#[derive(Debug, PartialEq)]
pub enum Denial {
    DnisNotAccepted,
    DnisNotDigits,
    DnisRequired,
    NoNumber,
    NotAllowed(String),
}

impl Denial {
    pub fn for_operator(&self) -> String {
        match self {
            Self::NotAllowed(number) => format!(
                "no pattern in `allowed_destination_regexes` matches the whole of {number:?}; add one, or change the number"
            ),
            _ => format!(
                "there is no number to dial; set `dial_number`, `sip.routing_number` or a dialable {DNIS_HEADER} header"
            ),
        }
    }
}

impl From<Denial> for Refusal {
    fn from(denial: Denial) -> Self {
        match denial {
            Denial::DnisNotAccepted => Self::forbidden(
                "dnis_not_allowed",
                "This destination has a fixed number. Try again without `dnis`.",
            ),
            Denial::DnisNotDigits => Self::invalid(
                "invalid_request",
                format!(
                    "`dnis` must be up to {MAX_DNIS_DIGITS} dial digits (0-9, * and #, with an optional leading +) and no spaces. Correct it and try again."
                ),
            ),
            Denial::DnisRequired | Denial::NoNumber => Self::invalid(
                "invalid_request",
                "This destination has no number of its own. Try again with `dnis` set to the number to call.",
            ),
            Denial::NotAllowed(number) => Self::forbidden(
                "destination_not_allowed",
                format!(
                    "Calls to {number} are not allowed. Choose another destination, or tell the caller that you cannot call that number."
                ),
            ),
        }
    }
}

#[cfg(test)]
mod tests;
