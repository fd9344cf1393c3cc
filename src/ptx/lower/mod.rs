//! Spells compound instructions out as plain ones, so that the emulator and the checks on the GPU both see ordinary loads
//! and stores in them.
//!
//! The result is PTX but for two forms of our own: `st.later`, which `copies` makes, and `ldmatrix.rows`, from `tiles`.

mod copies;
mod tiles;

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::ops::Range;

use super::parser::parse;
use super::syntax::{Instruction, Operand, Statement};

/// The shared memory that a GPU sets aside for cooperative groups from `sm_80` on becomes a variable whose name starts so.
pub const RESERVED_SHARED: &str = "gpumem_reserved_";
const RESERVED_REGISTER: &str = "%reserved_smem_offset_1";
const RESERVED_BYTES: u32 = 288;

/// What a lowering needs to know of its module.
struct Surroundings<'a> {
    architecture: u32,
    variables: HashSet<&'a str>,
}

impl Surroundings<'_> {
    /// Into a register of 64 bits. A shared address may be in one of 32.
    fn copy_address(&self, to: &str, base: &str, is_shared: bool) -> String {
        let instruction = if is_shared && !self.variables.contains(base) { "cvt.u64.u32" } else { "mov.u64" };
        format!("{instruction} {to}, {base};")
    }
}

/// `number` tells it from the texts that it is linked with. What is not understood stays as it is.
pub fn lower(text: &str, number: usize) -> Cow<'_, str> {
    let is_plain = !["wmma.", "ldmatrix.", "cp.async.", RESERVED_REGISTER].iter().any(|word| text.contains(word));
    let Some(module) = (!is_plain).then(|| parse(&[text], &[]).ok()).flatten() else { return text.into() };
    let variables = module.static_variables().map(|variable| variable.name).collect();
    let (surroundings, mut lowered, mut done) =
        (Surroundings { architecture: module.architecture, variables }, String::new(), 0);
    // By name, or for `%p<8>` by stem: whether its latest declaration is of a predicate.
    let mut declared = HashMap::new();
    for statement in module.functions.iter().flat_map(|function| function.body.iter().flatten()) {
        if let Statement::Declare(variable) = statement {
            declared.insert(variable.name, variable.dtype == "pred");
        }
        let is_predicate = |operand: &Operand| match *operand {
            Operand::Name(name, _) => {
                declared.get(name).or(declared.get(name.trim_end_matches(char::is_numeric))) == Some(&true)
            }
            _ => matches!(operand, Operand::Not(_)),
        };
        let Statement::Instruction(written) = statement else { continue };
        let plain = match written.opcode {
            "cp" => copies::copy(written, &surroundings, is_predicate),
            "ldmatrix" => tiles::load_matrix(written),
            "wmma" => tiles::warp_matrix(written, &surroundings),
            _ => None,
        };
        let Some((plain, Range { start, end })) = plain.and_then(|it| Some((it, span(text, written)?))) else {
            continue;
        };
        lowered += &text[done..start];
        // A guard stays where it is, and now decides a branch.
        lowered += &match written.guard {
            None => format!("{{ {plain} }}"),
            Some(_) => format!(
                "bra $lowered_{start}; bra $lowered_{end}_end; $lowered_{start}: {{ {plain} }} $lowered_{end}_end:"
            ),
        };
        done = end;
    }
    lowered += &text[done..];
    if lowered.contains(RESERVED_REGISTER) {
        let name = format!("{RESERVED_SHARED}{number}");
        lowered =
            lowered.replace(RESERVED_REGISTER, &name) + &format!("\n.shared .align 16 .b8 {name}[{RESERVED_BYTES}];\n");
    }
    lowered.into()
}

/// From its opcode to its semicolon.
fn span(text: &str, written: &Instruction) -> Option<Range<usize>> {
    let start = written.opcode.as_ptr().addr() - text.as_ptr().addr();
    Some(start..start + text[start..].find(';')? + 1)
}

/// The registers of a vector, or a single one.
fn registers(operand: &Operand) -> Vec<String> {
    match operand {
        Operand::List(items) => items.iter().map(ToString::to_string).collect(),
        single => vec![single.to_string()],
    }
}

fn vector(registers: &[String]) -> String {
    format!("{{{}}}", registers.join(", "))
}

/// The base and the offset in square brackets.
fn address<'a>(operand: &Operand<'a>) -> Option<(&'a str, i64)> {
    let Operand::Address(parts) = operand else { return None };
    if let [Operand::Name(base, offset)] = parts[..] { Some((base, offset)) } else { None }
}
