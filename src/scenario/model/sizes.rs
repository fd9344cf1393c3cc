//! Defaults for dtypes and lengths, and values in a dtype.

use super::contents::{Recipe, Snapshot};
use super::pointers::Target;
use super::{Model, Result, Subject};
use crate::array::{DType, Literal};
use crate::scenario::finding::FindingKind;
use crate::scenario::plan::{Pointer, Type, Value};
use crate::scenario::syntax::Item;
use crate::scenario::{Error, limits};

impl Model {
    /// The step's own dtype, or else that of the first target that has one.
    pub(super) fn dtype(&self, given: Option<Type>, targets: &[&Target]) -> Result<Type> {
        given.or_else(|| targets.iter().find_map(|target| self.allocation_of(target)?.dtype)).ok_or_else(|| {
            Error::invalid("dtype", format!("give it here, since it cannot be known from `{}`", targets[0].text))
        })
    }

    /// The bytes from `target` to the end of its allocation; one `unit` if it is outside, so that the step is not void.
    pub(super) fn rest(&self, target: &Target, unit: u64) -> Option<u64> {
        let bytes = self.allocation_of(target)?.bytes;
        let rest = if (0..bytes).contains(&target.offset()) { (bytes - target.offset()) as u64 } else { 0 };
        Some(if bytes == 0 { 0 } else { rest.max(unit) })
    }

    pub(super) fn len(&self, given: Option<u64>, dtype: Type, targets: &[&Target]) -> Result<u64> {
        let rest =
            || targets.iter().find_map(|target| self.rest(target, dtype.size())).map(|bytes| bytes / dtype.size());
        let len = given.or_else(rest).ok_or_else(|| unknown_size("len", targets[0]))?;
        limits::REACH.check("len", len.saturating_mul(dtype.size()))?;
        Ok(len)
    }

    /// The size of a copy or memset: `bytes`, or `len` elements, or as much as every target has room for.
    pub(super) fn byte_count(
        &self,
        len: Option<u64>,
        bytes: Option<u64>,
        dtype: Option<Type>,
        targets: &[&Target],
    ) -> Result<u64> {
        match (len, bytes) {
            (Some(_), Some(_)) => Err(Error::invalid("bytes", "give `len` or `bytes`, not both")),
            (Some(len), None) => limits::REACH.check("len", len.saturating_mul(self.dtype(dtype, targets)?.size())),
            (None, Some(bytes)) => limits::REACH.check("bytes", bytes),
            (None, None) => targets
                .iter()
                .filter_map(|target| self.rest(target, 1))
                .min()
                .ok_or_else(|| unknown_size("bytes", targets[0])),
        }
    }

    pub(super) fn check_type(&mut self, target: &Target, used_as: Type) {
        let Some((id, declared)) = target.allocation().and_then(|id| Some((id, self.allocations[id].dtype?))) else {
            return;
        };
        if alike(declared, used_as) {
            return;
        }
        let message = format!(
            "`{}` holds {declared}, but this step treats it as {used_as}. Nothing converts the values: the same bytes are read another way.",
            target.text
        );
        let fix = format!("Use {declared} here, or allocate `{}` as {used_as}.", self.allocations[id].name);
        // Looking at an object's bytes, or carving objects out of bytes, is allowed in C++.
        if used_as.size().min(declared.size()) == 1 {
            self.warning(FindingKind::TypeMismatch, Subject::Allocation(id), message, fix);
        } else {
            self.error_once(FindingKind::TypeMismatch, Subject::Allocation(id), message, fix);
        }
    }

    /// `bytes` of `items`, repeated as needed. `resolve` says where each pointer among them points.
    pub(super) fn values(
        &mut self,
        field: &str,
        items: &[Item],
        dtype: Type,
        bytes: u64,
        mut resolve: impl FnMut(&mut Self, &str, &Pointer) -> Result<Target>,
    ) -> Result<(Vec<Value>, Snapshot)> {
        let (mut values, mut numbers, mut pointers) = (Vec::new(), Vec::new(), Vec::new());
        for (index, Item(text)) in items.iter().enumerate() {
            let field = || if field == "values" { format!("values[{index}]") } else { field.to_owned() };
            if let Type::Number(dtype) = dtype {
                let scalar =
                    Literal::from(text.as_str()).to_scalar(dtype).map_err(|error| Error::invalid(&field(), error))?;
                numbers.extend_from_slice(&scalar.bits.to_le_bytes()[..dtype.size() as usize]);
                values.push(Value::Bits(scalar.bits));
            } else {
                let pointer: Pointer = text.parse().map_err(|error| Error::invalid(&field(), error))?;
                pointers.push(resolve(self, &field(), &pointer)?.value);
                values.push(Value::Pointer(pointer));
            }
        }
        let recipe = match dtype {
            Type::Number(_) => Some(Recipe::Bytes(numbers)),
            Type::Ptr => pointers.into_iter().collect::<Option<_>>().map(Recipe::Pointers),
        };
        Ok((values, recipe.map(|recipe| self.store.make(recipe, bytes as i64)).unwrap_or_default()))
    }
}

/// The dtype of values written to untyped memory.
pub fn natural_type(items: &[Item]) -> Type {
    let literal = |item: &Item| Literal::from(item.0.as_str());
    if items.iter().any(|item| literal(item).to_scalar(DType::F64).is_err()) {
        Type::Ptr
    } else if items.iter().all(|item| literal(item).natural_dtype() == DType::I64) {
        Type::Number(DType::I64)
    } else {
        Type::Number(DType::F64)
    }
}

/// Equal but for sign, which C++ lets alias.
pub fn alike(a: Type, b: Type) -> bool {
    (a == Type::Ptr) == (b == Type::Ptr) && a.stored_as().unsigned() == b.stored_as().unsigned()
}

fn unknown_size(field: &str, target: &Target) -> Error {
    Error::invalid(field, format!("give it here, since it cannot be known from `{}`", target.text))
}
