//! The limits that a runner has the kernel hold it to.

use std::io;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Sets a limit for good. One that is already lower stays.
pub fn set_limit(resource: Resource, most: u64) -> io::Result<()> {
    let most = Some(most.min(getrlimit(resource).maximum.unwrap_or(u64::MAX)));
    Ok(setrlimit(resource, Rlimit { current: most, maximum: most })?)
}

/// A backstop between two looks of the server's. The kernel counts all of a user's threads, and none of root's.
pub fn limit_new_threads() -> io::Result<()> {
    const MOST_NEW: u64 = 4096;
    let load = std::fs::read_to_string("/proc/loadavg").unwrap_or_default();
    let on_host = load.split(['/', ' ']).nth(4).and_then(|count| count.parse::<u64>().ok());
    on_host.filter(|&count| count > 0).map_or(Ok(()), |count| set_limit(Resource::Nproc, count + MOST_NEW))
}
