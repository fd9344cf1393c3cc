//! Decodes the waits for asynchronous copies, and `mbarrier`. `ptx::lower` has made each copy itself a load and a store.

use super::builder::{Builder, Decoded};
use super::memory;
use crate::emulator::program::{Action, CopyStep, Op, PhaseOp, PhaseStep};
use crate::ptx::{Instruction, Operand};

pub fn decode<'a>(builder: &mut Builder<'a, '_>, written: &Instruction<'a>) -> Decoded<Op> {
    let has = |modifier: &str| written.modifiers.contains(&modifier);
    let (none, one) = (Operand::Name("_", 0), Operand::Integer(1));
    let (step, to, address, value) = match (&written.modifiers[..], &written.operands[..]) {
        (["async", "commit_group"], []) => return Some(Op::Copies(CopyStep::Commit)),
        (["async", "wait_all"], []) => return Some(Op::Copies(CopyStep::WaitForAll)),
        (["async", "wait_group"], &[Operand::Integer(left)]) => {
            return Some(Op::Copies(CopyStep::Wait { left: left.try_into().ok()? }));
        }
        (["async", "mbarrier", ..], [address]) => {
            let step = PhaseStep::AwaitCopies { are_bulk: has("bulk") };
            (step, &none, address, if has("noinc") { &one } else { &Operand::Integer(0) })
        }
        (["pending_count", ..], [to, state]) => {
            let (inputs, to) = ([builder.integer(state)?, builder.constant(PhaseOp::COUNT_MASK)], builder.output(to)?);
            return Some(builder.compute("and", "b32", to, &inputs));
        }
        (["init", ..], [address, count]) => (PhaseStep::Init, &none, address, count),
        (["inval", ..], [address]) => (PhaseStep::Invalidate, &none, address, &one),
        ([name @ ("arrive" | "arrive_drop"), ..], [to, address, count @ ..]) => (
            PhaseStep::Arrive { leaves: *name == "arrive_drop", expects_bytes: has("expect_tx") },
            to,
            address,
            count.first().unwrap_or(&one),
        ),
        (["expect_tx", ..], [address, bytes]) => (PhaseStep::ExpectBytes, &none, address, bytes),
        (["complete_tx", ..], [address, bytes]) => (PhaseStep::BringBytes, &none, address, bytes),
        (["test_wait" | "try_wait", ..], [to, address, phase, ..]) => {
            (PhaseStep::Test { by_parity: has("parity") }, to, address, phase)
        }
        _ => return None,
    };
    let action = match step {
        PhaseStep::Init => Action::Store(vec![builder.constant(0)]),
        _ => Action::Load(vec![builder.temporary(true)]),
    };
    let access = memory::of_barrier(builder, written, address, action)?;
    Some(Op::Phase(Box::new(PhaseOp {
        step,
        access,
        value: builder.integer(value)?,
        to: builder.output(to)?,
        tells_pending: has("noComplete"),
    })))
}
