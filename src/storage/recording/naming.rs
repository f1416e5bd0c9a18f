//! File names that stay in the recording folder and replace nothing.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::SystemTime;

const MAX_STEM_BYTES: usize = 200;
/// Calls are private: the owner and the group may read them, and nobody else.
const FILE_MODE: u32 = 0o640;

fn is_safe(character: char) -> bool {
    character.is_alphanumeric() || matches!(character, '-' | '_' | '.')
}

pub(super) fn chosen_stem(name: &str) -> Result<String, String> {
    let stem = name.strip_suffix(".wav").unwrap_or(name);
    if stem.len() > MAX_STEM_BYTES
        || !stem.starts_with(char::is_alphanumeric)
        || !stem.chars().all(is_safe)
    {
        return Err(format!(
            "a recording's name starts with a letter or digit, and has at most {MAX_STEM_BYTES} bytes of \
             letters, digits, `-`, `_` and `.`"
        ));
    }
    Ok(stem.to_owned())
}

/// Such as `20270102T180529Z-call-7`, which sorts by time.
pub(super) fn default_stem(session_id: &str) -> String {
    let time = humantime::format_rfc3339_seconds(SystemTime::now())
        .to_string()
        .replace(['-', ':'], "");
    let mut stem = format!(
        "{time}-{}",
        session_id.replace(|character| !is_safe(character), "_")
    );
    stem.truncate(stem.floor_char_boundary(MAX_STEM_BYTES));
    stem
}

/// Creates `stem.wav`, or else the first of `stem-2.wav`, `stem-3.wav` and so on that is free.
pub(super) fn create_unused(dir: &Path, stem: &str) -> io::Result<(File, String)> {
    std::fs::create_dir_all(dir)?;
    let mut name = format!("{stem}.wav");
    let mut number = 1_u64;
    loop {
        match OpenOptions::new()
            .write(true)
            .create_new(true)
            .mode(FILE_MODE)
            .open(dir.join(&name))
        {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => number += 1,
            outcome => return outcome.map(|file| (file, name)),
        }
        name = format!("{stem}-{number}.wav");
    }
}
