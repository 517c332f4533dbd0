//! The process's logs: readable on a terminal, JSON anywhere else.

use std::fmt::{self, Write as _};
use std::io::{IsTerminal, Write as _, stderr};

use serde_json::{Map, Value};
use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Subscriber};
use tracing_subscriber::field::Visit;
use tracing_subscriber::filter::{EnvFilter, LevelFilter};
use tracing_subscriber::layer::Context;
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;
use tracing_subscriber::{Layer, Registry};

pub(super) type BoxLayer = Box<dyn Layer<Registry> + Send + Sync>;

/// Prefixes of the crates that a bare level leaves at `info`. Below it they log every frame, and a
/// trace exporter would report its own traffic.
const CHATTY: [&str; 8] =
    ["h2", "hyper", "kube_client", "opentelemetry", "reqwest", "rustls", "tonic", "tower"];

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub(super) enum LogFormat {
    #[value(alias = "console")]
    Text,
    Json,
}

/// Turns a level, one of zap's, or a list of `target=level` into directives for an [`EnvFilter`].
pub(super) fn parse_level(text: &str) -> Result<String, String> {
    let level = match (text, text.parse::<u8>()) {
        ("", _) | (_, Ok(0)) => LevelFilter::INFO,
        (_, Ok(1)) => LevelFilter::DEBUG,
        (_, Ok(_)) => LevelFilter::TRACE,
        ("panic", _) => LevelFilter::ERROR,
        _ if text.contains('=') => {
            return EnvFilter::try_new(text).map(|_| text.to_owned()).map_err(|e| e.to_string());
        }
        _ => {
            text.parse().map_err(|_| "expected error, warn, info, debug, trace or TARGET=LEVEL")?
        }
    };
    Ok(directives_for(level))
}

pub(super) fn directives_for(level: LevelFilter) -> String {
    let quiet = CHATTY.map(|target| format!("{target}={}", level.min(LevelFilter::INFO)));
    format!("{level},{}", quiet.join(","))
}

/// Logs to stderr, unless the program has set up `tracing` itself.
pub(super) fn install(directives: &str, format: Option<LogFormat>, layers: Vec<BoxLayer>) {
    let terminal = stderr().is_terminal();
    let log = tracing_subscriber::fmt::layer().with_writer(stderr).log_internal_errors(false);
    let log = match format.unwrap_or(if terminal { LogFormat::Text } else { LogFormat::Json }) {
        LogFormat::Text if terminal => log.with_target(false).boxed(),
        LogFormat::Text => log.with_target(false).with_ansi(false).boxed(),
        LogFormat::Json => FlatJson.boxed(),
    };
    let debug = || EnvFilter::new(directives_for(LevelFilter::DEBUG));
    let mut layers: Vec<_> =
        layers.into_iter().map(|layer| layer.with_filter(debug()).boxed()).collect();
    layers.push(log.with_filter(EnvFilter::new(directives)).boxed());
    if tracing_subscriber::registry().with(layers).try_init().is_err() {
        tracing::debug!("keeping the program's own `tracing` subscriber");
    }
}

/// One flat object a line. The fields of the enclosing spans stand beside the event's own, so a log
/// store can select by `controller` whatever the depth.
///
/// Every reconcile has a span and few log anything, so a span's fields become JSON only when needed.
struct FlatJson;

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for FlatJson {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, cx: Context<'_, S>) {
        let mut fields = Fields::default();
        attributes.record(&mut fields);
        if let Some(span) = cx.span(id) {
            span.extensions_mut().insert(fields);
        }
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, cx: Context<'_, S>) {
        // Formatting may log, which must not find the span locked.
        let mut added = Fields::default();
        values.record(&mut added);
        if let Some(span) = cx.span(id)
            && let Some(Fields(fields)) = span.extensions_mut().get_mut()
        {
            fields.retain(|(name, _)| added.0.iter().all(|(other, _)| name != other));
            fields.append(&mut added.0);
        }
    }

    fn on_event(&self, event: &Event<'_>, cx: Context<'_, S>) {
        let mut fields = Fields::default();
        for span in cx.event_scope(event).into_iter().flat_map(|scope| scope.from_root()) {
            if let Some(Fields(of_span)) = span.extensions().get() {
                fields.0.extend_from_slice(of_span);
            }
        }
        event.record(&mut fields);
        let mut fields: Map<_, _> =
            fields.0.into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
        let message = fields.remove("message").unwrap_or_else(|| "".into());
        // Lines from the `log` crate carry their origin as fields.
        let target = fields.remove("log.target").unwrap_or(event.metadata().target().into());
        fields.retain(|name, _| !name.starts_with("log."));
        for name in Line::RESERVED {
            if let Some(value) = fields.remove(name) {
                fields.insert(format!("field.{name}"), value);
            }
        }
        let line = Line {
            ts: format!("{:.3}", k8s_openapi::jiff::Timestamp::now()),
            level: event.metadata().level().as_str().to_ascii_lowercase(),
            msg: message,
            fields,
            logger: target,
        };
        // One write, so that lines do not mix. There is nowhere to report a failure.
        let _ =
            serde_json::to_string(&line).map(|line| stderr().write_all((line + "\n").as_bytes()));
    }
}

/// The keys are zap's, so that queries written for a Go operator keep working.
#[derive(serde::Serialize)]
struct Line {
    ts: String,
    level: String,
    msg: Value,
    #[serde(flatten)]
    fields: Map<String, Value>,
    logger: Value,
}

impl Line {
    const RESERVED: [&str; 4] = ["ts", "level", "msg", "logger"];
}

#[derive(Default)]
struct Fields(Vec<(&'static str, Value)>);

impl Fields {
    fn set(&mut self, field: &Field, value: impl Into<Value>) {
        self.0.push((field.name(), value.into()));
    }
}

impl Visit for Fields {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        // Room for a key, so that the text need not grow piece by piece.
        let mut text = String::with_capacity(96);
        let _ = write!(text, "{value:?}");
        self.set(field, text);
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.set(field, value);
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.set(field, value);
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.set(field, value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.set(field, value);
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.set(field, value);
    }
}
