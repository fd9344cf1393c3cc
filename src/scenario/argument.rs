//! What a launch passes to a kernel of the source, as it is written.

use serde::{Deserialize, Deserializer};
use utoipa::ToSchema;

use super::pointer::{Pointer, Written};
use crate::array::{DType, Literal};
use crate::document::{Error, Object, Raw, excerpt};

const MAX_DEPTH: usize = 16;

#[derive(Debug, Clone)]
pub enum Argument {
    Pointer(Pointer),
    /// With no dtype it takes the parameter's.
    Number {
        dtype: Option<DType>,
        value: Literal,
    },
    /// The fields of a struct, in order. Those of a mapping have names.
    Struct(Vec<(Option<String>, Argument)>),
}

/// A number or a pointer inside a struct.
pub struct Leaf<'a> {
    /// As in `args[0][2].x`.
    pub place: String,
    /// The keys of the mappings around it, outermost first.
    pub names: Vec<&'a str>,
    pub value: &'a Argument,
}

impl Argument {
    pub fn count_leaves(&self) -> usize {
        match self {
            Self::Struct(fields) => fields.iter().map(|(_, field)| field.count_leaves()).sum(),
            _ => 1,
        }
    }

    pub fn leaves(&self, place: &str) -> Vec<Leaf<'_>> {
        let Self::Struct(fields) = self else {
            return vec![Leaf { place: place.into(), names: Vec::new(), value: self }];
        };
        let mut leaves = Vec::new();
        for (index, (name, field)) in fields.iter().enumerate() {
            let place = name.as_ref().map_or(format!("{place}[{index}]"), |name| format!("{place}.{}", excerpt(name)));
            for mut leaf in field.leaves(&place) {
                leaf.names.splice(..0, name.as_deref());
                leaves.push(leaf);
            }
        }
        leaves
    }

    pub(super) fn read(raw: Raw, depth: usize, pointer: fn(Raw) -> Result<Pointer, Error>) -> Result<Self, Error> {
        #[derive(Deserialize)]
        struct Typed {
            dtype: DType,
            value: Literal,
        }
        if depth > MAX_DEPTH {
            return Err(Error::invalid("", format!("fields are nested over {MAX_DEPTH} deep")));
        }
        match raw.0 {
            "true" => Ok(Self::Number { dtype: None, value: Literal::from("1") }),
            "false" => Ok(Self::Number { dtype: None, value: Literal::from("0") }),
            list if list.starts_with('[') => {
                let field = |(index, item)| match Self::read(item, depth + 1, pointer) {
                    Ok(field) => Ok((None, field)),
                    Err(error) => Err(error.within(&format!("[{index}]"))),
                };
                raw.read::<Vec<Raw>>()?.into_iter().enumerate().map(field).collect::<Result<_, _>>().map(Self::Struct)
            }
            mapping if mapping.starts_with('{') => {
                let mapping = Object::parse(mapping)?;
                if mapping.entries().any(|(name, _)| name == "dtype") {
                    return mapping.read().map(|Typed { dtype, value }| Self::Number { dtype: Some(dtype), value });
                }
                let field = |(name, item): (&str, Raw)| match Self::read(item, depth + 1, pointer) {
                    Ok(field) => Ok((Some(name.to_owned()), field)),
                    Err(error) => Err(error.within(&excerpt(name))),
                };
                mapping.entries().map(field).collect::<Result<_, _>>().map(Self::Struct)
            }
            _ => {
                raw.read().map(|value| Self::Number { dtype: None, value }).or_else(|_| pointer(raw).map(Self::Pointer))
            }
        }
    }
}

impl<'de> Deserialize<'de> for Argument {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let pointer = |raw: Raw| raw.read().map(|Written(pointer)| pointer);
        Self::read(Raw::deserialize(deserializer)?, 0, pointer).map_err(serde::de::Error::custom)
    }
}

impl utoipa::PartialSchema for Argument {
    fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
        let description = "A pointer, a number, or a typed number: `{dtype: f32, value: 2.5}`. \
                           A struct or a vector is its fields in order: `[a, 100]` or `{x: 1, y: 2}`.";
        utoipa::openapi::ObjectBuilder::new()
            .schema_type(utoipa::openapi::schema::SchemaType::AnyValue)
            .description(Some(description))
            .into()
    }
}

impl ToSchema for Argument {}
