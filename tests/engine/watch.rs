//! Short ways to write times, and to read events as a controller sees them.

use std::time::Duration;

use media_proxy::sim::Sim;
use serde_json::Value;

pub const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// Every event of one `type`, with its time.
pub fn events(sim: &mut Sim, kind: &str) -> Vec<(Duration, Value)> {
    let all = sim.events().iter();
    all.map(|(at, event)| (*at, serde_json::to_value(event).unwrap()))
        .filter(|(_, event)| event["type"] == kind)
        .collect()
}

/// The one outcome so far.
pub fn outcome(sim: &mut Sim) -> Value {
    let mut outcomes = events(sim, "consult_end");
    assert_eq!(outcomes.len(), 1, "{outcomes:?}");
    outcomes.remove(0).1
}

/// When and why a session ended, if it has.
pub fn end_of(sim: &mut Sim, id: &str) -> Option<(Duration, String)> {
    let mut ends = events(sim, "session_end");
    ends.retain(|(_, event)| event["session_id"] == id);
    assert!(ends.len() <= 1, "{ends:?}");
    let (at, event) = ends.pop()?;
    Some((at, event["reason"].as_str().unwrap().to_owned()))
}

/// Checks that a session ended for `reason`, within two frames after `due`.
#[track_caller]
pub fn assert_ended(sim: &mut Sim, id: &str, reason: &str, due: Duration) {
    let (at, actual) = end_of(sim, id).expect("it has ended");
    assert_eq!(actual, reason);
    assert!((due..=due + ms(40)).contains(&at), "at {at:?}, not {due:?}");
}
