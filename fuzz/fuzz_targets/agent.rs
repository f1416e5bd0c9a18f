//! No message in any dialect breaks an agent's line or its call.
//!
//! The first byte picks the dialect. Messages follow, split at 0xfe; each is tried as text and as binary.
#![no_main]

use media_proxy::agent::dialect::{Message, Protocol};
use media_proxy::agent::{AgentSpec, Dialect};
use media_proxy::audio::FRAME;
use media_proxy::consult::Phase;
use media_proxy::engine::{EndReason, EventKind};
use media_proxy::sim::{SessionSpec, Sim};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((choice, messages)) = bytes.split_first() else {
        return;
    };
    let dialect = [Dialect::Native, Dialect::Twilio, Dialect::Pipecat][usize::from(choice % 3)];
    let spec = AgentSpec {
        dialect,
        ..AgentSpec::default()
    };
    let (mut sim, mut protocol) = (Sim::new(0), Protocol::new(&spec, "a"));
    sim.open(
        "a",
        SessionSpec {
            agent_rates: spec.rates().ok(),
            ..Default::default()
        },
    )
    .unwrap();
    if choice & 0x80 != 0 {
        sim.set_phase("a", Phase::Hold).unwrap();
    }
    for message in messages.split(|&byte| byte == 0xfe) {
        let agent = sim.agent("a");
        if let Ok(text) = str::from_utf8(message) {
            protocol.receive(&Message::text(text), &mut agent.line);
        }
        protocol.receive(&Message::binary(message.to_vec()), &mut agent.line);
        protocol.keep_up(&mut agent.line);
        agent
            .messages
            .drain(..)
            .for_each(|item| protocol.encode(item).for_each(drop));
        sim.run_for(FRAME);
    }
    for (_, event) in sim.events() {
        assert!(!matches!(
            event.kind,
            EventKind::SessionEnd {
                reason: EndReason::InternalError,
                ..
            }
        ));
    }
});
