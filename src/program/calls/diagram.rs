//! The picture of memory after a call, in the program's own names.

use crate::array::{DType, Scalar};
use crate::device::Cause;
use crate::explain::{Certainty, MemoryState, ValueState, target_of};
use crate::program::checks::{memory, places};
use crate::program::here::Here;
use crate::program::host::{raw, stack};
use crate::program::state::Runtime;
use crate::rules::{AllocationId, Place, Type};

pub fn draw(runtime: &mut Runtime, here: &Here) -> MemoryState {
    let pointers =
        here.variables(&runtime.debug).filter(|(_, it, _)| (it.shape.element, it.shape.bytes) == (Some(Type::Ptr), 8));
    let pointers = pointers.filter(|(_, it, _)| !it.name.starts_with("__"));
    let pointers = Vec::from_iter(pointers.map(|(address, it, _)| (it.name.clone(), raw::read::<u64>(address))));
    let variables = pointers.into_iter().map(|(name, address)| (name, known_place(runtime, here, address))).collect();
    let shown = runtime.diagram.shown(&runtime.cuda, &runtime.names);
    let values = shown.into_iter().map(|(id, len)| (id, values(runtime, here, id, len))).collect();
    runtime.diagram.draw(&runtime.cuda, &runtime.names, variables, values)
}

fn known_place(runtime: &mut Runtime, here: &Here, address: u64) -> Place {
    let place = places::place(runtime, here, address);
    if place.allocation().is_some_and(|id| runtime.diagram.hidden.contains(&id)) { Place::UNKNOWN } else { place }
}

fn values(runtime: &mut Runtime, here: &Here, id: AllocationId, len: u64) -> Vec<ValueState> {
    let dtype = runtime.names.allocation(id).dtype.unwrap_or(Type::Number(DType::U8));
    let (size, record) = (dtype.size() as usize, runtime.record(id));
    let is_on_other_stack =
        record.address.is_some_and(|it| stack::whole().contains(&it) && !stack::bounds().contains(&it));
    if is_on_other_stack {
        return Vec::new();
    }
    let contents = memory::load(runtime, Place::start_of(id), len * size as u64);
    let data = contents.to_vec();
    let is_live = runtime.cuda.allocations[id].is_live();
    let mut value = |start: usize| {
        let (bytes, cause) = (&data[start..start + size], contents.undefined.cause_at(start));
        let (text, certainty, target) = match dtype {
            _ if !is_live || cause == Some(Cause::Reported) => (None, Certainty::Unknown, None),
            _ if cause.is_some() => (None, Certainty::Uninitialized, None),
            Type::Number(dtype) => (Some(Scalar::from_bytes(dtype, bytes).to_string()), Certainty::Known, None),
            Type::Ptr => {
                let place = known_place(runtime, here, bytemuck::pod_read_unaligned(bytes));
                (None, Certainty::Known, target_of(&runtime.cuda, place))
            }
        };
        ValueState { text, certainty, target, until_then: None }
    };
    (0..len as usize).map(|index| value(index * size)).collect()
}
