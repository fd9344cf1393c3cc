//! PTX's fundamental types, how their values sit in a register, and what an instruction's modifiers mean. Which of those
//! an opcode may take is for its `Instruction` to say.

/// Integers carry their width in bits. The untyped `.b` types behave as unsigned.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Type {
    Pred,
    Unsigned(u8),
    Signed(u8),
    F16,
    F16x2,
    BF16,
    BF16x2,
    /// An `f32` whose last 13 bits are zeros.
    TF32,
    F32,
    F64,
    /// Floats of 8 bits, named for the bits of their exponent and their fraction. Only tensor cores take them singly.
    E4M3,
    E4M3x2,
    E5M2,
    E5M2x2,
}

impl Type {
    pub fn parse(name: &str) -> Option<Self> {
        Some(match name {
            "pred" => Self::Pred,
            "b8" | "u8" => Self::Unsigned(8),
            "b16" | "u16" => Self::Unsigned(16),
            "b32" | "u32" => Self::Unsigned(32),
            "b64" | "u64" => Self::Unsigned(64),
            "s8" => Self::Signed(8),
            "s16" => Self::Signed(16),
            "s32" => Self::Signed(32),
            "s64" => Self::Signed(64),
            "f16" => Self::F16,
            "f16x2" => Self::F16x2,
            "bf16" => Self::BF16,
            "bf16x2" => Self::BF16x2,
            "tf32" => Self::TF32,
            "e4m3" => Self::E4M3,
            "e4m3x2" => Self::E4M3x2,
            "e5m2" => Self::E5M2,
            "e5m2x2" => Self::E5M2x2,
            "f32" => Self::F32,
            "f64" => Self::F64,
            _ => return None,
        })
    }

    #[inline]
    pub fn bits(self) -> u32 {
        match self {
            Self::Pred => 1,
            Self::Unsigned(bits) | Self::Signed(bits) => bits.into(),
            Self::E4M3 | Self::E5M2 => 8,
            Self::F16 | Self::BF16 | Self::E4M3x2 | Self::E5M2x2 => 16,
            Self::F16x2 | Self::BF16x2 | Self::TF32 | Self::F32 => 32,
            Self::F64 => 64,
        }
    }

    #[inline]
    pub fn is_signed(self) -> bool {
        matches!(self, Self::Signed(_))
    }

    pub fn is_float(self) -> bool {
        !matches!(self, Self::Pred | Self::Unsigned(_) | Self::Signed(_))
    }

    /// That of each half of a pair, or else itself.
    #[inline]
    pub fn scalar(self) -> Self {
        match self {
            Self::F16x2 => Self::F16,
            Self::BF16x2 => Self::BF16,
            Self::E4M3x2 => Self::E4M3,
            Self::E5M2x2 => Self::E5M2,
            other => other,
        }
    }

    #[inline]
    pub fn is_pair(self) -> bool {
        self.scalar() != self
    }

    #[inline]
    pub fn mask(self) -> u64 {
        u64::MAX >> (64 - self.bits())
    }

    #[inline]
    pub fn top_bit(self) -> u64 {
        1 << (self.bits() - 1)
    }

    /// The integer type of twice the width, for `.wide`.
    pub fn widened(self) -> Self {
        match self {
            Self::Unsigned(bits) => Self::Unsigned(2 * bits),
            Self::Signed(bits) => Self::Signed(2 * bits),
            other => other,
        }
    }

    /// The integer type of the same signedness and another width.
    pub fn with_bits(self, bits: u8) -> Self {
        if self.is_signed() { Self::Signed(bits) } else { Self::Unsigned(bits) }
    }

    #[inline]
    pub fn extension(self) -> Extension {
        Extension { mask: self.mask(), sign: if self.is_signed() { self.top_bit() } else { 0 } }
    }

    /// The integer in a register's low bits. Every type's values fit, so arithmetic on them need not mind the sign.
    pub fn integer(self, register: u64) -> i128 {
        let extended = self.extension().apply(register);
        if self.is_signed() { (extended as i64).into() } else { extended.into() }
    }

    /// The nearest value of this integer type.
    pub fn saturate(self, value: i128) -> u64 {
        let least = if self.is_signed() { -i128::from(self.top_bit()) } else { 0 };
        value.clamp(least, least + i128::from(self.mask())) as u64
    }
}

/// Sign- or zero-extends from a type's width, with no branch.
#[derive(Clone, Copy)]
pub struct Extension {
    mask: u64,
    sign: u64,
}

impl Extension {
    #[inline]
    pub fn apply(self, register: u64) -> u64 {
        (register & self.mask ^ self.sign).wrapping_sub(self.sign)
    }
}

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
    /// What is negative becomes zero.
    pub relu: bool,
    /// What is too large becomes the largest finite value.
    pub satfinite: bool,
    /// These two are of `min` and `max`: a NaN beats a number; magnitudes are compared, and the signs multiplied.
    pub prefers_nan: bool,
    pub xorsign: bool,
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
            relu: names.contains(&"relu"),
            satfinite: names.contains(&"satfinite"),
            prefers_nan: names.contains(&"NaN"),
            xorsign: names.contains(&"xorsign"),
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
            relu: false,
            satfinite: false,
            prefers_nan: false,
            xorsign: false,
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
