//! A scenario with every default filled in: what the runner runs and the export prints.

use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use utoipa::ToSchema;

pub use super::pointer::Pointer;
use crate::array::DType;
use crate::backend::{LaunchShape, Location};

/// The one `__device__` pointer of the built-in kernels.
pub const MULTIPLIER: &str = "multiplier";
/// Unmapped bytes on each side of a scenario's host allocation.
pub const HOST_GUARD_BYTES: i64 = 16 << 20;
/// A block gets more shared memory than this only if its kernel is told first.
pub const USUAL_SHARED_BYTES: u32 = 48 << 10;
/// The driver rounds allocations up to this, so the bytes up to the next multiple belong to nobody else.
pub const GRANULE_BYTES: u64 = 512;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Plan {
    pub title: Option<String>,
    pub source: Option<Source>,
    pub guard_allocations: bool,
    pub steps: Vec<Step>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Source {
    pub text: String,
    pub options: Vec<String>,
    /// It crosses to a runner as bytes, beside the rest.
    #[serde(skip)]
    pub cubin: Vec<u8>,
    pub variables: Vec<crate::toolchain::Variable>,
}

/// A kernel of the user's source.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SourceLaunch {
    pub kernel: String,
    pub lowered_name: String,
    pub arguments: Vec<Argument>,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
    pub stream: StreamName,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Argument {
    /// A `*a` is fetched by a copy on the launch's stream, which is waited for.
    Pointer {
        pointer: Pointer,
        to: Option<Type>,
    },
    Number {
        dtype: DType,
        bits: u64,
    },
}

impl Action {
    pub fn is_launch(&self) -> bool {
        matches!(self, Self::Launch(_) | Self::LaunchSource(_))
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Step {
    pub action: Action,
    pub note: Option<String>,
    /// The step could reach the runner's own memory, so the runner skips it. The export prints it as written.
    pub withheld: bool,
    /// What the step's kernel will touch, which the runner cannot see from outside.
    pub reach: Vec<Reach>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Reach {
    /// The step that made the allocation; `None` for null.
    pub allocation: Option<usize>,
    pub bytes: Range<i64>,
}

/// A stream's name; `None` is the legacy default stream.
pub type StreamName = Option<String>;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Action {
    /// `dtype` is `None` for untyped bytes. On the heap, a kernel runs `new`, and the host waits for the device.
    Alloc {
        name: String,
        space: Space,
        dtype: Option<Type>,
        bytes: u64,
    },
    Let {
        name: String,
        value: Option<Pointer>,
    },
    Write {
        to: Pointer,
        dtype: Type,
        values: Vec<Value>,
    },
    Fill {
        to: Pointer,
        dtype: Type,
        value: Value,
        len: u64,
    },
    Read {
        from: Pointer,
        dtype: Type,
        len: u64,
    },
    /// `counted_in` is the element type when the size was given, or defaulted, in whole elements.
    Copy {
        to: Pointer,
        from: Pointer,
        bytes: u64,
        counted_in: Option<Type>,
        direction: Direction,
        is_async: bool,
        stream: StreamName,
    },
    Memset {
        to: Pointer,
        value: i64,
        bytes: u64,
    },
    Bind {
        symbol: String,
        value: Pointer,
    },
    Launch(Launch),
    LaunchSource(SourceLaunch),
    Delay {
        ms: u64,
        shape: LaunchShape,
        stream: StreamName,
    },
    Stream {
        name: String,
        blocking: bool,
    },
    /// With no stream it waits for the whole device.
    Sync {
        stream: StreamName,
    },
    Register {
        pointer: Pointer,
        bytes: u64,
    },
    Unregister {
        pointer: Pointer,
    },
    Prefetch {
        pointer: Pointer,
        bytes: u64,
        to: Location,
        stream: StreamName,
    },
    /// For the heap, a kernel runs `delete[]`, and the host waits for the device.
    Free {
        pointer: Pointer,
        deallocator: Space,
    },
}

/// A built-in kernel. The kernel itself loads any `*a` among its pointers.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Launch {
    pub kernel: Kernel,
    pub buffer: Pointer,
    pub dtype: Type,
    pub len: u64,
    pub bounds: Bounds,
    pub shape: LaunchShape,
    pub stream: StreamName,
}

/// Numbers are the bits of an element of the launch's dtype.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Kernel {
    Scale {
        factor: u64,
        addend: Option<u64>,
    },
    Multiply {
        by: Pointer,
    },
    MultiplyBySymbol,
    /// Thread 0 alone stores.
    Write {
        index: i64,
        value: Value,
    },
    Iota {
        start: u64,
        step: u64,
    },
    Fill {
        value: Value,
    },
    Copy {
        from: Pointer,
    },
    /// Adds 1 to element 0, once for each index.
    Count {
        atomic: bool,
    },
}

/// Which indices thread `i` handles.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Bounds {
    /// `i`, if it is under `len`.
    Guarded,
    /// `i`, whatever `len` is.
    Unguarded,
    /// `i` and every grid's width after it, up to `len`.
    Loop,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Value {
    Bits(u64),
    Pointer(Pointer),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Space {
    Host,
    Pinned,
    Device,
    Managed,
    Heap,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Direction {
    HostToDevice,
    DeviceToHost,
    DeviceToDevice,
    HostToHost,
}

impl Direction {
    pub fn between(from: Location, to: Location) -> Self {
        match (from, to) {
            (Location::Host, Location::Device) => Self::HostToDevice,
            (Location::Device, Location::Host) => Self::DeviceToHost,
            (Location::Device, Location::Device) => Self::DeviceToDevice,
            (Location::Host, Location::Host) => Self::HostToHost,
        }
    }

    /// The source's side, then the destination's.
    pub fn ends(self) -> (Location, Location) {
        match self {
            Self::HostToDevice => (Location::Host, Location::Device),
            Self::DeviceToHost => (Location::Device, Location::Host),
            Self::DeviceToDevice => (Location::Device, Location::Device),
            Self::HostToHost => (Location::Host, Location::Host),
        }
    }
}

/// An element type in a scenario.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Type {
    Number(DType),
    Ptr,
}

impl Type {
    pub fn size(self) -> u64 {
        self.stored_as().size()
    }

    pub fn stored_as(self) -> DType {
        match self {
            Self::Number(dtype) => dtype,
            Self::Ptr => DType::U64,
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Number(dtype) => dtype.fmt(f),
            Self::Ptr => f.write_str("ptr"),
        }
    }
}

impl Serialize for Type {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Type {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match String::deserialize(deserializer)? {
            name if ["ptr", "pointer"].iter().any(|ptr| name.trim().eq_ignore_ascii_case(ptr)) => Ok(Self::Ptr),
            name => {
                name.parse().map(Self::Number).map_err(|error| serde::de::Error::custom(format!("{error}, or ptr")))
            }
        }
    }
}

impl utoipa::PartialSchema for Type {
    fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
        let names = <DType as strum::VariantNames>::VARIANTS.iter().copied().chain(["ptr"]);
        utoipa::openapi::ObjectBuilder::new().schema_type(utoipa::openapi::Type::String).enum_values(Some(names)).into()
    }
}

impl ToSchema for Type {
    fn name() -> std::borrow::Cow<'static, str> {
        "ScenarioDType".into()
    }
}
