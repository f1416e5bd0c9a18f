//! Any description is taken or refused, as an offer, a re-offer or an answer, and adds no line to our reply.
#![no_main]

use media_proxy::audio::FRAME;
use media_proxy::leg::{RemoteDescription, Signal};
use media_proxy::sim::{LegSpec, SessionSpec, Sim};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let parse = || RemoteDescription::parse(text);
    if parse().is_err() {
        return;
    }
    let legs = [
        LegSpec::Answer(text.into()),
        LegSpec::Browser(text.into()),
        LegSpec::Offer { srtp: false },
        LegSpec::Offer { srtp: true },
    ];
    for leg in legs {
        let mut sim = Sim::new(0);
        let Ok(first) = sim.open("a", SessionSpec::leg(leg)) else {
            continue;
        };
        let signals = [
            Signal::Answer(parse().unwrap()),
            Signal::Offer(parse().unwrap()),
            Signal::OfferWanted,
        ];
        let later = signals
            .iter()
            .filter_map(|signal| sim.engine.signal("a", signal).ok()?);
        for ours in later.chain([first]) {
            assert!(
                ours.split_terminator("\r\n")
                    .all(|line| line.find('=') == Some(1) && !line.contains(['\r', '\n']))
            );
        }
        sim.run_for(FRAME);
        sim.status("a");
    }
});
