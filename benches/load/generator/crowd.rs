//! The thread that speaks and listens for every party, each at its own moment in the 20 ms.

use std::cell::{Cell, RefCell};
use std::sync::{Arc, Mutex, MutexGuard, Weak, mpsc};
use std::time::{Duration, Instant};

use anyhow::Result;
use bytes::Bytes;
use media_proxy::audio::FRAME;
use media_proxy::leg::MAX_DATAGRAM_BYTES;

use super::speech::{CYCLE_FRAMES, Library, Track};
use super::{Format, Link, Part};

/// Moments in a frame at which a party may send. Prime, so that they line up with no server's timer.
const PHASES: usize = 37;

/// What a party sent and heard while it was recorded.
#[derive(Default)]
pub struct Tape {
    /// Each time that the first frame of its clip went out.
    pub clip_sent_at: Vec<Instant>,
    pub heard: Vec<(Instant, Bytes)>,
}

impl Tape {
    /// How far each gap between two packets was from 20 ms.
    pub fn pacing_errors(&self) -> impl Iterator<Item = Duration> {
        self.heard
            .windows(2)
            .map(|pair| (pair[1].0 - pair[0].0).abs_diff(FRAME))
    }
}

struct Party {
    link: Link,
    track: Arc<Track>,
    frames_ahead: usize,
    is_speaking: bool,
    tape: Option<Tape>,
    last_heard_at: Option<Instant>,
    longest_gap: Duration,
}

impl Party {
    fn run_frame(&mut self, frame_number: usize, buffer: &mut [u8]) {
        if self.is_speaking {
            let frame = (frame_number + self.frames_ahead) % CYCLE_FRAMES;
            if let Some(tape) = self
                .tape
                .as_mut()
                .filter(|_| frame == self.track.clip_start)
            {
                tape.clip_sent_at.push(Instant::now());
            }
            self.link.send(&self.track, frame);
        }
        self.link.receive(buffer, |at, payload| {
            let gap = at - self.last_heard_at.replace(at).unwrap_or(at);
            self.longest_gap = self.longest_gap.max(gap);
            if let Some(tape) = &mut self.tape {
                tape.heard.push((at, payload));
            }
        });
    }
}

/// One party in the crowd. Dropping it closes the party's socket.
pub struct Line {
    party: Arc<Mutex<Party>>,
    pub track: Arc<Track>,
}

impl Line {
    pub fn start_tape(&self) {
        self.party().tape = Some(Tape::default());
    }

    pub fn take_tape(&self) -> Tape {
        self.party().tape.take().unwrap_or_default()
    }

    /// The longest wait for a packet since the first one, the present wait included.
    /// A packet may lie unread for a frame.
    pub fn longest_gap(&self) -> Duration {
        let party = self.party();
        party.last_heard_at.map_or(Duration::MAX, |at| {
            party.longest_gap.max(at.elapsed().saturating_sub(FRAME))
        })
    }

    /// Call before a hang-up, so that nothing is sent to a port that the server has given up.
    pub fn fall_silent(&self) {
        self.party().is_speaking = false;
    }

    pub fn close_tab(&self) {
        self.party().link.close_tab();
    }

    fn party(&self) -> MutexGuard<'_, Party> {
        self.party.lock().unwrap()
    }
}

pub struct Crowd {
    newcomers: mpsc::Sender<Weak<Mutex<Party>>>,
    library: RefCell<Library>,
    calls: Cell<usize>,
}

impl Crowd {
    pub fn start() -> Result<Self> {
        let (newcomers, arrivals) = mpsc::channel();
        std::thread::Builder::new()
            .name("crowd".into())
            .spawn(move || run(&arrivals))?;
        Ok(Self {
            newcomers,
            library: Library::load()?.into(),
            calls: Cell::new(0),
        })
    }

    pub fn next_call_number(&self) -> usize {
        self.calls.replace(self.calls.get() + 1)
    }

    pub fn join(&self, link: Link, format: Format, part: Part) -> Line {
        let track = self.library.borrow_mut().track(format, part);
        let party = Arc::new(Mutex::new(Party {
            link,
            track: track.clone(),
            // Any stride that shares no factor with the cycle keeps calls out of step.
            frames_ahead: part.call_number * 73,
            is_speaking: true,
            tape: None,
            last_heard_at: None,
            longest_gap: Duration::ZERO,
        }));
        self.newcomers
            .send(Arc::downgrade(&party))
            .expect("the crowd's thread runs");
        Line { party, track }
    }
}

fn run(arrivals: &mpsc::Receiver<Weak<Mutex<Party>>>) {
    // Handshakes and analysis share this core, and must not make the parties late.
    crate::host::favour_this_thread();
    let mut phases: [Vec<Weak<Mutex<Party>>>; PHASES] = std::array::from_fn(|_| Vec::new());
    let (started, mut buffer) = (Instant::now(), [0; MAX_DATAGRAM_BYTES]);
    for frame_number in 0.. {
        for party in arrivals.try_iter() {
            phases[rand::random_range(0..PHASES)].push(party);
        }
        for (phase, parties) in phases.iter_mut().enumerate() {
            // The last phase always sleeps, or an empty crowd would spin.
            if parties.is_empty() && phase + 1 < PHASES {
                continue;
            }
            let due = started + FRAME * frame_number + FRAME * phase as u32 / PHASES as u32;
            std::thread::sleep(due.saturating_duration_since(Instant::now()));
            parties.retain(|party| {
                let run_frame = |party: Arc<Mutex<Party>>| {
                    party
                        .lock()
                        .unwrap()
                        .run_frame(frame_number as usize, &mut buffer)
                };
                party.upgrade().map(run_frame).is_some()
            });
        }
    }
}
