//! Control planes that tests share.

use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::{ControlPlane, ControlPlaneBuilder};
use crate::error::Result;

type Slot = OnceCell<Result<ControlPlane>>;

/// Tests have no other way to share a value than a static. A control plane holds no task and no
/// connection, so it outlives the runtime of the test that started it.
static PLANES: Mutex<Vec<(ControlPlaneBuilder, &'static Slot)>> = Mutex::new(Vec::new());

pub(super) async fn get_or_start(options: ControlPlaneBuilder) -> Result<&'static ControlPlane> {
    let plane = slot(&options).get_or_init(|| ControlPlane::start(&options)).await;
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
