//! Speech that does not fit in the ring yet.

use std::collections::VecDeque;

use rtrb::Producer;

use super::WireSample;

const BLOCK_SAMPLES: usize = 16 * 1024;

/// A queue of samples that holds memory only for what is in it.
#[derive(Default)]
pub(super) struct Backlog {
    blocks: VecDeque<Vec<WireSample>>,
    /// How much of the first block has already moved on.
    taken: usize,
    len: usize,
}

impl Backlog {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn append(&mut self, mut samples: &[WireSample]) {
        self.len += samples.len();
        while !samples.is_empty() {
            match self.blocks.back_mut() {
                Some(block) if block.len() < BLOCK_SAMPLES => {
                    let (now, later) =
                        samples.split_at(samples.len().min(BLOCK_SAMPLES - block.len()));
                    block.extend_from_slice(now);
                    samples = later;
                }
                _ => self.blocks.push_back(Vec::with_capacity(BLOCK_SAMPLES)),
            }
        }
    }

    /// Moves as much as fits into `ring`.
    pub fn pour_into(&mut self, ring: &mut Producer<WireSample>) {
        while let Some(block) = self.blocks.front() {
            let (moved, rest) = ring.push_partial_slice(&block[self.taken..]);
            self.len -= moved.len();
            self.taken += moved.len();
            if !rest.is_empty() {
                return;
            }
            self.blocks.pop_front();
            self.taken = 0;
        }
    }
}
