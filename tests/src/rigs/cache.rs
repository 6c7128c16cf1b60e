//! What the rigs build or fetch once. It is kept in the user's cache folder, so every clone shares it.

use std::env;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::time::Duration;

pub(super) const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(900);

pub(super) fn sources_of(rig: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("rigs").join(rig)
}

/// The folder is named after its inputs, so an edit never changes it under a running server.
pub(super) fn build_once(name: &str, inputs: &[PathBuf], build: impl FnOnce(&Path)) -> PathBuf {
    let mut hasher = DefaultHasher::new();
    inputs.iter().for_each(|input| fs::read(input).unwrap().hash(&mut hasher));
    let cache = cache_directory();
    let finished = cache.join(format!("{name}-{:016x}", hasher.finish()));
    if finished.exists() {
        return finished;
    }

    fs::create_dir_all(&cache).unwrap();
    let lock = File::create(cache.join(format!("{name}.lock"))).unwrap();
    lock.lock().unwrap();
    if !finished.exists() {
        let partial = cache.join(format!("{name}.partial"));
        let _ = fs::remove_dir_all(&partial);
        fs::create_dir(&partial).unwrap();
        build(&partial);
        fs::rename(&partial, &finished).unwrap();
    }
    finished
}

/// `.ci/rust.sh` names the same folder.
pub fn cache_directory() -> PathBuf {
    let home = || env::home_dir().expect("a home folder").join(".cache");
    let configured = env::var_os("XDG_CACHE_HOME").filter(|folder| !folder.is_empty());
    configured.map_or_else(home, PathBuf::from).join("outbox-relay")
}
