//! The threads that agent sockets run on.
//!
//! They are apart from the control API's, so that a long request never holds up an agent's audio.

use std::sync::LazyLock;
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};

/// A thread that runs out of work lets messages gather for this long. Waking for each one would
/// cost more than reading it.
const GATHERING_TIME: Duration = Duration::from_millis(1);

pub(super) static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    Builder::new_multi_thread()
        .thread_name("agents")
        .on_thread_park(|| std::thread::sleep(GATHERING_TIME))
        .enable_all()
        .build()
        .expect("threads can be started")
});

/// Starts them now, which the first agent would otherwise do.
pub fn start_threads() {
    LazyLock::force(&RUNTIME);
}
