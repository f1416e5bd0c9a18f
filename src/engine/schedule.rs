//! An engine's calls, found by session id or by deadline.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::time::Instant;

use slab::Slab;

use super::pacer::{Pacer, Slots};
use super::{Call, SessionId};

pub type CallKey = usize;

pub struct Schedule {
    calls: Slab<Box<Call>>,
    by_session: HashMap<SessionId, CallKey>,
    /// An entry is stale once its call is gone or has another deadline.
    by_deadline: BinaryHeap<Reverse<(Instant, CallKey)>>,
    slots: Slots,
}

impl Schedule {
    pub fn new(epoch: Instant) -> Self {
        Self {
            calls: Slab::new(),
            by_session: HashMap::new(),
            by_deadline: BinaryHeap::new(),
            slots: Slots::new(epoch),
        }
    }

    pub fn new_pacer(&self, now: Instant) -> Pacer {
        self.slots.new_pacer(now)
    }

    pub fn insert(&mut self, call: Call) {
        self.slots.enter(call.pacer());
        let key = self.calls.vacant_key();
        self.by_deadline
            .push(Reverse((call.pacer().deadline(), key)));
        self.by_session
            .extend(call.sessions().map(|session| (session.id.clone(), key)));
        self.calls.insert(Box::new(call));
    }

    pub fn remove(&mut self, key: CallKey) -> Call {
        let call = *self.calls.remove(key);
        self.slots.leave(call.pacer());
        for session in call.sessions() {
            self.by_session.remove(&session.id);
        }
        call
    }

    /// The earliest deadline, and whose it is.
    pub fn peek(&mut self) -> Option<(Instant, CallKey)> {
        loop {
            let &Reverse((deadline, key)) = self.by_deadline.peek()?;
            if self
                .get(key)
                .is_some_and(|call| call.pacer().deadline() == deadline)
            {
                return Some((deadline, key));
            }
            self.by_deadline.pop();
        }
    }

    /// Lets `frame` move a call's deadline.
    pub fn run<T>(&mut self, key: CallKey, frame: impl FnOnce(&mut Call, &Slots) -> T) -> T {
        let call = &mut self.calls[key];
        self.slots.leave(call.pacer());
        let result = frame(call, &self.slots);
        self.slots.enter(call.pacer());
        self.by_deadline
            .push(Reverse((call.pacer().deadline(), key)));
        result
    }

    pub fn key_of(&self, session_id: &str) -> Option<CallKey> {
        self.by_session.get(session_id).copied()
    }

    pub fn keys(&self) -> Vec<CallKey> {
        self.calls.iter().map(|(key, _)| key).collect()
    }

    pub fn get(&self, key: CallKey) -> Option<&Call> {
        self.calls.get(key).map(Box::as_ref)
    }

    /// For changes that leave the call's sessions and deadline as they are.
    pub fn call_mut(&mut self, key: CallKey) -> &mut Call {
        &mut self.calls[key]
    }

    pub fn iter(&self) -> impl Iterator<Item = &Call> {
        self.calls.iter().map(|(_, call)| call.as_ref())
    }
}
