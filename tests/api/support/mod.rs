//! Starts servers and talks to them.

mod client;
pub mod exec;
pub mod h100;
pub mod oracle;
pub mod reports;
pub mod respell;
mod server;

pub use client::{Client, Reply};
pub use server::{Server, backend, binary, command, for_tests, on_gpu, require_gpu};

pub const KINDS: [&str; 4] = ["device", "managed", "pinned", "heap"];

/// On a GPU host, the toolkit's own will do.
pub fn nvcc() -> String {
    std::env::var("GPUMEM_TEST_NVCC").unwrap_or("/usr/local/cuda/bin/nvcc".into())
}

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

/// For a process that a test started, itself or through its server.
pub fn signal(pid: u32, name: &str) {
    std::process::Command::new("sh").arg("-c").arg(format!("kill -{name} {pid}")).status().unwrap();
}

pub fn kill(pid: u32) {
    signal(pid, "KILL");
}

/// Unreaped ones included.
pub fn children_of(parent: u32) -> Vec<u32> {
    let pids = std::fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    pids.filter(|&pid| process_status(pid).is_some_and(|status| status.1 == parent)).collect()
}

/// The state letter and the parent of a process.
fn process_status(pid: u32) -> Option<(char, u32)> {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let mut fields = stat.rsplit_once(") ")?.1.split(' ');
    Some((fields.next()?.parse().ok()?, fields.next()?.parse().ok()?))
}

pub fn is_running(pid: u32) -> bool {
    process_status(pid).is_some_and(|(state, _)| state != 'Z')
}

pub fn tokens_file(text: &str) -> tempfile::NamedTempFile {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    file
}
