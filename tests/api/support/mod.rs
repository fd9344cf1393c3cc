//! Starts servers and talks to them.

mod client;
pub mod oracle;
mod server;

pub use client::Client;
pub use server::{Server, backend, binary, command, on_gpu};

pub const KINDS: [&str; 4] = ["device", "managed", "pinned", "heap"];

/// Polls for something that happens in another process, with no event to wait on.
#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let start = std::time::Instant::now();
    while !condition() {
        assert!(start.elapsed().as_secs() < 30, "gave up waiting until {what}");
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
}

pub fn noise(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    rand::Rng::fill_bytes(&mut <rand::rngs::StdRng as rand::SeedableRng>::seed_from_u64(seed), &mut bytes);
    bytes
}
