//! The one thread that writes every recording.

use std::io;
use std::sync::atomic::Ordering::Acquire;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender};
use nix::sys::signal::{SigSet, Signal};
use rtrb::Consumer;

use super::{FileFrame, Health, SILENT_FRAME};
use crate::storage::wav::GrowingWav;

/// Also the most that a killed server's files lack.
const WRITE_INTERVAL: Duration = Duration::from_millis(250);

static JOBS: OnceLock<Sender<Job>> = OnceLock::new();

enum Job {
    Add(Recording),
    /// Write everything now, then drop this.
    CatchUp(Sender<()>),
}

pub(super) struct Recording {
    pub wav: GrowingWav,
    pub frames: Consumer<FileFrame>,
    pub health: Arc<Health>,
    pub span: tracing::Span,
}

pub(super) fn add(recording: Recording) {
    let jobs = JOBS.get_or_init(|| {
        let (jobs, inbox) = crossbeam_channel::unbounded();
        let thread = std::thread::Builder::new().name("recorder".into());
        thread
            .spawn(move || run(&inbox))
            .expect("the system can start a thread");
        jobs
    });
    jobs.send(Job::Add(recording))
        .expect("the recorder runs for ever");
}

pub(super) fn catch_up() {
    let (done, wait) = crossbeam_channel::bounded(0);
    if JOBS
        .get()
        .is_some_and(|jobs| jobs.send(Job::CatchUp(done)).is_ok())
    {
        let _disconnected = wait.recv();
    }
}

fn run(inbox: &Receiver<Job>) {
    // Under `ulimit -f`, a file that grows too large must fail its write and not kill the server.
    let _cannot_fail = SigSet::from(Signal::SIGXFSZ).thread_block();
    let mut recordings = Vec::new();
    let mut next_write = Instant::now();
    loop {
        let job = if recordings.is_empty() {
            inbox.recv().ok()
        } else {
            inbox.recv_deadline(next_write).ok()
        };
        let waiter = match job {
            Some(Job::Add(recording)) => {
                recordings.push(recording);
                continue;
            }
            Some(Job::CatchUp(waiter)) => Some(waiter),
            None => None,
        };
        next_write = Instant::now() + WRITE_INTERVAL;
        recordings.retain_mut(Recording::keep_writing);
        drop(waiter);
    }
}

impl Recording {
    /// False once the recording is over.
    fn keep_writing(&mut self) -> bool {
        // Read first, so that the last frames are in the ring when it is written.
        let finished = self.frames.is_abandoned();
        let Err(error) = self.write_queued() else {
            return !finished;
        };
        tracing::error!(parent: &self.span, %error, "the recording stopped");
        self.health.failure.get_or_init(|| error.to_string());
        false
    }

    fn write_queued(&mut self) -> io::Result<()> {
        let queued = self
            .frames
            .read_chunk(self.frames.slots())
            .map_err(io::Error::other)?;
        let (first, second) = queued.as_slices();
        for frames in [first, second]
            .into_iter()
            .filter(|frames| !frames.is_empty())
        {
            self.wav.append(bytes_of(frames))?;
        }
        queued.commit_all();
        // Frames are missed only while the ring is full, so they follow whatever it still holds.
        if self.frames.is_empty() || self.health.missed_frames.load(Acquire) == 0 {
            self.write_missed()
        } else {
            self.write_queued()
        }
    }

    fn write_missed(&mut self) -> io::Result<()> {
        let missed_frames = self.health.missed_frames.swap(0, Acquire);
        if missed_frames > 0 {
            tracing::warn!(parent: &self.span, missed_frames, "the disk fell behind; the recording has a gap");
        }
        (0..missed_frames).try_for_each(|_| self.wav.append(bytes_of(&[SILENT_FRAME])))
    }
}

fn bytes_of(frames: &[FileFrame]) -> &[u8] {
    frames.as_flattened().as_flattened().as_flattened()
}
