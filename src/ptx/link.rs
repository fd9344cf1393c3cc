//! Joins the modules of separately compiled files (`-rdc=true`), as nvlink joins their machine code.

use std::collections::HashSet;

use super::parser::outline;
use super::syntax::{Linkage, Module, Statement};

/// Gives the private names that several modules use, such as `$str`, a suffix in all but the first.
pub fn with_distinct_names(texts: Vec<String>) -> Vec<String> {
    if texts.len() < 2 {
        return texts;
    }
    let modules = Vec::from_iter(texts.iter().map(|text| outline(text)));
    let public = modules.iter().flat_map(declared).filter(|(_, linkage)| *linkage != Linkage::Private);
    let mut taken = HashSet::<&str>::from_iter(public.map(|(name, _)| name));
    let is_in_name = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '$';
    let mut renamed = Vec::new();
    for (number, (text, module)) in texts.iter().zip(&modules).enumerate() {
        let private = declared(module).filter(|(_, linkage)| *linkage == Linkage::Private).map(|(name, _)| name);
        let mut clashing = HashSet::<&str>::from_iter(private);
        clashing.retain(|name| !taken.insert(name));
        let mut new = String::with_capacity(text.len());
        for piece in text.split_inclusive(|c| !is_in_name(c)) {
            let word = piece.trim_end_matches(|c| !is_in_name(c));
            new += word;
            if clashing.contains(word) {
                new += &format!("{SUFFIX}{number}");
            }
            new += &piece[word.len()..];
        }
        renamed.push(new);
    }
    renamed
}

const SUFFIX: &str = "$in";

/// A symbol as the compiler wrote it.
pub fn without_suffix(symbol: &str) -> &str {
    symbol.split(SUFFIX).next().unwrap_or(symbol)
}

/// A function's static variables are as private as it is.
fn declared<'a>(module: &Module<'a>) -> impl Iterator<Item = (&'a str, Linkage)> {
    let of_functions = module.functions.iter().flat_map(|function| {
        let statics = function.body.iter().flatten().filter_map(|statement| match statement {
            Statement::Declare(variable) if variable.is_static() => Some(variable.name),
            _ => None,
        });
        statics.chain([function.name]).map(|name| (name, function.linkage))
    });
    module.variables.iter().map(|variable| (variable.name, variable.linkage)).chain(of_functions)
}

#[cfg(test)]
mod tests {
    use super::super::parse;
    use super::*;

    #[test]
    fn private_names_stay_apart_and_public_ones_meet() {
        let user = ".extern .global .u32 total; .global .b8 $str[2] = {97, 0}; .extern .func add();
            .weak .func both() { ret; } .visible .entry k() { mov.u64 %rd1, $str; call add; }";
        let library = ".visible .global .u32 total = 7; .global .b8 $str[2] = {98, 0};
            .weak .func both() { ret; } .visible .func add() { mov.u64 %rd1, $str; }";
        let texts = with_distinct_names(vec![user.into(), library.into()]);
        let module = parse(&[&texts[0], &texts[1]], &[]).unwrap();
        let variables = Vec::from_iter(module.variables.iter().map(|it| (it.name, it.initializer.len())));
        assert_eq!(variables, [("$str", 2), ("total", 1), ("$str$in1", 2)]);
        let functions = Vec::from_iter(module.functions.iter().map(|it| (it.name, it.body.is_some())));
        assert_eq!(functions, [("both", true), ("k", true), ("add", true)]);
        assert!(module.is_used_by("$str$in1", "add") && module.is_used_by("$str", "k"));
    }
}
