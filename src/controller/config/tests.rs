use super::*;

/// A config from its top-level keys, its `[sip]` keys and each destination's keys.
pub fn config(top: &str, sip: &str, destinations: &[&str]) -> anyhow::Result<Config> {
    let mut text = format!("{top}\n[sip]\ntrunk = '127.0.0.1:5070'\n{sip}\n");
    for keys in destinations {
        text += &format!("[[destinations]]\n{keys}\ndialer.url = 'ws://127.0.0.1:9000'\n");
    }
    Config::parse(&text, Path::new(""))
}

fn assert_names(result: anyhow::Result<Config>, key: &str, cure: &str) {
    let message = format!("{:#}", result.err().expect(key));
    assert!(message.contains(key) && message.contains(cure), "{message}");
}

const BILLING: &str = "label = 'Billing'\ndial_number = '100'";

#[test]
fn errors_name_the_key_and_the_cure() {
    for (top, key, cure) in [
        (
            "listen = 'localhost'",
            "line 1: `listen`",
            "an IP address and a port",
        ),
        ("engine = 'localhost:8080'", "`engine`", "http://"),
        ("lisen = ''", "`lisen`", "`listen`"),
        (
            "allowed_destination_regexes = ['1)|(2']",
            "`allowed_destination_regexes[0]`",
            "single quotes",
        ),
        (
            "allowed_destination_regexes = ['10']",
            "`destinations[0]`",
            "whole of \"100\"",
        ),
    ] {
        assert_names(config(top, "", &[BILLING]), key, cure);
    }
    for (sip, key, cure) in [
        ("listen = '0.0.0.0:5060'", "`sip.listen`", "`sip.public_ip`"),
        ("transport = 'sctp'", "`sip.transport`", "`tls`"),
        ("password = 'x'", "`sip.password`", "`sip.username`"),
        ("ca_file = 'ca.pem'", "`sip.transport`", "\"tls\""),
        (
            "transport = 'tls'\nca_file = 'missing.pem'",
            "`sip.ca_file`",
            "missing.pem",
        ),
        (
            "accept_from = ['everyone']",
            "`sip.accept_from[0]`",
            "192.0.2.0/24",
        ),
    ] {
        assert_names(config("", sip, &[BILLING]), key, cure);
    }
    for (keys, key, cure) in [
        ("", "`destinations[1]`", "`dial_number`"),
        (
            "allow_llm_chosen_dnis = true",
            "`destinations[1]`",
            "`dial_number`",
        ),
        (
            "dial_number = +18005550199",
            "`destinations[1].dial_number`",
            "in quotes",
        ),
        (
            "dial_number = '(800) 555'",
            "`destinations[1].dial_number`",
            "no spaces",
        ),
        (
            "headers = { Via = 'x' }",
            "`destinations[1].headers`",
            "start with X-",
        ),
        (
            "headers = { X-A = \"1\\r\\nVia: x\" }",
            "`destinations[1].headers`",
            "remove it",
        ),
        (
            "headers = { X-A = '1', x-a = '2' }",
            "`destinations[1].headers`",
            "keep one",
        ),
        (
            "condition = 'tier =='",
            "`destinations[1].condition`",
            "CEL",
        ),
        (
            "consult_timeout_sec = 0",
            "`destinations[1].consult_timeout_sec`",
            "1 to 3600",
        ),
        (
            "dialer.input_rate = 16",
            "`destinations[1].dialer.input_rate`",
            "16000",
        ),
    ] {
        assert_names(
            config("", "", &[BILLING, &format!("label = 'B'\n{keys}")]),
            key,
            cure,
        );
    }
    assert_names(config("", "", &[]), "`destinations`", "add a");
    assert_names(
        config("", "", &[BILLING, BILLING]),
        "`destinations[0]`",
        "its own `id`",
    );
}

#[test]
fn a_trunk_is_only_a_host_and_a_port() {
    let parse = |trunk: &str| {
        let text = format!("sip.trunk = '{trunk}'\ninbound.agent.url = 'ws://127.0.0.1'");
        Config::parse(&text, Path::new(""))
    };
    for good in ["[::1]:5060", "sip.example.com", "127.0.0.1:5070"] {
        assert_eq!(parse(good).unwrap().sip.trunk.0.to_string(), good);
    }
    for bad in [
        "sip:example.com:5060",
        "me@example.com",
        "",
        "example.com:99999",
    ] {
        assert_names(parse(bad), "`sip.trunk`", "a host and a port");
    }
    assert_names(parse("192.0.2.1"), "`sip.listen`", "network address");
}

#[test]
fn an_error_never_quotes_the_password() {
    let error = config("", "username = 'me'\npassword = 'hunter2", &[BILLING])
        .err()
        .unwrap();
    let message = format!("{error:#}");
    assert!(
        message.contains("line 5") && !message.contains("hunter2"),
        "{message}"
    );
}

#[test]
fn the_manuals_config_reads_the_same_as_windows_saves_it() {
    for manual in [
        include_str!("../../../docs/controller.md"),
        include_str!("../../../docs/softphone.md"),
    ] {
        let sample = manual
            .split("```toml\n")
            .nth(1)
            .unwrap()
            .split("```")
            .next()
            .unwrap();
        let summary = |text: &str| Config::parse(text, Path::new("")).unwrap().summary();
        assert_eq!(
            summary(&format!("\u{feff}{}", sample.replace('\n', "\r\n"))),
            summary(sample)
        );
    }
}
