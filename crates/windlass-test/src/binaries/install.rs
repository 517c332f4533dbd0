//! Fills the user's cache folder with one version of the programs, once.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::error::{Doing, Error, Result};

/// The folder `target`, filled by `fetch` unless it exists.
///
/// Other threads and processes wait on a lock meanwhile. The folder appears by a rename, so an
/// installation that was interrupted is never taken for a whole one. `fetch` gets a scratch folder
/// and the folder to fill.
pub(super) fn once(
    target: &Path,
    fetch: impl FnOnce(&Path, &Path) -> Result<()>,
) -> Result<PathBuf> {
    if target.is_dir() {
        return Ok(target.to_owned());
    }
    let what = format!("install into {}", target.display());
    let _lock = lock(&target.with_added_extension("lock")).doing(&what)?;
    if !target.is_dir() {
        let scratch = target.with_added_extension("partial");
        let programs = scratch.join("programs");
        let _ = fs::remove_dir_all(&scratch);
        fs::create_dir_all(&programs).doing(&what)?;
        let fetched = fetch(&scratch, &programs);
        let installed = fetched.and_then(|()| fs::rename(&programs, target).map_err(Error::new));
        let _ = fs::remove_dir_all(&scratch);
        installed.doing(&what)?;
    }
    Ok(target.to_owned())
}

fn lock(path: &Path) -> io::Result<File> {
    path.parent().map(fs::create_dir_all).transpose()?;
    let file = File::create(path)?;
    if let Err(TryLockError::WouldBlock) = file.try_lock() {
        announce("waiting for another test to install the control plane");
    }
    file.lock()?;
    Ok(file)
}

/// Tells the user, past the test harness: it captures `eprintln!`, and would look hung.
pub(super) fn announce(message: &str) {
    let _ = writeln!(io::stderr(), "windlass-test: {message}");
}

/// Runs a tool, with its progress and its complaints on standard error.
pub(super) fn run(command: &mut Command) -> Result<()> {
    let name = command.get_program().display().to_string();
    let status = command.stdin(Stdio::null()).stdout(io::stderr()).status();
    match status.doing(format_args!("run {name}"))? {
        status if status.success() => Ok(()),
        status => Err(Error::new(format!("{name} failed ({status}); its output is above"))),
    }
}
