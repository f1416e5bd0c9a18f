//! Whether a merge is translated, and what the translators are told.

use language_tags::LanguageTag;
use serde::Deserialize;
use serde_json::{Value, json};

use super::config::Agent;
use super::refusal::Refusal;

/// A destination's `post_merge_translation`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Translation {
    pub activation: Activation,
    /// Hears the caller and speaks to the specialist.
    caller: Agent,
    /// Hears the specialist and speaks to the caller.
    specialist: Agent,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Activation {
    Always,
    AgentDecides,
}

/// What a model says about translation, in `request-merge` or `merge`.
#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TranslationWish {
    pub translation_needed: Option<bool>,
    pub customer_language: Option<String>,
    pub specialist_language: Option<String>,
}

impl TranslationWish {
    /// Fills in what this wish leaves out. The languages go as a pair.
    pub fn or(self, earlier: &Self) -> Self {
        let names_language = self.customer_language.is_some() || self.specialist_language.is_some();
        Self {
            translation_needed: self.translation_needed.or(earlier.translation_needed),
            ..if names_language {
                self
            } else {
                earlier.clone()
            }
        }
    }

    /// The engine's `translators` for this merge, or `None` for a plain one.
    pub fn translators(&self, translation: Option<&Translation>) -> Result<Option<Value>, Refusal> {
        let languages = self.languages()?;
        let needed = self.translation_needed == Some(true);
        let translation = match translation {
            Some(translation) if needed || translation.activation == Activation::Always => {
                translation
            }
            None if needed => {
                return Err(Refusal::conflict(
                    "translation_unavailable",
                    "This destination has no translators, so the calls were not merged. \
                     Try again with `translation_needed` false, or end the consult.",
                ));
            }
            _ => return Ok(None),
        };
        let seat = |agent: &Agent, hears: &str, source: usize| {
            let languages = languages.iter().flat_map(|pair| {
                [
                    ("source_language", pair[source].as_str()),
                    ("target_language", pair[1 - source].as_str()),
                ]
            });
            agent.with_parameters(languages.chain([("role", "translator"), ("hears", hears)]))
        };
        Ok(Some(json!({
            "caller": seat(&translation.caller, "caller", 0),
            "specialist": seat(&translation.specialist, "specialist", 1),
        })))
    }

    /// The customer's language, then the specialist's.
    fn languages(&self) -> Result<Option<[LanguageTag; 2]>, Refusal> {
        match (&self.customer_language, &self.specialist_language) {
            (None, None) => Ok(None),
            (Some(customer), Some(specialist)) => Ok(Some([
                language("customer_language", customer)?,
                language("specialist_language", specialist)?,
            ])),
            _ => Err(Refusal::invalid(
                "invalid_request",
                "Only one language was given, so the calls were not merged. \
                 Try again with both `customer_language` and `specialist_language`, or with neither.",
            )),
        }
    }
}

fn language(field: &str, text: &str) -> Result<LanguageTag, Refusal> {
    // "Spanish" is well-formed; only the registry shows that it is no tag.
    LanguageTag::parse(text.trim()).ok().filter(LanguageTag::is_valid).ok_or_else(|| {
        Refusal::invalid(
            "invalid_request",
            format!("`{field}` must be a BCP-47 tag, such as \"es\" or \"en-US\", so the calls were not merged. Correct it and try again."),
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wish(fields: Value) -> TranslationWish {
        serde_json::from_value(fields).unwrap()
    }

    fn translators(activation: &str, wish: &TranslationWish) -> Result<Option<Value>, Refusal> {
        let agent = json!({"url": "ws://127.0.0.1/"});
        let table = json!({"activation": activation, "caller": agent, "specialist": agent});
        wish.translators(Some(&serde_json::from_value(table).unwrap()))
    }

    #[test]
    fn activation_says_who_decides() {
        for needed in [None, Some(false), Some(true)] {
            let (wish, needed) = (
                wish(json!({"translation_needed": needed})),
                needed == Some(true),
            );
            assert!(translators("always", &wish).unwrap().is_some());
            assert_eq!(
                translators("agent_decides", &wish).unwrap().is_some(),
                needed
            );
            assert_eq!(wish.translators(None).is_err(), needed);
        }
    }

    #[test]
    fn languages_are_a_valid_pair_or_absent() {
        let pair = |customer: Option<&str>| {
            wish(json!({"customer_language": customer, "specialist_language": "en"}))
        };
        for bad in [None, Some("Spanish"), Some("es_MX"), Some("zz")] {
            assert!(translators("always", &pair(bad)).is_err(), "{bad:?}");
        }
        let seats = translators("always", &wish(json!({})).or(&pair(Some("ES-mx"))))
            .unwrap()
            .unwrap();
        assert_eq!(seats["caller"]["parameters"]["source_language"], "es-MX");
        assert_eq!(seats["caller"]["parameters"]["target_language"], "en");
        assert_eq!(
            seats["specialist"]["parameters"]["target_language"],
            "es-MX"
        );
        assert!(translators("always", &pair(None).or(&pair(Some("es")))).is_err());
    }
}
