//! What the driver moves: copies, memsets, and pointers into `__device__` variables.

use super::operands::{self, Loader};
use crate::array::DType;
use crate::device::lints::{self, SizedInBytes};
use crate::device::{Memset, Rows};
use crate::rules::{Access, Agent, Call, Mistake, Pointer, StreamId, Transfer, Type};
use crate::scenario::model::contents::{Recipe, Snapshot};
use crate::scenario::model::machine::Machine;
use crate::scenario::model::memory::racing;
use crate::scenario::model::step::Step;
use crate::scenario::plan::{self, Value};

pub fn copy(step: &mut Step, copy: &plan::Copy) {
    let plan::Copy { bytes, direction, is_async, .. } = *copy;
    let (to, from) = (operands::on_host(step, &copy.to), operands::on_host(step, &copy.from));
    if bytes == 0 {
        return;
    }
    let transfer = Transfer { to, from, bytes, direction, is_async, stream: operands::stream(step, &copy.stream) };
    let call = Call::Copy(transfer);
    step.note_use(&transfer.load());
    step.note_use(&transfer.store());
    step.ask(|cuda, effect| call.check(cuda, effect));
    if step.goes_ahead() {
        step.report(lints::copy_between_types(&step.machine.names, to, from));
    }
    let mut contents = source_contents(step, &transfer);
    if let Some(overlap) = transfer.overlap().filter(|_| step.goes_ahead()) {
        step.report(overlap);
        contents = Snapshot::new();
    }
    step.store(&transfer.store(), contents, &step.machine.cuda.order.before(transfer.stream));
    step.commit(Some(call));
    if copy.is_sized_in_bytes {
        note_size(step, to, Some(from), bytes);
    }
}

fn source_contents(step: &mut Step, transfer: &Transfer) -> Snapshot {
    let (load, after) = transfer.scheduled_load(&step.machine.cuda);
    let mut contents = step.load(&load, &after);
    if let Some(earliest) = transfer.earliest_load(&step.machine.cuda).filter(|_| step.goes_ahead()) {
        let writers = racing(&step.machine.cuda.pending.conflicts(&load, &earliest), &earliest);
        if let Some(first) = writers.first() {
            step.report(Mistake::EarlyUpload { from: transfer.from, writer: first.with });
            contents = step.machine.memory.load(&step.machine.cuda, &load, &writers);
        }
    }
    // Copying a partly filled array is common and harmless, until the rest is used.
    let unwritten = step.machine.memory.store.uninitialized(&contents).map(|(part, _)| part.end - part.start);
    if unwritten.sum::<i64>() == transfer.bytes as i64 {
        let dtype = lints::declared(&step.machine.names, transfer.from.place).unwrap_or(Type::Number(DType::U8));
        step.need(&transfer.load().of(dtype), &contents);
    }
    contents
}

pub fn memset(step: &mut Step, memset: &plan::Memset) {
    let plan::Memset { value, bytes, .. } = *memset;
    let to = operands::on_host(step, &memset.to);
    if bytes == 0 {
        return;
    }
    let command = Memset { to: Rows::one(to, bytes), value, stream: None };
    let (call, access) = (command.call(bytes), Access::write(Agent::Driver, to, bytes));
    step.note_use(&access);
    step.ask(|cuda, effect| call.check(cuda, effect));
    if let Some(Type::Number(dtype)) = memset.dtype {
        step.report(lints::memset_is_bytewise(&command, dtype));
    }
    let contents = step.machine.memory.store.make(Recipe::Bytes(vec![value as u8]), bytes as i64);
    step.store(&access, contents, &step.machine.cuda.order.before(StreamId::DEFAULT));
    step.commit(Some(call));
    if memset.is_sized_in_bytes {
        note_size(step, to, None, bytes);
    }
}

fn note_size(step: &mut Step, to: Pointer, from: Option<Pointer>, bytes: u64) {
    if step.goes_ahead() {
        let Machine { lints, cuda, names, memory, .. } = step.machine;
        lints.short_copies.note(step.at, SizedInBytes { to, from, bytes }, cuda, names, memory);
    }
}

pub fn bind(step: &mut Step, symbol: &str, value: &plan::Pointer) {
    let (to, bytes) = (step.machine.start_of(step.machine.scope.symbols[symbol]), Type::Ptr.size());
    let contents = operands::contents(step, &[Value::Pointer(value.clone())], Type::Ptr, bytes, &Loader::host(step));
    step.store(&Access::write(Agent::Driver, to, bytes), contents, &step.machine.cuda.order.before(StreamId::DEFAULT));
    step.commit(Some(Call::SetVariable { to, bytes }));
}
