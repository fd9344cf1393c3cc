//! YAML to JSON text, so that one reader serves both. Aliases and nesting are bounded.

use std::fmt::{self, Write};
use std::ops::Range;

use serde::de::{Deserialize, DeserializeOwned, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;
use serde_saphyr::Spanned;
use serde_saphyr::options::NonFiniteFloatPolicy;

use super::{Error, excerpt};

const MAX_DEPTH: usize = 16;
/// These two count what aliases expand to.
const MAX_NODES: usize = 400_000;
const MAX_SCALAR_BYTES: usize = 8 << 20;

/// A mapping in a list starts on the same line in the JSON as in the YAML, so one way of finding its line serves both.
pub fn yaml_to_json(yaml: &str) -> Result<String, Error> {
    let root: Spanned<Node> = parse(yaml)?;
    let mut json = String::new();
    write_json(&root, yaml, &mut json, &mut 1).expect("writing to a string cannot fail");
    Ok(json)
}

pub(super) fn parse<T: DeserializeOwned>(yaml: &str) -> Result<T, Error> {
    let options = serde_saphyr::options! {
        // Otherwise the names `y` and `n` would be booleans.
        strict_booleans: true,
        with_snippet: false,
        non_finite_float_policy: NonFiniteFloatPolicy::PassThrough,
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_nodes: MAX_NODES,
            max_total_scalar_bytes: MAX_SCALAR_BYTES,
            enforce_alias_anchor_ratio: false,
        },
    };
    serde_saphyr::from_str_with_options(yaml, options).map_err(|error| Error::Unreadable {
        reason: explain(&error),
        line: error.location().map(|at| at.line() as u32).filter(|&line| line > 0),
    })
}

/// The bytes of the text that define a value. Those of an alias are its anchor's.
pub(super) fn byte_range<T>(value: &Spanned<T>) -> Option<Range<usize>> {
    let span = value.defined.span();
    let start = span.byte_offset()? as usize;
    Some(start..start + span.byte_len()? as usize)
}

/// The parser's own words speak of its options and functions.
fn explain(error: &serde_saphyr::Error) -> String {
    use serde_saphyr::Error::*;
    let place =
        error.location().map(|at| format!(" at line {}, column {}", at.line(), at.column())).unwrap_or_default();
    match (error, error.to_string()) {
        (MultipleDocuments { .. }, _) => {
            format!("there is a second YAML document{place}; take out its `---`, or put each in a file of its own")
        }
        (DuplicateMappingKey { key, .. }, _) => {
            format!("not valid YAML: `{}` is given again{place}", excerpt(key.as_deref().unwrap_or("a name")))
        }
        (_, text) if text.contains("budget breached") || text.contains("alias") && text.contains("exceeded") => {
            format!(
                "the YAML passes a limit{place}: with aliases expanded, it may have {MAX_NODES} values, names and lists, \
             {MAX_DEPTH} levels and {MAX_SCALAR_BYTES} bytes; for many values, use `fill` or write it as JSON"
            )
        }
        (_, text) if text.contains("anchor") => {
            format!("not valid YAML: {text}; a pointer that starts with * needs quotes, as in \"*a\"")
        }
        (_, text) if text.contains("mapping values are not allowed") => {
            format!(
                "not valid YAML: a `: ` is out of place{place}; put quotes around text that has one, and check the indent"
            )
        }
        (_, text) => format!("not valid YAML: {text}"),
    }
}

pub(super) enum Node {
    /// Already JSON.
    Scalar(String),
    /// What YAML makes of it, and that as JSON.
    Number(f64, String),
    List(Vec<Spanned<Node>>),
    Map(Vec<(String, Spanned<Node>)>),
}

/// `line` is the one that `json` has reached.
fn write_json(node: &Spanned<Node>, yaml: &str, json: &mut String, line: &mut u64) -> fmt::Result {
    match &node.value {
        Node::Scalar(text) => json.write_str(text),
        Node::Number(value, as_json) => {
            // The digits as written, so that they are rounded once, when their dtype is known, as JSON's are.
            let written = byte_range(node).and_then(|range| yaml.get(range));
            match written.filter(|text| text.parse() == Ok(*value)) {
                Some(text) if serde_json::from_str::<&RawValue>(text).is_ok() => json.write_str(text),
                // Every reader of numbers takes them in quotes too.
                Some(text) => write!(json, "\"{text}\""),
                None => json.write_str(as_json),
            }
        }
        Node::List(items) => {
            json.push('[');
            for (index, item) in items.iter().enumerate() {
                json.push_str(if index == 0 { "" } else { "," });
                while matches!(item.value, Node::Map(_)) && *line < item.referenced.line() {
                    json.push('\n');
                    *line += 1;
                }
                write_json(item, yaml, json, line)?;
            }
            json.write_char(']')
        }
        Node::Map(entries) => {
            json.push('{');
            for (index, (name, value)) in entries.iter().enumerate() {
                write!(json, "{}{}:", if index == 0 { "" } else { "," }, serde_json::json!(name))?;
                write_json(value, yaml, json, line)?;
            }
            json.write_char('}')
        }
    }
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AnyNode)
    }
}

struct AnyNode;

impl<'de> Visitor<'de> for AnyNode {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a number, a string, a list or a mapping")
    }

    fn visit_unit<E>(self) -> Result<Node, E> {
        Ok(Node::Scalar("null".into()))
    }

    fn visit_bool<E>(self, value: bool) -> Result<Node, E> {
        Ok(Node::Scalar(value.to_string()))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Node, E> {
        Ok(Node::Number(value as f64, value.to_string()))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Node, E> {
        Ok(Node::Number(value as f64, value.to_string()))
    }

    fn visit_i128<E>(self, value: i128) -> Result<Node, E> {
        Ok(Node::Number(value as f64, value.to_string()))
    }

    fn visit_u128<E>(self, value: u128) -> Result<Node, E> {
        Ok(Node::Number(value as f64, value.to_string()))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Node, E> {
        let name = || format!("\"{}\"", value.to_string().replace("inf", "Infinity"));
        Ok(Node::Number(value, if value.is_finite() { format!("{value:?}") } else { name() }))
    }

    fn visit_str<E>(self, value: &str) -> Result<Node, E> {
        Ok(Node::Scalar(serde_json::json!(value).to_string()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Node, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).collect::<Result<_, _>>().map(Node::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Node, A::Error> {
        std::iter::from_fn(|| entries.next_entry().transpose()).collect::<Result<_, _>>().map(Node::Map)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_keep_their_digits_and_names_stay_names() {
        let json =
            yaml_to_json("# é\na: &v [9007199254740993.0, .5, 1e400, -0, 100000000000000000000, -10000000000000000000, -.inf, 0x10, y, ~]\nb: *v").unwrap();
        let list =
            r#"[9007199254740993.0,".5",1e400,-0,100000000000000000000,-10000000000000000000,"-Infinity",16,"y",null]"#;
        assert_eq!(json, format!(r#"{{"a":{list},"b":{list}}}"#));
    }
}
