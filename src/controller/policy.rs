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
                .map(|choice| format!("{:?}", choice.name()))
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
mod tests {
    use serde_json::json;

    use super::super::config::tests::config;
    use super::*;

    const CHOSEN: &str = "allow_llm_chosen_dnis = true";
    const HEADER: &str = "headers = { x-target-dnis = '4001' }";
    const EXTENSIONS: &str = r"allowed_destination_regexes = ['4\d{3}', '\+1800\d{7}']";

    /// The number, and the one DNIS header.
    fn dial(top: &str, sip: &str, keys: &[&str], dnis: Option<&str>) -> Result<String, Denial> {
        let config = config(top, sip, &[&format!("label = 'A'\n{}", keys.join("\n"))]).unwrap();
        let target = config.policy().dial_target(&config.destinations[0], dnis)?;
        assert!(target.headers.iter().count() <= 1);
        Ok(format!(
            "{} {}",
            target.number,
            target.headers.get(DNIS_HEADER).unwrap_or("-")
        ))
    }

    #[test]
    fn the_number_is_dial_number_then_routing_number_then_the_header() {
        let routing = "routing_number = '200'";
        assert_eq!(
            dial("", routing, &[HEADER, "dial_number = '100'"], None).unwrap(),
            "100 4001"
        );
        assert_eq!(dial("", routing, &[HEADER], None).unwrap(), "200 4001");
        assert_eq!(dial("", "", &[HEADER], None).unwrap(), "4001 4001");
    }

    #[test]
    fn a_chosen_dnis_is_dialled_only_under_an_allow_list() {
        for no_list in ["", "allowed_destination_regexes = []"] {
            assert_eq!(
                dial(no_list, "", &[HEADER, CHOSEN], Some("900")).unwrap(),
                "4001 900"
            );
        }
        assert_eq!(
            dial(EXTENSIONS, "", &[HEADER, CHOSEN], Some("4002")).unwrap(),
            "4002 4002"
        );
        assert_eq!(
            dial(EXTENSIONS, "", &[CHOSEN], None),
            Err(Denial::DnisRequired)
        );
        assert_eq!(
            dial(EXTENSIONS, "", &[HEADER], Some("4002")),
            Err(Denial::DnisNotAccepted)
        );
    }

    #[test]
    fn the_allow_list_must_match_the_whole_dnis() {
        let keys = [CHOSEN, "dial_number = '+18005550199'"];
        assert_eq!(
            dial(EXTENSIONS, "", &keys, Some("4002")).unwrap(),
            "+18005550199 4002"
        );
        for barred in ["94002", "40021", "+19005550199"] {
            assert_eq!(
                dial(EXTENSIONS, "", &keys, Some(barred)),
                Err(Denial::NotAllowed(barred.into()))
            );
        }
        let either = "allowed_destination_regexes = ['1|12']";
        assert_eq!(dial(either, "", &[CHOSEN], Some("12")).unwrap(), "12 12");
        assert!(dial(either, "", &[CHOSEN], Some("112")).is_err());
    }

    #[test]
    fn a_dnis_is_dial_digits() {
        for bad in [
            "+",
            "40 01",
            "4001\r\nX-Other: 1",
            "a@b",
            "٤٠٠١",
            "1+1",
            &"1".repeat(33),
        ] {
            assert_eq!(
                dial("", "", &[HEADER, CHOSEN], Some(bad)),
                Err(Denial::DnisNotDigits)
            );
        }
    }

    #[test]
    fn a_hint_is_an_id_then_a_label_then_the_only_one() {
        let labels = [
            "id = 'eu'\nlabel = 'Sales'",
            "id = 'us'\nlabel = 'SALES!'",
            "label = 'Tier-2 Support'",
            "id = 'x'\nlabel = 'EU'",
        ];
        let several = config("", "routing_number = '1'", &labels)
            .unwrap()
            .destinations;
        let choose = |hint| {
            choose_destination(&several, hint)
                .map(Destination::name)
                .map_err(|refusal| refusal.detail)
        };
        assert_eq!(choose(Some("eu")), Ok("eu"));
        assert_eq!(choose(Some("E.U.")), Ok("x"));
        assert_eq!(choose(Some("tier 2 support")), Ok("Tier-2 Support"));
        assert!(
            choose(Some("sales"))
                .unwrap_err()
                .ends_with(r#"one of: "eu", "us"."#)
        );
        for unclear in [None, Some("legal")] {
            assert!(
                choose(unclear)
                    .unwrap_err()
                    .ends_with(r#""eu", "us", "Tier-2 Support", "x"."#)
            );
        }
        assert_eq!(
            choose_destination(&several[2..3], Some("legal"))
                .unwrap()
                .label,
            "Tier-2 Support"
        );
    }

    #[test]
    fn only_a_false_condition_refuses() {
        let allows = |condition: &str, metadata: Value| {
            let keys = format!("label = 'A'\ndial_number = '1'\ncondition = \"{condition}\"");
            check_condition(
                &config("", "", &[&keys]).unwrap().destinations[0],
                &metadata,
            )
            .is_ok()
        };
        for condition in [
            "metadata.tier == 'gold'",
            "tier == 'gold'",
            "spend > 99.5",
            "spend == 100",
            "spend >= 100",
        ] {
            assert!(
                allows(condition, json!({"tier": "gold", "spend": 100})),
                "{condition}"
            );
            assert!(
                !allows(condition, json!({"tier": "free", "spend": 3})),
                "{condition}"
            );
            assert!(allows(condition, Value::Null), "{condition}");
        }
        assert!(!allows("has(metadata.tier)", Value::Null));
        assert!(allows("metadata.tier", json!({"tier": "gold"})));
    }
}
