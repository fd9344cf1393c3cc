//! `gpumem probe`: a readiness check for images that have no curl.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::process::ExitCode;
use std::time::Duration;

use super::Failure;
use super::serve::{DEFAULT_LISTEN, parse_address};

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// The address that the server listens on
    #[arg(long, env = "GPUMEM_LISTEN", default_value = DEFAULT_LISTEN, value_parser = parse_address)]
    listen: SocketAddr,
}

pub fn run(options: &Options) -> Result<ExitCode, Failure> {
    let mut address = options.listen;
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
    }
    let request = ureq::get(format!("http://{address}/health/ready")).config();
    let reply = request.proxy(None).timeout_global(Some(Duration::from_secs(3))).build().call();
    reply.map(|_| ExitCode::SUCCESS).map_err(|error| format!("{address} is not ready: {error}").into())
}
