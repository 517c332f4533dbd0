//! Cron expressions.

use anyhow::{Context, Result, anyhow};
use chrono::{DateTime, Utc};
use croner::Cron;
use croner::parser::CronParser;
use k8s_openapi::jiff::Timestamp;

/// The ticks of a cron expression, in UTC.
pub(crate) struct Schedule(Cron);

/// The five parts of an expression. A nickname such as `@daily` could not be written in v2.
pub(crate) fn parts(expression: &str) -> Result<[&str; 5]> {
    let parts: Vec<_> = expression.split_whitespace().collect();
    parts.try_into().map_err(|found: Vec<_>| anyhow!("expected 5 fields, found {}", found.len()))
}

impl Schedule {
    pub(crate) fn parse(expression: &str) -> Result<Self> {
        let parser = CronParser::builder().sloppy_ranges(true).build(); // takes `0/10`, as Kubernetes does
        let schedule = Self(parser.parse(&parts(expression)?.join(" "))?);
        schedule.after(Timestamp::UNIX_EPOCH).context("it never comes round")?;
        Ok(schedule)
    }

    /// The last tick that is not after `time`.
    pub(crate) fn up_to(&self, time: Timestamp) -> Result<Timestamp> {
        let tick = self.0.find_previous_occurrence(&whole_seconds(time)?, true)?;
        Ok(Timestamp::from_second(tick.timestamp())?)
    }

    /// The first tick after `time`.
    pub(crate) fn after(&self, time: Timestamp) -> Result<Timestamp> {
        let tick = self.0.find_next_occurrence(&whole_seconds(time)?, false)?;
        Ok(Timestamp::from_second(tick.timestamp())?)
    }
}

fn whole_seconds(time: Timestamp) -> Result<DateTime<Utc>> {
    DateTime::from_timestamp(time.as_second(), 0).context("the time is out of range")
}
