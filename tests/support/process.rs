//! A child process whose output is kept, and which never outlives its test.

use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use tempfile::NamedTempFile;

use super::{eventually, wait_for};

/// How much of stderr a failing test shows.
const TAIL_LINES: usize = 30;

/// Dropping it kills the process and all its children.
pub struct Process {
    child: Child,
    program: String,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        let program = command.get_program().to_string_lossy().into_owned();
        let child = command
            .stdin(Stdio::null())
            .stdout(stdout.reopen().unwrap())
            .stderr(stderr.reopen().unwrap())
            .process_group(0)
            .spawn()
            .unwrap_or_else(|error| panic!("cannot run {program} ({error}); try scripts/setup"));
        Self {
            child,
            program,
            stdout,
            stderr,
        }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Its resident memory, without mapped files.
    pub fn memory_kb(&self) -> i64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap();
        let field = status.split("RssAnon:").nth(1).unwrap();
        field.split_whitespace().next().unwrap().parse().unwrap()
    }

    pub fn stdout(&self) -> String {
        read(&self.stdout)
    }

    pub fn stderr(&self) -> String {
        read(&self.stderr)
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.pid() as i32), signal).unwrap();
    }

    /// Waits for a whole line of stdout that holds `prefix`, and returns what follows it.
    pub async fn line_after(&mut self, prefix: &str) -> String {
        wait_for(&format!("`{prefix}` from {}", self.program), async || {
            let exit = self.child.try_wait().unwrap();
            let stdout = self.stdout();
            let mut lines = stdout
                .split_inclusive('\n')
                .filter(|line| line.ends_with('\n'));
            let found = lines.find_map(|line| Some(line.split_once(prefix)?.1.trim().to_owned()));
            assert!(
                found.is_some() || exit.is_none(),
                "{} ended: {exit:?}",
                self.program
            );
            found
        })
        .await
    }

    pub async fn exit(&mut self) -> ExitStatus {
        eventually(async || {
            self.child
                .try_wait()
                .unwrap()
                .ok_or(format!("{} still runs", self.program))
        })
        .await
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _already_gone = killpg(Pid::from_raw(self.pid() as i32), Signal::SIGKILL);
        let _ = self.child.wait();
        if std::thread::panicking() {
            let stderr = self.stderr();
            let lines: Vec<&str> = stderr.lines().collect();
            let tail = lines[lines.len().saturating_sub(TAIL_LINES)..].join("\n");
            eprintln!("--- the end of {}'s stderr ---\n{tail}", self.program);
        }
    }
}

fn read(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&std::fs::read(file).unwrap_or_default()).into_owned()
}
