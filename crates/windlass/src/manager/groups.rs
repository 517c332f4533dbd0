//! Owns a manager's tasks, and starts and stops them a group at a time.

use std::collections::HashMap;
use std::pin::pin;

use futures::future::BoxFuture;
use tokio::sync::mpsc;
use tokio::task::{AbortHandle, Id, JoinError, JoinSet};
use tokio_util::sync::CancellationToken;

use super::Group;
use crate::{Error, ErrorKind, Result};

/// Work that has yet to start.
pub(super) struct Task {
    member: Member,
    start: Box<dyn FnOnce(CancellationToken) -> BoxFuture<'static, Result<()>> + Send>,
}

struct Member {
    name: String,
    group: Group,
    stop: CancellationToken,
    busy_with: Box<dyn Fn() -> Vec<String> + Send + Sync>,
}

impl Task {
    /// `run` is given the token that tells it to stop.
    pub(super) fn new<F>(
        name: impl Into<String>,
        group: Group,
        run: impl FnOnce(CancellationToken) -> F + Send + 'static,
    ) -> Self
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let (name, stop) = (name.into(), CancellationToken::new());
        // `run` is called inside the task, so that a panic in it is caught like any other.
        let start = Box::new(|stop| Box::pin(async { run(stop).await }) as BoxFuture<_>);
        Self { member: Member { name, group, stop, busy_with: Box::new(Vec::new) }, start }
    }

    /// Tells the task to stop when `token` is cancelled, though its group's turn has not come.
    pub(super) fn stopped_early_by(mut self, token: &CancellationToken) -> Self {
        self.member.stop = token.child_token();
        self
    }

    /// What to name beside the task, should it have to be aborted.
    pub(super) fn busy_with(
        mut self,
        list: impl Fn() -> Vec<String> + Send + Sync + 'static,
    ) -> Self {
        self.member.busy_with = Box::new(list);
        self
    }

    pub(super) fn name(&self) -> &str {
        &self.member.name
    }
}

/// Dropping this aborts every task.
pub(super) struct Groups {
    arrivals: mpsc::UnboundedReceiver<Task>,
    waiting: Vec<Task>,
    started: Vec<Group>,
    tasks: JoinSet<Result<()>>,
    members: HashMap<Id, (Member, AbortHandle)>,
}

impl Groups {
    /// Also returns the way to add tasks, which works until [`Self::close`].
    pub(super) fn new() -> (Self, mpsc::UnboundedSender<Task>) {
        let (sender, arrivals) = mpsc::unbounded_channel();
        let (waiting, started, tasks, members) = Default::default();
        (Self { arrivals, waiting, started, tasks, members }, sender)
    }

    /// Launches the group's tasks, and from now on any that join it.
    pub(super) fn start(&mut self, group: Group) {
        self.started.push(group);
        let mut tasks = std::mem::take(&mut self.waiting);
        tasks.extend(std::iter::from_fn(|| self.arrivals.try_recv().ok()));
        tasks.into_iter().for_each(|task| self.admit(task));
    }

    /// Looks after the tasks until `future` ends, or one of them fails.
    pub(super) async fn supervise<T>(&mut self, future: impl Future<Output = T>) -> Result<T> {
        let mut future = pin!(future);
        loop {
            tokio::select! {
                biased;
                Some(ended) = self.tasks.join_next_with_id() => self.bury(ended)?,
                Some(task) = self.arrivals.recv() => self.admit(task),
                output = &mut future => return Ok(output),
            }
        }
    }

    /// Starts nothing more.
    pub(super) fn close(&mut self) {
        self.arrivals.close();
        while self.arrivals.try_recv().is_ok() {}
        self.waiting.clear();
    }

    /// Tells the group to stop and waits until it has. Failures from here on are only logged, so
    /// that they do not hide the reason for stopping.
    pub(super) async fn drain(&mut self, group: Group) {
        self.members_of(group).for_each(|member| member.stop.cancel());
        while self.members_of(group).next().is_some()
            && let Some(ended) = self.tasks.join_next_with_id().await
        {
            if let Err(error) = self.bury(ended) {
                tracing::error!(%error, "failed while stopping");
            }
        }
    }

    /// Cuts off what is left of the group, without waiting, and names it.
    pub(super) fn abort(&mut self, group: Group) -> Vec<String> {
        let mut names = Vec::new();
        for (_, (member, task)) in self.members.extract_if(|_, (member, _)| member.group == group) {
            names.push(match (member.busy_with)() {
                work if work.is_empty() => member.name,
                work => format!("{} (on {})", member.name, work.join(", ")),
            });
            member.stop.cancel();
            task.abort();
        }
        names.sort();
        names
    }

    fn members_of(&self, group: Group) -> impl Iterator<Item = &Member> {
        self.members.values().map(|(member, _)| member).filter(move |member| member.group == group)
    }

    fn admit(&mut self, task: Task) {
        if !self.started.contains(&task.member.group) {
            // A standby must not collect the controllers that were removed before they started.
            self.waiting.retain(|task| !task.member.stop.is_cancelled());
            return self.waiting.push(task);
        }
        let Task { member, start } = task;
        tracing::debug!(group = ?member.group, "starting {}", member.name);
        let task = self.tasks.spawn(start(member.stop.clone()));
        self.members.insert(task.id(), (member, task));
    }

    fn bury(&mut self, ended: Result<(Id, Result<()>), JoinError>) -> Result<()> {
        let (id, outcome) =
            ended.unwrap_or_else(|error| (error.id(), Err(Error::new(ErrorKind::Other, error))));
        let Some((Member { name, stop, .. }, _)) = self.members.remove(&id) else {
            return Ok(()); // We aborted it.
        };
        if outcome.is_ok() && !stop.is_cancelled() {
            tracing::info!("{name} has finished");
        }
        outcome.map_err(|error| error.context(name))
    }
}
