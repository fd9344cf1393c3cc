//! A PTX module as it is written.

#[derive(Debug, Default)]
pub struct Module<'a> {
    pub variables: Vec<Variable<'a>>,
    pub functions: Vec<Function<'a>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Space {
    Reg,
    Param,
    Local,
    Shared,
    Global,
    Const,
}

#[derive(Debug, Clone)]
pub struct Variable<'a> {
    pub name: &'a str,
    pub space: Space,
    /// As in `b8` or `f32`.
    pub dtype: &'a str,
    /// Zero for an array of no stated size.
    pub bytes: u64,
    pub alignment: u64,
    pub is_managed: bool,
    /// `%r<8>` declares `%r0` to `%r7`.
    pub is_numbered: bool,
    /// Flattened.
    pub initializer: Vec<Operand<'a>>,
}

#[derive(Debug)]
pub struct Function<'a> {
    pub name: &'a str,
    pub is_kernel: bool,
    pub results: Vec<Variable<'a>>,
    pub parameters: Vec<Variable<'a>>,
    /// From `__launch_bounds__`.
    pub most_threads: Option<u64>,
    /// `None` if it is only declared.
    pub body: Option<Vec<Statement<'a>>>,
}

#[derive(Debug)]
pub enum Statement<'a> {
    OpenScope,
    CloseScope,
    Declare(Variable<'a>),
    Label(&'a str),
    BranchTargets(&'a str, Vec<Operand<'a>>),
    Instruction(Instruction<'a>),
}

#[derive(Debug)]
pub struct Instruction<'a> {
    /// A predicate, or its `Not`.
    pub guard: Option<Operand<'a>>,
    pub opcode: &'a str,
    pub modifiers: Vec<&'a str>,
    pub operands: Vec<Operand<'a>>,
    pub location: Location,
}

#[derive(Debug, Default, Clone, Copy)]
pub struct Location {
    /// The user's own line, through any inlined headers. Zero if there is none.
    pub line: u32,
    /// It is those headers' code, or that of another header which they call.
    pub is_in_cooperative_groups: bool,
    /// Likewise for the headers of pipelines and `memcpy_async`.
    pub is_in_async_copy: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Operand<'a> {
    /// A register, a variable, a function or a label, and the bytes added to it.
    Name(&'a str, i64),
    Not(&'a str),
    Integer(i64),
    F32(u32),
    F64(u64),
    /// In square brackets.
    Address(Vec<Operand<'a>>),
    /// In braces or parentheses, or joined by `|`.
    List(Vec<Operand<'a>>),
    /// In an initializer: the byte of an address that a mask picks out.
    Masked(u64, Box<Operand<'a>>),
}

/// `None` for what is not a fundamental type.
pub fn type_bytes(name: &str) -> Option<u64> {
    Some(match name {
        "b8" | "u8" | "s8" | "pred" => 1,
        "b16" | "u16" | "s16" | "f16" | "bf16" => 2,
        "b32" | "u32" | "s32" | "f32" | "f16x2" | "bf16x2" => 4,
        "b64" | "u64" | "s64" | "f64" => 8,
        _ => return None,
    })
}
