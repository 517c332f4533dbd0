//! Notices when a project's sources change. It polls, which works on shared folders too.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

const POLL: Duration = Duration::from_millis(300);

/// The Rust and TOML files of a project, as they were at one time.
#[derive(PartialEq)]
pub(super) struct Sources {
    root: PathBuf,
    files: BTreeMap<PathBuf, (SystemTime, u64)>,
}

impl Sources {
    pub(super) fn read(root: &Path) -> Self {
        let (mut files, mut folders) = (BTreeMap::new(), vec![root.to_owned()]);
        while let Some(folder) = folders.pop() {
            for entry in folder.read_dir().into_iter().flatten().flatten() {
                let path = entry.path();
                // Editors keep their swap files hidden, and Cargo tags what it generates.
                if entry.file_name().as_encoded_bytes().starts_with(b".") {
                } else if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    let generated =
                        path == root.join("target") || path.join("CACHEDIR.TAG").exists();
                    folders.extend((!generated).then_some(path));
                } else if path.extension().is_some_and(|it| it == "rs" || it == "toml")
                    && let Ok(file) = path.metadata()
                    && let Ok(modified) = file.modified()
                {
                    files.insert(path, (modified, file.len()));
                }
            }
        }
        Self { root: root.to_owned(), files }
    }

    /// Waits out a burst of changes, as when several files are saved together.
    pub(super) async fn settled(root: &Path) -> Self {
        loop {
            let sources = Self::read(root);
            tokio::time::sleep(POLL).await;
            if Self::read(root) == sources {
                return sources;
            }
        }
    }

    /// Waits until the files are no longer as they were.
    pub(super) async fn differ(&self) {
        while Self::read(&self.root) == *self {
            tokio::time::sleep(POLL).await;
        }
    }
}
