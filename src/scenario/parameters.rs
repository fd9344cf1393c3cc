//! Holds each argument of a launch against the signature of a user's kernel.

use super::argument::{Argument, Leaf};
use super::error::{Error, Result};
use super::plan::{self, SourceLaunch};
use super::pointer::Pointer;
use super::syntax::Dimensions;
use crate::rules::Type;
use crate::toolchain::{Field, Kernel, Layout, Parameter, ValueType};

const MAX_FIELDS_SHOWN: usize = 16;

/// Refuses a pointer that names nothing. It is given the pointer's field too.
pub type CheckPointer<'a> = &'a dyn Fn(&str, &Pointer) -> Result<()>;

/// A launch on the default stream.
pub fn bind(
    (name, kernel): (&str, &Kernel),
    given: &[Argument],
    [grid, block]: [Option<Dimensions>; 2],
    shared_bytes: Option<u32>,
    check: CheckPointer,
) -> Result<SourceLaunch> {
    let wanted = &kernel.parameters;
    if given.len() != wanted.len() {
        let types = Vec::from_iter(wanted.iter().map(describe)).join(", ");
        let takes = format!("`{name}` takes {} ({types}), but there are {}", wanted.len(), given.len());
        return Err(Error::invalid("args", takes));
    }
    let argument = |(index, (given, wanted)): (usize, (_, &Parameter))| {
        let place = &format!("args[{index}]");
        match kernel.layouts.get(&index) {
            Some(layout) => structure(check, name, place, given, wanted.bytes(), layout),
            None => scalar(check, name, place, given, wanted),
        }
    };
    let [grid, block] = [grid, block].map(|given| given.map_or([1; 3], |Dimensions(extents)| extents));
    Ok(SourceLaunch {
        kernel: name.into(),
        lowered_name: kernel.lowered_name.clone(),
        arguments: given.iter().zip(wanted).enumerate().map(argument).collect::<Result<_>>()?,
        grid,
        block,
        shared_bytes: shared_bytes.unwrap_or(0),
        static_shared_bytes: kernel.resources.as_ref().map_or(0, |used| used.shared_bytes),
        stream: None,
    })
}

fn structure(
    check: CheckPointer,
    kernel: &str,
    place: &str,
    given: &Argument,
    bytes: u64,
    layout: &Layout,
) -> Result<plan::Argument> {
    let takes = match layout {
        Ok(fields) => format!("`{kernel}` takes a struct here, as a list of its {}", describe_fields(fields)),
        Err(why) => format!(
            "`{kernel}` takes a struct of {bytes} bytes here, whose layout is not known since {why}; list fields that \
             fill it by C's rules, as pointers and typed numbers such as {{dtype: f32, value: 2}}"
        ),
    };
    let refuse = |place: &str, but: &str| Error::invalid(place, format!("{takes}, but {but}"));
    let count = given.count_leaves();
    if !matches!(given, Argument::Struct(_)) {
        return Err(refuse(place, "this is not a list"));
    }
    if count as u64 > bytes || layout.as_ref().is_ok_and(|fields| fields.len() != count) {
        return Err(refuse(place, &format!("this has {count}")));
    }
    let leaves = given.leaves(place);
    let fields = match layout {
        Ok(fields) => {
            if let Some((leaf, field)) = leaves.iter().zip(fields).find(|(leaf, field)| !is_named_as(leaf, field)) {
                return Err(refuse(&leaf.place, &format!("this stands where `{}` does", field.path)));
            }
            fields.iter().map(|field| (field.offset, field.kind)).collect()
        }
        Err(_) => {
            let kind = |leaf: &Leaf| stated_type(leaf.value).ok_or_else(|| refuse(&leaf.place, "this has no dtype"));
            let (fields, total) = lay_out(&leaves.iter().map(kind).collect::<Result<Vec<_>>>()?);
            if total != bytes {
                return Err(refuse(place, &format!("these come to {total} bytes")));
            }
            fields
        }
    };
    let resolve =
        |(leaf, (offset, kind)): (&Leaf, _)| Ok((offset, scalar(check, kernel, &leaf.place, leaf.value, &kind)?));
    Ok(plan::Argument::Struct { bytes, fields: leaves.iter().zip(fields).map(resolve).collect::<Result<_>>()? })
}

/// Lists may stand for some of the levels, so the names given need only be among the field's, in order.
fn is_named_as(leaf: &Leaf, field: &Field) -> bool {
    let mut names = field.names();
    leaf.names.iter().all(|given| names.any(|name| name == *given))
}

fn stated_type(given: &Argument) -> Option<Parameter> {
    match given {
        Argument::Pointer(_) => Some(Parameter::Pointer { to: ValueType::Other { bytes: 0 }, is_const: false }),
        Argument::Number { dtype, .. } => dtype.map(|dtype| Parameter::Value(ValueType::Number(dtype))),
        Argument::Struct(_) => None,
    }
}

/// Each field with its offset, and the size of the whole, as C would have them.
fn lay_out(kinds: &[Parameter]) -> (Vec<(u64, Parameter)>, u64) {
    let (mut fields, mut end) = (Vec::new(), 0_u64);
    for &kind in kinds {
        let offset = end.next_multiple_of(kind.bytes());
        fields.push((offset, kind));
        end = offset + kind.bytes();
    }
    (fields, end.next_multiple_of(kinds.iter().map(Parameter::bytes).max().unwrap_or(1)))
}

fn scalar(
    check: CheckPointer,
    kernel: &str,
    field: &str,
    given: &Argument,
    wanted: &Parameter,
) -> Result<plan::Argument> {
    let refuse = |given: &str, why: &str| {
        Err(Error::invalid(field, format!("`{kernel}` takes {} here, but this is {given}{why}", describe(wanted))))
    };
    match (given, *wanted) {
        (Argument::Pointer(pointer), Parameter::Pointer { to, is_const }) => {
            check(field, pointer)?;
            Ok(plan::Argument::Pointer { pointer: pointer.clone(), to: element_type(to), is_const })
        }
        (Argument::Number { dtype: Some(dtype), .. }, Parameter::Value(ValueType::Number(wanted)))
            if dtype.unsigned() != wanted.unsigned() =>
        {
            let why = "; a launch copies bytes and converts nothing, so the kernel would get a wrong value";
            refuse(&dtype.to_string(), why)
        }
        (Argument::Number { dtype, value }, Parameter::Value(ValueType::Number(wanted))) => {
            let scalar = value.to_scalar(dtype.unwrap_or(wanted)).map_err(|error| Error::invalid(field, error))?;
            Ok(plan::Argument::Number { dtype: wanted, bits: scalar.bits })
        }
        (_, Parameter::Reference) => {
            Err(Error::invalid(field, format!("`{kernel}` takes a reference here; make it a pointer or a value")))
        }
        (Argument::Struct(_), _) => refuse("a list of fields", ""),
        (Argument::Pointer(_), _) => refuse("a pointer", ""),
        (Argument::Number { .. }, _) => refuse("a number", ""),
    }
}

fn element_type(value: ValueType) -> Option<Type> {
    match value {
        ValueType::Number(dtype) => Some(Type::Number(dtype)),
        ValueType::Pointer => Some(Type::Ptr),
        ValueType::Other { .. } => None,
    }
}

fn describe(parameter: &Parameter) -> String {
    match parameter {
        Parameter::Pointer { .. } | Parameter::Value(ValueType::Pointer) => "a pointer".into(),
        Parameter::Value(ValueType::Number(dtype)) => format!("{dtype} ({} bytes)", dtype.size()),
        Parameter::Value(ValueType::Other { bytes }) => format!("a struct ({bytes} bytes)"),
        Parameter::Reference => "a reference".into(),
    }
}

fn describe_fields(fields: &[Field]) -> String {
    let describe = |field: &Field| match field.kind {
        Parameter::Value(ValueType::Number(dtype)) => format!("{}: {dtype}", field.path),
        _ => format!("{}: pointer", field.path),
    };
    let mut shown: Vec<String> = fields.iter().take(MAX_FIELDS_SHOWN).map(describe).collect();
    shown.extend((fields.len() > MAX_FIELDS_SHOWN).then(|| "...".into()));
    format!("{} field{} [{}]", fields.len(), if fields.len() == 1 { "" } else { "s" }, shown.join(", "))
}
