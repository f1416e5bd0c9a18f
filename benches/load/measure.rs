//! Cost, delay and pacing of running calls over a window of time.

use std::time::{Duration, Instant};

use anyhow::Result;
use media_proxy::consult::Phase;

use crate::call::{Audit, Call};
use crate::host;

/// Long enough for jitter buffers and deadlines to settle.
pub const WARM_UP: Duration = Duration::from_secs(4);

/// Of more calls than this, an even sample is listened to.
const MAX_AUDITED_CALLS: usize = 40;

pub struct Window {
    pub calls: usize,
    /// Shares of a core.
    pub server_load: f64,
    pub generator_load: f64,
    pub rss_kb: f64,
    /// Fails if audio is missing on any path.
    pub audit: Result<Audit>,
}

impl Window {
    pub async fn measure(pid: u32, calls: &[Call], phase: Phase, length: Duration) -> Result<Self> {
        let audited = || {
            calls
                .iter()
                .step_by(calls.len().div_ceil(MAX_AUDITED_CALLS).max(1))
        };
        let cpu_times = || anyhow::Ok([host::cpu_time(pid)?, host::cpu_time(std::process::id())?]);
        audited().for_each(Call::start_tapes);
        let (started, before) = (Instant::now(), cpu_times()?);
        tokio::time::sleep(length).await;
        let (elapsed, after) = (started.elapsed(), cpu_times()?);
        let [server_load, generator_load] =
            [0, 1].map(|who| (after[who] - before[who]).div_duration_f64(elapsed));
        let rss_kb = host::memory_kb(pid, "VmRSS")?;

        let tapes: Vec<_> = audited().map(Call::take_tapes).collect();
        let mut audit = Audit::default();
        let verdict = audited()
            .zip(&tapes)
            .try_for_each(|(call, tapes)| call.audit(tapes, phase, &mut audit));
        Ok(Self {
            calls: calls.len(),
            server_load,
            generator_load,
            rss_kb,
            audit: verdict.map(|()| audit),
        })
    }

    pub fn cpu_ms_per_call_second(&self) -> f64 {
        1000.0 * self.server_load / self.calls as f64
    }
}

pub fn ms(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1000.0
}

pub fn mean_ms(samples: &[Duration]) -> Option<f64> {
    samples
        .iter()
        .sum::<Duration>()
        .checked_div(samples.len() as u32)
        .map(ms)
}

/// By nearest rank; `NaN` without samples.
pub fn percentile_ms(samples: &[Duration], percent: usize) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_unstable();
    let rank = (sorted.len() * percent).div_ceil(100).saturating_sub(1);
    sorted.get(rank).map_or(f64::NAN, |&sample| ms(sample))
}

/// Prints the head of a Markdown table, whose rows follow as they are measured.
pub fn print_head(columns: &[&str]) {
    println!(
        "\n| {} |\n|{}",
        columns.join(" | "),
        "---|".repeat(columns.len())
    );
}
