//! Noticing that etcd was wiped or restored.
//!
//! The server accepts a watch from a version that it has never reached, and then says nothing.

use super::fetch::{Fetch, Page};
use super::informer::Informer;
use super::partition::Partition;
use super::{Form, Intake, Version};
use crate::{Error, ErrorKind, Query, Result};

impl Informer {
    /// Stops trusting the store, which holds a history that the server has lost.
    pub(super) fn rewind(&self, partition: &Partition) {
        self.report(partition, Err(rewound()));
        let mut state = partition.state.write();
        state.rewound = true;
        state.store.rewind();
        drop(state);
        partition.distrust();
    }

    /// Says so if a list, which mends it, is the first sign of a rewind.
    pub(super) fn notice_rewind(&self, partition: &Partition, listed: Version) {
        let state = partition.state.read();
        if !state.rewound && state.store.watermark() > Some(listed) {
            tracing::warn!(kind = %self.kind(), "etcd has gone back in time; the cache follows it");
        }
    }

    pub(super) async fn is_ahead_of_etcd(&self, scope: &Query, version: Version) -> Result<bool> {
        Ok(self.version_of(scope, Page { limit: Some(1), ..Page::default() }).await? < version)
    }

    /// Fails while a server that ran on through a rewind would feed a watch with the lost history.
    pub(super) async fn check_watch_cache(&self, partition: &Partition) -> Result<()> {
        if partition.state.read().rewound {
            let scope = &partition.scope;
            let cached = self.version_of(scope, Page { cached: true, ..Page::default() }).await?;
            if self.is_ahead_of_etcd(scope, cached).await? {
                return Err(rewound());
            }
            partition.state.write().rewound = false;
        }
        Ok(())
    }

    async fn version_of(&self, scope: &Query, page: Page) -> Result<Version> {
        // Without the labels the first object will do. The fields may be what our role is limited to.
        let mut query = Query::all().fields(scope.fields.clone());
        query.namespace = scope.namespace.clone();
        let intake = Intake::plain(self.kind(), false);
        let probe = Fetch { form: Form::Metadata, intake: &intake, ..self.fetch(&query) };
        Ok(Version::new(&probe.list(page, None, drop).await?.resource_version))
    }
}

fn rewound() -> Error {
    let message = "etcd has gone back in time; after a restore, the API server must restart too";
    Error::new(ErrorKind::Other, message)
}
