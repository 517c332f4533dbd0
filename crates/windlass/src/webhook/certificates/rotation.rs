//! When certificates are replaced, and in which order. No I/O.
//!
//! Whatever any replica may be serving must be trusted by whatever any API server may have seen.
//! So a new CA first joins the bundle beside the old. Only after that bundle has been in place for
//! a while does the new certificate serve, and only long after that does the old CA leave. Any
//! replica may take the next step, since each is a compare-and-swap on the Secret.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose,
};
use serde::{Deserialize, Serialize};

/// What the certificates are to be.
pub(super) struct Wanted {
    pub(super) hosts: Vec<String>,
    pub(super) lifetime: Duration,
}

impl Wanted {
    /// How long API servers get to notice a new bundle, with room for the replicas' clock skew.
    fn settling_time(&self) -> Duration {
        (self.lifetime / 10).min(Duration::from_mins(2))
    }

    /// How long replicas get to notice a new certificate.
    fn overlap(&self) -> Duration {
        (self.lifetime / 3).min(Duration::from_hours(1))
    }
}

/// How often each replica looks at the Secret and at the objects that hold the bundle.
pub(super) fn poll_interval(lifetime: Duration) -> Duration {
    (lifetime / 50).min(Duration::from_secs(10))
}

/// A certificate, its key and the CA that was made for it, all as PEM.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Issue {
    ca: String,
    pub(super) certificate: String,
    pub(super) key: String,
    hosts: Vec<String>,
    renew_at: Timestamp,
    pub(super) expires_at: Timestamp,
}

impl Issue {
    fn new(hosts: Vec<String>, lifetime: Duration, now: Timestamp) -> Result<Self, rcgen::Error> {
        let expires_at = now + lifetime;
        let x509_time =
            |time: Timestamp| rcgen::date_time_ymd(1970, 1, 1) + time.as_duration().unsigned_abs();
        let params = |hosts: Vec<String>, name: &str| {
            let mut params = CertificateParams::new(hosts)?;
            params
                .distinguished_name
                .push(DnType::CommonName, format!("{name} {}", now.as_millisecond()));
            params.not_before = x509_time(now) - Duration::from_hours(1); // for slow clocks
            params.not_after = x509_time(expires_at) + Duration::from_secs(1); // X.509 rounds down
            Ok::<_, rcgen::Error>(params)
        };

        let mut ca = params(Vec::new(), "webhook CA")?;
        ca.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        ca.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let ca = CertifiedIssuer::self_signed(ca, KeyPair::generate()?)?;

        let mut server = params(hosts.clone(), "webhook server")?;
        server.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        server.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        server.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        let certificate = server.signed_by(&key, &ca)?.pem();

        let renew_at = now + lifetime * 2 / 3;
        Ok(Self {
            ca: ca.pem(),
            certificate,
            key: key.serialize_pem(),
            hosts,
            renew_at,
            expires_at,
        })
    }

    pub(super) fn is_trusted_by(&self, bundle: &str) -> bool {
        bundle.contains(&self.ca)
    }

    pub(super) fn covers(&self, hosts: &[String]) -> bool {
        hosts.iter().all(|host| self.hosts.contains(host))
    }
}

/// What the Secret holds.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Rotation {
    pub(super) serving: Issue,
    next: Option<Issue>,
    /// Since when every target is known to hold the CA of `next`.
    next_trusted_since: Option<Timestamp>,
    /// The CA of the last certificate, and until when it stays in the bundle.
    retired: Option<(String, Timestamp)>,
}

impl Rotation {
    pub(super) fn new(wanted: &Wanted, now: Timestamp) -> Result<Self, rcgen::Error> {
        let serving = Issue::new(wanted.hosts.clone(), wanted.lifetime, now)?;
        Ok(Self { serving, next: None, next_trusted_since: None, retired: None })
    }

    /// The same, but for a while also trusting CAs that other replicas may still depend on.
    pub(super) fn inheriting(self, cas: String, wanted: &Wanted, now: Timestamp) -> Self {
        Self { retired: (!cas.is_empty()).then(|| (cas, now + wanted.overlap())), ..self }
    }

    /// The same, but due to be replaced.
    pub(super) fn withdrawn(mut self, now: Timestamp) -> Self {
        (self.serving.renew_at, self.next, self.next_trusted_since) = (now, None, None);
        self
    }

    /// The CAs that the API server must trust.
    pub(super) fn bundle(&self) -> String {
        let retired = self.retired.iter().map(|(ca, _)| ca.as_str());
        retired
            .chain([&self.serving].into_iter().chain(&self.next).map(|issue| &*issue.ca))
            .collect()
    }

    /// Takes the step that is due, if any. `trusted` says whether every target holds the bundle.
    pub(super) fn advance(
        mut self,
        wanted: &Wanted,
        trusted: bool,
        now: Timestamp,
    ) -> Result<Self, rcgen::Error> {
        self.retired.take_if(|(_, until)| *until <= now);

        let newest = self.next.as_ref().unwrap_or(&self.serving);
        let due = newest.renew_at <= now;
        if due || !newest.covers(&wanted.hosts) {
            // Replicas of another release may still want the old hosts, and would put them back.
            let mut hosts = wanted.hosts.clone();
            hosts.extend(
                newest.hosts.iter().filter(|host| !due && !wanted.hosts.contains(host)).cloned(),
            );
            self.next = Some(Issue::new(hosts, wanted.lifetime, now)?);
            self.next_trusted_since = None;
        } else if self.next.is_some() {
            self.next_trusted_since = trusted.then(|| self.next_trusted_since.unwrap_or(now));
        }

        let settled =
            self.next_trusted_since.is_some_and(|since| since <= now - wanted.settling_time());
        if let Some(next) = self.next.take_if(|_| settled || self.serving.expires_at <= now) {
            let old = std::mem::replace(&mut self.serving, next);
            self.retired = Some((old.ca, now + wanted.overlap()));
            self.next_trusted_since = None;
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: Duration = Duration::from_hours(24);
    const START: Timestamp = Timestamp::constant(1_800_000_000, 0);

    fn wanted(host: &str) -> Wanted {
        Wanted { hosts: vec![host.to_owned()], lifetime: 90 * DAY }
    }

    #[test]
    fn a_certificate_is_trusted_well_before_and_after_it_serves() {
        let wanted = wanted("a.svc");
        let mut history = vec![Rotation::new(&wanted, START).unwrap()];
        for minute in 1..100 {
            let now = START + 60 * DAY + Duration::from_mins(minute) - Duration::from_mins(10);
            history.push(history.last().unwrap().clone().advance(&wanted, true, now).unwrap());
        }
        for window in history.windows(3) {
            let trusts_all =
                |seen: &Rotation| window.iter().all(|any| seen.bundle().contains(&any.serving.ca));
            assert!(window.iter().all(trusts_all));
        }
        let (first, last) = (&history[0], &history[99]);
        assert!(history[9] == *first && last.serving != first.serving);
        assert_eq!(last.bundle(), last.serving.ca);
    }

    #[test]
    fn an_untrusted_certificate_waits_until_the_old_one_has_expired() {
        let wanted = wanted("a.svc");
        let first = Rotation::new(&wanted, START).unwrap();
        let mut rotation = first.clone();
        for day in 1..=90 {
            assert!(rotation.serving == first.serving);
            rotation = rotation.advance(&wanted, false, START + day * DAY).unwrap();
        }
        assert!(rotation.serving.expires_at > START + 100 * DAY);
    }

    #[test]
    fn a_long_outage_is_mended_in_one_step() {
        let wanted = wanted("a.svc");
        let staged = Rotation::new(&wanted, START)
            .unwrap()
            .advance(&wanted, true, START + 60 * DAY)
            .unwrap();
        let now = START + 400 * DAY;
        assert!(staged.advance(&wanted, true, now).unwrap().serving.expires_at > now);
    }

    #[test]
    fn replicas_that_want_different_hosts_settle_on_both() {
        let releases = [wanted("old.svc"), wanted("new.svc")];
        let mut rotation = Rotation::new(&releases[0], START).unwrap();
        for (minute, wanted) in (0..10).zip(releases.iter().cycle()) {
            rotation = rotation.advance(wanted, true, START + Duration::from_mins(minute)).unwrap();
        }
        assert!(
            rotation.next.is_none()
                && releases.iter().all(|wanted| rotation.serving.covers(&wanted.hosts))
        );
    }
}
