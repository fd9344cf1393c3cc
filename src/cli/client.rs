//! The HTTP client behind every command, and the API's problems and compiler messages as a client reads them.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::sync::mpsc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use ureq::http::{Request, Response, Uri};
use ureq::tls::{RootCerts, TlsConfig};

use super::Failure;
use super::diagnostic::{Diagnostic, Place, Shown};

const CONNECT_TIME: Duration = Duration::from_secs(10);
/// Well past the minute that a scenario may wait for a runner.
pub const REPLY_TIME: Duration = Duration::from_secs(600);
/// Room for all that a program may print and write, as base64.
const MAX_REPLY_BYTES: u64 = 1 << 30;

#[derive(Clone)]
pub struct Client {
    url: String,
    token: Option<String>,
    agent: ureq::Agent,
    reply_time: Duration,
}

/// Reads `https://host`, `http://host:port` or `host:port`, with or without a path before the API's own.
pub fn parse_url(text: &str) -> Result<String, String> {
    let url = if text.contains("://") { text.to_owned() } else { format!("http://{text}") };
    match url.parse::<Uri>().as_ref().map(Uri::scheme_str) {
        Ok(Some("http" | "https")) => Ok(url.trim_end_matches('/').to_owned()),
        _ => Err("expected a URL such as http://localhost:8080".into()),
    }
}

pub fn parse<'a, T: Deserialize<'a>>(reply: &'a str) -> Result<T, Failure> {
    serde_json::from_str(reply).map_err(|error| format!("the reply is not one that gpumem gives: {error}").into())
}

impl Client {
    pub fn new(url: String, token: Option<String>) -> Self {
        // The system's certificates, since a cluster's proxy often has an authority of its own.
        let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier);
        let config = ureq::Agent::config_builder()
            .tls_config(tls.build())
            .http_status_as_error(false)
            .proxy(None)
            .max_redirects(0);
        let agent = config.timeout_connect(Some(CONNECT_TIME)).build().into();
        Self { url, token, agent, reply_time: REPLY_TIME }
    }

    /// For routes that answer at once.
    pub fn waiting_at_most(&self, reply_time: Duration) -> Self {
        Self { reply_time, ..self.clone() }
    }

    pub fn get(&self, path: &str) -> Result<String, Failure> {
        self.send("GET", path, ())
    }

    /// The body goes unlabelled, so that the server tells JSON from YAML.
    pub fn post(&self, path: &str, body: &[u8]) -> Result<String, Failure> {
        self.send("POST", path, body)
    }

    pub fn delete(&self, path: &str) -> Result<String, Failure> {
        self.send("DELETE", path, ())
    }

    /// Gives each line of the reply as it comes. It has no time limit, so the caller decides how long to wait.
    pub fn post_for_lines(&self, path: String, body: Vec<u8>) -> mpsc::Receiver<Result<String, Failure>> {
        let (client, (sender, lines)) = (self.clone(), mpsc::channel());
        std::thread::spawn(move || {
            let read = || {
                let reply = client.open("POST", &path, body, None)?;
                for line in BufReader::new(reply.into_body().into_with_config().limit(MAX_REPLY_BYTES).reader()).lines()
                {
                    let line = line.map_err(|error| client.unreachable(error.into()))?;
                    if sender.send(Ok(line)).is_err() {
                        break;
                    }
                }
                Ok(())
            };
            if let Err(failure) = read() {
                let _ = sender.send(Err(failure));
            }
        });
        lines
    }

    fn send(&self, method: &str, path: &str, body: impl ureq::AsSendBody) -> Result<String, Failure> {
        self.text_of(self.open(method, path, body, Some(self.reply_time))?)
    }

    fn text_of(&self, mut reply: Response<ureq::Body>) -> Result<String, Failure> {
        reply.body_mut().with_config().limit(MAX_REPLY_BYTES).read_to_string().map_err(|error| self.unreachable(error))
    }

    fn unreachable(&self, error: ureq::Error) -> Failure {
        format!("no answer from {}: {error}{}", self.url, certificate_hint(&error)).into()
    }

    /// A reply that is no success is a failure.
    fn open(
        &self,
        method: &str,
        path: &str,
        body: impl ureq::AsSendBody,
        time: Option<Duration>,
    ) -> Result<Response<ureq::Body>, Failure> {
        let mut request = Request::builder().method(method).uri(format!("{}{path}", self.url));
        if let Some(token) = &self.token {
            request = request.header("authorization", format!("Bearer {}", token.trim()));
        }
        let request = self.agent.configure_request(request.body(body)?).timeout_global(time).build();
        let reply = self.agent.run(request).map_err(|error| self.unreachable(error))?;
        let status = reply.status();
        if status.is_success() {
            return Ok(reply);
        }
        let text = self.text_of(reply)?;
        let Ok(mut refusal) = serde_json::from_str::<Refusal>(&text) else {
            return Err(format!("{}{path} answered {status}", self.url).into());
        };
        if status == 401 {
            refusal.detail += " (set --token or GPUMEM_TOKEN)";
        }
        Err(Refusal { json: text, ..refusal }.into())
    }
}

fn certificate_hint(error: &ureq::Error) -> String {
    let (error, file) = (error.to_string(), std::env::var_os("SSL_CERT_FILE").map(PathBuf::from));
    if error.contains("CaUsedAsEndEntity") {
        " (the server's certificate calls itself an authority; make it with `-addext basicConstraints=CA:FALSE`)".into()
    } else if let Some(file) = file.filter(|file| error.contains("certificate") && !file.is_file()) {
        format!(" (SSL_CERT_FILE names {}, which is no file)", file.display())
    } else if error.contains("UnknownIssuer") || error.contains("BadSignature") {
        " (SSL_CERT_FILE can name the authority to trust)".into()
    } else {
        String::new()
    }
}

#[serde_with::skip_serializing_none]
#[derive(Debug, Serialize, Deserialize)]
pub struct Message {
    pub file: Option<String>,
    pub line: Option<u32>,
    pub column: Option<u32>,
    pub severity: String,
    pub message: String,
    text: Option<String>,
    /// These three come where the message is really about memory.
    pub kind: Option<String>,
    pub explanation: Option<String>,
    pub fix: Option<String>,
}

/// A problem that the server answered with.
#[derive(Debug, Deserialize, thiserror::Error)]
#[error("{detail}")]
pub struct Refusal {
    pub detail: String,
    /// Only of a `compile_error`.
    pub messages: Option<Vec<Message>>,
    /// As the server wrote it.
    #[serde(skip)]
    pub json: String,
}

impl Message {
    /// For a scenario's `source`.
    pub fn diagnostic(&self, file: &str) -> Diagnostic<'_> {
        let shown = match (self.line, &self.text) {
            (Some(number), Some(text)) => Shown::Line { number, text, column: self.column },
            _ => Shown::Summary { number: self.line, text: None },
        };
        let places = vec![Place { file: format!("{file} (source)"), label: None, shown }];
        Diagnostic {
            stack: None,
            severity: &self.severity,
            kind: "compiler",
            message: &self.message,
            places,
            note: self.explanation.as_deref(),
            fix: self.fix.as_deref(),
        }
    }
}
