//! Reads what people send (JSON, YAML, query strings) into typed requests, with errors that name the field.
//! It knows nothing of HTTP or of what the fields mean.

mod binary;
mod error;
mod lines;
mod outline;
mod reader;
mod split;
mod text;
mod words;
mod yaml;

pub use binary::{Base64, decode_base64};
pub use error::Error;
pub use lines::{LineFinder, lines};
pub use outline::{Outline, Span};
pub use reader::{Object, Raw, Text};
pub use text::{decode, decode_source, most_copied_bytes, quote_non_finite};
pub use words::{cut_short, excerpt, unknown_name};
pub use yaml::yaml_to_json;
