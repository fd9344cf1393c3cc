//! Pastes the hooks of `kernels/screen/` into a kernel. The assembler would not inline them by itself, and it is only
//! with their arguments known that they are short.

use std::fmt::{Display, Write};
use std::sync::LazyLock;

use crate::ptx::{self, Function, Instruction, Module, Operand, Statement};

const TEXT: &str = include_str!("../../kernels/ptx/screen.ptx");
static HOOKS: LazyLock<Module> = LazyLock::new(|| ptx::parse(&[TEXT], &[]).expect("it is NVRTC's own"));

/// An argument, of 32 bits or of 64.
#[derive(Clone, Copy)]
pub enum Value<'v> {
    Narrow(&'v dyn Display),
    Wide(&'v dyn Display),
}

impl Value<'_> {
    fn bits(self) -> u32 {
        if let Self::Wide(_) = self { 64 } else { 32 }
    }
}

/// All that the hooks use, for the top of a module. Made private, the hooks themselves are left out as unused.
pub fn declarations() -> String {
    TEXT[TEXT.find(".address_size").unwrap_or(0)..].replace(".visible .func", ".func")
}

/// As `paste`. It runs slower, but takes far less time to compile.
pub fn call(text: &mut String, hook: &str, arguments: &[Value], result: Option<&str>) {
    let mut line = |line: &dyn Display| writeln!(text, "{line}").expect("a string takes any text");
    line(&"{");
    for (index, argument @ (Value::Narrow(value) | Value::Wide(value))) in arguments.iter().enumerate() {
        let bits = argument.bits();
        line(&format_args!(".param .b{bits} gpumem_given_{index}; st.param.b{bits} [gpumem_given_{index}], {value};"));
    }
    let given = Vec::from_iter((0..arguments.len()).map(|index| format!("gpumem_given_{index}"))).join(", ");
    match named(hook).results.first().zip(result) {
        Some((declared, register)) => line(&format_args!(
            ".param .b{0} gpumem_result; call (gpumem_result), gpumem_{hook}, ({given}); ld.param.b{0} {register}, [gpumem_result];",
            8 * declared.bytes
        )),
        None => line(&format_args!("call gpumem_{hook}, ({given});")),
    }
    line(&"}");
}

fn named(hook: &str) -> &'static Function<'static> {
    HOOKS.functions.iter().find(|it| it.name.strip_prefix("gpumem_") == Some(hook)).expect("there is one")
}

/// `result` is the register that takes what the hook gives.
pub fn paste(text: &mut String, hook: &str, arguments: &[Value], result: Option<&str>) {
    let function = named(hook);
    let mut line = |line: &dyn Display| writeln!(text, "{line}").expect("a string takes any text");
    // The body has a scope of its own within this one, since its registers hide the kernel's.
    line(&"{");
    for (index, argument @ (Value::Narrow(value) | Value::Wide(value))) in arguments.iter().enumerate() {
        let bits = argument.bits();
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
