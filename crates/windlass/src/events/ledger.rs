//! Decides which events reach the server, and when. No I/O, and no clock of its own.
//!
//! Equal events form a series: one Event object with a count. A series is always in exactly one
//! place: `due` (it has news), `quiet` (it has none), or with the sender.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use tokio::time::Instant;

use super::event::{Event, Subject};

pub(super) const MAX_SERIES: usize = 4096;
/// A series that has not recurred for this long is closed, as in Go.
const CLOSE_AFTER: Duration = Duration::from_mins(6);
/// Writes of one series are this far apart at first, and then twice as far each time.
const FIRST_GAP: Duration = Duration::from_secs(1);
const LONGEST_GAP: Duration = Duration::from_mins(5);
const MAX_TRIES: u32 = 10;
/// One object and reason may open this many series at once, and then one each `REFILL`.
pub(super) const BURST: u32 = 25;
const REFILL: Duration = Duration::from_mins(1);
const COMBINED: &str = "(combined from similar events): ";

#[derive(Default)]
pub(super) struct Ledger {
    series: HashMap<Arc<Identity>, Series>,
    due: BTreeMap<Slot, Arc<Identity>>,
    quiet: BTreeMap<Slot, Arc<Identity>>,
    allowances: HashMap<Topic, Allowance>,
    last_stamp: Timestamp,
}

/// A time, made unique by the series' first stamp.
type Slot = (Instant, Timestamp);

/// What the spam limit applies to. The reason is part of it, so a noisy one silences no other.
type Topic = (Subject, &'static str, String);

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Identity {
    topic: Topic,
    /// None for the series that collects what is over the limit.
    event: Option<Event>,
}

struct Allowance {
    full_at: Instant,
    open_series: usize,
}

struct Series {
    news: News,
    written: i32,
    last_seen: Instant,
    next_write: Instant,
    gap: Duration,
    failures: u32,
    is_quiet: bool,
}

/// A series as it should be written.
#[derive(Clone, Debug)]
pub(super) struct News {
    identity: Arc<Identity>,
    pub(super) event: Arc<Event>,
    pub(super) first: Timestamp,
    pub(super) last: Timestamp,
    pub(super) count: i32,
    pub(super) exists: bool,
}

impl News {
    pub(super) fn subject(&self) -> &Subject {
        &self.identity.topic.0
    }
}

pub(super) enum Delivery {
    Written,
    /// Worth another try.
    Failed,
    Refused,
}

impl Ledger {
    /// Counts an occurrence. Returns false if there is no room for it.
    pub(super) fn record(&mut self, subject: Subject, event: Event, now: Instant) -> bool {
        while self.close_oldest(|last_seen| last_seen + CLOSE_AFTER <= now) {}
        // Stamps name the Event objects, so no two may be equal.
        self.last_stamp = Timestamp::now().max(self.last_stamp + SignedDuration::from_nanos(1));

        let topic = (subject, event.severity, event.reason.clone());
        let mut identity = Identity { topic, event: Some(event.clone()) };
        if self.recur(&identity, now) {
            return true;
        }
        let over_limit = self.allowances.get(&identity.topic).is_some_and(|allowance| {
            allowance.full_at.saturating_duration_since(now) > REFILL * (BURST - 1)
        });
        if !over_limit {
            return self.open(identity, event, now);
        }
        identity.event = None;
        self.recur(&identity, now) || {
            let note = Event::normal("", format!("{COMBINED}{}", event.note)).note;
            self.open(identity, Event { note, ..event }, now)
        }
    }

    pub(super) fn next_due(&self) -> Option<Instant> {
        self.due.first_key_value().map(|((instant, _), _)| *instant)
    }

    /// Hands the sender the series that has waited longest, if it is due `by` then.
    pub(super) fn take(&mut self, by: Instant) -> Option<News> {
        let identity = self.due.first_entry().filter(|entry| entry.key().0 <= by)?.remove();
        self.series.get(&identity).map(|series| series.news.clone())
    }

    /// Takes a series back from the sender. Returns whether its news was given up.
    pub(super) fn settle(&mut self, sent: &News, delivery: Delivery, now: Instant) -> bool {
        let Some(series) = self.series.get_mut(&sent.identity) else { return false };
        let delivered = matches!(delivery, Delivery::Written);
        series.news.exists |= delivered;
        series.failures += 1;
        let retry = matches!(delivery, Delivery::Failed) && series.failures < MAX_TRIES;
        if !retry {
            series.written = sent.count;
            series.failures = 0;
        }
        series.next_write = now + series.gap;
        series.gap = (series.gap * 2).min(LONGEST_GAP);
        series.is_quiet = series.written == series.news.count;
        match series.is_quiet {
            true => self.quiet.insert((series.last_seen, sent.first), sent.identity.clone()),
            false => self.due.insert((series.next_write, sent.first), sent.identity.clone()),
        };
        !delivered && !retry
    }

    fn recur(&mut self, identity: &Identity, now: Instant) -> bool {
        let Some(series) = self.series.get_mut(identity) else { return false };
        if std::mem::take(&mut series.is_quiet) {
            self.quiet.remove(&(series.last_seen, series.news.first));
            let slot = (series.next_write.max(now), series.news.first);
            self.due.insert(slot, series.news.identity.clone());
        }
        series.last_seen = now;
        series.news.last = self.last_stamp;
        series.news.count = series.news.count.saturating_add(1);
        true
    }

    fn open(&mut self, identity: Identity, event: Event, now: Instant) -> bool {
        if self.series.len() >= MAX_SERIES && !self.close_oldest(|_| true) {
            return false;
        }
        let fresh = Allowance { full_at: now, open_series: 0 };
        let allowance = self.allowances.entry(identity.topic.clone()).or_insert(fresh);
        allowance.open_series += 1;
        if identity.event.is_some() {
            allowance.full_at = allowance.full_at.max(now) + REFILL;
        }

        let (identity, stamp) = (Arc::new(identity), self.last_stamp);
        self.due.insert((now, stamp), identity.clone());
        let series = Series {
            news: News {
                identity: identity.clone(),
                event: Arc::new(event),
                first: stamp,
                last: stamp,
                count: 1,
                exists: false,
            },
            written: 0,
            last_seen: now,
            next_write: now,
            gap: FIRST_GAP,
            failures: 0,
            is_quiet: false,
        };
        self.series.insert(identity, series);
        true
    }

    /// Closes the quiet series that recurred least lately, if there is one and it is `stale`.
    fn close_oldest(&mut self, stale: impl Fn(Instant) -> bool) -> bool {
        let Some(oldest) = self.quiet.first_entry().filter(|entry| stale(entry.key().0)) else {
            return false;
        };
        let identity = oldest.remove();
        self.series.remove(&identity);
        if let Some(allowance) = self.allowances.get_mut(&identity.topic) {
            allowance.open_series -= 1;
            if allowance.open_series == 0 {
                self.allowances.remove(&identity.topic);
            }
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn pod(name: impl ToString) -> Subject {
        Subject { name: name.to_string(), ..Subject::default() }
    }

    /// Writes all that is due, and returns each note and count.
    fn deliver(ledger: &mut Ledger, now: Instant) -> Vec<(String, i32)> {
        let mut written = Vec::new();
        while let Some(news) = ledger.take(now) {
            ledger.settle(&news, Delivery::Written, now);
            written.push((news.event.note.clone(), news.count));
        }
        written
    }

    #[test]
    fn an_hour_of_repeats_costs_few_writes_and_loses_no_count() {
        let (mut ledger, start) = (Ledger::default(), Instant::now());
        let mut writes = Vec::new();
        for second in 0..3600 {
            ledger.record(pod("a"), Event::warning("Failed", "no quota"), start + SECOND * second);
            writes.extend(deliver(&mut ledger, start + SECOND * second));
        }
        writes.extend(deliver(&mut ledger, start + SECOND * 3600 + LONGEST_GAP));
        assert!(writes.len() < 25, "{writes:?}");
        assert_eq!((writes[0].1, writes[writes.len() - 1].1), (1, 3600));
    }

    #[test]
    fn a_noisy_reason_is_folded_and_silences_nothing_else() {
        let (mut ledger, now) = (Ledger::default(), Instant::now());
        for attempt in 0..1000 {
            ledger.record(pod("a"), Event::warning("Failed", format!("attempt {attempt}")), now);
        }
        ledger.record(pod("a"), Event::warning("Evicted", "another reason"), now);
        ledger.record(pod("b"), Event::warning("Failed", "another object"), now);

        let written = deliver(&mut ledger, now);
        let expected = [
            (format!("{COMBINED}attempt 25"), 975),
            ("another reason".to_owned(), 1),
            ("another object".to_owned(), 1),
        ];
        assert_eq!(written[BURST as usize..], expected);

        ledger.record(pod("a"), Event::warning("Failed", "a minute later"), now + REFILL);
        assert_eq!(deliver(&mut ledger, now + REFILL), [("a minute later".to_owned(), 1)]);
    }

    #[test]
    fn a_repeat_during_a_write_is_written_next() {
        let (mut ledger, now) = (Ledger::default(), Instant::now());
        ledger.record(pod("a"), Event::normal("Synced", "done"), now);
        let first = ledger.take(now).unwrap();
        ledger.record(pod("a"), Event::normal("Synced", "done"), now);
        assert!(ledger.take(now + LONGEST_GAP).is_none(), "it is with the sender");

        ledger.settle(&first, Delivery::Written, now);
        let second = ledger.take(now + FIRST_GAP).unwrap();
        assert_eq!((second.count, second.exists, second.first), (2, true, first.first));
    }

    #[test]
    fn failures_are_retried_and_then_given_up() {
        let (mut ledger, now) = (Ledger::default(), Instant::now());
        ledger.record(pod("a"), Event::normal("Synced", "done"), now);
        let mut given_up = Vec::new();
        while let Some(due) = ledger.next_due() {
            let news = ledger.take(due).unwrap();
            given_up.push(ledger.settle(&news, Delivery::Failed, due));
        }
        assert_eq!(given_up.iter().position(|given_up| *given_up), Some(MAX_TRIES as usize - 1));
    }

    #[test]
    fn memory_is_bounded_and_given_back() {
        let (mut ledger, now) = (Ledger::default(), Instant::now());
        let record = |ledger: &mut Ledger, name, at| {
            ledger.record(pod(name), Event::normal("Synced", "done"), at)
        };
        let kept = (0..MAX_SERIES + 10).filter(|name| record(&mut ledger, *name, now)).count();
        assert_eq!(kept, MAX_SERIES);

        deliver(&mut ledger, now);
        assert!(record(&mut ledger, 9000, now), "a written series makes way");
        deliver(&mut ledger, now);
        record(&mut ledger, 9001, now + CLOSE_AFTER);
        assert_eq!((ledger.series.len(), ledger.allowances.len()), (1, 1));
    }
}
