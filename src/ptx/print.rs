//! Writes statements out as PTX again. They lose their lines and their initializers.

use std::fmt::{Display, Formatter, Result};

use super::syntax::{Instruction, Operand, Space, Statement, Variable, type_bytes};

/// These may have two destinations, joined by `|`.
const WITH_PAIR: [&str; 4] = ["setp", "shfl", "match", "elect"];

impl Display for Statement<'_> {
    fn fmt(&self, f: &mut Formatter) -> Result {
        match self {
            Self::OpenScope => f.write_str("{"),
            Self::CloseScope => f.write_str("}"),
            Self::Declare(variable) => write!(f, "{variable};"),
            Self::Label(name) => write!(f, "{name}:"),
            Self::BranchTargets(name, targets) => write!(f, "{name}: .branchtargets {};", joined(targets, ", ")),
            Self::Instruction(instruction) => instruction.fmt(f),
        }
    }
}

impl Display for Variable<'_> {
    fn fmt(&self, f: &mut Formatter) -> Result {
        let Self { space, dtype, name, alignment, .. } = self;
        match (space, self.bytes / type_bytes(dtype).unwrap_or(1)) {
            (Space::Reg, 1) => write!(f, ".reg .{dtype} {name}"),
            (Space::Reg, len) => write!(f, ".reg .v{len} .{dtype} {name}"),
            (_, 1) if *alignment == self.bytes && *dtype != "b8" => write!(f, ".{space} .{dtype} {name}"),
            (_, len) => write!(f, ".{space} .align {alignment} .{dtype} {name}[{len}]"),
        }?;
        self.numbered.iter().try_for_each(|count| write!(f, "<{count}>"))
    }
}

impl Display for Instruction<'_> {
    fn fmt(&self, f: &mut Formatter) -> Result {
        self.guard.iter().try_for_each(|guard| write!(f, "@{guard} "))?;
        f.write_str(self.opcode)?;
        self.modifiers.iter().try_for_each(|modifier| write!(f, ".{modifier}"))?;
        for (index, operand) in self.operands.iter().enumerate() {
            f.write_str(if index == 0 { " " } else { ", " })?;
            match operand {
                Operand::List(items) if self.opcode == "call" => write!(f, "({})", joined(items, ", ")),
                Operand::List(items) if WITH_PAIR.contains(&self.opcode) => f.write_str(&joined(items, "|")),
                _ => operand.fmt(f),
            }?;
        }
        f.write_str(";")
    }
}

impl Display for Operand<'_> {
    fn fmt(&self, f: &mut Formatter) -> Result {
        match self {
            Self::Name(name, 0) => f.write_str(name),
            Self::Name(name, offset) => write!(f, "{name}+{offset}"),
            Self::Not(name) => write!(f, "!{name}"),
            Self::Integer(value) => value.fmt(f),
            Self::F32(bits) => write!(f, "0f{bits:08X}"),
            Self::F64(bits) => write!(f, "0d{bits:016X}"),
            Self::Address(parts) => write!(f, "[{}]", joined(parts, ", ")),
            Self::List(items) => write!(f, "{{{}}}", joined(items, ", ")),
            Self::Masked(mask, whole) => write!(f, "{mask:#x}({whole})"),
        }
    }
}

fn joined(operands: &[Operand], separator: &str) -> String {
    Vec::from_iter(operands.iter().map(Operand::to_string)).join(separator)
}

#[cfg(test)]
mod tests {
    use crate::ptx::parse;

    #[test]
    fn what_is_read_is_written_the_same() {
        let statements = [
            ".reg .pred %p<3>;",
            ".reg .v2 .b32 pair;",
            ".local .align 8 .b8 depot[16];",
            "again:",
            "table: .branchtargets again, again;",
            "@!%p1 ld.global.v2.f32 {%f1, %f2}, [%rd1+-8];",
            "shfl.sync.down.b32 %r1|%p2, %r2, 1, 31, -1;",
            "fma.rn.f64 %fd1, %fd2, 0d3FF0000000000000, 0f3F800000;",
            "{",
            ".param .b64 argument;",
            "call.uni (result), f, (argument);",
            "}",
        ];
        let text = format!(".entry k() {{ {} }}", statements.join("\n"));
        let module = parse(&[&text], &[]).unwrap();
        assert_eq!(Vec::from_iter(module.functions[0].body.iter().flatten().map(ToString::to_string)), statements);
    }
}
