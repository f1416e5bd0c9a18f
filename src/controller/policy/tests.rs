use serde_json::json;

use super::*;
use crate::controller::config::tests::config;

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
