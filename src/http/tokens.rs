//! Reading bearer tokens from flags and a file. No message here ever quotes a token.

use std::path::{Path, PathBuf};

use serde::Serialize;
use utoipa::ToSchema;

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
