//! Reads and writes the operands of an instruction that is being lowered.

use std::collections::HashSet;

use crate::ptx::syntax::Operand;

/// What a lowering needs to know of its module.
pub struct Surroundings<'a> {
    pub architecture: u32,
    pub variables: HashSet<&'a str>,
}

impl Surroundings<'_> {
    /// Into a register of 64 bits. A shared address may be in one of 32.
    pub fn copy_address(&self, to: &str, base: &str, is_shared: bool) -> String {
        let instruction = if is_shared && !self.variables.contains(base) { "cvt.u64.u32" } else { "mov.u64" };
        format!("{instruction} {to}, {base};")
    }
}

/// The registers of a vector, or a single one.
pub fn registers(operand: &Operand) -> Vec<String> {
    match operand {
        Operand::List(items) => items.iter().map(ToString::to_string).collect(),
        single => vec![single.to_string()],
    }
}

pub fn vector(registers: &[String]) -> String {
    format!("{{{}}}", registers.join(", "))
}

/// The base and the offset in square brackets.
pub fn address<'a>(operand: &Operand<'a>) -> Option<(&'a str, i64)> {
    let Operand::Address(parts) = operand else { return None };
    if let [Operand::Name(base, offset)] = parts[..] { Some((base, offset)) } else { None }
}
