//! Measuring, and the table in which every benchmark reports.

use std::{
    fs,
    io::Write,
    time::{Duration, Instant},
};

/// The times of some runs of one piece of work.
#[derive(Clone, Debug, Default)]
pub struct Samples(pub Vec<Duration>);

impl Samples {
    /// Times `work` this many times. It is told which run it is.
    pub fn of(runs: usize, mut work: impl FnMut(usize)) -> Self {
        Self((0..runs).map(|run| timed(|| work(run))).collect())
    }

    pub fn median(&self) -> Duration {
        self.percentile(50)
    }

    pub fn p95(&self) -> Duration {
        self.percentile(95)
    }

    /// By nearest rank.
    fn percentile(&self, percent: usize) -> Duration {
        let mut sorted = self.0.clone();
        sorted.sort();
        sorted[(sorted.len() * percent).div_ceil(100) - 1]
    }
}

pub fn timed(work: impl FnOnce()) -> Duration {
    let start = Instant::now();
    work();
    start.elapsed()
}

/// A result of which less is better.
pub struct Figure {
    pub amount: f64,
    pub shown: String,
}

impl From<Duration> for Figure {
    fn from(time: Duration) -> Self {
        let shown = match time.as_secs_f64() {
            seconds @ 1.0.. => format!("{seconds:.2} s"),
            seconds @ 0.01.. => format!("{:.0} ms", seconds * 1e3),
            seconds => format!("{:.2} ms", seconds * 1e3),
        };
        Self { amount: time.as_secs_f64(), shown }
    }
}

/// The median counts; the 95th percentile is shown beside it.
impl From<&Samples> for Figure {
    fn from(samples: &Samples) -> Self {
        let (median, p95) = (Self::from(samples.median()), Self::from(samples.p95()));
        Self { shown: format!("{} (p95 {})", median.shown, p95.shown), ..median }
    }
}

impl Figure {
    pub fn bytes(bytes: u64) -> Self {
        Self { amount: bytes as f64, shown: format!("{:.1} MB", bytes as f64 / 1e6) }
    }
}

/// A Markdown table of our results beside a peer's.
pub struct Report {
    rows: Vec<[String; 6]>,
}

impl Report {
    pub fn beside(peer: &str) -> Self {
        Self { rows: vec![["Work", "Rigs", peer, "Ratio", "Target", "Result"].map(String::from)] }
    }

    /// `target` is how many times better than the peer ours must be.
    pub fn compare(&mut self, work: &str, ours: impl Into<Figure>, peer: impl Into<Figure>, target: Option<f64>) {
        let (ours, peer) = (ours.into(), peer.into());
        let ratio = peer.amount / ours.amount;
        let result = target.map_or("", |target| if ratio >= target { "met" } else { "MISSED" });
        let target = target.map(|target| format!("≥ {target}×")).unwrap_or_default();
        self.rows.push([work.into(), ours.shown, peer.shown, format!("{ratio:.1}×"), target, result.into()]);
    }

    /// A result that has no peer.
    pub fn note(&mut self, work: &str, ours: impl Into<Figure>) {
        self.rows.push([work, &ours.into().shown, "", "", "", ""].map(String::from));
    }

    pub fn print(&self) {
        print_table(&self.rows);
    }
}

/// In Markdown. The first row is the head.
pub fn print_table<const COLUMNS: usize>(rows: &[[String; COLUMNS]]) {
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let rule = std::array::from_fn(|column| "-".repeat(width(column)));
    for row in [&rows[0], &rule].into_iter().chain(&rows[1..]) {
        let cells: Vec<_> = row.iter().enumerate().map(|(column, cell)| format!("{cell:0$}", width(column))).collect();
        println!("| {} |", cells.join(" | "));
    }
}

/// The memory of some processes together, with shared pages divided among their users (Pss).
pub fn proportional_memory(pids: impl IntoIterator<Item = u32>) -> u64 {
    let of_one = |pid| {
        let rollup = fs::read_to_string(format!("/proc/{pid}/smaps_rollup")).unwrap();
        let kib = rollup.lines().find_map(|line| line.strip_circumfix("Pss:", "kB")).unwrap();
        kib.trim().parse::<u64>().unwrap() * 1024
    };
    pids.into_iter().map(of_one).sum()
}

/// How long this machine takes to append a page to a temporary file and sync it.
pub fn sync_time() -> Samples {
    let mut file = tempfile::tempfile().unwrap();
    Samples::of(200, |_| file.write_all(&[1; 4096]).and_then(|()| file.sync_data()).unwrap())
}
