//! What one replica knows of the others from their Leases. No I/O, and the time is passed in.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;

use crate::slot::Slots;

/// What a replica's Lease says.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Claim {
    pub(super) name: String,
    /// `None` for a Lease that is yet to be created.
    pub(super) revision: Option<Revision>,
    /// Who asks for a share. `None` once the replica is leaving.
    pub(super) holder: Option<String>,
    /// The slots that it works on, or is about to.
    pub(super) slots: Slots,
    /// How long the others are to wait if it falls silent.
    pub(super) duration: Duration,
}

/// One state of one Lease. A write succeeds only on the state that it names.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Revision {
    pub(super) uid: String,
    pub(super) version: String,
}

/// The other replicas, as of the last list.
#[derive(Default)]
pub(super) struct Roster(BTreeMap<String, Peer>);

struct Peer {
    claim: Claim,
    unchanged_since: Instant,
    /// Its Lease has gone. That does not stop a replica, so the claim is still waited out.
    vanished: bool,
    expired: bool,
}

impl Claim {
    pub(super) fn is_released(&self) -> bool {
        self.holder.is_none() && self.slots.is_empty()
    }
}

impl Roster {
    /// Takes in a list that was asked for at `asked` and arrived at `now`.
    pub(super) fn observe(&mut self, claims: Vec<Claim>, asked: Instant, now: Instant) {
        self.0.values_mut().for_each(|peer| peer.vanished = true);
        for claim in claims {
            let same = self.0.get(&claim.name).filter(|peer| peer.claim.revision == claim.revision);
            let unchanged_since = same.map_or(now, |peer| peer.unchanged_since);
            let peer = Peer { claim, unchanged_since, vanished: false, expired: false };
            self.0.insert(peer.claim.name.clone(), peer);
        }
        self.0.retain(|_, peer| {
            peer.expired = asked >= peer.unchanged_since + peer.claim.duration;
            !peer.vanished || !peer.expired && !peer.claim.is_released()
        });
    }

    /// The names of those that ask for a share.
    pub(super) fn members(&self) -> impl Iterator<Item = &str> {
        self.live().filter(|claim| claim.holder.is_some()).map(|claim| claim.name.as_str())
    }

    /// The slots that another replica may be working on.
    pub(super) fn claimed(&self) -> Slots {
        self.live().fold(Slots::NONE, |all, claim| all | claim.slots)
    }

    /// A Lease that has run out, and has not been given by this method since the last list.
    pub(super) fn take_expired(&mut self) -> Option<Claim> {
        let peer = self.0.values_mut().find(|peer| peer.expired && !peer.vanished)?;
        peer.vanished = true;
        Some(peer.claim.clone())
    }

    fn live(&self) -> impl Iterator<Item = &Claim> {
        self.0.values().filter(|peer| !peer.expired).map(|peer| &peer.claim)
    }
}
