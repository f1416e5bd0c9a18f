//! The two ends of an agent's connection to its call, with no socket and no clock.
//!
//! [`AgentPort`] is on a media thread and is called once a frame. [`AgentLine`] is wherever the
//! agent is: a socket task, a simulation or a fuzzer. Short lock-free rings join them, and all that
//! can grow stays with the line.

mod backlog;
mod head_start;
mod hearing;
mod line;
mod media;
mod player;
mod speech;

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

use atomic_waker::AtomicWaker;
use bytes::Bytes;
use rtrb::RingBuffer;
use serde::Serialize;

pub use line::AgentLine;
pub use media::AgentPort;

use crate::audio::Rate;

/// Speech beyond this much is dropped, so that a `clear` never waits behind audio.
pub const MAX_QUEUED_SECONDS: usize = 600;
/// One mark for every frame of a full queue.
pub const MAX_MARKS: usize = 30_000;
pub const MAX_MARK_NAME_BYTES: usize = 256;
pub const MAX_DTMF_DIGITS: usize = 64;
const MAX_NOTICES: usize = 64;
const MAX_DTMF_REQUESTS: usize = 32;

/// How late the socket task may run, in either direction, before audio is affected.
const RING_FRAMES: usize = 16;

/// A PCM16 sample as it is on the wire, so that the socket's side only ever copies bytes.
type WireSample = [u8; 2];

/// What becomes of the agent's speech in this frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Playback {
    /// The leg has not connected yet, so the speech is kept.
    Waiting,
    /// Nobody hears the agent, so the speech drains in real time.
    Muted,
    Heard,
}

/// Something the engine tells an agent.
#[derive(Clone, Debug, PartialEq)]
pub enum Notice {
    Phase {
        phase: &'static str,
        hears: Vec<&'static str>,
        heard_by: Vec<&'static str>,
    },
    Dtmf {
        digit: char,
        from: &'static str,
    },
    Message(serde_json::Value),
}

/// Something an agent asks of the engine.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Request {
    /// A valid dial string.
    Dtmf(String),
    Hangup,
    Left {
        reason: String,
    },
}

/// What happened to the speech before a mark.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum MarkStatus {
    Played,
    Cleared,
    Unheard,
}

/// What must go to the agent, in no particular dialect.
#[derive(Clone, Debug, PartialEq)]
pub enum ToAgent {
    /// Always first.
    Start,
    /// One frame of little-endian PCM16 at the input rate.
    Audio(Bytes),
    Mark {
        name: String,
        status: MarkStatus,
    },
    Cleared {
        played_ms: u64,
        dropped_ms: u64,
    },
    Notice(Notice),
    /// Why something that the agent sent was refused.
    Error(String),
    /// Always last.
    Stop {
        reason: &'static str,
    },
}

/// How each end learns that the other has begun or gone.
#[derive(Default)]
struct Presence {
    started: AtomicBool,
    stopped: OnceLock<&'static str>,
    left: OnceLock<String>,
    line_task: AtomicWaker,
}

/// Makes both ends. The agent hears at `input_rate` and speaks at `output_rate`.
pub fn pair(input_rate: Rate, output_rate: Rate) -> (AgentPort, AgentLine) {
    let presence = Arc::new(Presence::default());
    let (speech, player) = speech::channel(output_rate);
    let (heard_in, heard_out) = hearing::channel(input_rate);
    let (notices_in, notices_out) = RingBuffer::new(MAX_NOTICES);
    let (keys_in, keys_out) = RingBuffer::new(MAX_DTMF_REQUESTS);
    (
        AgentPort::new(presence.clone(), player, heard_in, notices_in, keys_out),
        AgentLine::new(presence, speech, heard_out, notices_out, keys_in),
    )
}

/// Reads little-endian PCM16, ignoring a last odd byte.
pub fn pcm_samples(pcm: &[u8]) -> impl ExactSizeIterator<Item = i16> {
    pcm.as_chunks().0.iter().copied().map(i16::from_le_bytes)
}

/// Writes little-endian PCM16.
pub fn pcm_bytes(samples: impl IntoIterator<Item = i16>) -> Vec<u8> {
    samples
        .into_iter()
        .map(i16::to_le_bytes)
        .collect::<Vec<_>>()
        .into_flattened()
}
