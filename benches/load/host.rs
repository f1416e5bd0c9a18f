//! Processes pinned to cores, and what Linux says that they use.

use std::ffi::OsStr;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

/// `USER_HZ` is 100 on every Linux.
const CLOCK_TICK: Duration = Duration::from_millis(10);

/// `program` on `cores`, with an empty environment. It dies with the generator.
pub fn pinned(cores: &str, program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new("/usr/bin/setpriv");
    command
        .args(["--pdeathsig", "KILL", "/usr/bin/taskset", "-c", cores])
        .arg(program)
        .env_clear();
    command
}

pub fn pin_self(core: &str) -> Result<()> {
    let output = Command::new("taskset")
        .args(["-apc", core, &std::process::id().to_string()])
        .output()
        .context("running taskset")?;
    ensure!(
        output.status.success(),
        "cannot run on core {core}: see --generator-core"
    );
    Ok(())
}

/// Gives the calling thread real-time priority, where that is allowed.
pub fn favour_this_thread() {
    let thread = std::fs::read_link("/proc/thread-self").unwrap_or_default();
    let chrt = Command::new("chrt")
        .args(["--rr", "--pid", "1"])
        .arg(thread.file_name().unwrap_or_default())
        .output();
    if !chrt.is_ok_and(|output| output.status.success()) {
        println!("The generator may not take real-time priority, so its own packets can be late.");
    }
}

/// User and system time of all its threads.
pub fn cpu_time(pid: u32) -> Result<Duration> {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat"))?;
    let after_name = stat.rsplit(')').next().unwrap_or_default();
    let ticks = after_name
        .split_whitespace()
        .skip(11)
        .take(2)
        .map(str::parse::<u32>);
    Ok(CLOCK_TICK * ticks.sum::<Result<u32, _>>()?)
}

/// A line of its status, such as `VmRSS`.
pub fn memory_kb(pid: u32, name: &str) -> Result<f64> {
    Ok(field(&format!("/proc/{pid}/status"), name)?
        .trim_end_matches(" kB")
        .parse()?)
}

pub fn descriptors(pid: u32) -> Result<usize> {
    Ok(std::fs::read_dir(format!("/proc/{pid}/fd"))?.count())
}

pub fn describe() -> String {
    let model =
        field("/proc/cpuinfo", "model name").unwrap_or_else(|_| std::env::consts::ARCH.into());
    let kernel = std::fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
    format!("{model}, Linux {}", kernel.trim())
}

fn field(path: &str, name: &str) -> Result<String> {
    let text = std::fs::read_to_string(path)?;
    let value = text
        .lines()
        .find_map(|line| line.strip_prefix(name)?.split_once(':'));
    Ok(value
        .with_context(|| format!("{path} has no {name}"))?
        .1
        .trim()
        .to_owned())
}
