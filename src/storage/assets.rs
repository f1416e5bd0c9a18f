//! Ambience and hold audio, by name.

use std::collections::HashMap;
use std::fs::File;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::SystemTime;

use super::{decode, seam};
use crate::audio::{Rate, to_i16};

const MAX_NAME_BYTES: usize = 255;
const MAX_FILE_BYTES: u64 = 512 << 20;
/// Tried in this order for a name that is not a file as it stands.
const EXTENSIONS: [&str; 5] = ["wav", "flac", "mp3", "ogg", "opus"];

/// Why an asset cannot be played.
#[derive(Clone, Debug, thiserror::Error)]
#[error("asset {name:?}: {cause}")]
pub struct AssetError {
    pub name: String,
    pub cause: String,
}

/// Decodes each file once for each rate, and again when the file changes.
pub struct AssetStore {
    dir: Option<PathBuf>,
    slots: Mutex<HashMap<(PathBuf, Rate), Arc<Slot>>>,
}

/// Locked while its file is decoded, so that calls that want the same file wait for the one result.
type Slot = Mutex<Option<Decoded>>;

struct Decoded {
    version: (u64, Option<SystemTime>),
    samples: Result<Arc<[i16]>, String>,
}

impl AssetStore {
    pub fn new(dir: Option<PathBuf>) -> Self {
        Self {
            dir,
            slots: Mutex::default(),
        }
    }

    /// The asset as mono samples, never empty, whose end runs into their start without a click. Blocks.
    pub fn load(&self, name: &str, rate: Rate) -> Result<Arc<[i16]>, AssetError> {
        self.load_named(name, rate).map_err(|cause| AssetError {
            name: name[..name.floor_char_boundary(MAX_NAME_BYTES)].to_owned(),
            cause,
        })
    }

    fn load_named(&self, name: &str, rate: Rate) -> Result<Arc<[i16]>, String> {
        let dir = self
            .dir
            .as_deref()
            .ok_or("the server was started without --asset-dir")?;
        let name = find(dir, name)?;
        let file = open_inside(dir, &name)?;
        let metadata = file.metadata().map_err(|error| error.to_string())?;
        if metadata.len() > MAX_FILE_BYTES {
            return Err(format!(
                "the file is larger than {} MiB",
                MAX_FILE_BYTES >> 20
            ));
        }
        let version = (metadata.len(), metadata.modified().ok());

        let slot = self
            .slots
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .entry((name, rate))
            .or_default()
            .clone();
        let mut slot = slot.lock().unwrap_or_else(PoisonError::into_inner);
        slot.take_if(|decoded| decoded.version != version);
        slot.get_or_insert_with(|| Decoded {
            version,
            samples: prepare(file, rate),
        })
        .samples
        .clone()
    }
}

/// The file that `name` stands for, relative to `dir`.
fn find(dir: &Path, name: &str) -> Result<PathBuf, String> {
    let is_plain = Path::new(name)
        .components()
        .all(|part| matches!(part, Component::Normal(_)));
    if !is_plain || !(1..=MAX_NAME_BYTES).contains(&name.len()) || name.contains(char::is_control) {
        return Err(format!(
            "a name is a path inside the asset folder, of at most {MAX_NAME_BYTES} bytes, without `..`"
        ));
    }
    let with_extensions = EXTENSIONS
        .iter()
        .map(|extension| format!("{name}.{extension}"));
    std::iter::once(name.to_owned())
        .chain(with_extensions)
        .map(PathBuf::from)
        .find(|candidate| dir.join(candidate).is_file())
        .ok_or_else(|| "no such file in the asset folder".into())
}

/// Follows links, as a Kubernetes volume needs, but not out of the folder.
fn open_inside(dir: &Path, name: &Path) -> Result<File, String> {
    let resolve = |path: &Path| path.canonicalize().map_err(|error| error.to_string());
    let path = resolve(&dir.join(name))?;
    if !path.starts_with(resolve(dir)?) {
        return Err("it is a link that leaves the asset folder".into());
    }
    File::open(path).map_err(|error| error.to_string())
}

fn prepare(file: File, rate: Rate) -> Result<Arc<[i16]>, String> {
    Ok(seam::looped(decode::to_mono(file)?, rate)
        .into_iter()
        .map(to_i16)
        .collect())
}
