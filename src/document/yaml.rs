//! YAML to JSON text, so that one reader serves both. Aliases and nesting are bounded.

use std::fmt::{self, Write};

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_saphyr::Spanned;
use serde_saphyr::options::NonFiniteFloatPolicy;

use super::Error;

const MOST_DEPTH: usize = 16;
/// These two count what aliases expand to.
const MOST_NODES: usize = 400_000;
const MOST_SCALAR_BYTES: usize = 8 << 20;

/// A mapping in a list starts on the same line in the JSON as in the YAML, so one way of finding its line serves both.
pub fn yaml_to_json(yaml: &str) -> Result<String, Error> {
    let options = serde_saphyr::options! {
        // Otherwise the names `y` and `n` would be booleans.
        strict_booleans: true,
        with_snippet: false,
        non_finite_float_policy: NonFiniteFloatPolicy::PassThrough,
        budget: serde_saphyr::budget! {
            max_depth: MOST_DEPTH,
            max_nodes: MOST_NODES,
            max_total_scalar_bytes: MOST_SCALAR_BYTES,
            enforce_alias_anchor_ratio: false,
        },
    };
    let root: Spanned<Node> = serde_saphyr::from_str_with_options(yaml, options).map_err(|error| {
        let hint = match error.to_string() {
            text if text.contains("anchor") => "; a pointer that starts with * needs quotes, as in \"*a\"".to_owned(),
            text if text.contains("budget") || text.contains("limit") => {
                format!("; with aliases expanded, the limits are {MOST_DEPTH} levels, {MOST_NODES} nodes and {MOST_SCALAR_BYTES} bytes")
            }
            _ => String::new(),
        };
        Error::Unreadable(format!("not valid YAML: {error}{hint}"))
    })?;
    let mut json = String::new();
    write_json(&root, yaml, &mut json, &mut 1).expect("writing to a string cannot fail");
    Ok(json)
}

enum Node {
    /// Already JSON.
    Scalar(String),
    Float(f64),
    List(Vec<Spanned<Node>>),
    Map(Vec<(String, Spanned<Node>)>),
}

/// `line` is the one that `json` has reached.
fn write_json(node: &Spanned<Node>, yaml: &str, json: &mut String, line: &mut u64) -> fmt::Result {
    match &node.value {
        Node::Scalar(text) => json.write_str(text),
        Node::Float(value) if !value.is_finite() => {
            write!(json, "\"{}\"", value.to_string().replace("inf", "Infinity"))
        }
        Node::Float(value) => {
            // The digits as written, so that `9007199254740993.0` is not rounded on its way to an integer dtype.
            let span = node.defined.span();
            let written = span
                .byte_offset()
                .zip(span.byte_len())
                .and_then(|(at, len)| yaml.get(at as usize..(at + len) as usize));
            match written.filter(|text| text.parse() == Ok(*value)) {
                Some(text) if serde_json::from_str::<f64>(text).is_ok() => json.write_str(text),
                _ => write!(json, "{value:?}"),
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
        Ok(Node::Scalar(value.to_string()))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Node, E> {
        Ok(Node::Scalar(value.to_string()))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Node, E> {
        Ok(Node::Float(value))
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
        let json = yaml_to_json("# é\na: &v [9007199254740993.0, .5, -.inf, 0x10, y, ~]\nb: *v").unwrap();
        let list = r#"[9007199254740993.0,0.5,"-Infinity",16,"y",null]"#;
        assert_eq!(json, format!(r#"{{"a":{list},"b":{list}}}"#));
    }
}
