//! Edits of a file's text, laid out as the code around them is: its indentation, its line endings, and braces where a
//! lone statement becomes several.

use std::ops::Range;

use super::syntax::Node;
use crate::toolchain::program::SourceFile;

/// Lines in `text` end in LF, whatever the file's do.
#[derive(Clone, PartialEq)]
pub struct Edit {
    pub file: usize,
    pub range: Range<usize>,
    pub text: String,
}

/// `None` if they overlap. Insertions at one place keep their order.
pub fn apply(files: &[SourceFile], mut edits: Vec<Edit>) -> Option<Vec<SourceFile>> {
    edits.sort_by_key(|edit| (edit.file, edit.range.start, edit.range.end));
    edits.dedup();
    let mut edited = files.to_vec();
    for edits in edits.chunk_by(|a, b| a.file == b.file) {
        let old = &files[edits[0].file].text;
        let (mut new, mut copied) = (String::new(), 0);
        for Edit { range, text, .. } in edits {
            let line_break = old[range.start..].find('\n').map(|at| range.start + at).or(old.rfind('\n'));
            let ending = if line_break.is_some_and(|at| old[..at].ends_with('\r')) { "\r\n" } else { "\n" };
            new += old.get(copied..range.start)?;
            new += &text.replace("\r\n", "\n").replace('\n', ending);
            copied = range.end;
        }
        edited[edits[0].file].text = new + old.get(copied..)?;
    }
    Some(edited)
}

pub fn replace(node: Node, text: impl Into<String>) -> Edit {
    splice(node, node.range(), text)
}

pub fn prefix(node: Node, text: impl Into<String>) -> Edit {
    insert(node, node.range().start, text)
}

pub fn suffix(node: Node, text: impl Into<String>) -> Edit {
    insert(node, node.range().end, text)
}

/// `range` is in the file of `node`.
pub fn splice(node: Node, range: Range<usize>, text: impl Into<String>) -> Edit {
    Edit { file: node.file, range, text: text.into() }
}

fn insert(node: Node, offset: usize, text: impl Into<String>) -> Edit {
    splice(node, offset..offset, text)
}

pub fn swap(a: Node, b: Node) -> Vec<Edit> {
    vec![replace(a, b.text()), replace(b, a.text())]
}

pub fn before(statement: Node, new: String) -> Vec<Edit> {
    around(statement, &[new], &[])
}

pub fn after(statement: Node, new: String) -> Vec<Edit> {
    around(statement, &[], &[new])
}

/// Adds statements on either side of one. They get lines of their own if it has.
pub fn around(statement: Node, earlier: &[String], later: &[String]) -> Vec<Edit> {
    let (indent, mut edits) = (indent(statement), Vec::new());
    let owner = owner(statement);
    if !has_own_lines(statement) {
        let (open, close) = if owner.is_some() { ("{ ", " }") } else { ("", "") };
        let earlier = String::from_iter(earlier.iter().map(|new| format!("{new} ")));
        let later = String::from_iter(later.iter().map(|new| format!(" {new}")));
        return vec![prefix(statement, format!("{open}{earlier}")), suffix(statement, later + close)];
    }
    let mut tail = String::from_iter(later.iter().map(|new| format!("\n{indent}{new}")));
    if let Some(owner) = owner {
        let header_end = statement.code()[..statement.range().start].trim_end().len();
        edits.push(insert(statement, header_end, " {"));
        tail += &format!("\n{}}}", self::indent(owner));
    }
    let head = String::from_iter(earlier.iter().map(|new| format!("{indent}{new}\n")));
    edits.extend([insert(statement, start_of_preamble(statement), head), insert(statement, line_end(statement), tail)]);
    edits
}

/// With its lines, if it has them to itself. `None` for the lone body of an `if` or a loop.
pub fn remove(statement: Node) -> Option<Edit> {
    if owner(statement).is_some() {
        return None;
    }
    let (Range { start, end }, source) = (statement.range(), statement.source());
    let range = match has_own_lines(statement) {
        true => line_start(source, start)..source[end..].find('\n').map_or(source.len(), |at| end + at + 1),
        false => start..source.len() - source[end..].trim_start_matches(' ').len(),
    };
    Some(splice(statement, range, ""))
}

/// Moves a statement, with the comment on its line, to after another. `text` is what it becomes.
pub fn move_after(statement: Node, text: &str, target: Node) -> Option<Vec<Edit>> {
    let has_room = has_own_lines(statement) && has_own_lines(target);
    let comment = if has_room { &statement.source()[statement.range().end..line_end(statement)] } else { "" };
    Some([vec![remove(statement)?], after(target, format!("{text}{comment}"))].concat())
}

/// Ends the block of an `if` before `statement`, and opens another with the same condition after `between`.
/// The statement is kept, unless `between` takes its place.
pub fn split_branch(branch: Node, statement: Node, between: &str, is_kept: bool) -> Option<Vec<Edit>> {
    let condition = branch.field("condition").filter(|_| owner(branch).is_none())?.text();
    let (mut lines, indent) = (["}".into(), between.into(), format!("if {condition} {{")], indent(branch));
    let mut edits = Vec::from_iter(if is_kept { None } else { remove(statement) });
    if has_own_lines(statement) {
        lines.iter_mut().for_each(|line| *line = format!("{indent}{line}\n"));
        edits.push(insert(statement, start_of_preamble(statement), lines.concat()));
    } else {
        edits.push(prefix(statement, lines.join(" ") + " "));
    }
    Some(edits)
}

/// Its text, in parentheses unless it binds as tightly as a product's operand must.
pub fn operand(node: Node) -> String {
    let is_loose = ["binary_expression", "conditional_expression", "assignment_expression", "comma_expression"];
    if is_loose.contains(&node.kind()) { format!("({})", node.text()) } else { node.text().into() }
}

/// As in `n * sizeof(int)`.
pub fn times(node: Node, factor: &str) -> String {
    format!("{} * {factor}", if node.operator() == "*" { node.text().into() } else { operand(node) })
}

/// The `if`, `else` or loop whose body a statement is, with no braces.
fn owner(statement: Node) -> Option<Node> {
    statement.parent().filter(|it| it.is_loop() || it.is("if_statement") || it.is("else_clause"))
}

fn has_own_lines(node: Node) -> bool {
    let (Range { start, end }, code) = (node.range(), node.code());
    code[line_start(code, start)..start].trim().is_empty() && code[end..line_end(node)].trim().is_empty()
}

fn indent<'a>(node: Node<'a>) -> &'a str {
    let line = &node.source()[line_start(node.source(), node.range().start)..node.range().start];
    &line[..line.len() - line.trim_start().len()]
}

fn line_start(text: &str, offset: usize) -> usize {
    text[..offset].rfind('\n').map_or(0, |at| at + 1)
}

/// Of its last line, before the line break.
fn line_end(node: Node) -> usize {
    let (source, end) = (node.source(), node.range().end);
    source[end..].find(['\r', '\n']).map_or(source.len(), |at| end + at)
}

/// The comments and pragmas just above a statement belong to it.
fn start_of_preamble(statement: Node) -> usize {
    let source = statement.source();
    let mut start = line_start(source, statement.range().start);
    while start > 0 {
        let above = line_start(source, start - 1);
        if !["//", "#pragma"].iter().any(|opening| source[above..start].trim_start().starts_with(opening)) {
            break;
        }
        start = above;
    }
    start
}
