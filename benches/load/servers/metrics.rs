//! One scrape of media-proxy's `/metrics`.

/// The share of frames that may begin more than 5 ms late on a server that keeps time.
pub const MAX_LATE_SHARE: f64 = 0.001;

pub struct Metrics(pub(super) String);

impl Metrics {
    /// The sum of the series that start with `name`, which may go on into the labels.
    pub fn sum(&self, name: &str) -> f64 {
        let series = self
            .0
            .lines()
            .filter_map(|line| line.strip_prefix("media_proxy_")?.strip_prefix(name));
        series
            .filter_map(|rest| rest.rsplit(' ').next()?.parse::<f64>().ok())
            .sum()
    }

    pub fn frames_since(&self, before: &Self) -> f64 {
        self.rise(before, "deadline_lateness_seconds_count")
    }

    /// The share of frames since `before` that began more than 5 ms late.
    pub fn late_share_since(&self, before: &Self) -> f64 {
        1.0 - self.rise(before, "deadline_lateness_seconds_bucket{le=\"0.005\"}")
            / self.frames_since(before)
    }

    /// The share of inbound audio since `before` that had to be made up, if each call has two humans.
    pub fn concealed_share_since(&self, before: &Self) -> f64 {
        let inbound_seconds =
            2.0 * self.frames_since(before) * media_proxy::audio::FRAME.as_secs_f64();
        self.rise(before, "concealed_seconds_total") / inbound_seconds
    }

    fn rise(&self, before: &Self, name: &str) -> f64 {
        self.sum(name) - before.sum(name)
    }
}
