//! gpumem runs GPU memory experiments behind an HTTP API. The API and the command line are its interface;
//! this library exports only the entry point. See `docs/architecture.md` for a map.

mod array;
mod backend;
mod bench;
mod cli;
mod decimal;
mod device;
mod document;
mod emulator;
mod engine;
mod explain;
mod http;
mod libraries;
mod parallel;
mod patch;
mod program;
mod ptx;
mod rules;
mod runner;
mod scenario;
mod screen;
mod service;
mod toolchain;
mod units;
mod worker;

pub use cli::main;
