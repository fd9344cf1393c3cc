//! A serde front end over JSON text that is split one level at a time.
//!
//! serde_json alone would round numbers through `f64` before their dtype is known, match enum values by exact case,
//! and word its errors for programmers. Here each value stays text until its type asks for it.

use std::borrow::Cow;
use std::collections::HashSet;
use std::fmt;
use std::ops::Range;

use serde::de::{self, Deserialize, DeserializeSeed, Deserializer, IntoDeserializer, Visitor};
use serde_json::value::RawValue;

use super::{Error, excerpt, unknown_name};
use crate::decimal;

/// A JSON object whose values are still text.
pub struct Object<'a> {
    entries: Vec<(String, &'a str)>,
}

/// The text of one JSON value, for types that parse it themselves.
#[derive(Debug, Clone, Copy)]
pub struct Raw<'a>(pub &'a str);

impl<'a> Object<'a> {
    /// Splits a whole document. Blank text is an empty object.
    pub fn parse(json: &'a str) -> Result<Self, Error> {
        if json.trim_start().is_empty() {
            return Ok(Self { entries: Vec::new() });
        }
        let unreadable = |error: serde_json::Error| Error::Unreadable {
            reason: format!("not valid JSON: {error}{}", cause_at(json, &error)),
            line: Some(error.line() as u32).filter(|&line| line > 0),
        };
        if !json.trim_start().starts_with('{') {
            let value: &RawValue = serde_json::from_str(json).map_err(unreadable)?;
            return Err(Raw(value.get()).expected("an object, as in {\"name\": value}"));
        }
        Self::from_entries(split_fields(json).map_err(unreadable)?)
    }

    /// Takes each value as the text of one JSON value.
    pub fn from_entries(entries: Vec<(String, &'a str)>) -> Result<Self, Error> {
        let mut seen = HashSet::new();
        if let Some((name, _)) = entries.iter().find(|(name, _)| !seen.insert(name)) {
            return Err(Error::invalid(excerpt(name), "this field is given twice"));
        }
        Ok(Self { entries })
    }

    /// In the order they were written.
    pub fn entries(&self) -> impl Iterator<Item = (&str, Raw<'a>)> {
        self.entries.iter().map(|(name, value)| (name.as_str(), Raw(value)))
    }

    /// Reads and removes one field.
    pub fn take<T: Deserialize<'a>>(&mut self, name: &str) -> Result<Option<T>, Error> {
        let found = self.entries.iter().position(|(other, _)| other == name).map(|index| self.entries.remove(index));
        found.map_or(Ok(None), |(_, value)| Raw(value).read().map_err(|error| error.within(name)))
    }

    pub fn read<T: Deserialize<'a>>(self) -> Result<T, Error> {
        T::deserialize(self)
    }
}

impl<'a> Raw<'a> {
    pub fn read<T: Deserialize<'a>>(self) -> Result<T, Error> {
        T::deserialize(self)
    }

    /// What a string holds, with its escapes undone, or else the value as it is written.
    pub fn unquoted(self) -> Cow<'a, str> {
        match self.0.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
            None => Cow::Borrowed(self.0),
            // An escape that is no character stays as it is, for the caller to refuse.
            Some(inner) if inner.contains('\\') => serde_json::from_str(self.0).map_or(inner.into(), Cow::Owned),
            Some(inner) => Cow::Borrowed(inner),
        }
    }

    pub fn expected(self, what: &str) -> Error {
        Error::invalid("", format!("expected {what}, but got {}", excerpt(self.0)))
    }

    fn string(self) -> Result<String, Error> {
        serde_json::from_str(self.0).map_err(|_| self.expected("a string"))
    }

    fn whole_number<T: TryFrom<i128>>(self, least: impl fmt::Display, most: impl fmt::Display) -> Result<T, Error> {
        let number = decimal::parse_integer(&self.unquoted()).ok().and_then(|number| T::try_from(number).ok());
        number.ok_or_else(|| self.expected(&format!("a whole number from {least} to {most}")))
    }
}

/// What people do not see, or do not expect JSON to mind.
fn cause_at(json: &str, error: &serde_json::Error) -> &'static str {
    let line = json.split('\n').nth(error.line().saturating_sub(1)).unwrap_or_default();
    match line.as_bytes().get(error.column().saturating_sub(1)..).unwrap_or_default() {
        [b'/', b'/' | b'*', ..] | [b'#', ..] => "; JSON has no comments, so take this one out",
        [0xc2, 0xa0, ..] => "; that is a no-break space (U+00A0), so type a plain space in its place",
        _ => "",
    }
}

/// Free text. A number or a boolean is taken as it is written, since YAML needs no quotes around a title like 2024.
#[derive(Debug, Clone)]
pub struct Text(pub String);

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Raw::deserialize(deserializer)? {
            raw if raw.0.starts_with(['"', '[', '{']) || raw.0 == "null" => {
                raw.string().map(Self).map_err(de::Error::custom)
            }
            raw => Ok(Self(raw.0.into())),
        }
    }
}

impl From<Text> for String {
    fn from(text: Text) -> Self {
        text.0
    }
}

const RAW_MARKER: &str = "gpumem::Raw";

impl<'de: 'a, 'a> Deserialize<'de> for Raw<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Borrowed;
        impl<'de> Visitor<'de> for Borrowed {
            type Value = &'de str;
            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a value read through document::Object")
            }
            fn visit_borrowed_str<E>(self, text: &'de str) -> Result<&'de str, E> {
                Ok(text)
            }
        }
        deserializer.deserialize_newtype_struct(RAW_MARKER, Borrowed).map(Raw)
    }
}

impl<'de> Deserializer<'de> for Object<'de> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_map(FieldAccess { rest: self.entries.into_iter(), current: Default::default() })
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        known: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        match self.entries.iter().find(|(name, _)| !known.contains(&name.as_str())) {
            Some((name, _)) => Err(Error::Invalid {
                path: String::new(),
                reason: unknown_name("field", name, known),
                unknown_field: Some(excerpt(name)),
            }),
            None => self.deserialize_any(visitor),
        }
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit unit_struct
        newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}

struct FieldAccess<'a> {
    rest: std::vec::IntoIter<(String, &'a str)>,
    current: (String, &'a str),
}

impl<'de> de::MapAccess<'de> for FieldAccess<'de> {
    type Error = Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>, Error> {
        let Some(entry) = self.rest.next() else { return Ok(None) };
        self.current = entry;
        seed.deserialize(self.current.0.as_str().into_deserializer()).map(Some)
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, Error> {
        seed.deserialize(Raw(self.current.1)).map_err(|error| error.within(&self.current.0))
    }
}

struct Items<'a>(std::iter::Enumerate<std::vec::IntoIter<&'a RawValue>>);

impl<'de> de::SeqAccess<'de> for Items<'de> {
    type Error = Error;

    fn next_element_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Result<Option<T::Value>, Error> {
        let Some((index, item)) = self.0.next() else { return Ok(None) };
        seed.deserialize(Raw(item.get())).map(Some).map_err(|error| error.within(&format!("[{index}]")))
    }
}

impl<'de> Deserializer<'de> for Raw<'de> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_string(self.string()?)
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let flag = self.unquoted().to_ascii_lowercase().parse();
        visitor.visit_bool(flag.map_err(|_| self.expected("true or false"))?)
    }

    fn deserialize_u32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_u32(self.whole_number(0, u32::MAX)?)
    }

    fn deserialize_u64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_u64(self.whole_number(0, u64::MAX)?)
    }

    fn deserialize_i64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_i64(self.whole_number(i64::MIN, i64::MAX)?)
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let number = self.unquoted().parse().ok().filter(|number: &f64| number.is_finite());
        visitor.visit_f64(number.ok_or_else(|| self.expected("a finite number"))?)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.0 == "null" { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, name: &'static str, visitor: V) -> Result<V::Value, Error> {
        if name == RAW_MARKER { visitor.visit_borrowed_str(self.0) } else { visitor.visit_newtype_struct(self) }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        // Each item costs 16 bytes here. Arrays of data, which can be larger, are read as `Raw`.
        const MAX_BYTES: usize = 16 << 20;
        if self.0.len() > MAX_BYTES {
            return Err(self.expected(&format!("a list of at most {MAX_BYTES} bytes")));
        }
        let items: Vec<&RawValue> = serde_json::from_str(self.0).map_err(|_| self.expected("a list"))?;
        visitor.visit_seq(Items(items.into_iter().enumerate()))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        known: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        Object::parse(self.0)?.deserialize_struct(name, known, visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        Object::parse(self.0)?.deserialize_any(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        known: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let given = self.string().map_err(|_| self.expected(&format!("one of {}", known.join(", "))))?;
        match known.iter().find(|name| name.eq_ignore_ascii_case(given.trim())) {
            Some(name) => visitor.visit_enum(name.into_deserializer()),
            None => Err(Error::invalid("", unknown_name("value", &given, known))),
        }
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i32 u8 u16 f32 char str string bytes byte_buf unit unit_struct tuple tuple_struct identifier ignored_any
    }
}

/// The one field whose array has a parser of its own.
const LOOSE_FIELD: &str = "data";

pub type Fields<'a> = Vec<(String, &'a str)>;

/// Splits a JSON object into its fields, each still as text. The insides of an array of numbers may be left unread, for
/// its own parser to check.
pub fn split_fields(json: &str) -> serde_json::Result<Fields<'_>> {
    if let Some(fields) = long_array(json).and_then(|insides| split_around(json, insides)) {
        return Ok(fields);
    }
    let strict = serde_json::from_str(json).map(|Entries(fields)| fields);
    let loose = || {
        let insides = loose_array(json)?;
        let is_of_data = |(name, value): &(String, &str)| name == LOOSE_FIELD && value.len() == insides.len() + 2;
        split_around(json, insides.clone()).filter(|fields| fields.iter().any(is_of_data))
    };
    strict.or_else(|error| loose().ok_or(error))
}

/// serde_json takes longer to skip a million numbers than they take to parse.
fn long_array(json: &str) -> Option<Range<usize>> {
    const LONG_BYTES: usize = 256 << 10;
    let middle = Some(json.len() / 2).filter(|_| json.len() > LONG_BYTES)?;
    let open =
        memchr::memrchr3(b'[', b']', b'"', &json.as_bytes()[..middle]).filter(|&at| json.as_bytes()[at] == b'[')?;
    Some(open + 1..middle + memchr::memchr3(b'[', b']', b'"', &json.as_bytes()[middle..])?)
}

/// A field's array with numbers that other languages print and JSON does not allow, such as `+1`, `007`, `.5` and `inf`.
fn loose_array(json: &str) -> Option<Range<usize>> {
    let (mut open, mut depth, mut in_string, mut is_escaped) = (0, 0_usize, false, false);
    for (at, byte) in json.bytes().enumerate() {
        match byte {
            _ if is_escaped => is_escaped = false,
            b'\\' => is_escaped = true,
            b'"' => in_string = !in_string,
            b'[' if !in_string => (open, depth) = (if depth == 0 { at } else { open }, depth + 1),
            b']' if !in_string => {
                depth = depth.checked_sub(1)?;
                if depth == 0 && is_loose(&json[open..=at]) {
                    return Some(open + 1..at);
                }
            }
            _ => {}
        }
    }
    None
}

fn is_loose(array: &str) -> bool {
    let is_padding = |bracket| move |c: char| c == bracket || c.is_ascii_whitespace();
    let tokens =
        || array.split(',').map(|item| item.trim_start_matches(is_padding('[')).trim_end_matches(is_padding(']')));
    let is_one_value = |token: &str| {
        !token.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(token).contains(['[', ']', '{', '"'])
    };
    let is_loose = |token: &str| token.parse::<f64>().is_ok() && serde_json::from_str::<&RawValue>(token).is_err();
    tokens().any(is_loose) && tokens().all(is_one_value)
}

/// `None` unless `insides` are those of an array that is a field, and the rest is valid.
fn split_around(json: &str, insides: Range<usize>) -> Option<Fields<'_>> {
    let rest = [&json[..insides.start], &json[insides.end..]].concat();
    let in_whole = |at: usize| if at >= insides.start { at + insides.len() } else { at };
    let (mut fields, mut is_a_field) = (Vec::new(), false);
    for (name, value) in serde_json::from_str::<Entries>(&rest).ok()?.0 {
        let start = value.as_ptr() as usize - rest.as_ptr() as usize;
        is_a_field |= start + 1 == insides.start && value == "[]";
        fields.push((name, &json[in_whole(start)..in_whole(start + value.len())]));
    }
    is_a_field.then_some(fields)
}

/// Unlike a map, keeps repeated names so that they can be refused.
struct Entries<'a>(Vec<(String, &'a str)>);

impl<'de> Deserialize<'de> for Entries<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        const MAX_FIELDS: usize = 256;
        struct Collect;
        impl<'de> Visitor<'de> for Collect {
            type Value = Entries<'de>;
            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("an object")
            }
            fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                let mut entries = Vec::new();
                while let Some((name, value)) = map.next_entry::<String, &RawValue>()? {
                    if entries.len() == MAX_FIELDS {
                        return Err(de::Error::custom(format!("an object has over {MAX_FIELDS} fields")));
                    }
                    entries.push((name, value.get()));
                }
                Ok(Entries(entries))
            }
        }
        deserializer.deserialize_map(Collect)
    }
}
