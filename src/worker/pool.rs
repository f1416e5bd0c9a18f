//! The media threads, as the control plane reaches them.

use std::io;
use std::sync::Arc;
use std::thread::Thread;
use std::time::Instant;

use crossbeam_channel::Sender;
use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::{RwLock, Semaphore, oneshot};

use super::directory::Directory;
use super::thread::{Command, Worker};
use super::{Reservation, SharedPort, WorkerStats};
use crate::engine::{
    ConsultRequest, ConsultState, Engine, EngineError, Event, Session, SessionId, SessionSetup,
};

/// Requests beyond this many wait on the control plane's side.
const QUEUED_COMMANDS: usize = 256;

#[derive(Debug, thiserror::Error)]
pub enum WorkerError {
    #[error(transparent)]
    Refused(#[from] EngineError),
    #[error("session {0:?} already exists")]
    SessionExists(SessionId),
    #[error("the request hit a bug in the engine, and its call was ended")]
    Panicked,
}

struct Handle {
    commands: Sender<Command>,
    /// One permit for each place in `commands`, so that sending never blocks.
    places: Arc<Semaphore>,
    stats: Arc<WorkerStats>,
    /// Last, so that the thread wakes to find `commands` closed.
    thread: UnparkOnDrop,
}

struct UnparkOnDrop(Thread);

impl Drop for UnparkOnDrop {
    fn drop(&mut self) {
        self.0.unpark();
    }
}

/// Dropping it ends the threads.
pub struct Workers {
    handles: Vec<Handle>,
    directory: Arc<Directory>,
    /// Written while a session is between threads, so that no request misses it.
    moving: RwLock<()>,
}

impl Workers {
    pub fn start(
        count: usize,
        epoch: Instant,
        shared_port: &Arc<SharedPort>,
        events: &UnboundedSender<Event>,
    ) -> io::Result<Self> {
        let directory = Directory::new(count);
        let start_one = |index| {
            let (commands, inbox) = crossbeam_channel::bounded(QUEUED_COMMANDS);
            let stats = Arc::<WorkerStats>::default();
            let worker = Worker {
                engine: Engine::new(epoch),
                shared_port: shared_port.clone(),
                directory: directory.clone(),
                events: events.clone(),
                stats: stats.clone(),
            };
            // SAFETY: flushing denormals changes only results below 1e-38, which no audio code relies on.
            // Without it, filters and Opus slow down several times over as a sound dies away.
            let run = move || unsafe { no_denormals::no_denormals(|| worker.run(&inbox)) };
            let thread = std::thread::Builder::new()
                .name(format!("media-{index}"))
                .spawn(run)?
                .thread()
                .clone();
            Ok(Handle {
                commands,
                places: Arc::new(Semaphore::new(QUEUED_COMMANDS)),
                stats,
                thread: UnparkOnDrop(thread),
            })
        };
        let handles = (0..count).map(start_one).collect::<io::Result<_>>()?;
        Ok(Self {
            handles,
            directory,
            moving: RwLock::new(()),
        })
    }

    /// Sessions that are running or being set up.
    pub fn sessions(&self) -> usize {
        self.directory.sessions()
    }

    pub fn stats(&self) -> impl Iterator<Item = &WorkerStats> {
        self.handles.iter().map(|handle| &*handle.stats)
    }

    /// Holds an id, on its parent's thread or else the emptiest.
    pub fn reserve(
        &self,
        id: SessionId,
        parent_id: Option<&str>,
    ) -> Result<Reservation, WorkerError> {
        let worker = parent_id.map_or_else(
            || Ok(self.directory.emptiest_worker()),
            |parent_id| self.owner_of(parent_id),
        )?;
        self.directory
            .reserve(id.clone(), worker)
            .ok_or(WorkerError::SessionExists(id))
    }

    pub async fn add(
        &self,
        reservation: Reservation,
        setup: SessionSetup,
    ) -> Result<(), WorkerError> {
        let session = Box::new(Session::new(setup, Instant::now()));
        let (worker, id) = (reservation.worker, reservation.id.clone());
        let add =
            move |engine: &mut Engine, now| engine.add(*session, now).map(|()| reservation.keep());
        Ok(self.ask(worker, Some(id), add).await??)
    }

    /// Runs `request` between two frames, on the thread that owns the session.
    pub async fn on_session<T: Send + 'static>(
        &self,
        session_id: &str,
        request: impl FnOnce(&mut Engine, &str, Instant) -> Result<T, EngineError> + Send + 'static,
    ) -> Result<T, WorkerError> {
        let _nothing_moves = self.moving.read().await;
        let id = SessionId::from(session_id);
        Ok(self
            .ask(
                self.owner_of(session_id)?,
                Some(id.clone()),
                move |engine, now| request(engine, &id, now),
            )
            .await??)
    }

    /// Runs `request` on every thread in turn.
    pub async fn on_each<T: Send + 'static>(
        &self,
        request: fn(&mut Engine, Instant) -> T,
    ) -> Result<Vec<T>, WorkerError> {
        let _nothing_moves = self.moving.read().await;
        let mut replies = Vec::new();
        for worker in 0..self.handles.len() {
            replies.push(self.ask(worker, None, request).await?);
        }
        Ok(replies)
    }

    /// Links a B-leg, first moving it to its caller's thread if it is on another.
    pub async fn link(
        self: &Arc<Self>,
        request: ConsultRequest,
        b_leg_id: Option<SessionId>,
    ) -> Result<ConsultState, WorkerError> {
        let workers = self.clone();
        // In a task of its own, so that a client who hangs up cannot strand a session between threads.
        let linking = tokio::spawn(async move {
            let caller_id = request.session_id.clone();
            let _nothing_moves = match &b_leg_id {
                Some(b_leg_id) => {
                    let nothing_else_looks = workers.moving.write().await;
                    workers.move_beside(b_leg_id.clone(), &caller_id).await?;
                    // Kept until the link is made, or a rival link could take the session away again.
                    nothing_else_looks.downgrade()
                }
                None => workers.moving.read().await,
            };
            let link =
                move |engine: &mut Engine, now| engine.link(&request, b_leg_id.as_deref(), now);
            Ok(workers
                .ask(workers.owner_of(&caller_id)?, Some(caller_id), link)
                .await??)
        });
        linking.await.map_err(|_| WorkerError::Panicked)?
    }

    async fn move_beside(&self, id: SessionId, caller_id: &str) -> Result<(), WorkerError> {
        let to = self.owner_of(caller_id)?;
        let Some(from) = self.directory.owner_of(&id).filter(|&from| from != to) else {
            return Ok(());
        };
        let leaving = id.clone();
        let call = self
            .ask(from, None, move |engine, _| {
                engine.release(&leaving).map(Box::new)
            })
            .await??;
        self.directory.reassign(id, to);
        self.ask(to, None, move |engine, _| engine.adopt(*call))
            .await
    }

    fn owner_of(&self, session_id: &str) -> Result<usize, EngineError> {
        self.directory
            .owner_of(session_id)
            .ok_or_else(|| EngineError::SessionNotFound(session_id.into()))
    }

    async fn ask<T: Send + 'static>(
        &self,
        worker: usize,
        about: Option<SessionId>,
        request: impl FnOnce(&mut Engine, Instant) -> T + Send + 'static,
    ) -> Result<T, WorkerError> {
        let handle = &self.handles[worker];
        let place = handle.places.clone().acquire_owned().await;
        let (reply, replied) = oneshot::channel();
        let _thread_is_gone = handle.commands.try_send(Box::new(move |worker| {
            let _client_is_gone = reply.send(worker.serve(about.as_deref(), request));
            drop(place);
        }));
        handle.thread.0.unpark();
        replied.await.ok().flatten().ok_or(WorkerError::Panicked)
    }
}
