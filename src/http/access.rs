//! Who may call: bearer tokens from flags and a file, the roster of their owners, and the `Origin` and `Host` rules
//! that keep web pages from driving a local server. No message here ever quotes a token.

use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::{PoisonError, RwLock, RwLockReadGuard};

use axum::extract::Request;
use axum::http::header::{AUTHORIZATION, HOST, ORIGIN};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue};
use clap::builder::BoolishValueParser;
use serde::Serialize;
use subtle::ConstantTimeEq;
use utoipa::ToSchema;

use super::Result;
use super::problem::Code;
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

#[derive(clap::Args)]
pub struct TokenSources {
    /// Require `Authorization: Bearer TOKEN`
    #[arg(long, env = "GPUMEM_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// Require one of the tokens in this file: one `name:token` a line, then `admin` or `metrics` for those roles.
    /// SIGHUP reads it again
    #[arg(long, env = "GPUMEM_TOKEN_FILE", value_name = "PATH")]
    token_file: Option<PathBuf>,
    /// A further token, which may also list and delete anyone's buffers and jobs
    #[arg(long, env = "GPUMEM_ADMIN_TOKEN", hide_env_values = true, value_name = "TOKEN")]
    admin_token: Option<String>,
    /// A further token, which may only read /metrics
    #[arg(long, env = "GPUMEM_METRICS_TOKEN", hide_env_values = true, value_name = "TOKEN")]
    metrics_token: Option<String>,
}

/// What a token may do.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, ToSchema, strum::EnumString)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Role {
    User,
    Admin,
    Metrics,
}

pub struct Token {
    pub name: String,
    pub secret: String,
    pub role: Role,
}

impl TokenSources {
    /// It rests on the flags alone, so nothing that a file holds can open a server.
    pub fn close_the_server(&self) -> bool {
        self.token.is_some() || self.has_file()
    }

    pub fn has_file(&self) -> bool {
        self.token_file.is_some()
    }

    pub fn read(&self) -> Result<Vec<Token>, String> {
        let mut tokens = Vec::new();
        for (flag, secret, role) in [
            ("--token", &self.token, Role::User),
            ("--admin-token", &self.admin_token, Role::Admin),
            ("--metrics-token", &self.metrics_token, Role::Metrics),
        ] {
            let Some(secret) = secret else { continue };
            if !self.close_the_server() {
                return Err(format!("{flag} needs --token or --token-file too; without them no token is asked for"));
            }
            add(&mut tokens, flag, secret.trim(), role).map_err(|reason| format!("{flag}: {reason}"))?;
        }
        if let Some(path) = &self.token_file {
            add_file(&mut tokens, path).map_err(|reason| format!("--token-file {}: {reason}", path.display()))?;
        }
        Ok(tokens)
    }
}

fn add_file(tokens: &mut Vec<Token>, path: &Path) -> Result<(), String> {
    let (bytes, before) = (std::fs::read(path).map_err(|error| error.to_string())?, tokens.len());
    let text = crate::document::decode(&bytes).map_err(|_| "it is neither UTF-8 nor UTF-16; save it as UTF-8")?;
    let lines = (1..).zip(text.lines().map(str::trim));
    for (number, line) in lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#')) {
        add_line(tokens, line).map_err(|reason| format!("line {number}: {reason}"))?;
    }
    if tokens.len() == before { Err("it has no tokens; write one name:token a line".into()) } else { Ok(()) }
}

fn add_line(tokens: &mut Vec<Token>, line: &str) -> Result<(), String> {
    let (name, secret, role) = split_line(line)?;
    // With the variable unset, a line written as `name:$TOKEN admin` reads as the token `admin`.
    if secret.parse::<Role>().is_ok() {
        return Err(format!("the token of `{name}` is only the name of a role, so the real one may be missing"));
    }
    add(tokens, name, secret, role)
}

/// A name may hold spaces and a secret colons, but a secret holds no space. So a word after it can only be a role.
fn split_line(line: &str) -> Result<(&str, &str, Role), &'static str> {
    let (name, rest) = line.split_once(':').ok_or("expected name:token")?;
    let (secret, role) = rest.trim().split_once([' ', '\t']).unwrap_or((rest.trim(), "user"));
    let role =
        role.trim().parse().map_err(|_| "a token has no spaces, and only user, admin or metrics may follow it")?;
    Ok((name.trim(), secret, role))
}

fn add(tokens: &mut Vec<Token>, name: &str, secret: &str, role: Role) -> Result<(), String> {
    if secret.is_empty() || !secret.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err("a token must be one or more printable ASCII characters, with no spaces".into());
    }
    if name.is_empty() {
        return Err("every token needs a name".into());
    }
    if tokens.iter().any(|other| other.name == name) {
        return Err(format!("`{name}` has a token already, and every token needs a name of its own"));
    }
    if let Some(other) = tokens.iter().find(|other| other.secret == secret) {
        return Err(format!("`{}` has this token already, and every token needs a value of its own", other.name));
    }
    tokens.push(Token { name: name.into(), secret: secret.into(), role });
    Ok(())
}

/// Everyone who has had a token since the start, and the tokens that hold now.
///
/// An owner is a place here. Places are never taken out or given away, so what one leaves behind cannot pass to another.
/// A name keeps its place through any change of token while it stays in the file. Once it has left, only the token that
/// it left with shows that the same person is back; with any other it is somebody new.
#[derive(Default)]
pub struct Roster(Vec<Place>);

struct Place {
    name: String,
    /// What lists and the log call it. That is `name`, until the name passes to another place.
    label: String,
    /// The last that it had.
    secret: String,
    /// None once the token has been taken away.
    role: Option<Role>,
}

/// Who a request is from.
#[derive(Clone, Copy)]
pub struct Identity {
    pub owner: Owner,
    pub role: Role,
}

pub struct Member {
    pub owner: Owner,
    pub name: String,
    /// None if the name has no token.
    pub role: Option<Role>,
}

impl Identity {
    /// Everyone, on a server with no tokens.
    pub const ANONYMOUS: Self = Self { owner: Owner(0), role: Role::User };

    pub fn scope(self) -> Scope {
        match self.role {
            Role::User => Scope::Only(self.owner),
            Role::Admin | Role::Metrics => Scope::Everyone,
        }
    }
}

impl Roster {
    /// Has only the owner of `Identity::ANONYMOUS`.
    pub fn anonymous() -> Self {
        Self(vec![Place::new("anonymous")])
    }

    pub fn replace_tokens(&mut self, tokens: Vec<Token>) {
        let owners = Vec::from_iter(tokens.iter().map(|token| self.find_or_add_place(token)));
        for place in &mut self.0 {
            place.role = None;
        }
        for (Token { name, secret, role }, owner) in tokens.into_iter().zip(owners) {
            // No name has a colon, so these labels are nobody's name.
            for (number, place) in (1..).zip(self.0.iter_mut().filter(|place| place.name == name)) {
                place.label = format!("{name}:former-{number}");
            }
            self.0[owner.0] = Place { label: name.clone(), name, secret, role: Some(role) };
        }
    }

    fn find_or_add_place(&mut self, token: &Token) -> Owner {
        let with_secret = self.0.iter().position(|place| place.name == token.name && place.secret == token.secret);
        let present = self.0.iter().position(|place| place.name == token.name && place.role.is_some());
        Owner(with_secret.or(present).unwrap_or_else(|| {
            self.0.push(Place::new(&token.name));
            self.0.len() - 1
        }))
    }

    /// Every token is compared in full, so the time taken says nothing about a guess.
    pub fn find(&self, given: &str) -> Option<Identity> {
        let mut found = None;
        for (index, place) in self.0.iter().enumerate() {
            let Some(role) = place.role else { continue };
            if place.secret.as_bytes().ct_eq(given.as_bytes()).into() {
                found = Some(Identity { owner: Owner(index), role });
            }
        }
        found
    }

    pub fn name_of(&self, owner: Owner) -> &str {
        &self.0[owner.0].label
    }

    pub fn members(&self) -> impl Iterator<Item = Member> {
        let places = self.0.iter().enumerate();
        places.map(|(index, place)| Member { owner: Owner(index), name: place.label.clone(), role: place.role })
    }
}

impl Place {
    fn new(name: &str) -> Self {
        Self { name: name.into(), label: name.into(), secret: String::new(), role: None }
    }
}

#[cfg(test)]
mod tests {

    use super::*;

    #[test]
    fn only_a_word_after_the_secret_gives_a_role() {
        for (line, expected) in [
            ("admin:one", ("admin", "one", Role::User)),
            ("ada:one:admin", ("ada", "one:admin", Role::User)),
            ("ada admin : #one", ("ada admin", "#one", Role::User)),
            ("ada: admin", ("ada", "admin", Role::User)),
            ("ada:one:two admin", ("ada", "one:two", Role::Admin)),
            ("ada: one \t metrics", ("ada", "one", Role::Metrics)),
        ] {
            assert_eq!(split_line(line), Ok(expected));
        }
        for line in ["one", "ada:one two", "ada:one two admin", "ada:one admin metrics"] {
            assert!(split_line(line).is_err(), "{line}");
        }
    }
}
