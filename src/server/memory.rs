//! Gives the memory of ended calls back to the system.

use std::time::Duration;

use crate::worker::Workers;

const INTERVAL: Duration = Duration::from_secs(10);

/// Runs for ever. Trimming locks the allocator, so it waits until most of the load has gone.
pub async fn return_when_quiet(workers: &Workers) {
    let mut busiest = 0;
    loop {
        tokio::time::sleep(INTERVAL).await;
        let sessions = workers.sessions();
        busiest = busiest.max(sessions);
        if sessions <= busiest / 4 {
            busiest = sessions;
            trim();
        }
    }
}

/// By itself, glibc returns only what lies above the last live allocation. Others need no asking.
fn trim() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it takes no pointer, and may be called from any thread.
    unsafe {
        nix::libc::malloc_trim(0);
    }
}
