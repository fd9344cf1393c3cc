//! From the compiler's symbols back to the user's names, and to where the source declares them.

use cpp_demangle::{DemangleOptions, Symbol};

use super::code::without_comments;
use super::compiled::Position;

/// With its namespaces and template arguments, but no parameters.
pub fn demangle(symbol: &str) -> String {
    let symbol = without_file_prefix(symbol).unwrap_or(symbol);
    let options = DemangleOptions::new().no_params().no_return_type();
    // A plain name such as `f` would read as the mangled type `float`.
    let parsed = Symbol::new(symbol).ok().filter(|_| symbol.starts_with("_Z"));
    let name = parsed.and_then(|parsed| parsed.demangle_with_options(&options).ok()).unwrap_or_else(|| symbol.into());
    // The compiler wraps what is static in a namespace of its own.
    let parts = name.split("::").filter(|part| !part.starts_with("_INTERNAL_") && *part != "(anonymous namespace)");
    parts.collect::<Vec<_>>().join("::")
}

/// With `-rdc`, what is static is named `__nv_static_LENGTH_FILE_SYMBOL`.
fn without_file_prefix(symbol: &str) -> Option<&str> {
    let (length, rest) = symbol.strip_prefix("__nv_static_")?.split_once('_')?;
    rest.get(length.parse::<usize>().ok()?..)?.strip_prefix('_')
}

/// Whether a function is Thrust's, CUB's, the C++ library's, or one that the toolkit or gpumem adds to a program.
pub fn is_of_library(symbol: &str) -> bool {
    const STARTS: [&str; 8] =
        ["cub::", "thrust::", "cuda::", "std::", "__", "gpumem_", "operator new", "operator delete"];
    let name = demangle(symbol);
    let is_of_runtime = name.strip_prefix("cuda").is_some_and(|rest| {
        ["Malloc", "HostAlloc", "Memcpy", "Launch", "Func", "Occupancy", "EventCreate"]
            .iter()
            .any(|it| rest.starts_with(it))
    });
    is_of_runtime || name == "_start" || STARTS.iter().any(|start| name.starts_with(start))
}

/// Whether it is Thrust's or CUB's.
pub fn is_of_algorithms(symbol: &str) -> bool {
    ["_ZN3cub", "_ZN6thrust"].iter().any(|start| symbol.starts_with(start))
}

pub fn mangled_in(message: &str) -> impl Iterator<Item = &str> {
    message.split(|c| !is_in_name(c)).filter(|word| word.starts_with("_Z"))
}

pub fn demangle_all(message: &str) -> String {
    mangled_in(message).fold(message.into(), |text, symbol| text.replacen(symbol, &demangle(symbol), 1))
}

/// As it is written where it is declared.
pub fn own_name(symbol: &str) -> String {
    path(symbol).pop().unwrap_or_default()
}

pub fn find_function(symbol: &str, source: &str) -> Option<Position> {
    let code = without_comments(source);
    let name = own_name(symbol);
    let at = ["__global__", "__device__"].iter().find_map(|qualifier| declared(&code, &name, qualifier, 0))?;
    Some(position(source, at))
}

/// `qualifier` is as in `__shared__`.
pub fn find_variable(symbol: &str, qualifier: &str, source: &str) -> Option<Position> {
    let code = without_comments(source);
    let mut path = path(symbol);
    let name = path.pop()?;
    // Two kernels may each have a `tile`.
    let owner = path
        .pop()
        .and_then(|owner| declared(&code, &owner, "__global__", 0).or(declared(&code, &owner, "__device__", 0)));
    declared(&code, &name, qualifier, owner.unwrap_or(0)).map(|at| position(source, at))
}

/// The names that lead to a symbol: `blur<float>(float*)::tile` gives `blur` and `tile`.
fn path(symbol: &str) -> Vec<String> {
    let (mut outside_brackets, mut depth) = (String::new(), 0);
    for c in demangle(symbol).chars() {
        match c {
            '<' | '(' => depth += 1,
            '>' | ')' => depth -= 1,
            _ if depth == 0 => outside_brackets.push(c),
            _ => {}
        }
    }
    outside_brackets.split("::").filter_map(|part| part.split_whitespace().last().map(String::from)).collect()
}

/// The offset of the first `name`, from `start` on, that follows `qualifier` in one statement.
fn declared(code: &str, name: &str, qualifier: &str, start: usize) -> Option<usize> {
    let is_whole = |at: usize| !code[..at].ends_with(is_in_name) && !code[at + name.len()..].starts_with(is_in_name);
    code[start..].match_indices(qualifier).find_map(|(offset, _)| {
        let statement = code[start + offset..].split([';', '{']).next()?;
        statement.match_indices(name).map(|(at, _)| start + offset + at).find(|&at| is_whole(at))
    })
}

fn position(source: &str, offset: usize) -> Position {
    let before = &source[..offset];
    let column = before.chars().rev().take_while(|&c| c != '\n').count();
    Position { line: before.matches('\n').count() as u32 + 1, column: column as u32 + 1 }
}

fn is_in_name(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}
