//! Serde and OpenAPI implementations for the enums of `rules`, which itself may depend on neither.

use serde::de::{EnumAccess, Error, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use utoipa::openapi::{ObjectBuilder, RefOr, Schema};

use crate::array::DType;
use crate::rules::{Direction, Space, Type};

/// Gives an enum the schema of its names, as strum has them.
macro_rules! schema_by_name {
    ($Enum:ty, $schema_name:literal) => {
        impl utoipa::PartialSchema for $Enum {
            fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
                $crate::explain::by_name::one_of(<$Enum as strum::VariantNames>::VARIANTS)
            }
        }

        impl utoipa::ToSchema for $Enum {
            fn name() -> std::borrow::Cow<'static, str> {
                $schema_name.into()
            }
        }
    };
}
pub(crate) use schema_by_name;

schema_by_name!(Space, "Space");
schema_by_name!(Direction, "Direction");

impl Serialize for Space {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl Serialize for Direction {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

pub fn one_of(names: &[&str]) -> RefOr<Schema> {
    ObjectBuilder::new().schema_type(utoipa::openapi::Type::String).enum_values(Some(names.iter().copied())).into()
}

impl<'de> Deserialize<'de> for Space {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        variant_name(deserializer, <Self as strum::VariantNames>::VARIANTS)?.parse().map_err(Error::custom)
    }
}

impl<'de> Deserialize<'de> for Direction {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        variant_name(deserializer, <Self as strum::VariantNames>::VARIANTS)?.parse().map_err(Error::custom)
    }
}

/// Deserialises as an enum and not a string, so that the document's reader ignores case and suggests the nearest name.
fn variant_name<'de, D: Deserializer<'de>>(
    deserializer: D,
    known: &'static [&'static str],
) -> Result<String, D::Error> {
    struct Name;
    impl<'de> Visitor<'de> for Name {
        type Value = String;
        fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
            f.write_str("a name")
        }
        fn visit_enum<A: EnumAccess<'de>>(self, variants: A) -> Result<String, A::Error> {
            variants.variant().map(|(name, _)| name)
        }
    }
    deserializer.deserialize_enum("", known, Name)
}

impl Serialize for Type {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Type {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match String::deserialize(deserializer)? {
            name if ["ptr", "pointer"].iter().any(|ptr| name.trim().eq_ignore_ascii_case(ptr)) => Ok(Self::Ptr),
            name => name.parse().map(Self::Number).map_err(|error| Error::custom(format!("{error}, or ptr"))),
        }
    }
}

impl utoipa::PartialSchema for Type {
    fn schema() -> RefOr<Schema> {
        one_of(&[<DType as strum::VariantNames>::VARIANTS, &["ptr"]].concat())
    }
}

impl utoipa::ToSchema for Type {
    fn name() -> std::borrow::Cow<'static, str> {
        "ScenarioDType".into()
    }
}
