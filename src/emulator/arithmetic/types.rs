//! PTX's fundamental types, and how their values sit in a 64-bit register.

/// Integers carry their width in bits. The untyped `.b` types behave as unsigned.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Type {
    Pred,
    Unsigned(u8),
    Signed(u8),
    F16,
    F16x2,
    F32,
    F64,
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
            Self::F16 => 16,
            Self::F16x2 | Self::F32 => 32,
            Self::F64 => 64,
        }
    }

    #[inline]
    pub fn is_signed(self) -> bool {
        matches!(self, Self::Signed(_))
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::F16x2 | Self::F32 | Self::F64)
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
