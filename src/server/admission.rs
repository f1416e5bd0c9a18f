//! Refuses new callers before the running ones would miss their deadlines.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use nix::time::{ClockId, clock_gettime};

use super::problem::{Problem, ProblemCode};
use crate::worker::Workers;

/// The rest is for B-legs, which are never refused, and for the swing in cost as people speak.
const MAX_LOAD: f64 = 0.8;

const SAMPLE_INTERVAL: Duration = Duration::from_millis(250);

/// Two seconds: long enough for a new call to connect and show its cost.
const WINDOW_SAMPLES: usize = 8;

/// With fewer sessions, the load is mostly fixed costs and says little about one more.
const SESSIONS_TO_JUDGE_BY: usize = 20;

/// The least share of a core that a session is expected to cost until it has been measured:
/// about what a browser with an agent takes on a 2 GHz server.
const ASSUMED_SESSION_COST: f64 = 0.004;

/// A new browser costs a core about 2 ms at once, for its set-up and its handshake.
const BROWSER_SPACING: Duration = Duration::from_millis(8);
const MAX_BROWSER_WAIT: Duration = Duration::from_secs(2);

pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

#[derive(Clone, Copy, PartialEq)]
enum Door {
    Open,
    /// Only running calls' B-legs get in.
    Draining,
    Closed,
}

struct Sample {
    at: Instant,
    process_cpu: Duration,
    busy_by_worker: Vec<Duration>,
    sessions: usize,
}

#[derive(Default)]
struct Measure {
    /// The busier of the process and its media threads, from 0 to 1.
    load: f64,
    load_by_worker: Vec<f64>,
    /// The mean number of sessions during the measurement.
    sessions: usize,
}

pub struct Admission {
    max_sessions: usize,
    cores: usize,
    door: Mutex<Door>,
    measure: Mutex<Measure>,
    next_browser_at: Mutex<Instant>,
}

impl Admission {
    pub fn new(max_sessions: usize) -> Self {
        Self {
            max_sessions,
            cores: cores(),
            door: Mutex::new(Door::Open),
            measure: Mutex::default(),
            next_browser_at: Mutex::new(Instant::now()),
        }
    }

    pub fn drain(&self) {
        *self.door.lock().unwrap() = Door::Draining;
    }

    pub fn close(&self) {
        *self.door.lock().unwrap() = Door::Closed;
    }

    /// Whether the server takes such a session at all, however idle it is.
    pub fn check_door(&self, is_b_leg: bool) -> Result<(), Problem> {
        match *self.door.lock().unwrap() {
            Door::Open => Ok(()),
            Door::Draining if is_b_leg => Ok(()),
            _ => {
                Err(ProblemCode::Draining
                    .because("the server is shutting down; use another instance"))
            }
        }
    }

    /// Whether there is room for a new caller, who is counted in `sessions`.
    pub fn check_room(&self, sessions: usize) -> Result<(), Problem> {
        if sessions > self.max_sessions {
            return Err(ProblemCode::AtCapacity.because(format_args!(
                "the limit of {} sessions is reached",
                self.max_sessions
            )));
        }
        if sessions > 1
            && self
                .measure
                .lock()
                .unwrap()
                .projected_load(sessions, self.cores)
                > MAX_LOAD
        {
            return Err(ProblemCode::AtCapacity
                .because("another call would put the running ones' deadlines at risk"));
        }
        Ok(())
    }

    /// Spreads a burst of browsers, whose handshakes would together make running calls late.
    pub async fn space_browser(&self) -> Result<(), Problem> {
        let wait = self.take_turn(Instant::now()).ok_or_else(|| {
            ProblemCode::AtCapacity.because("too many browsers are connecting at once")
        })?;
        if !wait.is_zero() {
            tokio::time::sleep(wait).await;
        }
        Ok(())
    }

    fn take_turn(&self, now: Instant) -> Option<Duration> {
        let mut next_at = self.next_browser_at.lock().unwrap();
        let wait = next_at.saturating_duration_since(now);
        (wait <= MAX_BROWSER_WAIT).then(|| {
            *next_at = now + wait + BROWSER_SPACING / self.cores as u32;
            wait
        })
    }

    pub fn load(&self) -> (f64, Vec<f64>) {
        let measure = self.measure.lock().unwrap();
        (measure.load, measure.load_by_worker.clone())
    }

    /// Keeps the measurement fresh, for ever.
    pub async fn watch_load(&self, workers: &Workers) {
        let mut window = VecDeque::new();
        loop {
            window.push_back(Sample {
                at: Instant::now(),
                process_cpu: clock_gettime(ClockId::CLOCK_PROCESS_CPUTIME_ID)
                    .map(Duration::from)
                    .unwrap_or_default(),
                busy_by_worker: workers.stats().map(|stats| stats.total_busy()).collect(),
                sessions: workers.sessions(),
            });
            if window.len() > WINDOW_SAMPLES {
                *self.measure.lock().unwrap() = Measure::over(window.make_contiguous(), self.cores);
                window.pop_front();
            }
            tokio::time::sleep(SAMPLE_INTERVAL).await;
        }
    }
}

impl Measure {
    fn over(samples: &[Sample], cores: usize) -> Self {
        let (first, last) = (&samples[0], &samples[samples.len() - 1]);
        let share = |before: Duration, after: Duration| {
            after
                .saturating_sub(before)
                .div_duration_f64(last.at - first.at)
        };
        let load_by_worker: Vec<f64> = first
            .busy_by_worker
            .iter()
            .zip(&last.busy_by_worker)
            .map(|(&before, &after)| share(before, after))
            .collect();
        let media_load = load_by_worker.iter().sum::<f64>() / load_by_worker.len() as f64;
        Self {
            load: media_load.max(share(first.process_cpu, last.process_cpu) / cores as f64),
            load_by_worker,
            sessions: samples.iter().map(|sample| sample.sessions).sum::<usize>() / samples.len(),
        }
    }

    /// A burst of callers is judged by what it will cost, since none of it has been measured yet.
    fn projected_load(&self, sessions: usize, cores: usize) -> f64 {
        let threads = self.load_by_worker.len().clamp(1, cores);
        let usual_cost = if self.sessions >= SESSIONS_TO_JUDGE_BY {
            self.load / self.sessions as f64
        } else {
            0.0
        };
        let added = sessions as f64 - self.sessions as f64;
        // Ringing and connecting sessions are cheap, and say little about the next.
        let least_cost = if added > 0.0 {
            ASSUMED_SESSION_COST / threads as f64
        } else {
            0.0
        };
        self.load + added * usual_cost.max(least_cost)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn measured(load: f64, sessions: usize) -> Admission {
        let admission = Admission {
            cores: 1,
            ..Admission::new(5000)
        };
        *admission.measure.lock().unwrap() = Measure {
            load,
            load_by_worker: vec![load],
            sessions,
        };
        admission
    }

    #[test]
    fn a_burst_is_refused_by_its_projected_cost() {
        assert!(measured(0.5, 100).check_room(159).is_ok());
        assert!(measured(0.5, 100).check_room(161).is_err());
        assert!(measured(0.0, 0).check_room(199).is_ok());
        assert!(measured(0.0, 0).check_room(201).is_err());
    }

    #[test]
    fn cheap_sessions_do_not_vouch_for_new_ones() {
        assert!(measured(0.1, 500).check_room(670).is_ok());
        assert!(measured(0.1, 500).check_room(680).is_err());
    }

    #[test]
    fn room_returns_as_soon_as_sessions_end() {
        assert!(measured(0.9, 400).check_room(400).is_err());
        assert!(measured(0.9, 400).check_room(350).is_ok());
    }

    #[test]
    fn only_browsers_that_come_together_wait() {
        let (admission, now) = (measured(0.0, 0), Instant::now());
        let waits = [now, now, now, now + 3 * BROWSER_SPACING].map(|at| admission.take_turn(at));
        assert_eq!(
            waits,
            [0, 1, 2, 0].map(|turns| Some(turns * BROWSER_SPACING))
        );
    }

    #[test]
    fn a_browser_is_refused_rather_than_kept_waiting() {
        let (admission, now) = (measured(0.0, 0), Instant::now());
        let waits = (0..1000).filter_map(|_| admission.take_turn(now));
        assert_eq!(waits.max(), Some(MAX_BROWSER_WAIT));
        assert!(admission.take_turn(now + BROWSER_SPACING).is_some());
    }
}
