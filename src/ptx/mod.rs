//! Reads PTX text into its declarations and statements. It knows no instruction: each is an opcode, its modifiers and
//! its operands, so one that the emulator lacks only stops a thread that reaches it.

mod parser;
mod syntax;
mod tokens;

pub use parser::{outline, parse, source_line, without_dots};
pub use syntax::{
    Function, Instruction, Module, Operand, Space, Statement, Variable, file_and_line, line_code, names_in, type_bytes,
};
pub use tokens::SyntaxError;
