//! One reading of the settings, from files and plugin to headers and TLS. It blocks.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::SystemTime;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::plugin::{self, Issued};
use super::tls::{Identity, Tls};
use super::{Access, REREAD_EVERY, headers};
use crate::Result;
use crate::transport::config::{
    Environment, Exec, Profile, Source, User, given, pem_setting, read,
};
use crate::transport::misconfigured;

pub(super) struct Loader {
    /// `None` once the settings have been read from something that cannot be read twice.
    source: Option<Source>,
    /// The settings in use, whose token file or plugin works on even if the kubeconfig is gone.
    profile: Option<Arc<Profile>>,
    /// What was last logged about the settings, so that it is not logged every minute.
    complaint: Option<String>,
    /// A plugin can be slow or ask a person, so its answer is kept for as long as it is good.
    issued: Option<(Exec, Issued)>,
}

impl Loader {
    pub(super) fn new(source: Source) -> Self {
        Self { source: Some(source), profile: None, complaint: None, issued: None }
    }

    pub(super) fn load(&mut self, previous: Option<&Access>) -> Result<Access> {
        let profile = self.profile()?;
        self.assemble(&profile, previous).map_err(|error| error.context(&profile.origin))
    }

    fn profile(&mut self) -> Result<Arc<Profile>> {
        if let Some(source) = &self.source {
            match (source.read(&Environment::of_process()), &self.profile) {
                (Err(error), None) => return Err(error),
                (Err(error), Some(_)) => self.complain(error.to_string()),
                (Ok((fresh, _)), Some(old)) if fresh.server != old.server => {
                    self.complain(format!("{}: another server takes a restart", fresh.origin));
                }
                (Ok((fresh, pinned)), _) => {
                    (self.profile, self.source, self.complaint) =
                        (Some(fresh.into()), pinned, None);
                }
            }
        }
        self.profile.clone().ok_or_else(|| misconfigured("there are no settings"))
    }

    fn complain(&mut self, error: String) {
        if self.complaint.as_ref() != Some(&error) {
            tracing::warn!(error, "Keeping the connection settings that were read before");
            self.complaint = Some(error);
        }
    }

    fn assemble(&mut self, profile: &Profile, previous: Option<&Access>) -> Result<Access> {
        if previous.is_some_and(|previous| previous.refused.load(Ordering::Relaxed)) {
            self.issued = None;
        }

        let mut authorization = authorization(&profile.user)?;
        let mut identity = identity(&profile.user)?;
        let mut expires = None;
        if let (Some(exec), None, None) = (&profile.user.exec, &authorization, &identity) {
            let issued = self.issue(exec, profile)?;
            authorization = issued.token.as_deref().map(bearer);
            identity = issued.identity;
            // If they seem expired on arrival, one of the clocks is wrong: let the server judge.
            expires = issued.expires.filter(|&at| at > SystemTime::now());
        }

        let old_tls = previous.and_then(|previous| previous.tls.as_ref());
        let tls =
            profile.server.is_tls().then(|| Tls::new(profile, identity, old_tls)).transpose()?;
        Ok(Access {
            origin: profile.origin.clone(),
            server: profile.server.clone(),
            proxy: profile.proxy.clone(),
            namespace: previous.map_or(&profile.namespace, |previous| &previous.namespace).clone(),
            headers: headers::assemble(profile, authorization)?,
            generation: previous
                .map_or(0, |previous| previous.generation + u64::from(previous.tls != tls)),
            tls,
            expires,
            refused: AtomicBool::new(false),
        })
    }

    fn issue(&mut self, exec: &Exec, profile: &Profile) -> Result<Issued> {
        // Renewing one reading early means that no request has to wait for the plugin.
        let next_reading = SystemTime::now() + REREAD_EVERY;
        if let Some((issuer, issued)) = &self.issued
            && issuer == exec
            && issued.expires.is_none_or(|at| at > next_reading)
        {
            return Ok(issued.clone());
        }
        let issued = plugin::run(exec, profile.cluster_info.as_ref())?;
        self.issued = Some((exec.clone(), issued.clone()));
        Ok(issued)
    }
}

/// The value of the `Authorization` header, as far as the settings themselves hold it.
fn authorization(user: &User) -> Result<Option<String>> {
    // Beside a file, an inline token is what stands in while the file cannot be read.
    match (given(&user.token_file).map(token_from_file), given(&user.token)) {
        (Some(Ok(token)), _) => return Ok(Some(bearer(&token))),
        (_, Some(token)) => return Ok(Some(bearer(token))),
        (Some(Err(error)), None) => return Err(error),
        (None, None) => {}
    }
    if let Some(username) = given(&user.username) {
        let pair = format!("{username}:{}", given(&user.password).unwrap_or_default());
        return Ok(Some(format!("Basic {}", BASE64_STANDARD.encode(pair))));
    }
    let Some(provider) = &user.auth_provider else { return Ok(None) };
    let id_token = provider.config.as_ref().and_then(|config| given(config.get("id-token")?));
    match (given(&provider.name).unwrap_or_default(), id_token) {
        ("oidc", Some(token)) => Ok(Some(bearer(token))),
        ("oidc", None) => Err(misconfigured(
            "the oidc auth-provider has no id-token: run kubectl once, or use an exec plugin",
        )),
        (name, _) => Err(misconfigured(format!(
            "auth-provider {name:?} is not supported: use an exec plugin"
        ))),
    }
}

fn token_from_file(path: &str) -> Result<String> {
    let token = String::from_utf8_lossy(&read("token file", Path::new(path))?).into_owned();
    if token.trim().is_empty() {
        return Err(misconfigured(format!("token file {path} is empty")));
    }
    Ok(token)
}

fn bearer(token: &str) -> String {
    format!("Bearer {}", token.trim())
}

fn identity(user: &User) -> Result<Option<Identity>> {
    let (data, file) = (&user.client_certificate_data, &user.client_certificate);
    let Some(certificate) = pem_setting("client-certificate", data, file)? else { return Ok(None) };
    let key = pem_setting("client-key", &user.client_key_data, &user.client_key)?
        .ok_or_else(|| misconfigured("the user has a client certificate but no client key"))?;
    Ok(Some(Identity { certificate, key }))
}
