//! A plan as a short CUDA C++ program that does what the runner does, mistakes included.
//!
//! `steps` writes `main`, and asks for `kernels` and `helpers` as it needs them. This file lays the parts out.

mod expression;
mod helpers;
mod kernels;
mod names;
mod source;
mod steps;
mod variables;

use std::collections::{BTreeSet, HashMap};

use self::expression::{CType, Expression};
use self::helpers::Helper;
use self::names::Names;
use self::variables::Variable;
use super::plan::{Action, MULTIPLIER, Plan};

const INDENT: &str = "    ";

pub fn to_cuda(plan: &Plan) -> String {
    let mut program = Program::new(plan);
    for (index, step) in plan.steps.iter().enumerate() {
        if let Some(note) = &step.note {
            program.main.extend((index > 0).then(String::new));
            program.main.extend(comment(note));
        }
        program.step(index, &step.action);
    }
    program.finish(plan)
}

#[derive(Default)]
struct Program<'a> {
    names: Names,
    variables: HashMap<&'a str, Variable>,
    /// The identifier of each stream, and whether it is declared yet.
    streams: HashMap<&'a str, (String, bool)>,
    /// What the `__device__` pointer points to, if the scenario uses it.
    multiplier: Option<CType>,
    registers_memory: bool,
    /// For each variable of the user's source, the identifier of a pointer to it.
    source_variables: HashMap<&'a str, String>,

    headers: BTreeSet<&'static str>,
    helpers: BTreeSet<Helper>,
    /// Each kernel's identifier, by its source under its usual name, so that like launches share one.
    kernel_names: HashMap<String, String>,
    kernels: Vec<String>,
    main: Vec<String>,
}

impl<'a> Program<'a> {
    fn new(plan: &'a Plan) -> Self {
        let mut program = Self::default();
        program.adopt_source(plan);
        program.name_variables(plan);
        program.registers_memory = plan.steps.iter().any(|step| matches!(step.action, Action::Register { .. }));
        program
    }

    fn finish(mut self, plan: &Plan) -> String {
        self.mark_unused_variables();
        if plan.source.is_some() || self.kernels.len() > 1 || !(self.kernels.is_empty() || self.streams.is_empty()) {
            self.headers.insert("cstdlib");
            let eager = [
                "// Loading a kernel at its first launch would wait for the device.",
                r#"setenv("CUDA_MODULE_LOADING", "EAGER", 1);"#,
                "",
            ];
            self.main.splice(..0, eager.map(String::from));
        }
        self.headers.extend(plan.source.iter().flat_map(|_| ["cassert", "cstdio"]));
        self.headers.extend(self.helpers.iter().filter_map(Helper::header));

        let mut parts = vec![
            plan.title.as_deref().map(comment).unwrap_or_default().join("\n"),
            self.headers.iter().map(|header| format!("#include <{header}>")).collect::<Vec<_>>().join("\n"),
        ];
        if let Some(source) = &plan.source {
            let (macros, flags): (Vec<_>, Vec<_>) =
                source.options.iter().map(String::as_str).partition(|option| option.starts_with("-D"));
            parts.extend((!flags.is_empty()).then(|| format!("// Compile with: {}", flags.join(" "))));
            let define = |option: &str| {
                option[2..]
                    .split_once('=')
                    .map_or(format!("#define {} 1", &option[2..]), |(name, value)| format!("#define {name} {value}"))
            };
            parts.extend(macros.into_iter().map(define));
            parts.push(source.text.trim().to_owned());
        }
        parts.extend(self.helpers.iter().map(Helper::source));
        parts.extend(self.multiplier.map(|pointee| format!("__device__ {};", pointee.pointer_named(MULTIPLIER))));
        parts.extend(self.kernels);
        parts.push(function("int main()", &self.main));
        parts.retain(|part| !part.is_empty());
        parts.join("\n\n") + "\n"
    }

    /// Includes the header that defines the type.
    fn uses(&mut self, ctype: CType) -> CType {
        self.headers.extend(ctype.header);
        ctype
    }

    fn cast(&mut self, expression: Expression, pointee: CType) -> Expression {
        expression.cast(self.uses(pointee))
    }
}

fn function(signature: &str, body: &[String]) -> String {
    let indented = |line: &String| if line.is_empty() { "\n".into() } else { format!("{INDENT}{line}\n") };
    format!("{signature} {{\n{}}}", body.iter().map(indented).collect::<String>())
}

/// Line comments that no text can escape from.
fn comment(text: &str) -> Vec<String> {
    // Separators and direction marks would make an editor show something other than what the compiler reads.
    let is_invisible = |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let line = |line: &str| {
        let line = format!("// {}", line.replace(is_invisible, " "));
        let line = line.trim_end();
        // A final backslash, or the trigraph for one, would pull the next line into the comment.
        if line.ends_with('\\') || line.ends_with("??/") { format!("{line} //") } else { line.to_owned() }
    };
    text.trim().lines().flat_map(|line| line.split('\r')).map(line).collect()
}
