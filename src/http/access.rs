//! Who may call: tokens, and the `Origin` and `Host` rules that keep web pages from driving a local server.

use std::net::{IpAddr, SocketAddr};
use std::sync::{PoisonError, RwLock, RwLockReadGuard};

use axum::extract::Request;
use axum::http::header::{AUTHORIZATION, HOST, ORIGIN};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue};
use clap::builder::BoolishValueParser;

use super::Result;
use super::problem::Code;
use super::roster::{Identity, Member, Roster};
use super::tokens::{Role, TokenSources};
use crate::document::excerpt;
use crate::engine::{Headcount, Owner, Scope};

#[derive(clap::Args)]
pub struct AccessOptions {
    #[command(flatten)]
    tokens: TokenSources,
    /// Listen beyond loopback with no token
    #[arg(long, env = "GPUMEM_ALLOW_ANONYMOUS", value_parser = BoolishValueParser::new())]
    allow_anonymous: bool,
    /// Host names to answer to when there is no token, besides localhost and IP addresses
    #[arg(long, env = "GPUMEM_ALLOW_HOST", value_delimiter = ',', value_name = "NAME")]
    allow_host: Vec<String>,
}

pub struct Access {
    sources: TokenSources,
    roster: RwLock<Roster>,
    users: Headcount,
    allowed_hosts: Vec<String>,
}

impl Access {
    pub fn new(options: AccessOptions, listen: SocketAddr) -> std::result::Result<Self, String> {
        let sources = options.tokens;
        if !sources.close_the_server() && !listen.ip().to_canonical().is_loopback() && !options.allow_anonymous {
            return Err(format!(
                "listening on {listen} would let anyone on the network use this GPU; set --token, or --allow-anonymous"
            ));
        }
        let host_of =
            |name: &String| host_name(name.trim()).ok_or_else(|| format!("--allow-host: `{name}` is no host name"));
        let hosts = options.allow_host.iter().filter(|name| !name.trim().is_empty());
        let allowed_hosts = hosts.map(host_of).collect::<std::result::Result<_, _>>()?;
        let roster = if sources.close_the_server() { Roster::default() } else { Roster::anonymous() };
        let access = Self { sources, roster: RwLock::new(roster), users: Headcount::default(), allowed_hosts };
        access.load_tokens()?;
        Ok(access)
    }

    /// Reads the tokens, and says how many there are. After a failure those from before still hold.
    pub fn load_tokens(&self) -> std::result::Result<usize, String> {
        let tokens = self.sources.read()?;
        let count = tokens.len();
        self.users.set(tokens.iter().filter(|token| token.role == Role::User).count());
        self.roster.write().unwrap_or_else(PoisonError::into_inner).replace_tokens(tokens);
        Ok(count)
    }

    pub fn has_token_file(&self) -> bool {
        self.sources.has_file()
    }

    pub fn users(&self) -> Headcount {
        self.users.clone()
    }

    pub(super) fn has_tokens(&self) -> bool {
        self.sources.close_the_server()
    }

    pub(super) fn name_of(&self, owner: Owner) -> String {
        self.roster().name_of(owner).to_owned()
    }

    /// The `owner` of a row in a list. It is left out for a caller who sees only its own.
    pub(super) fn name_in_list(&self, scope: Scope, owner: Owner) -> Option<String> {
        (scope == Scope::Everyone).then(|| self.name_of(owner))
    }

    pub(super) fn members(&self, scope: Scope) -> Vec<Member> {
        self.roster().members().filter(|member| scope.includes(member.owner)).collect()
    }

    pub(super) fn check_browser_rules(&self, headers: &HeaderMap) -> Result<()> {
        let text = |value: &HeaderValue| String::from_utf8_lossy(value.as_bytes()).into_owned();
        let host = headers.get(HOST).map(text);
        // No page can set this header, and the browser knows its own origin better than a proxy's `Host` tells it.
        let is_own_page = headers.get("sec-fetch-site").is_some_and(|site| site == "same-origin");
        if let Some(origin) = headers.get(ORIGIN).map(text).filter(|_| !is_own_page) {
            let origin_host = origin.strip_prefix("http://").or(origin.strip_prefix("https://"));
            if !origin_host.zip(host.as_ref()).is_some_and(|(origin, host)| origin.eq_ignore_ascii_case(host)) {
                let origin = excerpt(&origin);
                return Err(Code::ForeignOrigin.because(format!("the Origin `{origin}` is not this server's own")));
            }
        }
        // A page can point its own name at 127.0.0.1, and is then of the same origin. But it cannot guess a token.
        match host {
            Some(host) if !self.has_tokens() && !self.answers_to(&host) => Err(Code::ForeignHost.because(format!(
                "the Host `{}` is not localhost or an IP address; list it in --allow-host, or set --token",
                excerpt(&host)
            ))),
            _ => Ok(()),
        }
    }

    fn answers_to(&self, host: &str) -> bool {
        host_name(host).is_some_and(|name| {
            name == "localhost"
                || name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
                || self.allowed_hosts.contains(&name)
        })
    }

    pub(super) fn authorize(&self, request: &Request) -> Result<Identity> {
        let identity = if self.has_tokens() { self.authenticate(request.headers())? } else { Identity::ANONYMOUS };
        if identity.role == Role::Metrics && request.uri().path() != "/metrics" {
            return Err(Code::Forbidden.because("this token may only read /metrics"));
        }
        Ok(identity)
    }

    fn authenticate(&self, headers: &HeaderMap) -> Result<Identity> {
        let credentials = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let Some((_, given)) = credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")) else {
            return Err(Code::Unauthorized.because("this server needs the header `Authorization: Bearer TOKEN`"));
        };
        let roster = self.roster();
        let identity =
            roster.find(given.trim()).ok_or_else(|| Code::Unauthorized.because("the bearer token is not valid"))?;
        tracing::Span::current().record("caller", roster.name_of(identity.owner));
        Ok(identity)
    }

    fn roster(&self) -> RwLockReadGuard<'_, Roster> {
        self.roster.read().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Probes and static files, which hold nothing of any user's.
pub fn needs_no_token(path: &str) -> bool {
    matches!(path, "/" | "/openapi.yaml" | "/docs" | "/health/live" | "/health/ready")
        || path.starts_with("/docs/")
        || path.starts_with("/web/")
}

fn host_name(host: &str) -> Option<String> {
    let authority: Authority = host.parse().ok().filter(|_| !host.contains('@'))?;
    Some(authority.host().trim_end_matches('.').to_ascii_lowercase())
}
