//! A PCM16 WAV file that is valid after every append.
//!
//! The header is the plain 44-byte one. Libraries write the "extensible" form for more than two
//! channels, which Python's `wave` and other simple readers refuse.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

const HEADER_BYTES: u32 = 44;

pub(super) struct GrowingWav {
    file: File,
    channels: u16,
    hz: u32,
    data_bytes: u32,
}

impl GrowingWav {
    pub fn new(file: File, channels: u16, hz: u32) -> io::Result<Self> {
        let wav = Self {
            file,
            channels,
            hz,
            data_bytes: 0,
        };
        wav.write_header()?;
        Ok(wav)
    }

    /// Adds interleaved samples. After a failure the file is as it was before.
    pub fn append(&mut self, pcm: &[u8]) -> io::Result<()> {
        let length = u64::from(HEADER_BYTES + self.data_bytes);
        if length + pcm.len() as u64 > u64::from(u32::MAX) {
            return Err(io::Error::other("a WAV file cannot be larger than 4 GiB"));
        }
        if let Err(error) = self.file.write_all_at(pcm, length) {
            let _header_is_right_anyway = self.file.set_len(length);
            return Err(error);
        }
        self.data_bytes += pcm.len() as u32;
        self.write_header()
    }

    fn write_header(&self) -> io::Result<()> {
        const FORMAT_CHUNK_BYTES: u32 = 16;
        const INTEGER_PCM: u16 = 1;
        const BITS_PER_SAMPLE: u16 = 16;
        let block_bytes = self.channels * BITS_PER_SAMPLE / 8;
        let header = [
            b"RIFF".as_slice(),
            &(HEADER_BYTES - 8 + self.data_bytes).to_le_bytes(),
            b"WAVEfmt ",
            &FORMAT_CHUNK_BYTES.to_le_bytes(),
            &INTEGER_PCM.to_le_bytes(),
            &self.channels.to_le_bytes(),
            &self.hz.to_le_bytes(),
            &(self.hz * u32::from(block_bytes)).to_le_bytes(),
            &block_bytes.to_le_bytes(),
            &BITS_PER_SAMPLE.to_le_bytes(),
            b"data",
            &self.data_bytes.to_le_bytes(),
        ];
        self.file.write_all_at(&header.concat(), 0)
    }
}
