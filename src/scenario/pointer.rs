//! Pointers as a scenario writes them: `a`, `a+4`, `null`, `*a`, `*a+4` and `*(a+8)`.
//! There is no way to write an address, so every pointer derives from a name or from null.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize};

use super::limits;
use crate::document::{Raw, excerpt};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Pointer {
    /// `None` is null.
    pub variable: Option<String>,
    /// If set, the pointer is the one stored this many bytes past `variable`.
    pub load_at: Option<i64>,
    /// Bytes added last.
    pub offset: i64,
}

/// A `Pointer` in a request.
#[derive(Debug, Clone, utoipa::ToSchema)]
#[schema(as = Pointer, value_type = String, description = "`a`, `a+4` (bytes), `null`, `*a` (the pointer stored at `a`), `*a+4` or `*(a+8)`.")]
pub struct Written(pub Pointer);

/// A C identifier.
#[derive(Debug, Clone, utoipa::ToSchema)]
pub struct Name(pub String);

impl Pointer {
    pub const NULL: Self = Self { variable: None, load_at: None, offset: 0 };

    /// Where the pointer is loaded from, if it is.
    pub fn slot(&self) -> Option<Self> {
        self.load_at.map(|offset| Self { variable: self.variable.clone(), load_at: None, offset })
    }
}

impl FromStr for Pointer {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let malformed =
            || format!("`{}` is not a pointer; write a, a+4 (bytes), null, *a, *a+4 or *(a+8)", excerpt(text));
        let offset = |text: &str| match text.strip_prefix(['+', '-']).map(|digits| digits.trim_start().parse::<u64>()) {
            None if text.is_empty() => Ok(0),
            Some(Ok(bytes)) => match limits::REACH.check("", bytes) {
                Ok(bytes) => Ok(if text.starts_with('-') { -(bytes as i64) } else { bytes as i64 }),
                Err(error) => Err(error.to_string()),
            },
            _ => Err(malformed()),
        };
        let sum = |text: &str| {
            let (name, rest) = text.split_at(text.find(['+', '-']).unwrap_or(text.len()));
            let variable = match name.trim() {
                name if is_null(name) => None,
                name if is_identifier(name) => Some(name.to_owned()),
                _ => return Err(malformed()),
            };
            Ok((variable, offset(rest.trim())?))
        };
        let Some(loaded) = text.trim().strip_prefix('*') else {
            return sum(text).map(|(variable, offset)| Self { variable, load_at: None, offset });
        };
        match loaded.trim_start().strip_prefix('(').map(|rest| rest.split_once(')')) {
            None => sum(loaded).map(|(variable, offset)| Self { variable, load_at: Some(0), offset }),
            Some(Some((inner, rest))) => {
                let (variable, load_at) = sum(inner)?;
                Ok(Self { variable, load_at: Some(load_at), offset: offset(rest.trim())? })
            }
            Some(None) => Err(malformed()),
        }
    }
}

impl fmt::Display for Pointer {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let name = self.variable.as_deref().unwrap_or("null");
        match self.load_at {
            None => f.write_str(name),
            Some(0) => write!(f, "*{name}"),
            Some(at) => write!(f, "*({name}{at:+})"),
        }?;
        if self.offset == 0 { Ok(()) } else { write!(f, "{:+}", self.offset) }
    }
}

fn is_null(name: &str) -> bool {
    name.eq_ignore_ascii_case("null") || name == "nullptr"
}

fn is_identifier(name: &str) -> bool {
    let mut bytes = name.bytes();
    name.len() <= 64
        && bytes.next().is_some_and(|first| first.is_ascii_alphabetic() || first == b'_')
        && bytes.all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

impl<'de> Deserialize<'de> for Written {
    /// A bare `null`, which is what YAML makes of an unquoted one, is the null pointer too.
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Raw::deserialize(deserializer)?.unquoted().parse().map(Self).map_err(serde::de::Error::custom)
    }
}

impl<'de> Deserialize<'de> for Name {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match String::deserialize(deserializer)? {
            name if is_identifier(&name) && !is_null(&name) => Ok(Self(name)),
            name => Err(serde::de::Error::custom(format!(
                "`{}` is not a name; use up to 64 letters, digits and underscores, as in C, and not null",
                excerpt(&name)
            ))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pointers_print_as_they_are_written() {
        for text in ["a", "a+4", "a-4", "null", "null+8", "*a", "*a+4", "*(a+8)", "*(a+8)-4"] {
            assert_eq!(text.parse::<Pointer>().unwrap().to_string(), text);
        }
        assert_eq!(" * a + 4 ".parse::<Pointer>().unwrap().to_string(), "*a+4");
        for text in ["", "4096", "0x10", "**a", "a+", "a+b", "a+1+2", "*(a", "a[1]", "a b", "a+99999999999"] {
            assert!(text.parse::<Pointer>().is_err(), "{text}");
        }
    }
}
