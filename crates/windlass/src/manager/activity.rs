//! What a manager still has to do, for tests that wait until it is idle.

use std::time::Duration;

use super::Manager;

/// A manager's work at one moment.
#[derive(Debug, Default)]
pub struct Activity {
    /// Each thing that keeps it from being idle, in words.
    pub unfinished: Vec<String>,
    /// How many reconciles have ended so far.
    pub reconciles: u64,
    /// How many objects it caches.
    pub objects: usize,
    /// Each key whose last reconcile failed, with its error.
    pub failures: Vec<String>,
    /// How long until each run that was asked for with `requeue_after`.
    pub requeues: Vec<Duration>,
}

impl Activity {
    /// Looks at `manager`. Events that have not reached its cache yet do not show.
    pub fn of(manager: &Manager) -> Self {
        let mut activity = Self::default();
        let mut note = |what: String| activity.unfinished.push(what);
        if !manager.0.elected.is_cancelled() {
            note("the manager has not started to lead".into());
        }
        for cache in manager.cache().report() {
            activity.objects += cache.objects;
            if !(cache.absent || cache.synced && cache.watching && cache.following) {
                note(cache.problem.unwrap_or(format!("{} is not being watched", cache.kind)));
            }
        }
        for controller in manager.0.controllers.probes().iter().map(|probe| probe.report()) {
            let (name, queue) = (controller.name, controller.queue);
            activity.reconciles += controller.reconciles;
            let failures = queue.failing_keys.into_iter();
            let failures =
                failures.map(|key| format!("{} fails: {}", key.key, key.error.unwrap_or_default()));
            let failures = Vec::from_iter(failures);
            activity.failures.extend_from_slice(&failures);
            let requeues = queue.waiting_keys.iter().filter_map(|key| key.next_attempt_seconds);
            activity.requeues.extend(requeues.map(Duration::from_secs_f64));
            if !controller.started {
                note(format!("the controller {name} has not started"));
            } else if queue.mapping {
                note(format!("a mapper of the controller {name} is at work"));
            } else if queue.unfinished > 0 {
                note(format!("the controller {name} has {} unfinished keys", queue.unfinished));
                for key in queue.running_keys {
                    note(format!("{} is being reconciled", key.key));
                }
                failures.into_iter().for_each(&mut note);
            }
        }
        activity
    }

    /// Waits until `manager` has seen every write that has been completed by now, by listing anew.
    pub async fn catch_up(manager: &Manager) {
        manager.cache().catch_up().await;
    }
}
