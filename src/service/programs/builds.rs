//! Builds of users' programs, cached by content.

use std::path::PathBuf;
use std::sync::Arc;

use tokio::sync::OnceCell;

use crate::engine::{Headcount, Owner};
use crate::runner::Error::NotBuilt;
use crate::runner::{self, Libraries, Runners, Turns};
use crate::service::Outcomes;
use crate::service::cache::{SizedCache, sized_cache};
use crate::toolchain::program::{BuildError, Nvcc, Sources};

const MOST_CACHED_BYTES: u64 = 256 << 20;

/// With the GPU's architecture, if the program is to run there too.
type Key = (Sources, Option<String>);

pub struct Builds {
    given_nvcc: Option<PathBuf>,
    given_host_compiler: Option<PathBuf>,
    /// Looked for until it is found, so that installing it needs no restart.
    nvcc: OnceCell<Nvcc>,
    cache: SizedCache<Key, Arc<Libraries>>,
    /// Builds can be long, so one runner is left for all else.
    turns: Turns,
    runners: Arc<Runners>,
    outcomes: Arc<Outcomes>,
}

pub struct Build {
    pub libraries: Arc<Libraries>,
    pub was_cached: bool,
}

impl Builds {
    pub fn new(options: &runner::Options, users: Headcount, runners: Arc<Runners>, outcomes: Arc<Outcomes>) -> Self {
        let cache = sized_cache(MOST_CACHED_BYTES, bytes_of);
        let turns = Turns::new((options.max_runners - 1).max(1), users);
        let (given_nvcc, given_host_compiler) = (options.nvcc.clone(), options.host_compiler.clone());
        Self { given_nvcc, given_host_compiler, nvcc: OnceCell::new(), cache, turns, runners, outcomes }
    }

    /// The same program, sent while it is being built, waits for that build.
    pub async fn build(&self, owner: Owner, sources: &Sources, architecture: Option<String>) -> runner::Result<Build> {
        let key = (sources.clone(), architecture);
        let place = match self.cache.get_value_or_guard_async(&key).await {
            Ok(libraries) => {
                self.outcomes.count("build", "cached");
                return Ok(Build { libraries, was_cached: true });
            }
            Err(place) => place,
        };
        let _turn = self.turns.wait(owner).await;
        let outcome = self.build_with_any_host_compiler(owner, self.nvcc().await?, &key).await;
        self.outcomes.count("build", if outcome.is_ok() { "done" } else { "refused" });
        let libraries = Arc::new(outcome?);
        let _ = place.insert(libraries.clone());
        Ok(Build { libraries, was_cached: false })
    }

    /// A g++ that works is not remembered. One program's headers would then choose the compiler for everyone's.
    async fn build_with_any_host_compiler(&self, owner: Owner, first: Nvcc, key: &Key) -> runner::Result<Libraries> {
        let build = async |nvcc| self.runners.build(owner, nvcc, key.0.clone(), key.1.clone()).await;
        let mut refusal = match build(first.clone()).await {
            Err(NotBuilt(BuildError::Toolchain(refusal))) if self.given_host_compiler.is_none() => refusal,
            outcome => return outcome,
        };
        let (failed, target) = (first.host_version.clone(), self.runners.target());
        let others = tokio::task::spawn_blocking(move || first.with_other_host_compilers(target)).await;
        for nvcc in others.unwrap_or_default() {
            let name = format!("g++ {} ({})", nvcc.host_version, nvcc.host_compiler.display());
            match build(nvcc).await {
                Err(NotBuilt(BuildError::Toolchain(_))) => refusal += &format!(". It also fails with {name}"),
                Err(error) => return Err(error),
                Ok(mut libraries) => {
                    libraries.built.notes.push(format!(
                        "nvcc does not work with g++ {failed}, so {name} was used. Name it with --host-compiler for \
                         faster builds."
                    ));
                    return Ok(libraries);
                }
            }
        }
        Err(NotBuilt(BuildError::Toolchain(refusal)))
    }

    async fn nvcc(&self) -> runner::Result<Nvcc> {
        let (given, host, target) = (self.given_nvcc.clone(), self.given_host_compiler.clone(), self.runners.target());
        let find = async || {
            let found =
                tokio::task::spawn_blocking(move || Nvcc::find(given.as_deref(), host.as_deref(), target)).await;
            found.unwrap_or_else(|error| Err(error.to_string()))
        };
        self.nvcc.get_or_try_init(find).await.cloned().map_err(runner::Error::SourceUnsupported)
    }
}

fn bytes_of((sources, _): &Key, libraries: &Arc<Libraries>) -> usize {
    let text_bytes: usize = sources.files.iter().map(|file| file.text.len()).sum();
    text_bytes + libraries.checked.len() + libraries.plain.len()
}
