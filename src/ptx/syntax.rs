//! A PTX module as it is written.

use std::collections::{HashMap, HashSet};

#[derive(Debug, Default)]
pub struct Module<'a> {
    /// As in 75 for `.target sm_75`.
    pub architecture: u32,
    /// As in `(8, 4)` for `.version 8.4`.
    pub version: (u32, u32),
    /// The bytes of each, such as `debug_info`. A label among them reads as zero. Only an outline has them.
    pub sections: HashMap<&'a str, Vec<u8>>,
    pub variables: Vec<Variable<'a>>,
    pub functions: Vec<Function<'a>>,
    /// They are numbered from 1.
    pub frames: Vec<Frame>,
    /// The user's lines where code of Thrust, CUB or cooperative groups touches memory.
    pub library_lines: HashSet<u32>,
}

/// One of the user's lines, in a function that may have been inlined into another.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Frame {
    /// Its symbol.
    pub function: String,
    pub line: u32,
    /// The number of the frame that it was inlined into, or zero.
    pub caller: u32,
}

/// How a name is shared with the modules that this one is linked to.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Linkage {
    Private,
    Public,
    /// Another module defines it.
    External,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::EnumString, strum::Display)]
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
    pub linkage: Linkage,
    pub space: Space,
    /// As in `b8` or `f32`.
    pub dtype: &'a str,
    /// Zero for an array of no stated size.
    pub bytes: u64,
    pub alignment: u64,
    pub is_managed: bool,
    /// `%r<8>` declares `%r0` to `%r7`, and has 8 here.
    pub numbered: Option<u64>,
    /// Flattened. An outline has only an empty list, in place of any that there is.
    pub initializer: Vec<Operand<'a>>,
}

#[derive(Debug)]
pub struct Function<'a> {
    pub name: &'a str,
    pub linkage: Linkage,
    pub is_kernel: bool,
    pub results: Vec<Variable<'a>>,
    pub parameters: Vec<Variable<'a>>,
    /// From `__launch_bounds__`.
    pub max_threads: Option<u64>,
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

#[derive(Debug, Clone)]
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
    /// The number of that line's frame. Zero if there is none.
    pub frame: u32,
    /// It is those headers' code, or that of another header which they call.
    pub is_in_cooperative_groups: bool,
    /// Likewise for the headers of pipelines and `memcpy_async`.
    pub is_in_async_copy: bool,
    /// And for those of Thrust and CUB.
    pub is_in_algorithm: bool,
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

impl<'a> Module<'a> {
    /// Those of its global, constant and shared variables that functions declare are among them.
    pub fn static_variables(&self) -> impl Iterator<Item = &Variable<'a>> {
        let statements = self.functions.iter().flat_map(|function| function.body.iter().flatten());
        let inner =
            statements.filter_map(|it| if let Statement::Declare(variable) = it { Some(variable) } else { None });
        self.variables.iter().chain(inner).filter(|variable| variable.is_static())
    }

    /// Those that come from the user's source, and not from the compiler or our prelude.
    pub fn users_variables(&self) -> impl Iterator<Item = &Variable<'a>> {
        let is_internal = |name: &str| name.contains('$') || name.starts_with("__") || name.contains("__gpumem");
        self.static_variables().filter(move |variable| variable.bytes > 0 && !is_internal(variable.name))
    }

    /// The names of those that it defines.
    pub fn kernels(&self) -> impl Iterator<Item = &'a str> {
        self.functions.iter().filter(|function| function.is_kernel && function.body.is_some()).map(|it| it.name)
    }

    /// Whether the body of `function` names `variable`.
    pub fn is_used_by(&self, variable: &str, function: &str) -> bool {
        self.functions.iter().any(|it| it.name == function && it.names().contains(variable))
    }
}

impl<'a> Instruction<'a> {
    /// Its operands, less a hint for the cache, which comes last and changes no result. `None` if that is missing.
    pub fn operands_before_hint(&self) -> Option<&[Operand<'a>]> {
        self.operands.get(..self.operands.len().checked_sub(self.modifiers.contains(&"L2::cache_hint").into())?)
    }
}

impl Space {
    /// The one that an instruction's modifiers name. `None` is generic.
    pub fn among(modifiers: &[&str]) -> Option<Self> {
        modifiers.iter().find_map(|modifier| modifier.split("::").next()?.parse().ok())
    }
}

impl Variable<'_> {
    pub fn is_static(&self) -> bool {
        matches!(self.space, Space::Shared | Space::Global | Space::Const)
    }
}

impl<'a> Function<'a> {
    /// All that its instructions name.
    pub fn names(&self) -> HashSet<&'a str> {
        let mut names = HashSet::new();
        for statement in self.body.iter().flatten() {
            if let Statement::Instruction(instruction) = statement {
                names_in(&instruction.operands, &mut |name| {
                    names.insert(name);
                });
            }
        }
        names
    }
}

pub fn names_in<'a>(operands: &[Operand<'a>], found: &mut impl FnMut(&'a str)) {
    for operand in operands {
        match operand {
            Operand::Name(name, _) => found(name),
            Operand::List(inner) | Operand::Address(inner) => names_in(inner, found),
            _ => {}
        }
    }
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

/// A line's number has its file's index above these bits. So in the first file it is plain, and zero is no line.
const LINE_BITS: u32 = 20;

pub fn line_code(file: usize, line: u32) -> u32 {
    if line == 0 || line >> LINE_BITS != 0 || file >> (32 - LINE_BITS) != 0 {
        0
    } else {
        (file as u32) << LINE_BITS | line
    }
}

pub fn file_and_line(code: u32) -> (usize, u32) {
    ((code >> LINE_BITS) as usize, code % (1 << LINE_BITS))
}
