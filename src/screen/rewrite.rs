//! Writes a kernel out again as a module of its own, with the hooks put in.
//!
//! It walks the PTX as it is written, beside what the emulator made of each statement. So the two agree on what an
//! instruction does, and one that the emulator lacks is left to it to report.

use std::collections::{BTreeSet, HashSet};
use std::fmt::{Display, Write};

use super::hooks::Value::{self, Narrow, Wide};
use super::layout::{MAX_SHARED, how};
use super::{flow, hooks};
use crate::emulator::program::{
    self, Action, Address, Barrier, Callee, Changing, DEPOT, Exchange, MemoryOp, Op, Program, Scope, Static, WarpSync,
};
use crate::emulator::{Fused, PointerOrigin, Window, fused_sums};
use crate::ptx::{self, Instruction, Operand, Space, Statement, Variable};

/// What the hooks need.
const LEAST_VERSION: (u32, u32) = (8, 0);
const LEAST_ARCHITECTURE: u32 = 75;
/// A loop looks at the time once in so many rounds.
const TICK_ROUNDS: u32 = 1024;
/// The special registers that would give something else than they do in the emulator, to more effect than a clock.
const ALTERED_REGISTERS: [&str; 3] = ["%dynamic_smem_size", "%envreg1", "%envreg2"];
const SPACES: [&str; 7] = ["global", "const", "local", "param", "shared", "shared::cta", "param::entry"];

/// The registers that each function gains.
const ADDRESS: &str = "%gpumem_address";
const SHARED_ADDRESS: &str = "%gpumem_shared_address";
const OWN: &str = "%gpumem_own";
const CLOCK: &str = "%gpumem_clock";
const ROUNDS: &str = "%gpumem_rounds";
const SKIPPED: &str = "%gpumem_skipped";
const IS_DUE: &str = "%gpumem_is_due";

/// Why a kernel cannot be checked on the GPU, to follow "since".
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub struct Unfit(pub String);

/// What a launch of the rewritten kernel has to provide for.
#[derive(Default)]
pub struct Facts {
    /// The program's numbers for its shared variables, in the order of its own.
    pub shared: Vec<usize>,
    /// The addresses of the global ones.
    pub variables: BTreeSet<u64>,
    pub has_meetings: bool,
    pub may_wait_for_blocks: bool,
    /// It takes the address of a parameter.
    pub points_at_arguments: bool,
    /// A block with no race may yet do something else there: it uses the time, or what an atomic or `printf` gives.
    pub may_differ_in_emulator: bool,
}

struct Writer<'p> {
    program: &'p Program,
    text: String,
    facts: Facts,
    /// The place and the line of each of the kernel's barriers.
    barriers: Vec<(usize, u32)>,
    beside_shared_stores: BTreeSet<usize>,
    /// Of the function that is being written.
    function: &'p program::Function,
    parameters: Vec<&'p str>,
    depot: Option<&'p str>,
    /// The names that it declares, in each scope that is open.
    scopes: Vec<Vec<(&'p str, Space)>>,
}

/// For blocks of up to `max_threads`.
pub fn rewrite(program: &Program, name: &str, max_threads: u64) -> Result<(String, Facts), Unfit> {
    let texts = Vec::from_iter(program.texts.iter().map(String::as_str));
    let module = ptx::parse(&texts, &[]).map_err(|error| Unfit(error.to_string()))?;
    let kernel = program.kernel(name).ok_or(Unfit("it is not in the PTX".into()))?;
    let functions =
        flow::reachable(program, kernel).ok_or(Unfit("it is recursive, or calls through a pointer".into()))?;

    let mut code = functions.iter().flat_map(|&function| flow::code_of(program, function));
    let has_meetings = code.any(|(_, it)| matches!(it.op, Op::WarpSync(_)));
    let may_wait_for_blocks = program.functions[kernel].may_wait_for_blocks;
    let is_barrier = |(_, it): &(usize, &program::Instruction)| matches!(it.op, Op::Barrier(_));
    let not_shared = instructions(&module.functions[kernel], &program.functions[kernel])
        .filter(|(written, _)| matches!(Space::among(&written.modifiers), Some(Space::Global | Space::Local)));
    let mut writer = Writer {
        program,
        text: String::new(),
        facts: Facts { has_meetings, may_wait_for_blocks, ..Facts::default() },
        barriers: flow::code_of(program, kernel).filter(is_barrier).map(|(at, it)| (at, it.line)).collect(),
        beside_shared_stores: flow::beside_shared_stores(
            program,
            kernel,
            &HashSet::from_iter(not_shared.map(|(_, at)| at)),
        ),
        function: &program.functions[kernel],
        parameters: Vec::new(),
        depot: None,
        scopes: Vec::new(),
    };
    let ((major, minor), architecture) =
        (module.version.max(LEAST_VERSION), module.architecture.max(LEAST_ARCHITECTURE));
    writer.line(format_args!(".version {major}.{minor}\n.target sm_{architecture}"));
    writer.line(hooks::declarations());
    for &number in &functions {
        writer.function(&module.functions[number], &program.functions[number], max_threads);
    }
    if writer.facts.shared.len() >= MAX_SHARED {
        return Err(Unfit("it has too many __shared__ variables".into()));
    }
    Ok((writer.text, writer.facts))
}

/// Each with the place in the program of what it was decoded to.
fn instructions<'s, 'a>(
    written: &'s ptx::Function<'a>,
    decoded: &'s program::Function,
) -> impl Iterator<Item = (&'s Instruction<'a>, usize)> {
    written.body.iter().flatten().zip(&decoded.statement_ends).filter_map(|(statement, &end)| match statement {
        Statement::Instruction(instruction) => Some((instruction, decoded.entry? + end as usize - 1)),
        _ => None,
    })
}

impl<'p> Writer<'p> {
    fn line(&mut self, line: impl Display) {
        writeln!(self.text, "{line}").expect("a string takes any text");
    }

    fn call(&mut self, hook: &str, arguments: &[Value], result: Option<&str>) {
        hooks::paste(&mut self.text, hook, arguments, result);
    }

    /// Any but the kernel gets its caller's clock as one more parameter.
    fn function(&mut self, written: &ptx::Function<'p>, decoded: &'p program::Function, max_threads: u64) {
        let list = |variables: &[Variable]| Vec::from_iter(variables.iter().map(Variable::to_string));
        let (name, results, mut parameters) = (written.name, list(&written.results), list(&written.parameters));
        if written.is_kernel {
            self.line(format_args!(
                ".visible .entry {name}({}) .maxntid {max_threads}, 1, 1 {{",
                parameters.join(", ")
            ));
        } else {
            parameters.push(".param .b32 gpumem_clock".into());
            let results = if results.is_empty() { String::new() } else { format!("({}) ", results.join(", ")) };
            self.line(format_args!(".func {results}{}({}) {{", own_name(name), parameters.join(", ")));
        }
        self.line(format_args!(
            ".reg .b64 {ADDRESS}, {OWN}; .reg .b32 {SHARED_ADDRESS}, {CLOCK}, {ROUNDS}, {SKIPPED}; .reg .pred {IS_DUE};"
        ));
        let declared = written.parameters.iter().chain(&written.results).map(|it| (it.name, Space::Param));
        (self.function, self.depot, self.scopes) = (decoded, None, vec![declared.collect()]);
        self.parameters = written.parameters.iter().map(|it| it.name).collect();
        match &written.body {
            Some(statements) => self.body(statements, &mut instructions(written, decoded).map(|(_, at)| at)),
            // The emulator prints it, when it runs this block.
            None if name == "vprintf" => {
                self.call("leave_out", &[Narrow(&0)], None);
                written.results.iter().for_each(|it| self.line(format_args!("st.param.b32 [{}], 0;", it.name)));
            }
            None => self.call("give_up", &[Narrow(&1)], None),
        }
        self.line("ret;\n}");
    }

    fn body(&mut self, statements: &[Statement<'p>], places: &mut dyn Iterator<Item = usize>) {
        let declarations = statements.iter().take_while(|it| matches!(it, Statement::Declare(_))).count();
        let fused = fused_sums(statements);
        self.facts.may_differ_in_emulator |= flow::uses_result_of_printf(statements);
        for (number, statement) in statements.iter().enumerate() {
            if number == declarations {
                self.begin();
            }
            match statement {
                Statement::Instruction(instruction) => {
                    let at = places.next().expect("each was decoded");
                    match fused.get(&number) {
                        Some(fused) => self.fused_sum(instruction, fused),
                        None => self.instruction(instruction, at),
                    }
                    continue;
                }
                Statement::Declare(variable) if variable.is_static() => continue,
                Statement::Declare(Variable { name, space, .. }) => {
                    self.depot = self.depot.or(name.starts_with(DEPOT).then_some(name));
                    self.scopes.last_mut().expect("the function's own stays open").push((name, *space));
                }
                Statement::OpenScope => self.scopes.push(Vec::new()),
                Statement::CloseScope => drop(self.scopes.pop()),
                Statement::Label(_) | Statement::BranchTargets(..) => {}
            }
            self.line(statement);
        }
        if self.function.is_kernel && declarations < statements.len() {
            self.end();
        }
    }

    /// The hooks change what the assembler would fuse, so each sum is told what it would have been without them.
    fn fused_sum(&mut self, sum: &Instruction<'p>, fused: &Fused<'p, '_>) {
        let dtype = sum.modifiers.last().unwrap_or(&"f32");
        self.line(format_args!("{{ .reg .{dtype} %gpumem_factor, %gpumem_addend;"));
        fused.instructions(sum, ["%gpumem_factor", "%gpumem_addend"]).into_iter().for_each(|it| self.line(it));
        self.line("}");
    }

    fn begin(&mut self) {
        self.line(format_args!("mov.b32 {ROUNDS}, 0;"));
        if self.function.is_kernel {
            let bytes = self.point_at_own(PointerOrigin::Unknown);
            self.call("start", &[Wide(&OWN), Narrow(&bytes)], Some(CLOCK));
            self.note_branch(Some(0));
        } else {
            self.line(format_args!("ld.param.b32 {CLOCK}, [gpumem_clock];"));
        }
    }

    /// The thread ends.
    fn end(&mut self) {
        if !self.function.is_kernel {
            self.note_branch(None);
        }
        if self.facts.has_meetings || !self.barriers.is_empty() {
            self.call("end", &[Narrow(&SKIPPED), Narrow(&CLOCK), Narrow(&u32::from(self.facts.has_meetings))], None);
        }
    }

    /// A thread may end before a barrier only if its last branch may have been a `return`. `None` is any branch.
    fn note_branch(&mut self, line: Option<u32>) {
        let is_explained = |barrier_line| line.is_some_and(|line| self.program.returns.may_explain(line, barrier_line));
        let skipped = self.barriers.iter().enumerate().filter(|(_, (_, line))| !is_explained(*line));
        let bits = skipped.fold(0_u32, |bits, (number, _)| bits | 1 << (number % 32));
        self.line(format_args!("mov.b32 {SKIPPED}, {bits};"));
    }

    fn instruction(&mut self, written: &Instruction<'p>, at: usize) {
        let decoded = &self.program.code[at];
        if self.function.is_kernel
            && written.guard.is_some()
            && matches!(decoded.op, Op::Branch(_) | Op::Return | Op::Exit)
        {
            self.note_branch(Some(decoded.line));
        }
        let is_hooked = match &decoded.op {
            Op::Branch(target) => *target <= at,
            Op::Memory(op) => matches!(op.address, Address::Generic(..) | Address::Shared(..)),
            Op::Compute(_) | Op::Nothing | Op::Pack { .. } | Op::Unpack { .. } | Op::Fence(_) | Op::Sleep(_) => false,
            _ => true,
        };
        let plain = if is_hooked { None } else { self.with_addresses(written) };
        if let Some(mut plain) = plain {
            // With a rounding named, it is fused with no other.
            if ["add", "sub", "mul"].contains(&plain.opcode)
                && matches!(plain.modifiers[..], ["f32" | "f64"] | ["ftz", "f32"])
            {
                plain.modifiers.insert(0, "rn");
            }
            // It would be given an address that is not a real one.
            if !plain.opcode.starts_with("prefetch") {
                self.line(plain);
            }
            return;
        }
        // The guard goes round the hooks too.
        match &written.guard {
            Some(Operand::Not(name)) => self.line(format_args!("@{name} bra $gpumem_after_{at};")),
            Some(name) => self.line(format_args!("@!{name} bra $gpumem_after_{at};")),
            None => {}
        }
        if self.hooked(Instruction { guard: None, ..written.clone() }, &decoded.op, at).is_none() {
            self.call("give_up", &[Narrow(&at)], None);
        }
        self.line(format_args!("$gpumem_after_{at}:"));
    }

    /// `None`, with nothing written, if only the emulator can run it.
    fn hooked(&mut self, written: Instruction<'p>, op: &Op, at: usize) -> Option<()> {
        match op {
            Op::Memory(op) => return self.access(written, op, at),
            Op::Barrier(barrier) => return self.barrier(written, barrier, at),
            Op::WarpSync(sync) => self.meeting(&written, sync, at)?,
            Op::Branch(_) => self.tick(at),
            Op::BranchIndexed { .. } => {
                self.tick(at);
                self.note_branch(None);
            }
            Op::Call(call) => {
                self.users_call(&written)?;
                if matches!(call.callee, Callee::Function(callee) if flow::may_branch(self.program, callee)) {
                    self.note_branch(None);
                }
                return Some(());
            }
            Op::Return if !self.function.is_kernel => {}
            Op::Return | Op::Exit => self.end(),
            Op::ReadSpecial { which: Changing::ActiveMask, .. } => {}
            _ => return None,
        }
        self.line(written);
        Some(())
    }

    fn tick(&mut self, at: usize) {
        self.line(format_args!(
            "add.u32 {ROUNDS}, {ROUNDS}, 1; setp.lt.u32 {IS_DUE}, {ROUNDS}, {TICK_ROUNDS}; \
             @{IS_DUE} bra $gpumem_on_{at};\nmov.b32 {ROUNDS}, 0;"
        ));
        self.call("tick", &[Narrow(&at)], None);
        self.line(format_args!("$gpumem_on_{at}:"));
    }

    fn users_call(&mut self, written: &Instruction<'p>) -> Option<()> {
        let callee = written.operands.iter().position(|it| matches!(it, Operand::Name(..)))?;
        let (name, mut operands) =
            (own_name(&written.operands[callee].to_string()), written.operands[..callee].to_vec());
        let mut arguments = match written.operands.get(callee + 1) {
            Some(Operand::List(arguments)) => arguments.clone(),
            _ => Vec::new(),
        };
        arguments.push(Operand::Name("gpumem_argument", 0));
        operands.extend([Operand::Name(&name, 0), Operand::List(arguments)]);
        let call = Instruction { modifiers: Vec::new(), operands, ..written.clone() };
        self.line(format_args!(".param .b32 gpumem_argument; st.param.b32 [gpumem_argument], {CLOCK};\n{call}"));
        Some(())
    }

    fn barrier(&mut self, mut written: Instruction<'p>, barrier: &Barrier, at: usize) -> Option<()> {
        let number = self.barriers.iter().position(|(place, _)| *place == at)?;
        let id = &mut written.operands[usize::from(barrier.reduction.is_some())];
        if !matches!(id, Operand::Integer(_)) || barrier.threads.is_some() || !barrier.waits {
            return None;
        }
        // Threads that wrongly come to different barriers still meet at this one, and see it.
        self.call("arrive", &[Narrow(&number), Narrow(&CLOCK)], None);
        self.line(if barrier.is_aligned { "bar.sync 0;" } else { "barrier.sync 0;" });
        self.call("pass", &[Narrow(&number), Narrow(&CLOCK)], Some(CLOCK));
        if barrier.reduction.is_some() {
            *id = Operand::Integer(0);
            self.line(written);
        }
        Some(())
    }

    fn meeting(&mut self, written: &Instruction<'p>, sync: &WarpSync, at: usize) -> Option<()> {
        let mut arguments = vec![Narrow(written.operands.last()?), Narrow(&at), Narrow(&CLOCK)];
        match sync.exchange {
            // A callee cannot move its caller's clock on.
            Exchange::Barrier if self.function.is_kernel => self.call("sync_warp", &arguments, Some(CLOCK)),
            Exchange::Shuffle { mode, .. } => {
                let mode = mode as u32;
                arguments.extend([Narrow(&mode), Narrow(&written.operands[2]), Narrow(&written.operands[3])]);
                self.call("shuffle", &arguments, None);
            }
            _ => self.call("meet", &arguments, Some(SHARED_ADDRESS)),
        }
        Some(())
    }

    fn access(&mut self, written: Instruction<'p>, op: &MemoryOp, at: usize) -> Option<()> {
        let (Address::Generic(base, offset) | Address::Shared(base, offset)) = op.address else { return None };
        let place = written.operands.iter().position(|it| matches!(it, Operand::Address(_)))?;
        let Operand::Address(parts) = &written.operands[place] else { return None };
        let (space, is_shared) = (Space::among(&written.modifiers), matches!(op.address, Address::Shared(..)));
        let is_narrow_atomic = matches!(op.action, Action::Atomic(_)) && op.scope == Scope::Block && !is_shared;
        let is_wide = base.register().is_wide;
        if is_narrow_atomic
            || op.is_async_copy
            || !(is_wide || is_shared)
            || is_shared != (space == Some(Space::Shared))
        {
            return None;
        }
        let base = match parts[0] {
            Operand::Name(name, _) => self.address_in(&Operand::Name(name, 0))?,
            _ => Operand::Integer(0),
        };
        let mut written = self.with_addresses(&written)?;
        if let Action::Atomic(atomic) = &op.action {
            self.facts.may_differ_in_emulator |= atomic.to.is_some();
        }

        let how = how_of(op, at);
        let real_space = if is_shared {
            let copy = if is_wide && !matches!(base, Operand::Integer(_)) { "cvt.u32.u64" } else { "mov.b32" };
            self.line(format_args!(
                "{copy} {SHARED_ADDRESS}, {base}; add.s32 {SHARED_ADDRESS}, {SHARED_ADDRESS}, {offset};"
            ));
            let is_quiet = self.function.is_kernel && !self.beside_shared_stores.contains(&at);
            let how = how | if is_quiet { how::QUIET } else { 0 };
            self.call("shared", &[Narrow(&SHARED_ADDRESS), Narrow(&how), Narrow(&CLOCK)], Some(SHARED_ADDRESS));
            Some("shared")
        } else {
            self.line(format_args!("mov.b64 {ADDRESS}, {base}; add.s64 {ADDRESS}, {ADDRESS}, {offset};"));
            self.check_generic(space, op.origin, how)
        };
        let own = |modifier: &&'p str| if SPACES.contains(modifier) { real_space } else { Some(*modifier) };
        written.modifiers = written.modifiers.iter().filter_map(own).collect();
        written.opcode = if written.opcode == "ldu" { "ld" } else { written.opcode };
        written.operands[place] =
            Operand::Address(vec![Operand::Name(if is_shared { SHARED_ADDRESS } else { ADDRESS }, 0)]);
        self.line(written);
        Some(())
    }

    /// Checks `ADDRESS`, and makes it a real one. Gives the space that it is then in, unless it is generic.
    fn check_generic(&mut self, space: Option<Space>, origin: PointerOrigin, how: u32) -> Option<&'static str> {
        if let Some(Space::Global | Space::Const | Space::Param) = space {
            self.call("global", &[Wide(&ADDRESS), Narrow(&how), Narrow(&CLOCK)], Some(ADDRESS));
            return Some("global");
        }
        let bytes = self.point_at_own(origin);
        if space == Some(Space::Local) {
            self.line(format_args!("cvta.local.u64 {ADDRESS}, {ADDRESS};"));
            self.call("local", &[Wide(&ADDRESS), Narrow(&how), Wide(&OWN), Narrow(&bytes)], Some(ADDRESS));
        } else {
            let arguments = [Wide(&ADDRESS), Narrow(&how), Narrow(&CLOCK), Wide(&OWN), Narrow(&bytes)];
            self.call("generic", &arguments, Some(ADDRESS));
        }
        None
    }

    /// Points `OWN` at the local array that an address comes from, or else at all of the function's. Gives the size.
    fn point_at_own(&mut self, origin: PointerOrigin) -> u32 {
        let Some((name, depot)) = self.depot.zip(self.function.depot) else {
            self.line(format_args!("mov.b64 {OWN}, 0;"));
            return 0;
        };
        let own = if let PointerOrigin::Local(array) = origin { array } else { depot };
        let offset = own.offset - depot.offset;
        self.line(format_args!("mov.u64 {OWN}, {name}; cvta.local.u64 {OWN}, {OWN}; add.s64 {OWN}, {OWN}, {offset};"));
        own.bytes
    }

    /// With the emulator's addresses in the place of variables' names, and of conversions between spaces.
    fn with_addresses(&mut self, written: &Instruction<'p>) -> Option<Instruction<'p>> {
        if written.opcode == "bra" {
            return Some(written.clone());
        }
        let operands = written.operands.iter().map(|operand| self.address_in(operand)).collect::<Option<_>>()?;
        let mut altered = Instruction { operands, ..written.clone() };
        if written.opcode == "cvta" && Space::among(&written.modifiers) != Some(Space::Local) {
            let base = if Space::among(&written.modifiers) == Some(Space::Shared) {
                Window::Shared.address(0) as i64
            } else {
                0
            };
            altered.operands.push(Operand::Integer(if written.modifiers.contains(&"to") { -base } else { base }));
            (altered.opcode, altered.modifiers) = ("add", vec!["s64"]);
            return written.modifiers.contains(&"u64").then_some(altered);
        }
        Some(altered)
    }

    /// The address that a name stands for, or else the operand itself.
    fn address_in(&mut self, operand: &Operand<'p>) -> Option<Operand<'p>> {
        let &Operand::Name(name, offset) = operand else { return Some(operand.clone()) };
        let declared = self.scopes.iter().flatten().rfind(|(own, _)| *own == name).map(|(_, space)| *space);
        let address = match (declared, self.program.symbols.get(name)) {
            (Some(Space::Param), _) => {
                let index = self.parameters.iter().position(|it| *it == name).filter(|_| self.function.is_kernel)?;
                self.facts.points_at_arguments = true;
                Window::Parameters.address(self.function.parameters[index].offset.into())
            }
            (None, None) if ALTERED_REGISTERS.contains(&name) => return None,
            (Some(_), _) | (None, None) => {
                self.facts.may_differ_in_emulator |= name.starts_with("%clock") || name.starts_with("%globaltimer");
                return Some(operand.clone());
            }
            (None, Some(&Static::Global { address })) => {
                self.facts.variables.insert(address);
                address
            }
            (None, Some(&Static::Shared(variable))) => {
                let own = self.facts.shared.iter().position(|&it| it == variable).unwrap_or_else(|| {
                    self.facts.shared.push(variable);
                    self.facts.shared.len() - 1
                });
                self.program.shared_windows.address(own)
            }
            (None, Some(&Static::Function(number))) => Window::Code.address(number as i64),
        };
        Some(Operand::Integer((address as i64).wrapping_add(offset)))
    }
}

/// The driver has functions of its own, such as `vprintf`, which a module may not define.
fn own_name(function: &str) -> String {
    format!("checked_{function}")
}

fn how_of(op: &MemoryOp, site: usize) -> u32 {
    let mode = match op.action {
        Action::Load(_) => how::LOAD | how::READS,
        Action::Store(_) => how::STORE,
        Action::Atomic(_) => how::ATOMIC | how::READS,
    };
    let floats = if op.is_float { op.element_bytes / 4 } else { 0 };
    let flags =
        [(op.is_read_only, how::READ_ONLY_CACHE), (matches!(op.origin, PointerOrigin::Local(_)), how::OWN_ARRAY)];
    let flags = flags.into_iter().filter(|(holds, _)| *holds).fold(0, |all, (_, flag)| all | flag);
    op.bytes().ilog2() | mode | flags | floats << how::FLOATS | (site as u32) << how::SITE
}
