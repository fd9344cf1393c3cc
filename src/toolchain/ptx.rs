//! The variables that a PTX module declares.

use super::Variable;

/// From a line such as `.const .align 4 .b8 weights[12] = {0, 0, 128};`.
pub struct Declaration<'a> {
    /// `.global`, `.const` or `.shared`.
    pub space: &'a str,
    /// Mangled, unless it is outside any namespace or function.
    pub symbol: &'a str,
    pub bytes: u64,
    pub has_initializer: bool,
    is_managed: bool,
}

/// Those that come from the user's source, and not from the compiler or our prelude.
pub fn declarations(ptx: &str) -> impl Iterator<Item = Declaration<'_>> {
    let is_internal = |symbol: &str| symbol.contains('$') || symbol.starts_with("__") || symbol.contains("__gpumem");
    ptx.lines().filter_map(declaration).filter(move |it| !is_internal(it.symbol))
}

/// Those that a scenario can name.
pub fn variables(ptx: &str) -> Vec<Variable> {
    let nameable = declarations(ptx).filter(|it| it.space != ".shared" && !it.symbol.starts_with("_Z"));
    let variable = |Declaration { symbol, bytes, has_initializer, is_managed, .. }| Variable {
        name: symbol.into(),
        bytes,
        has_initializer,
        is_managed,
    };
    nameable.map(variable).collect()
}

/// Whether the body of `kernel` names `symbol`.
pub fn kernel_uses(ptx: &str, kernel: &str, symbol: &str) -> bool {
    let body = ptx.split_once(&format!(".entry {kernel}(")).and_then(|(_, rest)| rest.split("\n}\n").next());
    body.is_some_and(|body| body.split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| word == symbol))
}

fn declaration(line: &str) -> Option<Declaration<'_>> {
    let line = line.trim_start().trim_start_matches(".visible ").trim_start_matches(".weak ");
    let (space, rest) = line.split_once(' ').filter(|(space, _)| [".global", ".const", ".shared"].contains(space))?;
    let mut words = rest.split(['=', ';']).next()?.split_whitespace().rev();
    let (name, bits) = (words.next()?, words.next()?.get(2..)?.parse::<u64>().ok()?);
    let (symbol, count) = match name.split_once('[') {
        Some((symbol, count)) => (symbol, count.trim_end_matches(']').parse::<u64>().ok()?),
        None => (name, 1),
    };
    let bytes = count.saturating_mul(bits / 8);
    Some(Declaration {
        space,
        symbol,
        bytes,
        has_initializer: line.contains('='),
        is_managed: line.contains(".managed"),
    })
}
