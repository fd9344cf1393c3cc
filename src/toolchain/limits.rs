//! Holds a source's use of each kind of memory against its limit, and blames the user's own variables.
//!
//! NVRTC cannot be left to do it. It fails over these without saying why, and some versions let too much shared memory
//! pass, for the launch to fail.

use std::cmp::Reverse;

use super::nvrtc::Output;
use super::{Diagnostic, log, symbols};
use crate::ptx::{self, Module, Space, Variable};
use crate::units::Bytes;

/// These three are the same on every GPU that NVRTC 12 and 13 compile for.
const MAX_CONSTANT_BYTES: u64 = 64 << 10;
const MAX_STATIC_SHARED_BYTES: u64 = 48 << 10;
const MAX_LOCAL_BYTES: u64 = 512 << 10;
/// Our own, so that a cubin and its scenario fit in one message to a runner.
const MAX_CUBIN_BYTES: u64 = 32 << 20;

const MAX_BLAMED: usize = 3;

pub fn check(output: &Output, source: &str) -> Vec<Diagnostic> {
    let module = &ptx::outline(&output.ptx);
    let mut found =
        Vec::from_iter(constant_memory(output, module, source).into_iter().chain(cubin(output, module, source)));
    for (kernel, resources) in log::resources(&output.log) {
        found.extend(shared_memory(&kernel, resources.shared_bytes, module, source));
        found.extend(local_memory(&kernel, resources.stack_bytes, source));
    }
    found
}

fn constant_memory(output: &Output, module: &Module, source: &str) -> Option<Diagnostic> {
    let variables = largest_first(module, |variable| variable.space == Space::Const);
    let excess = over(total_bytes(&variables).max(log::constant_bytes(&output.log)), MAX_CONSTANT_BYTES)?;
    let message =
        format!("constant memory comes to {excess}{}; make large tables __device__ instead", blame(&variables));
    let at = variables.first().and_then(|largest| symbols::find_variable(largest.name, "__constant__", source));
    Some(Diagnostic::new("error", message, at, source))
}

fn shared_memory(kernel: &str, bytes: u64, module: &Module, source: &str) -> Option<Diagnostic> {
    let excess = over(bytes, MAX_STATIC_SHARED_BYTES)?;
    let variables =
        largest_first(module, |variable| variable.space == Space::Shared && module.is_used_by(variable.name, kernel));
    let message = format!(
        "the static shared memory of kernel `{}` comes to {excess}{}; for more, declare one `extern __shared__` array and give the launch `shared_bytes`",
        symbols::demangle(kernel),
        blame(&variables)
    );
    let at = variables.first().and_then(|largest| symbols::find_variable(largest.name, "__shared__", source));
    Some(Diagnostic::new("error", message, at.or_else(|| symbols::find_function(kernel, source)), source))
}

/// Only a warning, since nvcc too accepts such a kernel. The PTX merges local variables, so none can be named.
fn local_memory(kernel: &str, bytes: u64, source: &str) -> Option<Diagnostic> {
    let excess = over(bytes, MAX_LOCAL_BYTES)?;
    let message = format!(
        "each thread's local memory in kernel `{}` comes to {excess}, so it cannot be launched; put large arrays in device memory",
        symbols::demangle(kernel)
    );
    Some(Diagnostic::new("warning", message, symbols::find_function(kernel, source), source))
}

fn cubin(output: &Output, module: &Module, source: &str) -> Option<Diagnostic> {
    let variables =
        largest_first(module, |variable| !variable.initializer.is_empty() && variable.space == Space::Global);
    // There is no cubin if ptxas ran out of memory over them.
    let excess = over(total_bytes(&variables).max(output.cubin.len() as u64), MAX_CUBIN_BYTES)?;
    let message =
        format!("the compiled code comes to {excess}{}; give large variables no initial value", blame(&variables));
    let at = variables.first().and_then(|largest| symbols::find_variable(largest.name, "__device__", source));
    Some(Diagnostic::new("error", message, at, source))
}

/// The amount and the limit in words, if the one is over the other.
fn over(bytes: u64, most: u64) -> Option<String> {
    (bytes > most).then(|| format!("{bytes} bytes, over the limit of {most} ({})", Bytes(most)))
}

fn largest_first<'m>(module: &'m Module, is_wanted: impl Fn(&Variable) -> bool) -> Vec<&'m Variable<'m>> {
    let mut variables: Vec<_> = module.users_variables().filter(|variable| is_wanted(variable)).collect();
    variables.sort_by_key(|variable| Reverse(variable.bytes));
    variables
}

fn total_bytes(variables: &[&Variable]) -> u64 {
    variables.iter().fold(0, |sum, variable| variable.bytes.saturating_add(sum))
}

fn blame(variables: &[&Variable]) -> String {
    let share = |variable: &&Variable| format!("`{}` takes {}", symbols::own_name(variable.name), variable.bytes);
    let shares: Vec<String> = variables.iter().take(MAX_BLAMED).map(share).collect();
    if shares.is_empty() { String::new() } else { format!(": {}", shares.join(", ")) }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// From PTX alone, since NVRTC 12.0 takes many seconds over such an array.
    #[test]
    fn large_initial_values_are_blamed_on_the_users_variable() {
        let ptx = ".global .align 8 .u64 _ZN8__gpumem4codeIfvE5valueE = 35;\n.global .align 1 .b8 big[41943040] = {1};";
        let found = check(&Output { ptx: ptx.into(), ..Output::default() }, "\n__device__ char big[40 << 20] = {1};");
        assert_eq!(
            found[0].to_string(),
            "line 2, column 17: error: the compiled code comes to 41943040 bytes, over the limit of 33554432 (32 MiB): \
             `big` takes 41943040; give large variables no initial value"
        );
    }
}
