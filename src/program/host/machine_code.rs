//! Reads the program's own machine code, to tell what becomes of a value: a call's result, or one that is loaded.
//!
//! The value is followed along every path, through the registers and the frame's slots that it is moved to, until it
//! is overwritten. The code is not optimised, so that mirrors the statements, whatever macros and layout they have.

use std::collections::{BTreeSet, HashSet};
use std::ops::Range;

use iced_x86::{
    Decoder, DecoderOptions, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register,
    UsedMemory,
};

use super::stack::Frame;
use super::{loader, raw};

const MAX_STEPS: usize = 4000;
const MAX_INSTRUCTION_BYTES: u64 = 15;
/// What `quick_hooks.s` puts before each of its hooks, and then `w` for that of a store.
const QUICK_HOOK: &[u8] = b"gpumem:";
const NEVER_RETURN: [&str; 6] =
    ["__wrap_exit", "abort", "__assert_fail", "__cxa_throw", "_Unwind_Resume", "__stack_chk_fail"];

/// What may become of a value.
#[derive(Debug, Default, Clone)]
pub struct Fate {
    /// Some instruction looks at it, if only to move it.
    pub is_read: bool,
    /// It goes into arithmetic, a comparison or an address.
    pub is_computed_with: bool,
    pub is_compared: bool,
    /// It goes to a call, to the caller, or to memory where it cannot be followed.
    pub is_passed_on: bool,
    pub is_returned: bool,
    /// On some path it is neither computed with nor passed on.
    pub may_be_unused: bool,
    /// It is stored at once, with no hook of its own. A struct's copy has its store's hook before its load's.
    pub is_stored_at_once: bool,
    /// It is sure to be stored after each of these hooks, which are known by where they return to.
    pub stored_after: Vec<u64>,
}

/// One path through the code.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Path {
    next: u64,
    /// These hold the value. A slot is its base register, its offset and its size.
    registers: BTreeSet<Register>,
    slots: BTreeSet<(Register, i64, i64)>,
    /// No call has come yet, so the load may still be ahead.
    is_before_calls: bool,
    has_branched: bool,
    is_used: bool,
    /// The hook of a store that has yet to be made.
    store_hook: Option<u64>,
}

/// The result of the call that returns to `resumes_at`.
pub fn fate_of_result(resumes_at: u64) -> Fate {
    follow(Path { next: resumes_at, registers: [Register::RAX].into(), ..Path::default() }, None)
}

/// The `bytes` that are loaded after the hook which `hook` has called.
pub fn fate_of_load(hook: Frame, bytes: Range<u64>) -> Fate {
    let mut fate =
        follow(Path { next: hook.resumes_at, is_before_calls: true, ..Path::default() }, Some((hook.base, bytes)));
    // The load was not found.
    fate.is_passed_on |= !fate.is_read;
    fate.may_be_unused &= fate.is_read;
    fate
}

/// Where the first call from here on returns to, unless a branch comes before it.
pub fn after_next_call(start: u64) -> Option<u64> {
    let last = straight_from(start).last()?;
    matches!(last.flow_control(), FlowControl::Call | FlowControl::IndirectCall).then(|| last.next_ip())
}

/// Whether one hook leads straight to another, with the store that it announced still to come.
pub fn are_one_statement(store_hook: u64, load_hook: u64) -> bool {
    let mut factory = InstructionInfoFactory::new();
    let mut stores = |it: &Instruction| factory.info(it).used_memory().iter().any(|memory| writes(memory.access()));
    store_hook != 0
        && after_next_call(store_hook) == Some(load_hook)
        && !straight_from(store_hook).any(|it| it.flow_control() == FlowControl::Next && stores(&it))
}

/// Up to the first that does not simply go on to the next.
fn straight_from(start: u64) -> impl Iterator<Item = Instruction> {
    std::iter::successors(Some(decode(start)), |it| {
        (it.flow_control() == FlowControl::Next).then(|| decode(it.next_ip()))
    })
}

fn follow(start: Path, load: Option<(u64, Range<u64>)>) -> Fate {
    let (mut fate, mut paths, mut seen) = (Fate::default(), vec![start], HashSet::new());
    let mut factory = InstructionInfoFactory::new();
    while let Some(mut path) = paths.pop() {
        let is_lost = path.registers.is_empty() && path.slots.is_empty() && !path.is_before_calls;
        fate.may_be_unused |= is_lost && !path.is_used;
        if is_lost || !seen.insert(path.clone()) {
            continue;
        } else if seen.len() > MAX_STEPS {
            return Fate { is_read: true, is_passed_on: true, ..fate };
        }
        let instruction = decode(path.next);
        path.next = instruction.next_ip();
        path.step(&instruction, &mut factory, load.as_ref(), &mut fate);
        match instruction.flow_control() {
            FlowControl::Next => {}
            FlowControl::Call | FlowControl::IndirectCall => {
                // What follows a call that never returns is some other code.
                if !path.call(&instruction, &mut fate) {
                    continue;
                }
            }
            FlowControl::UnconditionalBranch => path.next = instruction.near_branch_target(),
            FlowControl::ConditionalBranch => {
                (path.has_branched, path.is_before_calls) = (true, false);
                paths.push(Path { next: instruction.near_branch_target(), ..path.clone() });
            }
            FlowControl::Return => {
                let is_returned = [Register::RAX, Register::ZMM0].iter().any(|it| path.registers.contains(it));
                fate.is_returned |= is_returned;
                fate.is_passed_on |= is_returned;
                fate.is_read |= is_returned;
                fate.may_be_unused |= !is_returned && !path.is_used;
                continue;
            }
            // A switch, whose cases are not known.
            FlowControl::IndirectBranch => {
                fate.is_passed_on |= !path.slots.is_empty();
                continue;
            }
            _ => continue,
        }
        paths.push(path);
    }
    fate
}

impl Path {
    fn step(
        &mut self,
        instruction: &Instruction,
        factory: &mut InstructionInfoFactory,
        load: Option<&(u64, Range<u64>)>,
        fate: &mut Fate,
    ) {
        let info = factory.info(instruction);
        let is_the_load = |memory: &UsedMemory| {
            let Some((frame_base, bytes)) = load.filter(|_| self.is_before_calls) else { return false };
            match (memory.base(), memory.index()) {
                (Register::RBP, Register::None) => bytes.contains(&frame_base.wrapping_add(memory.displacement())),
                (Register::None, Register::None) => bytes.contains(&memory.displacement()),
                (base, _) => base != Register::RSP,
            }
        };
        let holds = |memory: &UsedMemory| {
            is_the_load(memory) || slot_of(memory).is_some_and(|slot| self.slots.iter().any(|it| overlap(*it, slot)))
        };
        let in_memory = info.used_memory().iter().any(|memory| reads(memory.access()) && holds(memory));
        let read = info.used_registers().iter().filter(|it| reads(it.access())).map(|it| it.register().full_register());
        let in_registers = Vec::from_iter(read.filter(|register| self.registers.contains(register)));
        let addresses = [instruction.memory_base(), instruction.memory_index()].map(Register::full_register);
        let is_move = is_move(instruction, info.op0_access()) && !addresses.iter().any(|it| in_registers.contains(it));
        let is_read = in_memory || !in_registers.is_empty();
        fate.is_read |= is_read;
        if is_read && instruction.mnemonic() == Mnemonic::Push {
            self.pass_on(fate);
        } else if is_read && !is_move {
            (fate.is_computed_with, self.is_used) = (true, true);
            fate.is_compared |= matches!(instruction.mnemonic(), Mnemonic::Test | Mnemonic::Cmp);
        }
        let is_moved = is_read && is_move;
        // A scratch register is used once, and must not be taken for a later call's argument.
        self.registers.retain(|register| !in_registers.contains(register) || is_preserved(*register));
        for written in
            info.used_registers().iter().filter(|it| writes(it.access())).map(|it| it.register().full_register())
        {
            if is_moved {
                self.registers.insert(written)
            } else {
                self.registers.remove(&written)
            };
        }
        let is_store = |memory: &&UsedMemory| writes(memory.access()) && !instruction.is_stack_instruction();
        let Some(stored) = info.used_memory().iter().find(is_store) else { return };
        let slot = slot_of(stored);
        self.slots.retain(|held| slot.is_none_or(|slot| !overlap(*held, slot)));
        match (self.store_hook.take(), slot) {
            _ if !is_moved => {}
            (Some(hook), _) if !self.has_branched => fate.stored_after.push(hook),
            (None, Some(slot)) => {
                fate.is_stored_at_once |= self.is_before_calls;
                self.slots.insert(slot);
            }
            (hook, _) => {
                fate.is_stored_at_once |= hook.is_none() && self.is_before_calls;
                self.pass_on(fate);
            }
        }
    }

    fn pass_on(&mut self, fate: &mut Fate) {
        (fate.is_passed_on, self.is_used) = (true, true);
    }

    /// False if the callee never returns.
    fn call(&mut self, instruction: &Instruction, fate: &mut Fate) -> bool {
        let is_through_table = instruction.op0_kind() == OpKind::Memory && instruction.is_ip_rel_memory_operand();
        let name = if is_through_table {
            loader::symbol_at(raw::read(instruction.ip_rel_memory_address()))
        } else {
            String::new()
        };
        // A module's own quick hooks are called directly, unless its linker could not relax the call.
        let target = match instruction.op0_kind() {
            OpKind::NearBranch64 => instruction.near_branch_target(),
            _ if is_through_table => raw::read(instruction.ip_rel_memory_address()),
            _ => 0,
        };
        let quick = (target % 16 == 0 && target >= 16 && (target % 4096 != 0 || raw::is_mapped(target - 8)))
            .then(|| raw::read::<[u8; 8]>(target - 8));
        let quick = quick.filter(|mark| mark.starts_with(QUICK_HOOK));
        if quick.is_some() || name.starts_with("__tsan_") || name.starts_with("__asan_") {
            self.store_hook = quick.map_or(name.contains("write"), |mark| mark[7] == b'w').then_some(self.next);
        } else {
            let is_argument = |register: &Register| !is_preserved(*register) && *register != Register::RAX;
            if self.registers.iter().any(is_argument) || self.slots.iter().any(|slot| slot.0 == Register::RSP) {
                self.pass_on(fate);
            }
        }
        self.is_before_calls = false;
        self.registers.retain(|register| is_preserved(*register));
        !NEVER_RETURN.contains(&name.as_str())
    }
}

fn decode(address: u64) -> Instruction {
    Decoder::with_ip(64, raw::bytes(address..address + MAX_INSTRUCTION_BYTES), address, DecoderOptions::NONE).decode()
}

/// It gives its one source to its destination, perhaps as another type.
fn is_move(instruction: &Instruction, destination: OpAccess) -> bool {
    use Mnemonic::*;
    let is_plain = destination == OpAccess::Write && instruction.op_count() == 2 && instruction.rflags_modified() == 0;
    is_plain
        || matches!(
            instruction.mnemonic(),
            Cdqe | Cwde | Cvtss2sd | Cvtsd2ss | Cvtsi2ss | Cvtsi2sd | Movss | Movsd | Movsq
        )
}

/// By a callee, in the System V convention.
fn is_preserved(register: Register) -> bool {
    use Register::*;
    matches!(register, RBX | R12 | R13 | R14 | R15)
}

fn slot_of(memory: &UsedMemory) -> Option<(Register, i64, i64)> {
    let is_in_frame = matches!(memory.base(), Register::RBP | Register::RSP) && memory.index() == Register::None;
    is_in_frame.then(|| (memory.base(), memory.displacement() as i64, memory.memory_size().size() as i64))
}

fn overlap(a: (Register, i64, i64), b: (Register, i64, i64)) -> bool {
    a.0 == b.0 && a.1 < b.1 + b.2 && b.1 < a.1 + a.2
}

fn reads(access: OpAccess) -> bool {
    matches!(access, OpAccess::Read | OpAccess::CondRead | OpAccess::ReadWrite | OpAccess::ReadCondWrite)
}

fn writes(access: OpAccess) -> bool {
    matches!(access, OpAccess::Write | OpAccess::CondWrite | OpAccess::ReadWrite | OpAccess::ReadCondWrite)
}
