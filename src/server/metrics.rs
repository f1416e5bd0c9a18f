//! Prometheus metrics. They show totals only, never a session.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use prometheus_client::encoding::{EncodeMetric, MetricEncoder, NoLabelSet, text};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;
use serde::Serialize;

use super::App;
use super::problem::{Problem, ProblemCode};
use crate::consult::Phase;
use crate::engine::{Census, Event, EventKind};
use crate::worker::LATENESS_BOUNDS;

type Labels = Vec<(&'static str, String)>;

/// What is counted as it happens; everything else is read at each scrape.
#[derive(Default)]
pub struct Counters {
    consult_outcomes: Family<Labels, Counter>,
    session_ends: Family<Labels, Counter>,
    refusals: Family<Labels, Counter>,
    concealed_ms_in_ended_sessions: AtomicU64,
    /// The most reported so far: a session is briefly in neither total as it ends, and a counter must not dip.
    concealed_ms: AtomicU64,
}

impl Counters {
    pub fn count_event(&self, event: &Event) {
        match &event.kind {
            EventKind::ConsultEnd(outcome) => {
                let labels = vec![
                    ("result", label(outcome.result)),
                    ("code", label(outcome.code)),
                ];
                self.consult_outcomes.get_or_create(&labels).inc();
            }
            EventKind::SessionEnd { reason, stats, .. } => {
                self.session_ends
                    .get_or_create(&vec![("reason", label(reason))])
                    .inc();
                self.concealed_ms_in_ended_sessions
                    .fetch_add(stats.inbound.concealed_ms, Relaxed);
            }
            _ => {}
        }
    }

    pub fn count_refusal(&self, code: ProblemCode) {
        self.refusals
            .get_or_create(&vec![("code", label(code))])
            .inc();
    }
}

/// The OpenMetrics text of one scrape.
pub async fn render(app: &App) -> Result<String, Problem> {
    let counters = &app.counters;
    let ended_concealed_ms = counters.concealed_ms_in_ended_sessions.load(Relaxed);
    let censuses = app.workers.on_each(|engine, _| engine.census()).await?;
    let total = |count: &dyn Fn(&Census) -> u64| censuses.iter().map(count).sum::<u64>();
    let concealed_ms = ended_concealed_ms + total(&|census| census.concealed_ms);
    let concealed_ms = counters
        .concealed_ms
        .fetch_max(concealed_ms, Relaxed)
        .max(concealed_ms);
    let (load, load_by_worker) = app.admission.load();
    let (callbacks_waiting, callbacks_dropped) = app
        .callbacks
        .as_ref()
        .map_or((0, 0), |callbacks| callbacks.waiting_and_dropped());

    let sessions = [
        ("webrtc", total(&|census| census.webrtc_sessions)),
        ("rtp", total(&|census| census.rtp_sessions)),
    ];
    let consults = Phase::ALL.map(|phase| {
        (
            phase.name(),
            total(&|census| census.consults_by_phase[phase as usize]) as f64,
        )
    });
    let mut registry = Registry::with_prefix("media_proxy");
    registry.register(
        "sessions",
        "Live sessions",
        gauges("kind", sessions.map(|(kind, count)| (kind, count as f64))),
    );
    registry.register("consults", "Open consults", gauges("phase", consults));
    registry.register(
        "consult_outcomes",
        "Consults ended",
        counters.consult_outcomes.clone(),
    );
    registry.register(
        "session_ends",
        "Sessions ended",
        counters.session_ends.clone(),
    );
    registry.register("refusals", "Requests refused", counters.refusals.clone());
    registry.register(
        "deadline_lateness_seconds",
        "How long after its deadline each frame began",
        Lateness::of(app),
    );
    registry.register(
        "concealed_seconds",
        "Inbound audio made up for loss",
        ConstCounter::new(concealed_ms as f64 / 1000.0),
    );
    registry.register(
        "load",
        "The share of capacity in use, which admission goes by",
        ConstGauge::new(load),
    );
    registry.register(
        "worker_load",
        "The share of time that each media thread is awake",
        gauges("worker", load_by_worker.into_iter().enumerate()),
    );
    registry.register(
        "free_rtp_port_pairs",
        "Port pairs not in use",
        ConstGauge::new(app.rtp_ports.free_pairs() as i64),
    );
    registry.register(
        "callbacks_waiting",
        "Calls with callbacks not yet delivered",
        ConstGauge::new(callbacks_waiting as i64),
    );
    registry.register(
        "callbacks_dropped",
        "Callbacks given up",
        ConstCounter::new(callbacks_dropped),
    );

    let mut body = String::new();
    text::encode(&mut body, &registry)
        .map_err(|error| ProblemCode::InternalError.because(error))?;
    Ok(body)
}

/// An enum's name as the API spells it; empty for `None`.
fn label(value: impl Serialize) -> String {
    serde_json::to_value(value)
        .ok()
        .and_then(|name| name.as_str().map(str::to_owned))
        .unwrap_or_default()
}

fn gauges(
    label: &'static str,
    values: impl IntoIterator<Item = (impl ToString, f64)>,
) -> Family<Labels, Gauge<f64, AtomicU64>> {
    let family = Family::<Labels, Gauge<f64, AtomicU64>>::default();
    for (name, value) in values {
        family
            .get_or_create(&vec![(label, name.to_string())])
            .set(value);
    }
    family
}

/// The library's own histogram takes a lock, so the media threads keep the buckets themselves.
#[derive(Debug)]
struct Lateness {
    total_seconds: f64,
    buckets: Vec<(f64, u64)>,
}

impl Lateness {
    fn of(app: &App) -> Self {
        let bounds = LATENESS_BOUNDS
            .iter()
            .map(|bound| bound.as_secs_f64())
            .chain([f64::INFINITY]);
        let mut lateness = Self {
            total_seconds: 0.0,
            buckets: bounds.map(|bound| (bound, 0)).collect(),
        };
        for stats in app.workers.stats() {
            lateness.total_seconds += stats.total_lateness().as_secs_f64();
            lateness
                .buckets
                .iter_mut()
                .zip(stats.frames_by_lateness())
                .for_each(|((_, total), count)| *total += count);
        }
        lateness
    }
}

impl EncodeMetric for Lateness {
    fn encode(&self, mut encoder: MetricEncoder) -> fmt::Result {
        let count = self.buckets.iter().map(|(_, count)| count).sum();
        encoder.encode_histogram::<NoLabelSet>(self.total_seconds, count, &self.buckets, None)
    }

    fn metric_type(&self) -> MetricType {
        MetricType::Histogram
    }
}
