//! What an instruction's modifiers mean. Which of them an opcode may take is for its `Instruction` to say.

use super::types::Type;

#[derive(Clone, Copy)]
pub struct Modifiers {
    /// The first type named: the destination's where there are several, and otherwise the only one.
    pub dtype: Type,
    /// The second type named, or else `dtype`.
    pub atype: Type,
    /// The last type named.
    pub btype: Type,
    pub rounding: Rounding,
    pub ftz: bool,
    pub sat: bool,
    pub comparison: Comparison,
    pub bool_op: Option<BoolOp>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Rounding {
    Nearest,
    Zero,
    Down,
    Up,
}

/// The outcomes of comparing two values for which a comparison holds.
#[derive(Clone, Copy, Default)]
pub struct Comparison {
    less: bool,
    equal: bool,
    greater: bool,
    unordered: bool,
}

#[derive(Clone, Copy)]
pub enum BoolOp {
    And,
    Or,
    Xor,
}

impl Modifiers {
    /// `None` if no type is named.
    pub fn parse(names: &[&str]) -> Option<Self> {
        let types: Vec<Type> = names.iter().filter_map(|name| Type::parse(name)).collect();
        let dtype = *types.first()?;
        Some(Self {
            dtype,
            atype: types.get(1).copied().unwrap_or(dtype),
            btype: *types.last()?,
            rounding: names.iter().find_map(|name| Rounding::parse(name)).unwrap_or(Rounding::Nearest),
            ftz: names.contains(&"ftz"),
            sat: names.contains(&"sat"),
            comparison: names.iter().find_map(|name| Comparison::parse(name)).unwrap_or_default(),
            bool_op: names.iter().find_map(|name| BoolOp::parse(name)),
        })
    }

    /// One type and nothing else.
    pub fn plain(dtype: Type) -> Self {
        Self {
            dtype,
            atype: dtype,
            btype: dtype,
            rounding: Rounding::Nearest,
            ftz: false,
            sat: false,
            comparison: Comparison::default(),
            bool_op: None,
        }
    }
}

impl Rounding {
    fn parse(name: &str) -> Option<Self> {
        match name {
            "rn" | "rni" => Some(Self::Nearest),
            "rz" | "rzi" => Some(Self::Zero),
            "rm" | "rmi" => Some(Self::Down),
            "rp" | "rpi" => Some(Self::Up),
            _ => None,
        }
    }
}

impl Comparison {
    fn parse(name: &str) -> Option<Self> {
        let (less, equal, greater) = match name {
            "eq" | "equ" => (false, true, false),
            "ne" | "neu" => (true, false, true),
            "lt" | "ltu" | "lo" => (true, false, false),
            "le" | "leu" | "ls" => (true, true, false),
            "gt" | "gtu" | "hi" => (false, false, true),
            "ge" | "geu" | "hs" => (false, true, true),
            "num" => (true, true, true),
            "nan" => (false, false, false),
            _ => return None,
        };
        Some(Self { less, equal, greater, unordered: name == "nan" || name.ends_with('u') })
    }

    pub fn holds<T: PartialOrd>(self, a: T, b: T) -> bool {
        let (is_less, is_equal, is_greater) = (a < b, a == b, a > b);
        let is_unordered = !(is_less | is_equal | is_greater);
        (self.less & is_less) | (self.equal & is_equal) | (self.greater & is_greater) | (self.unordered & is_unordered)
    }
}

impl BoolOp {
    fn parse(name: &str) -> Option<Self> {
        match name {
            "and" => Some(Self::And),
            "or" => Some(Self::Or),
            "xor" => Some(Self::Xor),
            _ => None,
        }
    }
}
