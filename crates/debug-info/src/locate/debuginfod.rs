//! A debuginfod client that shares its cache with elfutils and gdb.
//!
//! A download is checked before it gets its name in the cache, and a failure leaves no trace
//! there. A server that fails once is not asked again by the same client.

use std::env;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use heatline_base::cache::{self, Draft};
use heatline_base::{BuildId, Bytes, map_file};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::Elf;

pub(super) const DEBUG_INFO: &str = "debuginfo";
pub(super) const EXECUTABLE: &str = "executable";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Servers {
    pub urls: Vec<String>,
    pub cache: PathBuf,
    /// Headers for every request, one to a line.
    pub headers_file: Option<PathBuf>,
    /// How long a server may take to answer, and then to send each 100 kB.
    pub patience: Duration,
    pub time_limit: Duration,
    pub size_limit: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Artifact {
    DebugInfo,
    Executable,
    /// By its path at build time.
    Source(PathBuf),
}

impl Servers {
    /// From elfutils' variables. `None` unless `DEBUGINFOD_URLS` names a server.
    pub fn from_environment() -> Option<Servers> {
        let urls: Vec<String> = (env::var("DEBUGINFOD_URLS").ok()?.split_whitespace())
            // Words such as `ima:enforcing` may stand among them.
            .filter(|url| !url.starts_with("ima:"))
            .map(|url| if url.contains("://") { url.to_owned() } else { format!("http://{url}") })
            .map(|url| url.trim_end_matches('/').trim_end_matches("/buildid").to_owned())
            .collect();
        let limit = |name, default| {
            let given = env::var(name).ok().and_then(|text| text.trim().parse::<i64>().ok());
            given.map_or(default, |number| if number > 0 { number as u64 } else { u64::MAX })
        };
        let seconds = |name, default| Duration::from_secs(limit(name, default).min(1 << 20));
        let given =
            env::var_os("DEBUGINFOD_CACHE_PATH").and_then(|it| std::path::absolute(it).ok());
        let old = env::home_dir().map(|home| home.join(".debuginfod_client_cache"));
        let standard = || Some(cache::home()?.join("debuginfod_client"));
        (!urls.is_empty()).then_some(Servers {
            urls,
            cache: given.or(old.filter(|old| old.is_dir())).or_else(standard)?,
            patience: seconds("DEBUGINFOD_TIMEOUT", 10),
            time_limit: seconds("DEBUGINFOD_MAXTIME", 600),
            headers_file: env::var_os("DEBUGINFOD_HEADERS_FILE").map(PathBuf::from),
            size_limit: limit("DEBUGINFOD_MAXSIZE", 8 << 30),
        })
    }

    /// Where an artifact is cached. A source keeps its own name, which editors go by. `None` for
    /// a path that could lead out of the cache.
    pub fn path(&self, id: &BuildId, artifact: &Artifact) -> Option<PathBuf> {
        let entry = entry(&self.cache, id);
        match artifact {
            Artifact::DebugInfo => Some(entry.join(DEBUG_INFO)),
            Artifact::Executable => Some(entry.join(EXECUTABLE)),
            Artifact::Source(path) => {
                let path = path.strip_prefix("/").ok().filter(|it| it.file_name().is_some())?;
                let is_plain = path.components().all(|it| matches!(it, Component::Normal(_)));
                is_plain.then(|| entry.join("source").join(path))
            }
        }
    }
}

pub(super) fn entry(cache: &Path, id: &BuildId) -> PathBuf {
    cache.join(id.to_string())
}

pub struct Client {
    servers: Servers,
    agent: ureq::Agent,
    headers: String,
    pub warnings: Vec<String>,
}

/// Told how many bytes of how many have arrived.
pub type OnProgress<'a> = &'a dyn Fn(u64, Option<u64>);

impl Client {
    pub fn new(servers: Servers) -> Client {
        #[allow(deprecated, reason = "the other provider needs more than a C compiler to build")]
        let ring = Arc::new(rustls::crypto::ring::default_provider());
        let patience = Some(servers.patience);
        let config = ureq::Agent::config_builder()
            .tls_config(
                ureq::tls::TlsConfig::builder().unversioned_rustls_crypto_provider(ring).build(),
            )
            .user_agent(concat!("heatline/", env!("CARGO_PKG_VERSION")))
            .timeout_resolve(patience)
            .timeout_connect(patience)
            .timeout_recv_response(patience)
            .timeout_per_read(patience)
            .timeout_global(Some(servers.time_limit));
        let mut warnings = Vec::new();
        let file = servers.headers_file.as_ref().filter(|path| !path.as_os_str().is_empty());
        let headers = file.and_then(|path| {
            let warn = |error| warnings.push(format!("{} was not read: {error}", path.display()));
            fs::read_to_string(path).map_err(warn).ok()
        });
        let (agent, headers) = (config.build().new_agent(), headers.unwrap_or_default());
        Client { servers, agent, headers, warnings }
    }

    /// Brings an artifact into the cache. Returns whether any server had it.
    pub fn fetch(&mut self, id: &BuildId, artifact: &Artifact, progress: OnProgress<'_>) -> bool {
        let Some(path) = self.servers.path(id, artifact) else { return false };
        for server in self.servers.urls.clone() {
            match self.download(&server, id, artifact, &path, progress) {
                Ok(true) => return true,
                Ok(false) => {}
                // The other servers have the same file, and it would go to the same cache.
                Err(cause @ Failure::TooLarge(_)) => {
                    self.warnings.push(format!("build id {id} was not downloaded: {cause}"));
                    break;
                }
                Err(Failure::Cache(cause)) => {
                    self.servers.urls.clear();
                    self.warnings.push(format!(
                        "debuginfod is not used, since {} cannot be written: {cause}; DEBUGINFOD_CACHE_PATH sets another folder",
                        self.servers.cache.display()
                    ));
                    break;
                }
                Err(cause) => {
                    self.servers.urls.retain(|url| *url != server);
                    // A URL can hold a password.
                    let name = server.rsplit('@').next().unwrap_or_default();
                    self.warnings.push(format!("debuginfod server {name} is not used: {cause}"));
                }
            }
        }
        false
    }

    fn download(
        &self,
        server: &str,
        id: &BuildId,
        artifact: &Artifact,
        path: &Path,
        progress: OnProgress<'_>,
    ) -> Result<bool, Failure> {
        const ESCAPED: &AsciiSet =
            &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'_').remove(b'-').remove(b'~');
        let resource = match artifact {
            Artifact::DebugInfo => DEBUG_INFO.to_owned(),
            Artifact::Executable => EXECUTABLE.to_owned(),
            Artifact::Source(path) => {
                format!("source{}", utf8_percent_encode(&path.to_string_lossy(), ESCAPED))
            }
        };
        let mut request = self.agent.get(format!("{server}/buildid/{id}/{resource}"));
        for (name, value) in self.headers.lines().filter_map(|line| line.split_once(':')) {
            request = request.header(name.trim(), value.trim());
        }
        let (head, mut body) = match request.call() {
            Err(ureq::Error::StatusCode(404)) => return Ok(false),
            response => response?.into_parts(),
        };
        let is_page = body.mime_type() == Some("text/html");
        let draft = Draft::in_cache(&self.servers.cache)?;
        let mut file = File::create(draft.path())?;
        self.receive(&mut body, &mut file, progress)?;
        if is_page || !is_genuine(map_file(&draft.path())?, id, artifact) {
            return Err(Failure::WrongFile(id.clone()));
        }
        // Sources are judged by whether they are newer than their binary.
        let date = head.headers.get("last-modified").and_then(|date| date.to_str().ok());
        if let Some(date) = date.and_then(|date| httpdate::parse_http_date(date).ok()) {
            file.set_modified(date)?;
        }
        draft.keep(path)?;
        Ok(true)
    }

    fn receive(
        &self,
        body: &mut ureq::Body,
        file: &mut impl Write,
        progress: OnProgress<'_>,
    ) -> Result<(), Failure> {
        const STRIDE: u64 = 100_000;
        let Servers { patience, size_limit, .. } = self.servers;
        let size = body.content_length();
        let (mut reader, mut buffer) = (body.as_reader(), vec![0; 1 << 17]);
        let (mut done, mut last_stride) = (0, Instant::now());
        loop {
            if done.max(size.unwrap_or(0)) > size_limit {
                return Err(Failure::TooLarge(size_limit));
            }
            progress(done, size);
            let count = reader.read(&mut buffer).map_err(ureq::Error::from)?;
            if count == 0 {
                return Ok(());
            }
            file.write_all(&buffer[..count])?;
            if (done + count as u64) / STRIDE > done / STRIDE {
                last_stride = Instant::now();
            } else if last_stride.elapsed() > patience {
                return Err(Failure::TooSlow);
            }
            done += count as u64;
        }
    }
}

fn is_genuine(contents: Bytes, id: &BuildId, artifact: &Artifact) -> bool {
    if let Artifact::Source(_) = artifact {
        return !contents.is_empty() && !contents.contains(&0);
    }
    Elf::parse(Path::new(""), contents).is_ok_and(|elf| {
        let is_that_kind = match artifact {
            Artifact::Executable => elf.has_code(),
            _ => [".debug_info", ".debug_str", ".symtab"].iter().any(|it| elf.has_section(it)),
        };
        is_that_kind && elf.identity().is_some_and(|it| it.matches(id))
    })
}

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error("it is too slow; DEBUGINFOD_TIMEOUT sets how many seconds to wait")]
    TooSlow,
    #[error("its file has more than {0} bytes; DEBUGINFOD_MAXSIZE sets the limit")]
    TooLarge(u64),
    #[error("it sent the wrong file for build id {0}")]
    WrongFile(BuildId),
    #[error("{0}")]
    Cache(#[from] io::Error),
    #[error("{0}")]
    Network(ureq::Error),
}

impl From<ureq::Error> for Failure {
    fn from(error: ureq::Error) -> Failure {
        match error {
            ureq::Error::Timeout(_) => Failure::TooSlow,
            error => Failure::Network(error),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_source_path_stays_in_the_cache() {
        let (urls, headers_file, patience, time_limit, size_limit) = Default::default();
        let servers =
            Servers { urls, cache: "/c".into(), headers_file, patience, time_limit, size_limit };
        let id = BuildId::new(&[0xab]).unwrap();
        let path = |source: &str| servers.path(&id, &Artifact::Source(source.into()));
        assert_eq!(path("/src/a.c"), Some("/c/ab/source/src/a.c".into()));
        for outside in ["/src/../../../../a.c", "../a.c", "a.c", "/"] {
            assert_eq!(path(outside), None, "{outside}");
        }
    }
}
