//! Call recordings: one WAV file with a channel for each party.
//!
//! A media thread copies each frame into a ring, and one thread writes the rings of all calls to disk.

mod naming;
mod writer;

use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Release};
use std::sync::{Arc, OnceLock};
use std::{fmt, io};

use rtrb::{Producer, RingBuffer};

use super::wav::GrowingWav;
use crate::audio::{Rate, to_i16};

pub const RECORDING_RATE: Rate = Rate::Hz16000;
pub const CHANNELS: usize = 4;
const FRAME_SAMPLES: usize = RECORDING_RATE.frame_samples();
/// How long the disk may stall before audio is lost: 4 s.
const RING_FRAMES: usize = 200;

/// One frame of every channel, as it lies in the file.
type FileFrame = [[[u8; 2]; CHANNELS]; FRAME_SAMPLES];
const SILENT_FRAME: FileFrame = [[[0; 2]; CHANNELS]; FRAME_SAMPLES];

#[derive(Debug, thiserror::Error)]
pub enum RecordingError {
    #[error("{0}")]
    InvalidName(String),
    #[error("could not create the recording: {0}")]
    Io(#[from] io::Error),
}

/// What the tap and the writer tell each other.
#[derive(Default)]
struct Health {
    /// Frames that found the ring full. The writer puts silence in their place, to keep the timeline.
    missed_frames: AtomicUsize,
    failure: OnceLock<String>,
}

/// The media thread's end of a recording. Dropping it completes the file.
pub struct RecordingTap {
    file: String,
    ring: Producer<FileFrame>,
    health: Arc<Health>,
}

/// A recording that takes no more audio, and is complete or about to be.
#[derive(Debug)]
pub struct Finished(());

/// Creates a new file in `dir`, named after `name` or else the session and the time. If that file
/// exists, a number is added. Blocks.
pub fn start(
    dir: &Path,
    session_id: &str,
    name: Option<&str>,
) -> Result<RecordingTap, RecordingError> {
    let stem = match name {
        Some(name) => naming::chosen_stem(name).map_err(RecordingError::InvalidName)?,
        None => naming::default_stem(session_id),
    };
    let (file, name) = naming::create_unused(dir, &stem)?;
    let wav = GrowingWav::new(file, CHANNELS as u16, RECORDING_RATE.hz()).inspect_err(|_| {
        let _best_effort = std::fs::remove_file(dir.join(&name));
    })?;
    let (ring, frames) = RingBuffer::new(RING_FRAMES);
    let health = Arc::new(Health::default());
    let span = tracing::info_span!(parent: None, "recording", session_id, file = name);
    writer::add(writer::Recording {
        wav,
        frames,
        health: health.clone(),
        span,
    });
    Ok(RecordingTap {
        file: name,
        ring,
        health,
    })
}

/// Blocks until the file of every finished recording is complete.
pub fn wait_for_all() {
    writer::catch_up();
}

impl RecordingTap {
    /// The file's name inside the recording folder.
    pub fn file(&self) -> &str {
        &self.file
    }

    /// Call once every frame, at [`RECORDING_RATE`], with this session's human, its agent, the other
    /// human and the other agent. `None` is silence.
    pub fn push(&mut self, channels: [Option<&[f32]>; CHANNELS]) {
        let mut frame = SILENT_FRAME;
        for (channel, samples) in channels.into_iter().enumerate() {
            for (instant, &sample) in frame.iter_mut().zip(samples.unwrap_or_default()) {
                instant[channel] = to_i16(sample).to_le_bytes();
            }
        }
        if self.ring.push(frame).is_err() {
            self.health.missed_frames.fetch_add(1, Release);
        }
    }

    /// Why the writer had to stop, if it did. The file keeps what was written until then.
    pub fn failure(&self) -> Option<String> {
        self.health.failure.get().cloned()
    }

    pub fn finish(self) -> Finished {
        Finished(())
    }
}

impl Finished {
    /// Blocks until the file is complete.
    pub fn wait(self) {
        writer::catch_up();
    }
}

impl fmt::Debug for RecordingTap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RecordingTap")
            .field("file", &self.file)
            .finish_non_exhaustive()
    }
}
