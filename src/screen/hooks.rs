//! Pastes the hooks of `kernels/screen.cu` into a kernel. The assembler would not inline them by itself, and it is only
//! with their arguments known that they are short.

use std::fmt::{Display, Write};
use std::sync::LazyLock;

use crate::ptx::{self, Instruction, Module, Operand, Statement};

const TEXT: &str = include_str!("../../kernels/ptx/screen.ptx");
static HOOKS: LazyLock<Module> = LazyLock::new(|| ptx::parse(&[TEXT], &[]).expect("it is NVRTC's own"));

/// An argument, of 32 bits or of 64.
#[derive(Clone, Copy)]
pub enum Value<'v> {
    Narrow(&'v dyn Display),
    Wide(&'v dyn Display),
}

/// All that the hooks use, for the top of a module. Made private, the hooks themselves are left out as unused.
pub fn declarations() -> String {
    TEXT[TEXT.find(".address_size").unwrap_or(0)..].replace(".visible .func", ".func")
}

/// `result` is the register that takes what the hook gives.
pub fn paste(text: &mut String, hook: &str, arguments: &[Value], result: Option<&str>) {
    let function =
        HOOKS.functions.iter().find(|it| it.name.strip_prefix("gpumem_") == Some(hook)).expect("there is one");
    let mut line = |line: &dyn Display| writeln!(text, "{line}").expect("a string takes any text");
    // The body has a scope of its own within this one, since its registers hide the kernel's.
    line(&"{");
    for (index, argument @ (Value::Narrow(value) | Value::Wide(value))) in arguments.iter().enumerate() {
        let bits = if let Value::Wide(_) = argument { 64 } else { 32 };
        line(&format_args!(".reg .b{bits} %gpumem_{index}_given; mov.b{bits} %gpumem_{index}_given, {value};"));
    }
    line(&"{");
    for statement in function.body.iter().flatten() {
        let Statement::Instruction(Instruction { guard, opcode, modifiers, operands, .. }) = statement else {
            line(statement);
            continue;
        };
        let place = operands.iter().find_map(|it| if let Operand::Address(parts) = it { parts.first() } else { None });
        let is_at = |name: &str| place == Some(&Operand::Name(name, 0));
        if let Some(index) = function.parameters.iter().position(|it| is_at(it.name)) {
            // Like a load, and unlike a move, this may widen.
            line(&format_args!("cvt.{0}.{0} {1}, %gpumem_{index}_given;", modifiers[1], operands[0]));
        } else if let Some(register) = result.filter(|_| function.results.iter().any(|it| is_at(it.name))) {
            line(&format_args!("mov.{} {register}, {};", modifiers[1], operands[1]));
        } else if *opcode == "ret" && guard.is_none() {
            line(&"bra $gpumem_done;");
        } else {
            line(statement);
        }
    }
    line(&"$gpumem_done:\n}\n}");
}
