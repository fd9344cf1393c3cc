//! Reads what people send (JSON, YAML, query strings) into typed requests, with errors that name the field.
//! It knows nothing of HTTP or of what the fields mean.

mod error;
mod outline;
mod reader;
mod text;
mod yaml;

pub use error::{Error, cut_short, excerpt, unknown_name};
pub use outline::{Outline, Span};
pub use reader::{Object, Raw, Text};
pub use text::{Base64, LineFinder, decode, decode_base64, decode_source, lines, most_copied_bytes, quote_non_finite};
pub use yaml::yaml_to_json;
