//! Control planes that tests share.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::process::parent_id;
use std::path::{Path, PathBuf};
use std::{env, io};

use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::existing::Existing;
use super::{Backing, ControlPlane, ControlPlaneBuilder};
use crate::error::{Doing, Result};
use crate::pki::{Authority, KeyedCertificate};

type Slot = OnceCell<Result<ControlPlane>>;

/// Tests have no other way to share a value than a static. A control plane holds no task and no
/// connection, so it outlives the runtime of the test that started it.
static PLANES: Mutex<Vec<(ControlPlaneBuilder, &'static Slot)>> = Mutex::new(Vec::new());

pub(super) async fn get_or_start(
    mut options: ControlPlaneBuilder,
) -> Result<&'static ControlPlane> {
    if env::var("USE_EXISTING_CLUSTER").is_ok_and(|value| value.eq_ignore_ascii_case("true")) {
        options.existing.get_or_insert(Existing::Current);
    }
    let plane = slot(&options).get_or_init(|| start(&options)).await;
    plane.as_ref().map_err(Clone::clone)
}

fn slot(options: &ControlPlaneBuilder) -> &'static Slot {
    let mut planes = PLANES.lock();
    if let Some((_, slot)) = planes.iter().find(|(known, _)| known == options) {
        return slot;
    }
    let slot = Box::leak(Box::default());
    planes.push((options.clone(), slot));
    slot
}

async fn start(options: &ControlPlaneBuilder) -> Result<ControlPlane> {
    if let (Ok(run), None) = (env::var("NEXTEST_RUN_ID"), &options.existing) {
        return start_for_run(&run, options).await;
    }
    let mut plane = ControlPlane::start(options).await?;
    if let Backing::Own(servers) = plane.backing {
        plane.backing = Backing::Shared(servers);
    }
    Ok(plane)
}

/// nextest runs each test in a process of its own. The first to lock the run's record starts the
/// servers, ties them to nextest's life, and writes down where they are; the others join.
async fn start_for_run(run: &str, options: &ControlPlaneBuilder) -> Result<ControlPlane> {
    let record = record_path(run, options);
    let what = format!("share a control plane through {}", record.display());
    let _lock = lock(&record).await.doing(&what)?;
    let written = fs::read(&record).doing(&what)?;
    if let Ok((url, folder)) = serde_json::from_slice::<(String, PathBuf)>(&written) {
        let read = |name| fs::read_to_string(folder.join(name)).doing(&what);
        let root = KeyedCertificate { certificate: read("ca.crt")?, key: read("ca.key")? };
        return ControlPlane::join(&url, &folder, Authority::new(root)?, options).await;
    }
    let mut plane = ControlPlane::start(options).await?;
    if let Backing::Own(servers) = std::mem::replace(&mut plane.backing, Backing::Joined) {
        let servers = servers.into_inner();
        let whereabouts =
            serde_json::to_vec(&(servers.url(), servers.folder.path())).doing(&what)?;
        servers.hand_over(parent_id(), &record)?;
        fs::write(&record, whereabouts).doing(&what)?;
    }
    Ok(plane)
}

fn record_path(run: &str, options: &ControlPlaneBuilder) -> PathBuf {
    // With the parent in it, tests that each run under a wrapper do not join servers that end with
    // another's wrapper. With the working folder, equal relative paths mean equal files.
    let mut hasher = DefaultHasher::new();
    (run, parent_id(), env::current_dir().ok(), format!("{options:?}")).hash(&mut hasher);
    env::temp_dir().join(format!("windlass-run-{:016x}", hasher.finish()))
}

async fn lock(path: &Path) -> io::Result<File> {
    let file = File::options().append(true).create(true).open(path)?;
    tokio::task::spawn_blocking(move || file.lock().map(|()| file)).await?
}
