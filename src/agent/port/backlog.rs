//! Speech that does not fit in the ring yet.

use std::collections::VecDeque;

use memmap2::MmapMut;
use rtrb::Producer;

use super::WireSample;

/// 64 KiB, of which only the pages that were written are resident.
const BLOCK_SAMPLES: usize = 32 * 1024;

/// A queue of samples that holds memory only for what is in it.
///
/// Its blocks are anonymous maps, because a heap would keep minutes of cleared speech for itself.
#[derive(Default)]
pub(super) struct Backlog {
    blocks: VecDeque<MmapMut>,
    /// Where in the first block the first sample is.
    start: usize,
    len: usize,
}

impl Backlog {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn append(&mut self, mut samples: &[WireSample]) {
        while !samples.is_empty() {
            let end = self.start + self.len;
            if end == self.blocks.len() * BLOCK_SAMPLES {
                let block = MmapMut::map_anon(BLOCK_SAMPLES * size_of::<WireSample>());
                self.blocks.push_back(block.expect("the system has memory"));
            }
            let room =
                &mut self.blocks[end / BLOCK_SAMPLES].as_chunks_mut().0[end % BLOCK_SAMPLES..];
            let (now, later) = samples.split_at(samples.len().min(room.len()));
            room[..now.len()].copy_from_slice(now);
            self.len += now.len();
            samples = later;
        }
    }

    /// Moves as much as fits into `ring`.
    pub fn pour_into(&mut self, ring: &mut Producer<WireSample>) {
        while self.len > 0 && !ring.is_full() {
            let end = BLOCK_SAMPLES.min(self.start + self.len);
            let (moved, _) =
                ring.push_partial_slice(&self.blocks[0].as_chunks().0[self.start..end]);
            self.len -= moved.len();
            self.start += moved.len();
            if self.start == BLOCK_SAMPLES {
                self.blocks.pop_front();
                self.start = 0;
            }
        }
        // The last block stays until the speech is over, or an agent that keeps just ahead of the
        // ring would map and unmap it every frame.
        if !self.blocks.is_empty() && self.len == 0 && ring.slots() == ring.buffer().capacity() {
            *self = Self::default();
        }
    }
}
