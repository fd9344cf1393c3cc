//! How C++ spells types, numbers and pointer arithmetic.

use std::fmt;

use crate::array::{DType, Scalar};
use crate::rules::Type;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct CType {
    pub name: &'static str,
    /// Zero for `void`.
    size: u64,
    pub header: Option<&'static str>,
}

impl CType {
    pub const VOID: Self = Self { name: "void", size: 0, header: None };
    pub const CHAR: Self = Self { name: "char", size: 1, header: None };
    pub const POINTER: Self = Self { name: "void *", size: 8, header: None };

    pub fn of(dtype: Type) -> Self {
        let Type::Number(number) = dtype else { return Self::POINTER };
        let (name, header) = match number {
            DType::I8 => ("signed char", None),
            DType::U8 => ("unsigned char", None),
            DType::I16 => ("short", None),
            DType::U16 => ("unsigned short", None),
            DType::I32 => ("int", None),
            DType::U32 => ("unsigned", None),
            DType::I64 => ("long long", None),
            DType::U64 => ("unsigned long long", None),
            DType::F16 => ("__half", Some("cuda_fp16.h")),
            DType::Bf16 => ("__nv_bfloat16", Some("cuda_bf16.h")),
            DType::F32 => ("float", None),
            DType::F64 => ("double", None),
        };
        Self { name, size: number.size(), header }
    }

    /// `int x`
    pub fn named(self, name: &str) -> String {
        format!("{}{}{name}", self.name, if self == Self::POINTER { "" } else { " " })
    }

    /// `int *x`
    pub fn pointer_named(self, name: &str) -> String {
        self.named(&format!("*{name}"))
    }

    /// How many elements `bytes` is, if a whole number.
    pub fn count(self, bytes: u64) -> Option<u64> {
        bytes.checked_div(self.size).filter(|count| count * self.size == bytes)
    }

    /// `4 * sizeof(int)` where the bytes are whole elements.
    pub fn size_of(self, bytes: u64) -> String {
        match self.count(bytes) {
            Some(1) => format!("sizeof({})", self.name),
            Some(count) => format!("{count} * sizeof({})", self.name),
            None => bytes.to_string(),
        }
    }
}

/// An expression whose value is a pointer.
pub struct Expression {
    text: String,
    pub pointee: CType,
    binding: Binding,
}

/// How tightly an expression holds together, which decides where it needs parentheses.
#[derive(PartialEq, PartialOrd)]
enum Binding {
    Sum,
    Prefix,
    Name,
}

impl Expression {
    pub fn name(name: &str, pointee: CType) -> Self {
        Self { text: name.into(), pointee, binding: Binding::Name }
    }

    pub fn is_name(&self) -> bool {
        self.binding == Binding::Name
    }

    pub fn cast(self, pointee: CType) -> Self {
        if self.pointee == pointee {
            return self;
        }
        let text = format!("({}){}", pointee.pointer_named(""), self.operand(Binding::Prefix));
        Self { text, pointee, binding: Binding::Prefix }
    }

    pub fn plus_bytes(self, bytes: i64) -> Self {
        match self.pointee.count(bytes.unsigned_abs()) {
            _ if bytes == 0 => self,
            Some(count) => {
                let text = format!("{self} {} {count}", if bytes < 0 { '-' } else { '+' });
                Self { text, binding: Binding::Sum, ..self }
            }
            None => self.cast(CType::CHAR).plus_bytes(bytes),
        }
    }

    /// The pointer that is stored where this one points.
    pub fn load(self) -> Self {
        let text = format!("*{}", self.cast(CType::POINTER).operand(Binding::Prefix));
        Self { text, pointee: CType::VOID, binding: Binding::Prefix }
    }

    pub fn element(&self, index: usize) -> String {
        format!("{}[{index}]", self.operand(Binding::Name))
    }

    fn operand(&self, needed: Binding) -> String {
        if self.binding < needed { format!("({self})") } else { self.text.clone() }
    }
}

impl fmt::Display for Expression {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// A literal with exactly this value. `NAN` and `INFINITY` need `<cmath>`.
pub fn literal(scalar: Scalar) -> String {
    let text = scalar.to_string();
    // The short form goes through `float` on its way to 16 bits, so it is kept only if it survives both roundings.
    let half = |exact: f32, round: fn(f32) -> u16| {
        let short = text.parse().ok().filter(|&short| u64::from(round(short)) == scalar.bits);
        let name = CType::of(Type::Number(scalar.dtype)).name;
        format!("{name}({})", literal(Scalar::new(short.unwrap_or(exact))))
    };
    match (scalar.dtype, text.as_str()) {
        (DType::F16, _) => half(scalar.get::<half::f16>().into(), |x| half::f16::from_f32(x).to_bits()),
        (DType::Bf16, _) => half(scalar.get::<half::bf16>().into(), |x| half::bf16::from_f32(x).to_bits()),
        (_, "NaN" | "Infinity" | "-Infinity") => text.replace("Infinity", "INFINITY").replace("NaN", "NAN"),
        (DType::F32, _) => format!("{:?}f", scalar.get::<f32>()),
        (DType::F64, _) => format!("{:?}", scalar.get::<f64>()),
        // C++ negates the literal after reading it, and 2^63 is too large to read.
        (DType::I64, _) if scalar.get::<i64>() == i64::MIN => format!("{} - 1", i64::MIN + 1),
        (DType::U64, _) if scalar.get::<i64>() < 0 => format!("{text}ull"),
        _ => text,
    }
}
