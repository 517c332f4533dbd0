//! An operator in a namespace of its own, on a clock that stands still until it is set.

use std::time::Duration;

use cronjob::v1::CronJob;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::jiff::{Timestamp, Unit};
use kube::ResourceExt;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;
use windlass::prelude::*;
use windlass::webhook::Destination;
use windlass::{CacheConfig, CacheOptions, Patch};
use windlass_test::{ControlPlane, LocalWebhooks, eventually};

pub(crate) struct Operator {
    pub(crate) client: Client,
    /// A whole hour, soon after the real time at which the API server creates the CronJob.
    start: Timestamp,
    time: watch::Sender<Timestamp>,
    /// How often the clock has been read, which is once a reconcile.
    readings: watch::Sender<u64>,
    namespace: String,
    local: LocalWebhooks<'static>,
    running: Option<(Manager, AbortOnDropHandle<windlass::Result<()>>)>,
}

impl Operator {
    pub(crate) async fn start() -> Self {
        let plane = plane().await;
        let (namespace, now) = (plane.namespace().await, Timestamp::now());
        let mut operator = Self {
            client: Client::new(plane.config()),
            start: (now + Duration::from_hours(2)).round(Unit::Hour).unwrap(),
            time: watch::Sender::new(now),
            readings: watch::Sender::new(0),
            local: plane.local_webhooks().only_in(&namespace),
            namespace,
            running: None,
        };
        operator.restart().await;
        operator
    }

    pub(crate) async fn restart(&mut self) {
        if let Some((manager, running)) = self.running.take() {
            manager.stop();
            running.await.unwrap().unwrap();
        }
        let builder = Manager::builder("cronjob")
            .config(plane().await.config())
            .webhooks(self.local.config());
        let manager = builder
            .cache(CacheConfig::new().defaults(CacheOptions::new().namespaces([&self.namespace])))
            .build()
            .unwrap();
        let (time, readings) = (self.time.clone(), self.readings.clone());
        let clock = move || {
            let now = *time.borrow();
            readings.send_modify(|count| *count += 1);
            now
        };
        cronjob::setup(&manager, clock).unwrap();

        // These tests share the CRD, which can have only one conversion webhook, so it has just v1.
        let destination = Destination::url(&self.local.url()).ca_bundle(self.local.ca());
        let mut registration = manager.webhook_server().registration(&destination).unwrap();
        registration.definitions.clear();
        self.local.install_registration(registration).await;

        let running = manager.clone();
        let running = AbortOnDropHandle::new(tokio::spawn(async move { running.run().await }));
        manager.webhook_server().ready().await;
        self.client = manager.client().namespaced(&self.namespace);
        self.running = Some((manager, running));
    }

    /// Creates an hourly CronJob, with `spec` laid over it.
    pub(crate) async fn create(&self, name: &str, spec: Value) -> windlass::Result<Arc<CronJob>> {
        let pod = json!({"spec": {"restartPolicy": "Never", "containers": [{"name": "a", "image": "a"}]}});
        let template =
            json!({"metadata": {"labels": {"from": "template"}}, "spec": {"template": pod}});
        let mut object = json!({"metadata": {"name": name}, "spec": {"schedule": "0 * * * *", "jobTemplate": template}});
        object["spec"].as_object_mut().unwrap().extend(spec.as_object().cloned().unwrap());
        self.client.create(&serde_json::from_value::<CronJob>(object).unwrap()).await
    }

    pub(crate) fn time_at(&self, hours: u64, seconds: u64) -> Timestamp {
        self.start + Duration::from_hours(hours) + Duration::from_secs(seconds)
    }

    pub(crate) fn set_clock(&self, hours: u64, seconds: u64) {
        self.time.send_replace(self.time_at(hours, seconds));
    }

    /// Sets the clock, sees the CronJob `a` reconciled at that time, and returns its Jobs' hours.
    pub(crate) async fn at(&self, hours: u64, seconds: u64) -> Vec<i64> {
        self.set_clock(hours, seconds);
        // Reconciles of one object never overlap, so the third to begin follows a whole one.
        for _ in 0..3 {
            let seen = *self.readings.borrow();
            self.patch(json!({"metadata": {"annotations": {"poke": seen.to_string()}}})).await;
            eventually(async || *self.readings.borrow()).satisfies(|&count| count > seen).await;
        }
        self.hours().await
    }

    pub(crate) async fn patch(&self, patch: Value) {
        self.client.patch::<CronJob>("a", Patch::merge(patch)).await.unwrap();
    }

    pub(crate) async fn status(&self) -> cronjob::CronJobStatus {
        self.client.get::<CronJob>("a").await.unwrap().unwrap().status.clone().unwrap()
    }

    pub(crate) async fn hours(&self) -> Vec<i64> {
        let jobs = self.client.live().list::<Job>(Query::all()).await.unwrap();
        let ticks =
            jobs.iter().map(|job| &job.annotations()["batch.tutorial.kubebuilder.io/scheduled-at"]);
        ticks
            .map(|tick| tick.parse::<Timestamp>().unwrap().duration_since(self.start).as_hours())
            .collect()
    }

    pub(crate) async fn job(&self, hour: u64) -> Arc<Job> {
        let name = format!("a-{}", self.time_at(hour, 0).as_second());
        self.client.get(name).await.unwrap().unwrap()
    }

    /// Does what the Job controller would, for a Job that ends as `Complete` or `Failed`.
    pub(crate) async fn end(&self, hour: u64, how: &str) {
        let time = self.time_at(hour, 0);
        let (first, completed) = if how == "Complete" {
            ("SuccessCriteriaMet", Some(time))
        } else {
            ("FailureTarget", None)
        };
        let conditions = [first, how].map(|name| json!({"type": name, "status": "True"}));
        let status = json!({"status": {"startTime": time, "completionTime": completed, "conditions": conditions}});
        self.client
            .patch_status::<Job>(self.job(hour).await.name(), Patch::merge(status))
            .await
            .unwrap();
    }
}

async fn plane() -> &'static ControlPlane {
    ControlPlane::builder().crd::<CronJob>().shared().await
}
