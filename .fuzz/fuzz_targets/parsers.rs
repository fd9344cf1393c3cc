//! The service's parsers, without the rest of it. They name each other from the crate root, so targets glob-import this.
#![allow(dead_code, unused_imports, reason = "each target uses a part of them")]

#[path = "../../src/array/mod.rs"]
pub mod array;
#[path = "../../src/decimal.rs"]
pub mod decimal;
#[path = "../../src/document/mod.rs"]
pub mod document;
#[path = "../../src/parallel.rs"]
pub mod parallel;
