//! What the parts of a manager say about their own readiness.

use std::fmt::Display;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

/// The conditions that `/readyz` and the status page report. Clones share them.
#[derive(Clone, Default)]
pub(crate) struct Health {
    conditions: Arc<Mutex<Vec<Weak<Mutex<Condition>>>>>,
}

/// The state of one part.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub(crate) struct Condition {
    pub(crate) name: String,
    /// Why the part is not ready, if it is not.
    pub(crate) problem: Option<String>,
}

/// A part's hold on its condition, which leaves the list when this is dropped.
pub(crate) struct Readiness(Arc<Mutex<Condition>>);

impl Health {
    /// Adds a condition, unready until its holder says otherwise.
    pub(crate) fn condition(&self, name: impl Into<String>) -> Readiness {
        let condition = Condition { name: name.into(), problem: Some("starting".to_owned()) };
        let condition = Arc::new(Mutex::new(condition));
        let mut conditions = self.conditions.lock();
        conditions.retain(|condition| condition.strong_count() > 0);
        conditions.push(Arc::downgrade(&condition));
        Readiness(condition)
    }

    /// The conditions that are still held, sorted by name.
    pub(crate) fn conditions(&self) -> Vec<Condition> {
        let held = self.conditions.lock();
        let mut conditions: Vec<_> =
            held.iter().filter_map(Weak::upgrade).map(|held| held.lock().clone()).collect();
        conditions.sort_by(|a, b| a.name.cmp(&b.name));
        conditions
    }
}

impl Readiness {
    pub(crate) fn set_ready(&self) {
        self.0.lock().problem = None;
    }

    pub(crate) fn set_unready(&self, reason: impl Display) {
        self.0.lock().problem = Some(reason.to_string());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_condition_follows_its_holder() {
        let health = Health::default();
        let problem = || health.conditions()[0].problem.clone();

        let readiness = health.condition("pods");
        assert_eq!(problem().as_deref(), Some("starting"));
        readiness.set_ready();
        assert_eq!(problem(), None);
        readiness.set_unready("forbidden");
        assert_eq!(problem().as_deref(), Some("forbidden"));
        drop(readiness);
        assert_eq!(health.conditions(), []);
    }
}
