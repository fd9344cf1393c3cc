use std::io::Write;
use std::net::TcpStream;
use std::time::Duration;

use serde_json::{Value, json};
use ureq::http::{HeaderMap, Request};

#[derive(Clone)]
pub struct Client {
    pub address: String,
    agent: ureq::Agent,
    headers: Vec<(String, String)>,
}

pub struct Reply {
    pub status: u16,
    headers: HeaderMap,
    pub bytes: Vec<u8>,
}

impl Client {
    pub fn new(address: String) -> Self {
        let config = ureq::Agent::config_builder().http_status_as_error(false).proxy(None).max_redirects(0);
        Self {
            address,
            agent: config.timeout_global(Some(Duration::from_secs(180))).build().into(),
            headers: Vec::new(),
        }
    }

    pub fn header(&self, name: &str, value: &str) -> Self {
        let mut client = self.clone();
        client.headers.push((name.into(), value.into()));
        client
    }

    pub fn token(&self, token: &str) -> Self {
        self.header("authorization", &format!("Bearer {token}"))
    }

    #[track_caller]
    pub fn send(&self, method: &str, path: &str, body: impl AsRef<[u8]>) -> Reply {
        let mut request = Request::builder().method(method).uri(format!("http://{}{path}", self.address));
        for (name, value) in &self.headers {
            request = request.header(name, value);
        }
        let response = match method {
            "POST" | "PUT" | "PATCH" => self.agent.run(request.body(body.as_ref()).unwrap()),
            _ => self.agent.run(request.body(()).unwrap()),
        };
        let (parts, mut body) = response.unwrap().into_parts();
        let bytes = body.with_config().limit(u64::MAX).read_to_vec().unwrap();
        Reply { status: parts.status.as_u16(), headers: parts.headers, bytes }
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Reply {
        self.send("GET", path, "")
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: Value) -> Reply {
        self.send("POST", path, body.to_string())
    }

    #[track_caller]
    pub fn put(&self, path: &str, body: Value) -> Reply {
        self.send("PUT", path, body.to_string())
    }

    #[track_caller]
    pub fn delete(&self, path: &str) -> Reply {
        self.send("DELETE", path, "")
    }

    /// Sends a request's head, such as `PUT /path`, and leaves the rest to the caller.
    pub fn begin(&self, method_and_path: &str, headers: &str) -> TcpStream {
        let mut socket = TcpStream::connect(&self.address).unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        let own: String = self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let head = format!("{method_and_path} HTTP/1.1\r\nhost: localhost\r\n{own}{headers}\r\n");
        socket.write_all(head.as_bytes()).unwrap();
        socket
    }

    /// Creates a buffer and returns its id.
    #[track_caller]
    pub fn create(&self, body: Value) -> String {
        self.post("/buffers", body).id()
    }

    #[track_caller]
    pub fn remove(&self, id: &str) {
        assert_eq!(self.delete(&format!("/buffers/{id}")).status, 204);
    }

    #[track_caller]
    pub fn kernel(&self, name: &str, id: &str, mut fields: Value) -> Reply {
        fields["buffer"] = json!(id);
        self.post(&format!("/kernels/{name}"), fields)
    }

    /// All of a buffer's values, page by page.
    #[track_caller]
    pub fn data(&self, id: &str) -> Value {
        let (mut values, mut offset) = (Vec::new(), json!(0));
        while !offset.is_null() {
            let mut page = self.get(&format!("/buffers/{id}?offset={offset}")).ok();
            values.append(page["data"].as_array_mut().unwrap());
            offset = page["next_offset"].take();
        }
        values.into()
    }

    pub fn used_bytes(&self) -> u64 {
        self.get("/device").ok()["memory"]["used_bytes"].as_u64().unwrap()
    }
}

impl Reply {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes).into_owned()
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    #[track_caller]
    pub fn expect(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.text());
        serde_json::from_slice(&self.bytes).unwrap()
    }

    #[track_caller]
    pub fn ok(&self) -> Value {
        self.expect(200)
    }

    #[track_caller]
    pub fn id(&self) -> String {
        self.expect(201)["id"].as_str().unwrap().to_owned()
    }

    /// Asserts a problem whose detail has all of `words`.
    #[track_caller]
    pub fn problem(&self, status: u16, code: &str, words: &[&str]) {
        let problem = self.expect(status);
        assert_eq!(self.header("content-type"), "application/problem+json");
        assert_eq!((&problem["status"], &problem["code"]), (&json!(status), &json!(code)), "{problem}");
        for word in words {
            assert!(problem["detail"].as_str().unwrap().contains(word), "no `{word}` in {problem}");
        }
    }
}
