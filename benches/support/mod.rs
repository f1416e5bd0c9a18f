//! Criterion, with each result also shown as a share of the 20 ms deadline.

use std::time::{Duration, Instant};

use criterion::Criterion;
use media_proxy::audio::FRAME;

/// Runs benchmarks as a media thread would: with denormals flushed.
pub fn run(benchmarks: impl FnOnce(&mut Criterion)) {
    let quick = Criterion::default()
        .warm_up_time(Duration::from_millis(300))
        .measurement_time(Duration::from_secs(1));
    let mut criterion = quick.configure_from_args();
    // SAFETY: as on the media threads, nothing here relies on values below 1e-38.
    unsafe { no_denormals::no_denormals(|| benchmarks(&mut criterion)) };
    criterion.final_summary();
}

/// Times `frame`, which does one frame's work.
pub fn per_frame<T>(criterion: &mut Criterion, name: &str, mut frame: impl FnMut() -> T) {
    per_timed_frames(criterion, name, |frames| {
        let started = Instant::now();
        (0..frames).for_each(|_| drop(std::hint::black_box(frame())));
        started.elapsed()
    });
}

/// For work with set-up between frames: `run_frames` does that many and returns the time that counts.
pub fn per_timed_frames(
    criterion: &mut Criterion,
    name: &str,
    mut run_frames: impl FnMut(u64) -> Duration,
) {
    let (mut total_time, mut total_frames) = (Duration::ZERO, 0);
    criterion.bench_function(name, |bencher| {
        bencher.iter_custom(|frames| {
            let time = run_frames(frames);
            (total_time, total_frames) = (total_time + time, total_frames + frames);
            time
        });
    });
    if total_frames > 0 {
        let mean = total_time.div_f64(total_frames as f64);
        println!(
            "{name}: {mean:.2?} a frame, {:.3}% of the deadline\n",
            100.0 * mean.div_duration_f64(FRAME)
        );
    }
}
