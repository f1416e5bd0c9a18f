//! Which media thread owns each session.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::engine::SessionId;

pub struct Directory {
    owners: papaya::HashMap<SessionId, usize>,
    sessions_per_worker: Vec<AtomicUsize>,
}

impl Directory {
    pub fn new(workers: usize) -> Arc<Self> {
        let sessions_per_worker = (0..workers).map(|_| AtomicUsize::new(0)).collect();
        Arc::new(Self {
            owners: papaya::HashMap::new(),
            sessions_per_worker,
        })
    }

    pub fn owner_of(&self, session_id: &str) -> Option<usize> {
        self.owners.pin().get(session_id).copied()
    }

    /// Sessions that are running or being set up.
    pub fn sessions(&self) -> usize {
        self.sessions_per_worker
            .iter()
            .map(|count| count.load(Relaxed))
            .sum()
    }

    pub fn emptiest_worker(&self) -> usize {
        let counts = self
            .sessions_per_worker
            .iter()
            .map(|count| count.load(Relaxed));
        counts
            .enumerate()
            .min_by_key(|&(_, count)| count)
            .map_or(0, |(worker, _)| worker)
    }

    /// Takes an id, unless it is in use.
    pub fn reserve(self: &Arc<Self>, id: SessionId, worker: usize) -> Option<Reservation> {
        self.owners.pin().try_insert(id.clone(), worker).ok()?;
        self.sessions_per_worker[worker].fetch_add(1, Relaxed);
        Some(Reservation {
            directory: self.clone(),
            id,
            worker,
            is_kept: false,
        })
    }

    pub fn reassign(&self, id: SessionId, worker: usize) {
        self.sessions_per_worker[worker].fetch_add(1, Relaxed);
        if let Some(&before) = self.owners.pin().insert(id, worker) {
            self.sessions_per_worker[before].fetch_sub(1, Relaxed);
        }
    }

    pub fn remove(&self, session_id: &str) {
        if let Some(&worker) = self.owners.pin().remove(session_id) {
            self.sessions_per_worker[worker].fetch_sub(1, Relaxed);
        }
    }
}

/// An id held for a session that is being set up. It is freed if the session never starts.
pub struct Reservation {
    directory: Arc<Directory>,
    pub(super) id: SessionId,
    pub(super) worker: usize,
    is_kept: bool,
}

impl Reservation {
    /// From now on, the session's end frees the id.
    pub(super) fn keep(mut self) {
        self.is_kept = true;
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if !self.is_kept {
            self.directory.remove(&self.id);
        }
    }
}
