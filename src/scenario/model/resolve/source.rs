//! Launches of users' own kernels: each argument is held against the kernel's signature.

use super::resolver::Resolver;
use crate::rules::Type;
use crate::scenario::error::{Error, Result};
use crate::scenario::plan::{self, SourceLaunch};
use crate::scenario::syntax::{Argument, Dimensions, Launch};
use crate::toolchain::{Kernel, Parameter, ValueType};

pub fn launch(resolver: &Resolver, step: &Launch, kernel: &Kernel) -> Result<SourceLaunch> {
    step.check_fields(&["args", "shared_bytes"])?;
    let (given, wanted) = (step.args.as_deref().unwrap_or_default(), &kernel.parameters);
    if given.len() != wanted.len() {
        let types = Vec::from_iter(wanted.iter().map(describe)).join(", ");
        let takes = format!("`{}` takes {} ({types}), but there are {}", step.kernel, wanted.len(), given.len());
        return Err(Error::invalid("args", takes));
    }
    let [grid, block] = [step.grid, step.block].map(|given| given.map_or([1; 3], |Dimensions(extents)| extents));
    let mut launch = SourceLaunch {
        kernel: step.kernel.clone(),
        lowered_name: kernel.lowered_name.clone(),
        arguments: Vec::new(),
        grid,
        block,
        shared_bytes: step.shared_bytes.unwrap_or(0),
        static_shared_bytes: kernel.resources.shared_bytes,
        stream: resolver.stream(&step.stream)?.1,
    };
    resolver.threads(launch.shape())?;
    for (index, (given, wanted)) in given.iter().zip(wanted).enumerate() {
        launch.arguments.push(argument(resolver, &step.kernel, &format!("args[{index}]"), given, wanted)?);
    }
    Ok(launch)
}

fn argument(
    resolver: &Resolver,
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
            resolver.check_name(field, pointer)?;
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
        (_, Parameter::Value(ValueType::Other { .. })) => {
            refuse("a pointer or a number", "; pass the class by pointer instead")
        }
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
        Parameter::Value(ValueType::Other { bytes }) => format!("a class or a reference ({bytes} bytes)"),
    }
}
