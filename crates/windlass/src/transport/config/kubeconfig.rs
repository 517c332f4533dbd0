//! Kubeconfig files, read and merged as kubectl does.
//!
//! kube's types refuse files that kubectl itself writes, such as one with a half-made context, and
//! its parse errors quote the lines around a mistake, tokens included. Here only the chosen context
//! has to make sense.

use std::path::{Path, PathBuf};

use http::HeaderMap;
use kube::config::ExecAuthCluster;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_saphyr::DuplicateKeyPolicy;

use super::lookup::Environment;
use super::profile::{Profile, Server, Trust, User, pem_setting, read};
use super::proxy;
use crate::Result;
use crate::transport::misconfigured;

/// The files in order of precedence: the first to define a name decides what it means.
pub(super) struct Kubeconfig(Vec<(PathBuf, File)>);

#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct File {
    current_context: Option<String>,
    contexts: Entries,
    clusters: Entries,
    users: Entries,
}

type Entries = Option<Vec<Option<Entry>>>;

/// An item of any of the three lists.
#[derive(Deserialize)]
struct Entry {
    name: Option<String>,
    context: Option<Context>,
    cluster: Option<Cluster>,
    user: Option<User>,
}

#[derive(Clone, Default, Deserialize)]
struct Context {
    cluster: Option<String>,
    user: Option<String>,
    namespace: Option<String>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Cluster {
    server: Option<String>,
    tls_server_name: Option<String>,
    insecure_skip_tls_verify: Option<bool>,
    certificate_authority: Option<String>,
    certificate_authority_data: Option<String>,
    proxy_url: Option<String>,
    extensions: Option<Vec<Extension>>,
}

#[derive(Clone, Deserialize)]
struct Extension {
    name: Option<String>,
    extension: Option<Value>,
}

impl Kubeconfig {
    pub(super) fn read(paths: &[PathBuf]) -> Result<Self> {
        let files = paths.iter().map(|path| {
            let file = first_document(&read("kubeconfig", path)?)
                .map_err(|error| error.context(format_args!("kubeconfig {}", path.display())))?;
            Ok((path.clone(), file.unwrap_or_default()))
        });
        files.collect::<Result<_>>().map(Self)
    }

    pub(super) fn current_context(&self) -> Result<&str> {
        let name = self.0.iter().find_map(|(_, file)| given(&file.current_context));
        name.ok_or_else(|| misconfigured("no current-context is set").context(self.origin()))
    }

    pub(super) fn profile(&self, context: &str, environment: &Environment) -> Result<Profile> {
        let Some((_, entry)) = self.find(|file| &file.contexts, context) else {
            let known: Vec<_> = self
                .entries(|file| &file.contexts)
                .filter_map(|(_, entry)| given(&entry.name))
                .collect();
            let problem = format!("there is no context {context:?}, only {known:?}");
            return Err(misconfigured(problem).context(self.origin()));
        };
        let origin = format!("{}, context {context:?}", self.origin());
        self.resolve(&entry.context.clone().unwrap_or_default(), &origin, environment)
            .map_err(|error| error.context(origin))
    }

    fn resolve(
        &self,
        context: &Context,
        origin: &str,
        environment: &Environment,
    ) -> Result<Profile> {
        let cluster = self.cluster(context.cluster.as_deref().unwrap_or_default())?;
        let url =
            given(&cluster.server).ok_or_else(|| misconfigured("the cluster has no server"))?;
        let server = Server::parse(url)?;
        let mut user = self.user(context.user.as_deref().unwrap_or_default());
        let mut authority = None;
        if server.is_tls() {
            let (data, file) =
                (&cluster.certificate_authority_data, &cluster.certificate_authority);
            authority = pem_setting("certificate-authority", data, file)?;
        } else {
            // Like kubectl, never send credentials in the clear.
            let User { as_user, as_uid, as_groups, as_user_extra, .. } = user;
            user = User { as_user, as_uid, as_groups, as_user_extra, ..User::default() };
        }
        let trust = match (&authority, cluster.insecure_skip_tls_verify.unwrap_or(false)) {
            (None, false) => Trust::System,
            (None, true) => Trust::Anything,
            (Some(pem), false) => Trust::from_pem(pem)?,
            (Some(_), true) => {
                let problem = "insecure-skip-tls-verify contradicts the certificate authority";
                return Err(misconfigured(problem));
            }
        };
        Ok(Profile {
            origin: origin.to_owned(),
            server_name: given(&cluster.tls_server_name).map(str::to_owned),
            trust,
            proxy: match given(&cluster.proxy_url) {
                Some(url) => proxy::at(url, &server).map_err(|error| error.context("proxy-url"))?,
                None => proxy::from_environment(environment, &server)?,
            },
            server,
            namespace: given(&context.namespace).unwrap_or("default").to_owned(),
            user,
            headers: HeaderMap::new(),
            cluster_info: Some(cluster.describe(authority)),
        })
    }

    fn cluster(&self, name: &str) -> Result<Cluster> {
        let Some((folder, entry)) = self.find(|file| &file.clusters, name) else {
            return Err(misconfigured(match name {
                "" => "the context names no cluster".to_owned(),
                name => format!("there is no cluster {name:?}"),
            }));
        };
        let mut cluster = entry.cluster.clone().unwrap_or_default();
        anchor(folder, &mut cluster.certificate_authority);
        Ok(cluster)
    }

    /// A user that is not defined is anonymous, as for kubectl.
    fn user(&self, name: &str) -> User {
        let Some((folder, entry)) = self.find(|file| &file.users, name) else {
            return User::default();
        };
        let mut user = entry.user.clone().unwrap_or_default();
        for path in [&mut user.token_file, &mut user.client_certificate, &mut user.client_key] {
            anchor(folder, path);
        }
        // A bare command is looked up in PATH.
        if let Some(exec) = &mut user.exec
            && given(&exec.command).is_some_and(|command| command.contains(std::path::is_separator))
        {
            anchor(folder, &mut exec.command);
        }
        user
    }

    fn find(&self, list: fn(&File) -> &Entries, name: &str) -> Option<(&Path, &Entry)> {
        self.entries(list).find(|(_, entry)| entry.name.as_deref().unwrap_or_default() == name)
    }

    /// Each entry of one list, with the folder of its file.
    fn entries(&self, list: fn(&File) -> &Entries) -> impl Iterator<Item = (&Path, &Entry)> {
        self.0.iter().flat_map(move |(path, file)| {
            let folder = path.parent().unwrap_or(path);
            list(file).iter().flatten().flatten().map(move |entry| (folder, entry))
        })
    }

    fn origin(&self) -> String {
        let paths: Vec<_> = self.0.iter().map(|(path, _)| path.to_string_lossy()).collect();
        format!("kubeconfig {}", paths.join(" + "))
    }
}

impl Cluster {
    fn describe(self, certificate_authority_data: Option<Vec<u8>>) -> ExecAuthCluster {
        let mut extensions = self.extensions.into_iter().flatten();
        ExecAuthCluster {
            server: self.server,
            insecure_skip_tls_verify: self.insecure_skip_tls_verify,
            certificate_authority_data,
            proxy_url: self.proxy_url,
            tls_server_name: self.tls_server_name,
            config: extensions
                .find(|extension| {
                    given(&extension.name) == Some("client.authentication.k8s.io/exec")
                })
                .and_then(|extension| extension.extension),
        }
    }
}

/// Makes a relative path start from the folder of the file that names it.
fn anchor(folder: &Path, path: &mut Option<String>) {
    *path = given(path).map(|path| folder.join(path).to_string_lossy().into_owned());
}

/// The value of a setting, unless it is absent, null or empty.
pub(in crate::transport) fn given(setting: &Option<String>) -> Option<&str> {
    setting.as_deref().filter(|value| !value.is_empty())
}

/// Parses YAML or JSON that holds credentials. An error gives the place, and none of the text.
pub(in crate::transport) fn first_document<T: DeserializeOwned>(
    mut text: &[u8],
) -> Result<Option<T>> {
    let options = serde_saphyr::options! {
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        with_snippet: false,
    };
    let first = serde_saphyr::read_with_options(&mut text, options).next();
    first.transpose().map_err(|error| misconfigured(error.without_snippet()))
}
