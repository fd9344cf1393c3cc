//! Writes calls so that the assembler can bound the stack, which would otherwise overflow and end the context.
//!
//! A call through a pointer becomes a choice among direct ones. A recursive function is written once for each depth, and
//! at the last of them it gives up.

use std::collections::BTreeSet;

use super::writer::{ADDRESS, CALLER, CLOCK, TEST, Variant, Writer};
use crate::emulator::program::{Call, Callee};
use crate::emulator::{Program, Window};
use crate::ptx::{Function, Instruction, Operand, Variable};
use crate::screen::flow;
use crate::screen::hooks::Value::{Narrow, Wide};

/// By `Effort::deepenings`.
const DEPTHS: [u64; 3] = [4, 16, 64];

/// A function, and how many calls that may recur lead to it.
pub type Copy = (usize, usize);

pub struct Recursion {
    /// The functions that call themselves, and those that lead to one.
    functions: BTreeSet<usize>,
    max_depth: usize,
    pub could_be_deeper: bool,
}

impl Recursion {
    /// `all` are the functions of one kernel. Deeper than its stack allows, the emulator has a mistake to report.
    pub fn new(program: &Program, all: &BTreeSet<usize>, Variant { stack_bytes, effort, .. }: Variant) -> Self {
        let calls_itself = |&it: &usize| flow::reachable(program, flow::callees(program, it)).contains(&it);
        let in_cycles = BTreeSet::from_iter(all.iter().copied().filter(calls_itself));
        let may_recur =
            |&it: &usize| !program.functions[it].is_kernel && !flow::reachable(program, [it]).is_disjoint(&in_cycles);
        let functions = BTreeSet::from_iter(all.iter().copied().filter(may_recur));
        let frame_bytes = |&it: &usize| u64::from(program.functions[it].gpu_frame_bytes);
        let room = stack_bytes.unwrap_or(u64::MAX).saturating_sub(all.difference(&functions).map(frame_bytes).sum());
        let fitting = room / functions.iter().map(frame_bytes).max().unwrap_or(0).max(1);
        let (wanted, next) = (DEPTHS[effort.deepenings as usize], DEPTHS.get(effort.deepenings as usize + 1));
        Self { functions, max_depth: fitting.min(wanted) as usize, could_be_deeper: next.is_some() && fitting > wanted }
    }

    pub fn copies_of(&self, function: usize) -> usize {
        if self.functions.contains(&function) { self.max_depth } else { 1 }
    }

    pub fn callee(&self, (_, depth): Copy, function: usize) -> Copy {
        (function, if self.functions.contains(&function) { depth + 1 } else { 0 })
    }

    pub fn is_too_deep(&self, (_, depth): Copy) -> bool {
        depth > self.max_depth
    }
}

impl<'p> Writer<'p> {
    /// The driver has functions of its own, such as `vprintf`, which a module may not define.
    pub fn name_of(&self, (function, depth): Copy) -> String {
        format!("checked_{depth}_{}", self.module.functions[function].name)
    }

    /// `copy_of` gives the copy of a function that this one calls. No branch may come between a call and its arguments.
    pub fn call(
        &mut self,
        written: &Instruction<'p>,
        call: &Call,
        at: usize,
        copy_of: impl Fn(usize) -> Copy,
    ) -> Option<()> {
        let place = written.operands.iter().position(|it| matches!(it, Operand::Name(..)))?;
        let names_in = |operand: Option<&Operand<'p>>| match operand {
            Some(Operand::List(names)) => Vec::from_iter(names.iter().map(ToString::to_string)),
            _ => Vec::new(),
        };
        let (results, mut arguments) = (names_in(written.operands.first()), names_in(written.operands.get(place + 1)));
        let callee = match call.callee {
            Callee::Function(number) => self.name_of(copy_of(number)),
            Callee::Pointer(_) => {
                let declared =
                    |names: &[String]| names.iter().map(|it| self.function.declared(it)).collect::<Option<Vec<_>>>();
                let signature = [declared(&results)?, declared(&arguments)?];
                let targets = Vec::from_iter(flow::targets(self.program, call).into_iter().map(copy_of));
                let pointer = &written.operands[place];
                self.line(format_args!(".param .b64 gpumem_target; st.param.b64 [gpumem_target], {pointer};"));
                arguments.push("gpumem_target".into());
                self.chooser(&signature, &targets, at)
            }
        };
        self.line(format_args!("st.shared.u32 [{CALLER}], {CLOCK};"));
        self.line(format_args!("call {}{callee}, ({});", before_name(&results, ", "), arguments.join(", ")));
        self.line(format_args!("ld.shared.u32 {CLOCK}, [{CALLER}];"));
        Some(())
    }

    /// Writes a function that passes its arguments on to the one whose address follows them, and gives its name.
    fn chooser(&mut self, [results, parameters]: &[Vec<&Variable>; 2], targets: &[Copy], at: usize) -> String {
        let (name, callers_text) =
            (format!("gpumem_choose_{}", self.facts.lines.len()), std::mem::take(&mut self.text));
        let names =
            |prefix: &str, count: usize| Vec::from_iter((0..count).map(|index| format!("gpumem_{prefix}_{index}")));
        let [own_results, given] = ["own_result", "result"].map(|prefix| names(prefix, results.len()));
        let [own_parameters, passed] = ["own_parameter", "argument"].map(|prefix| names(prefix, parameters.len()));
        let declare = |like: &[&Variable], names: &[String]| {
            Vec::from_iter(like.iter().zip(names).map(|(&like, name)| Variable { name, ..like.clone() }.to_string()))
        };
        let all_parameters = [declare(parameters, &own_parameters), vec![".param .b64 gpumem_target".into()]].concat();
        self.line(format_args!(
            ".func {}{name}({}) {{",
            before_name(&declare(results, &own_results), " "),
            all_parameters.join(", ")
        ));
        self.line(format_args!(".reg .b64 %target, %piece; .reg .pred {TEST}; ld.param.b64 %target, [gpumem_target];"));
        for &target in targets {
            let (address, next) = (Window::Code.address(target.0 as i64), format!("$gpumem_not_{}", target.0));
            self.line(format_args!("setp.ne.u64 {TEST}, %target, {address}; @{TEST} bra {next};\n{{"));
            [declare(parameters, &passed), declare(results, &given)]
                .concat()
                .iter()
                .for_each(|it| self.line(format_args!("{it};")));
            self.copy_parameters(parameters, &own_parameters, &passed);
            self.line(format_args!(
                "call {}{}, ({});",
                before_name(&given, ", "),
                self.name_of(target),
                passed.join(", ")
            ));
            self.copy_parameters(results, &given, &own_results);
            self.line(format_args!("}}\nret;\n{next}:"));
        }
        self.give_up(Some(at));
        self.line("ret;\n}");
        self.done += &std::mem::replace(&mut self.text, callers_text);
        name
    }

    /// Writes the body of `malloc` or `free`. `None`, with nothing written, for any other.
    pub fn heap_function(&mut self, function: &Function) -> Option<()> {
        let (given, result) = match (function.name, &function.parameters[..], &function.results[..]) {
            ("malloc", [bytes], [address]) => (bytes, Some(address)),
            ("free", [address], []) => (address, None),
            _ => return None,
        };
        let site = self.site(None);
        self.facts.has_heap = true;
        self.line(format_args!(".reg .b64 {ADDRESS}; ld.param.b64 {ADDRESS}, [{}];", given.name));
        self.hook(function.name, &[Wide(&ADDRESS), Narrow(&site)], result.map(|_| ADDRESS));
        result.inspect(|result| self.line(format_args!("st.param.b64 [{}], {ADDRESS};", result.name)));
        self.line("ret;");
        Some(())
    }

    fn copy_parameters(&mut self, like: &[&Variable], from: &[String], to: &[String]) {
        for (variable, (from, to)) in like.iter().zip(from.iter().zip(to)) {
            let step = 1 << (variable.alignment | variable.bytes | 8).trailing_zeros();
            for offset in (0..variable.bytes).step_by(step) {
                let bits = 8 * step;
                self.line(format_args!("ld.param.b{bits} %piece, [{from}+{offset}];"));
                self.line(format_args!("st.param.b{bits} [{to}+{offset}], %piece;"));
            }
        }
    }
}

/// A function's results as they come before its name, if it has any.
pub fn before_name(results: &[String], separator: &str) -> String {
    if results.is_empty() { String::new() } else { format!("({}){separator}", results.join(", ")) }
}
