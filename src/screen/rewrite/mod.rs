//! Writes a kernel out again as a module of its own, with the hooks put in.
//!
//! It walks the PTX as it is written, beside what the emulator made of each statement, so that the two agree on what an
//! instruction does. This file has the functions, their branches and their meetings.

mod accesses;
mod calls;
mod phases;
mod writer;

use std::collections::{BTreeSet, HashSet};

use self::calls::{Copy, Recursion, before_name};
use self::writer::{
    ADDRESS, CALLER, CLOCK, Function, OUTER_FRAMES, OWN, ROUNDS, ROW, SKIPPED, SPARE, TEST, WORD, Writer,
};
pub use self::writer::{Effort, Facts, Variant};
use super::hooks::Value::{Narrow, Wide};
use super::layout::{FRAME_BYTES, MAX_SHARED};
use super::unfit::Unfit;
use super::{flow, hooks};
use crate::emulator::program::{
    Barrier, Changing, CopyStep, DEPOT, Exchange, Hazard, Op, Program, TileOp, TileWork, WarpSync,
};
use crate::emulator::{Fused, PointerOrigin, fused_sums};
use crate::ptx::{self, Instruction, Module, Operand, Space, Statement, Variable};

/// What the hooks need.
const LEAST_VERSION: (u32, u32) = (8, 0);
const LEAST_ARCHITECTURE: u32 = 75;
/// A loop looks at the time once in so many rounds.
const TICK_ROUNDS: u32 = 1024;
/// Each takes the driver about 4 ms to compile, and longer if there are many.
const MAX_PASTED_SITES: usize = 64;

pub fn rewrite(program: &Program, name: &str, variant: Variant) -> Result<(String, Facts), Unfit> {
    let texts = Vec::from_iter(program.texts.iter().map(String::as_str));
    let module = &ptx::parse(&texts, &[]).map_err(Unfit::since)?;
    let kernel = program.kernel(name).ok_or(Unfit::since("it is not in the PTX"))?;
    let functions = flow::reachable(program, [kernel]);
    let recursion = &Recursion::new(program, &functions, variant);
    let code = functions.iter().flat_map(|&function| flow::code_of(program, function));
    let not_shared = flow::statements_of(program, module, kernel).filter(|(statement, _)| {
        matches!(statement, Statement::Instruction(it) if matches!(Space::among(&it.modifiers), Some(Space::Global | Space::Local)))
    });
    let ((major, minor), architecture) =
        (module.version.max(LEAST_VERSION), module.architecture.max(LEAST_ARCHITECTURE));
    let is_site = |op: &Op| {
        matches!(op, Op::WarpSync(_)) || matches!(op, Op::Memory(op) if flow::is_checked(op) && !op.is_private)
    };
    let sites_in = |function| flow::code_of(program, function).filter(|(_, it)| is_site(&it.op)).count();
    let sites = functions.iter().map(|&function| sites_in(function) * recursion.copies_of(function));
    let cooperating = functions.iter().filter(|_| variant.grid_workspace.is_some());
    let mut writer = Writer {
        program,
        module,
        variant,
        facts: Facts {
            is_compact: !variant.effort.is_hot && sites.sum::<usize>() > MAX_PASTED_SITES,
            could_recur_deeper: recursion.could_be_deeper,
            ..first_facts(program, module, &functions)
        },
        done: format!(".version {major}.{minor}\n.target sm_{architecture}\n{}\n", hooks::declarations()),
        text: String::new(),
        barriers: code.filter(|(_, it)| matches!(it.op, Op::Barrier(_))).map(|(at, it)| (at, it.line)).collect(),
        beside_shared_stores: flow::beside_shared_stores(program, kernel, &not_shared.map(|(_, at)| at).collect()),
        grid_arrivals: cooperating.flat_map(|&function| flow::grid_arrivals(program, function)).collect(),
        function: Function::new(&module.functions[kernel], &program.functions[kernel]),
    };
    writer.with_callees((kernel, 0), recursion, &mut HashSet::new());
    if writer.facts.shared.len() >= MAX_SHARED {
        return Err(Unfit::since("it has too many __shared__ variables"));
    }
    Ok((writer.done, writer.facts))
}

/// Those that must be known before any of the functions is written.
fn first_facts(program: &Program, module: &Module, functions: &BTreeSet<usize>) -> Facts {
    let may_wait_for_blocks = functions.iter().any(|&it| program.functions[it].may_wait_for_blocks);
    let mut facts = Facts { may_wait_for_blocks, ..Facts::default() };
    for (statement, at) in functions.iter().flat_map(|&function| flow::statements_of(program, module, function)) {
        let (Statement::Instruction(written), decoded) = (statement, &program.code[at]) else { continue };
        match &decoded.op {
            Op::WarpSync(_) => facts.has_meetings = true,
            Op::Call(_) => facts.has_calls = true,
            Op::Memory(op) => facts.has_copies |= op.lands_later,
            Op::Phase(_) => {
                (facts.has_phases, facts.may_differ_in_emulator) = (true, true);
                facts.has_users_phases |= decoded.line != 0;
            }
            Op::Unsupported(_) => {
                facts.has_meetings |= accesses::lanes_of_unknown(written).is_some();
                facts.has_unknown = true;
                if written.operands.iter().any(|it| matches!(it, Operand::Address(_))) {
                    facts.unknown_access.get_or_insert(decoded.line);
                }
            }
            _ => {}
        }
    }
    facts
}

impl<'p> Writer<'p> {
    /// They come first.
    fn with_callees(&mut self, copy: Copy, recursion: &Recursion, written: &mut HashSet<Copy>) {
        if !written.insert(copy) {
            return;
        }
        for callee in flow::callees(self.program, copy.0).into_iter().filter(|_| !recursion.is_too_deep(copy)) {
            self.with_callees(recursion.callee(copy, callee), recursion, written);
        }
        self.write_function(copy, recursion);
        self.done += &std::mem::take(&mut self.text);
    }

    fn write_function(&mut self, copy @ (number, _): Copy, recursion: &Recursion) {
        let written = &self.module.functions[number];
        let list = |variables: &[Variable]| Vec::from_iter(variables.iter().map(Variable::to_string));
        let (results, parameters) = (before_name(&list(&written.results), " "), list(&written.parameters).join(", "));
        self.line(match written.is_kernel {
            true => format!(".visible .entry {}({parameters}) {} {{", written.name, self.variant.launch_bounds()),
            false => format!(".func {results}{}({parameters}) {{", self.name_of(copy)),
        });
        self.function = Function::new(written, &self.program.functions[number]);
        match &written.body {
            Some(statements) if !recursion.is_too_deep(copy) => self.body(statements, copy, recursion),
            None if written.name == "vprintf" => {
                let site = self.site(None);
                self.hook("print", &[Narrow(&site)], None);
                written.results.iter().for_each(|it| self.line(format_args!("st.param.b32 [{}], 0;", it.name)));
                self.line("ret;");
            }
            None if self.heap_function(written).is_some() => {}
            body => {
                let site = self.site(None);
                self.hook(if body.is_some() { "too_deep" } else { "give_up" }, &[Narrow(&site)], None);
                self.line("ret;");
            }
        }
        self.line("}");
    }

    fn body(&mut self, statements: &'p [Statement<'p>], copy @ (number, _): Copy, recursion: &Recursion) {
        let (program, module) = (self.program, self.module);
        self.line(format_args!(".reg .b64 {ADDRESS}, {OWN}, {SPARE}; .reg .pred {TEST};"));
        self.line(format_args!(".reg .b32 {WORD}, {ROW}, {CLOCK}, {CALLER}, {OUTER_FRAMES}, {ROUNDS}, {SKIPPED};"));
        let start = self.text.len();
        self.function.updates = flow::updates(program, flow::statements_of(program, module, number));
        self.function.fixed_local_pointers = flow::fixed_local_pointers(statements);
        self.function.lends_arrays =
            self.function.decoded.depot.is_some() && !flow::callees(program, number).is_empty();
        self.facts.may_differ_in_emulator |= flow::uses_result_of_printf(statements);
        let declarations = statements.iter().take_while(|it| matches!(it, Statement::Declare(_))).count();
        let fused = fused_sums(statements);
        for (index, (statement, at)) in flow::statements_of(program, module, number).enumerate() {
            if index == declarations {
                self.begin();
            }
            match statement {
                Statement::Instruction(instruction) => {
                    match fused.get(&index) {
                        Some(fused) => self.fused_sum(instruction, fused),
                        None => self.instruction(instruction, at, &|callee| recursion.callee(copy, callee)),
                    }
                    continue;
                }
                Statement::Declare(variable) if variable.is_static() => continue,
                Statement::Declare(variable) => {
                    let Function { depot, scopes, .. } = &mut self.function;
                    *depot = depot.or(variable.name.starts_with(DEPOT).then_some(variable.name));
                    scopes.last_mut().expect("the function's own stays open").push(variable);
                    if variable.name.starts_with(DEPOT) {
                        // An offset that suits an access then gives an address that does.
                        self.line(format_args!(
                            "{};",
                            Variable { alignment: variable.alignment.max(16), ..variable.clone() }
                        ));
                        continue;
                    }
                }
                Statement::OpenScope => self.function.scopes.push(Vec::new()),
                Statement::CloseScope => drop(self.function.scopes.pop()),
                Statement::Label(_) | Statement::BranchTargets(..) => self.function.has_whole_warp = false,
            }
            self.line(statement);
        }
        if declarations < statements.len() {
            self.leave();
        }
        self.line("ret;");
        if self.text.contains(", gpumem_spare;") {
            self.text.insert_str(start, ".local .align 16 .b8 gpumem_spare[16];\n");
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
        self.line(format_args!("mov.b32 {ROUNDS}, 0; mov.b32 {ROW}, 0;"));
        if self.facts.has_calls {
            self.hook("caller", &[], Some(CALLER));
        }
        if self.function.decoded.is_kernel {
            self.hook("start", &[], Some(CLOCK));
            self.note_branch(Some(0));
        } else {
            self.line(format_args!("ld.shared.u32 {CLOCK}, [{CALLER}];"));
        }
        if self.function.lends_arrays {
            let bytes = self.point_at_own(PointerOrigin::Unknown);
            self.line(format_args!(
                ".local .align 8 .b8 gpumem_frame[{FRAME_BYTES}]; mov.u64 {ADDRESS}, gpumem_frame;"
            ));
            self.hook("enter", &[Wide(&OWN), Narrow(&bytes), Wide(&ADDRESS)], Some(OUTER_FRAMES));
        }
    }

    /// The function returns.
    fn leave(&mut self) {
        if self.function.decoded.is_kernel {
            return self.end();
        }
        self.line(format_args!("st.shared.u32 [{CALLER}], {CLOCK};"));
        if self.function.lends_arrays {
            self.line(format_args!("st.shared.u32 [{CALLER}+4], {OUTER_FRAMES};"));
        }
    }

    /// The thread ends.
    fn end(&mut self) {
        if !self.function.decoded.is_kernel {
            self.note_branch(None);
        }
        if self.facts.has_copies {
            self.hook("end_copies", &[Narrow(&CLOCK)], None);
        }
        if self.facts.has_meetings || !self.barriers.is_empty() {
            self.hook("end", &[Narrow(&SKIPPED), Narrow(&CLOCK), Narrow(&u32::from(self.facts.has_meetings))], None);
        }
    }

    /// A thread may end before a barrier only if its last branch may have been a `return`. `None` is any branch.
    fn note_branch(&mut self, line: Option<u32>) {
        let is_explained = |barrier_line| line.is_some_and(|line| self.program.returns.may_explain(line, barrier_line));
        let is_excused = |barrier_line| self.variant.is_of_library && barrier_line == 0;
        let skipped =
            self.barriers.iter().enumerate().filter(|(_, (_, line))| !is_explained(*line) && !is_excused(*line));
        let bits = skipped.fold(0_u32, |bits, (number, _)| bits | 1 << (number % 32));
        self.line(format_args!("mov.b32 {SKIPPED}, {bits};"));
    }

    fn instruction(&mut self, written: &Instruction<'p>, at: usize, copy_of: &dyn Fn(usize) -> Copy) {
        let decoded = &self.program.code[at];
        self.function.has_whole_warp &= written.guard.is_none();
        let is_branch = written.guard.is_some() && matches!(decoded.op, Op::Branch(_) | Op::Return | Op::Exit);
        if is_branch && self.function.decoded.is_kernel {
            self.note_branch(Some(decoded.line));
        }
        let is_hooked = match &decoded.op {
            Op::Branch(target) => *target <= at,
            Op::Memory(op) => flow::is_checked(op),
            Op::Compute(compute) => written.opcode == "mbarrier" || !compute.is_plain(),
            Op::Nothing | Op::Pack { .. } | Op::Unpack { .. } | Op::Fence(_) | Op::Sleep(_) => false,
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
            if !["prefetch", "prefetchu", "applypriority"].contains(&plain.opcode) {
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
        if self.hooked(Instruction { guard: None, ..written.clone() }, at, copy_of).is_none() {
            self.give_up(Some(at));
        }
        if written.guard.is_some() {
            self.line(format_args!("$gpumem_after_{at}:"));
            self.function.has_whole_warp = false;
        }
    }

    /// `None`, with nothing written, if only the emulator can run it.
    fn hooked(&mut self, written: Instruction<'p>, at: usize, copy_of: &dyn Fn(usize) -> Copy) -> Option<()> {
        match &self.program.code[at].op {
            Op::Memory(op) => return self.access(&written, op, at),
            Op::IsInSpace { space, .. } => return self.test_space(&written, *space),
            Op::Unsupported(_) => return self.unknown(&written, at),
            Op::Phase(op) => return self.phase(&written, op, at),
            Op::Compute(compute) if let Some(Hazard::Divisor { bits }) = compute.hazard => {
                self.divisor(&written, bits, at)
            }
            Op::Compute(_) => return self.pending_count(&written),
            Op::Copies(step) => return self.copy_step(*step, at),
            Op::WarpSync(sync) if let Exchange::Tiles(op) = &sync.exchange => return self.tiles(&written, op, at),
            Op::Barrier(barrier) => return self.barrier(written, barrier, at),
            Op::WarpSync(sync) => self.meeting(&written, sync, at)?,
            Op::Branch(_) => self.tick(at),
            Op::BranchIndexed { .. } => {
                self.tick(at);
                self.note_branch(None);
            }
            Op::Call(call) => {
                self.function.has_whole_warp = false;
                self.call(&written, call, at, copy_of)?;
                if flow::may_branch(self.program, call) {
                    self.note_branch(None);
                }
                return Some(());
            }
            Op::Return => self.leave(),
            Op::Exit => self.end(),
            Op::ReadSpecial { which: Changing::ActiveMask, .. } => {}
            _ => return None,
        }
        self.line(written);
        Some(())
    }

    fn divisor(&mut self, written: &Instruction<'p>, bits: u8, at: usize) {
        self.line(format_args!("setp.ne.b{bits} {TEST}, {}, 0; @{TEST} bra $gpumem_divide_{at};", written.operands[2]));
        let site = self.site(Some(at));
        self.hook("doubt", &[Narrow(&site)], None);
        self.line(format_args!("$gpumem_divide_{at}:"));
    }

    fn tick(&mut self, at: usize) {
        self.line(format_args!(
            "add.u32 {ROUNDS}, {ROUNDS}, 1; setp.lt.u32 {TEST}, {ROUNDS}, {TICK_ROUNDS}; \
             @{TEST} bra $gpumem_on_{at};\nmov.b32 {ROUNDS}, 0;"
        ));
        let site = self.site(Some(at));
        self.hook("tick", &[Narrow(&site)], None);
        self.line(format_args!("$gpumem_on_{at}:"));
    }

    fn barrier(&mut self, mut written: Instruction<'p>, barrier: &Barrier, at: usize) -> Option<()> {
        let number = self.barriers.iter().position(|(place, _)| *place == at)?;
        let id = &mut written.operands[usize::from(barrier.reduction.is_some())];
        if !matches!(id, Operand::Integer(_)) || barrier.threads.is_some() || !barrier.waits {
            return None;
        }
        // Threads that wrongly come to different barriers still meet at this one, and see it.
        let site = self.site(Some(at));
        if self.facts.has_copies {
            self.hook("tell_block", &[Narrow(&CLOCK)], None);
        }
        if self.facts.has_phases {
            self.hook("share_knowledge", &[Narrow(&CLOCK)], None);
        }
        self.hook("arrive", &[Narrow(&number), Narrow(&CLOCK)], None);
        // As ptxas 13 compiles `barrier.sync`, lanes that a hook has parted can pass it in different turns.
        self.line("bar.sync 0;");
        if self.facts.has_phases {
            self.hook("take_knowledge", &[Narrow(&CLOCK)], None);
        }
        self.hook("pass", &[Narrow(&number), Narrow(&site), Narrow(&CLOCK)], Some(CLOCK));
        if barrier.reduction.is_some() {
            *id = Operand::Integer(0);
            self.line(written);
        }
        Some(())
    }

    fn copy_step(&mut self, step: CopyStep, at: usize) -> Option<()> {
        let (commits, left) = step.commits_and_left();
        if commits && self.facts.has_copies {
            let site = self.site(Some(at));
            self.hook("commit", &[Narrow(&site), Narrow(&CLOCK)], None);
        }
        if let Some(left) = left.filter(|_| self.facts.has_copies) {
            self.hook("wait", &[Narrow(&left), Narrow(&CLOCK)], None);
        }
        Some(())
    }

    fn tiles(&mut self, written: &Instruction<'p>, op: &TileOp, at: usize) -> Option<()> {
        if !self.function.has_whole_warp {
            let site = self.site(Some(at));
            self.hook("meet_all", &[Narrow(&site), Narrow(&CLOCK)], None);
        }
        self.function.has_whole_warp = true;
        match op.work {
            TileWork::DealRows { is_transposed } => self.line(format_args!(
                "ldmatrix.sync.aligned.m8n8.x{}{}.shared.b16 {}, [{ROW}];",
                op.to.len(),
                if is_transposed { ".trans" } else { "" },
                written.operands.first()?
            )),
            TileWork::Multiply(_) | TileWork::Transpose => self.line(written),
        }
        Some(())
    }

    fn meeting(&mut self, written: &Instruction<'p>, sync: &WarpSync, at: usize) -> Option<()> {
        let site = self.site(Some(at));
        let mut arguments = vec![Narrow(written.operands.last()?), Narrow(&site), Narrow(&CLOCK)];
        match sync.exchange {
            Exchange::Barrier => {
                if self.facts.has_copies {
                    self.hook("tell_warp", &[Narrow(&CLOCK)], None);
                }
                self.hook("sync_warp", &arguments, Some(CLOCK));
            }
            Exchange::Shuffle { mode, .. } => {
                let mode = mode as u32;
                arguments.extend([Narrow(&mode), Narrow(&written.operands[2]), Narrow(&written.operands[3])]);
                self.hook("shuffle", &arguments, None);
            }
            _ => self.hook("meet", &arguments, Some(WORD)),
        }
        Some(())
    }
}
