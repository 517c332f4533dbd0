//! Status conditions that change only when their meaning does.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use k8s_openapi::jiff::Timestamp;

use super::{AsObject, Object};

/// The schema of a condition refuses a longer message, and with it the whole status.
const MAX_MESSAGE_BYTES: usize = 32 * 1024;

/// Edits a list of conditions.
///
/// A transition time moves only when the status flips, each condition records the generation that
/// it describes, and the order stays: so setting the same conditions again changes nothing.
///
/// ```
/// # use k8s_openapi::api::core::v1::ConfigMap;
/// use windlass::Conditions;
///
/// # let (database, mut list) = (ConfigMap::default(), Vec::new());
/// Conditions::new(&mut list, &database)
///     .set("Provisioned", true, "VolumeBound", "")
///     .set("Reachable", false, "Refused", "port 5432 is closed")
///     .derive("Ready", &["Provisioned", "Reachable"]);
///
/// assert_eq!(Conditions::find(&list, "Ready").unwrap().reason, "Refused");
/// ```
#[derive(Debug)]
pub struct Conditions<'a> {
    list: &'a mut Vec<Condition>,
    generation: Option<i64>,
}

impl<'a> Conditions<'a> {
    /// Edits `list`, which describes `object` at its current generation.
    pub fn new<K: Object>(list: &'a mut Vec<Condition>, object: &impl AsObject<K>) -> Self {
        Self { list, generation: object.as_object().meta().generation }
    }

    /// The condition of this type in `list`.
    pub fn find<'l>(list: &'l [Condition], type_: &str) -> Option<&'l Condition> {
        list.iter().find(|condition| condition.type_ == type_)
    }

    /// Whether `list` has a condition of this type that is `True`.
    pub fn is_true(list: &[Condition], type_: &str) -> bool {
        Self::find(list, type_).is_some_and(|condition| condition.status == "True")
    }

    /// Sets a condition to `true`, `false`, or `None` for `Unknown`.
    ///
    /// Keep times and random names out of `message`: a status that differs on every pass triggers
    /// the next one. A message is cut to the 32 KiB that Kubernetes allows.
    pub fn set(
        &mut self,
        type_: &str,
        status: impl Into<Option<bool>>,
        reason: &str,
        message: impl Into<String>,
    ) -> &mut Self {
        let status = match status.into() {
            Some(true) => "True",
            Some(false) => "False",
            None => "Unknown",
        };
        let mut message = message.into();
        message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
        let last_transition_time = Self::find(self.list, type_)
            .filter(|old| old.status == status)
            .map_or_else(|| Time(Timestamp::now()), |old| old.last_transition_time.clone());
        let condition = Condition {
            type_: type_.to_owned(),
            status: status.to_owned(),
            reason: reason.to_owned(),
            message,
            observed_generation: self.generation,
            last_transition_time,
        };
        match self.list.iter_mut().find(|old| old.type_ == type_) {
            Some(old) => *old = condition,
            None => self.list.push(condition),
        }
        self
    }

    /// Removes the condition of this type.
    pub fn remove(&mut self, type_: &str) -> &mut Self {
        self.list.retain(|condition| condition.type_ != type_);
        self
    }

    /// Sets a summary, usually `Ready`, that is `True` only if all of `parts` are.
    ///
    /// Otherwise it takes the reason and message of the first part that is `False`, or failing
    /// that is `Unknown`. A part that is missing or describes another generation is `Unknown`.
    pub fn derive(&mut self, type_: &str, parts: &[&str]) -> &mut Self {
        let verdicts = parts.iter().filter_map(|&part| {
            let current = Self::find(self.list, part)
                .filter(|condition| condition.observed_generation == self.generation);
            match current {
                Some(condition) if condition.status == "True" => None,
                Some(Condition { status, reason, message, .. }) => {
                    let status = (status == "False").then_some(false);
                    Some((status, reason.clone(), message.clone()))
                }
                None => Some((None, "Pending".to_owned(), format!("{part} is not known yet"))),
            }
        });
        match verdicts.min_by_key(|(status, ..)| status.is_none()) {
            Some((status, reason, message)) => self.set(type_, status, &reason, message),
            None => self.set(type_, true, type_, ""),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(generation: i64, list: &mut Vec<Condition>) -> Conditions<'_> {
        Conditions { list, generation: Some(generation) }
    }

    #[test]
    fn the_transition_time_moves_only_on_a_flip() {
        let long_ago = Time(Timestamp::UNIX_EPOCH);
        let mut list = Vec::new();
        at(1, &mut list).set("B", true, "Up", "").set("A", true, "Up", "");
        list[0].last_transition_time = long_ago.clone();

        at(2, &mut list).set("B", true, "StillUp", "fine");
        assert_eq!((&*list[0].type_, &*list[0].reason), ("B", "StillUp"));
        assert_eq!(list[0].observed_generation, Some(2));
        assert_eq!(list[0].last_transition_time, long_ago);

        at(2, &mut list).set("B", None, "Lost", "").remove("A");
        assert_ne!(list[0].last_transition_time, long_ago);
        assert_eq!(list.len(), 1);
    }

    #[test]
    fn a_summary_reports_its_worst_part() {
        let mut list = Vec::new();
        let mut ready = |generation, b| {
            let mut conditions = at(generation, &mut list);
            if generation == 1 {
                conditions.set("A", true, "Up", "");
            }
            conditions.set("B", b, "OfB", "").derive("Ready", &["A", "B"]);
            let ready = Conditions::find(&list, "Ready").unwrap();
            format!("{} {}", ready.status, ready.reason)
        };

        assert_eq!(ready(1, Some(true)), "True Ready");
        assert_eq!(ready(1, None), "Unknown OfB");
        assert_eq!(ready(2, Some(true)), "Unknown Pending");
        assert_eq!(ready(2, Some(false)), "False OfB");
    }

    #[test]
    fn a_long_message_is_cut_to_what_the_server_accepts() {
        let mut list = Vec::new();
        at(1, &mut list).set("A", false, "Failed", "€".repeat(20_000));
        assert_eq!(list[0].message.len(), MAX_MESSAGE_BYTES / 3 * 3);
    }
}
