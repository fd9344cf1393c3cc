//! A program's files as syntax trees, from tree-sitter. No preprocessor runs, and a tree may have errors in it.
//!
//! The source is a stranger's. So a tree is copied into a flat list, which is walked without recursion, its size and
//! depth are bounded, and every search of it finds nothing once the time is up.

use std::cell::OnceCell;
use std::ops::{ControlFlow, Range};
use std::time::{Duration, Instant};

use tree_sitter::{Language, ParseOptions, ParseState, Parser};

use crate::program::Line;
use crate::toolchain::code;
use crate::toolchain::program::SourceFile;

const MAX_FILE_BYTES: usize = 256 << 10;
/// Of all the files that are parsed for one finding.
const MAX_BYTES: usize = 1 << 20;
const MAX_DEPTH: usize = 200;
/// For parsing and searching together.
const MAX_TIME: Duration = Duration::from_secs(5);
/// Of the nodes on one line.
const MAX_ON_LINE: usize = 1000;

/// Each file is parsed when it is first needed.
pub struct Program<'a> {
    files: &'a [SourceFile],
    trees: Vec<OnceCell<Option<Tree>>>,
    language: Language,
    deadline: Instant,
}

struct Tree {
    /// In preorder.
    entries: Vec<Entry>,
    /// The file with its comments blanked out.
    code: String,
    line_starts: Vec<usize>,
}

struct Entry {
    kind: u16,
    field: Option<u16>,
    is_named: bool,
    range: Range<usize>,
    parent: Option<usize>,
    /// The index that follows its last descendant.
    end: usize,
}

#[derive(Clone, Copy)]
pub struct Node<'a> {
    pub program: &'a Program<'a>,
    pub file: usize,
    tree: &'a Tree,
    index: usize,
}

impl<'a> Program<'a> {
    pub fn new(files: &'a [SourceFile]) -> Self {
        let mut room = MAX_BYTES;
        let tree = |file: &SourceFile| {
            let fits = file.text.len() <= room.min(MAX_FILE_BYTES);
            room -= if fits { file.text.len() } else { 0 };
            if fits { OnceCell::new() } else { OnceCell::from(None) }
        };
        let trees = files.iter().map(tree).collect();
        Self { files, trees, language: tree_sitter_cuda::LANGUAGE.into(), deadline: Instant::now() + MAX_TIME }
    }

    pub fn is_out_of_time(&self) -> bool {
        Instant::now() > self.deadline
    }

    /// Of every file.
    pub fn nodes(&'a self) -> impl Iterator<Item = Node<'a>> {
        (0..self.files.len()).filter_map(|file| self.root(file)).flat_map(Node::descendants)
    }

    /// The expressions and declarations that touch a line, with all their parts, outermost first.
    pub fn at(&'a self, line: Line) -> Vec<Node<'a>> {
        let is_simple = |node: &Node| {
            (node.kind().ends_with("_expression") || node.is("declaration") || node.is("identifier"))
                && node.covers(line)
                && !node.descendants().any(|part| part.is("compound_statement"))
        };
        let mut found = Vec::<Node>::new();
        for node in self.root(line.file).into_iter().flat_map(Node::descendants).filter(is_simple) {
            if found.last().is_none_or(|last| last.index < node.index) {
                found.extend(node.descendants().take(MAX_ON_LINE - found.len()));
            }
        }
        found
    }

    pub fn statements_at(&'a self, line: Line) -> Vec<Node<'a>> {
        let mut statements = Vec::from_iter(self.at(line).into_iter().filter_map(Node::statement));
        statements.dedup();
        statements
    }

    fn root(&'a self, file: usize) -> Option<Node<'a>> {
        let tree = self.trees.get(file)?.get_or_init(|| self.parse(&self.files[file].text)).as_ref()?;
        Some(Node { program: self, file, tree, index: 0 })
    }

    fn parse(&self, text: &str) -> Option<Tree> {
        // A diff knows no lines that end in a lone CR.
        if text.matches('\r').count() != text.matches("\r\n").count() {
            return None;
        }
        let code = code::without_comments(text);
        let bytes = for_parser(&code);
        let mut parser = Parser::new();
        parser.set_language(&self.language).ok()?;
        let mut watch =
            |_: &ParseState| if self.is_out_of_time() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) };
        let options = ParseOptions::new().progress_callback(&mut watch);
        let tree = parser.parse_with_options(&mut |at, _| bytes.get(at..).unwrap_or_default(), None, Some(options))?;
        let line_starts = [0].into_iter().chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect();
        Some(Tree { entries: flattened(&tree)?, code, line_starts })
    }
}

/// With the same offsets. Pasted spaces become plain ones, and `#define N (a / b)` becomes `int N=(a / b);`, so that
/// a macro for a number is found, read and edited as a variable is.
fn for_parser(code: &str) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(code.len());
    for line in code.split_inclusive('\n') {
        let start = bytes.len();
        for c in line.chars() {
            let stand_in = if c.is_alphanumeric() { b'_' } else { b' ' };
            bytes.extend(std::iter::repeat_n(if c.is_ascii() { c as u8 } else { stand_in }, c.len_utf8()));
        }
        if let Some(name) = name_of_numeric_macro(line) {
            let line = &mut bytes[start..];
            line[..name.start].fill(b' ');
            line[..3].copy_from_slice(b"int");
            (line[name.end], line[line.len() - 1]) = (b'=', b';');
        }
    }
    bytes
}

fn name_of_numeric_macro(line: &str) -> Option<Range<usize>> {
    let rest = code::directive(line, "define").filter(|_| line.ends_with('\n'))?.trim();
    let (name, body) = rest.split_once([' ', '\t'])?;
    let is_arithmetic = body.chars().all(|c| code::is_in_word(c) || " \t()+-*/<".contains(c))
        && body.contains(|c: char| c.is_ascii_digit() || c.is_ascii_uppercase())
        && !body.contains("()");
    let start = name.as_ptr().addr() - line.as_ptr().addr();
    (is_arithmetic && is_name(name)).then_some(start..start + name.len())
}

fn flattened(tree: &tree_sitter::Tree) -> Option<Vec<Entry>> {
    let (mut entries, mut open, mut cursor) = (Vec::<Entry>::new(), Vec::new(), tree.walk());
    while open.len() < MAX_DEPTH {
        let node = cursor.node();
        let (field, parent) = (cursor.field_id().map(u16::from), open.last().copied());
        open.push(entries.len());
        let (kind, is_named, range) = (node.kind_id(), node.is_named(), node.byte_range());
        entries.push(Entry { kind, field, is_named, range, parent, end: 0 });
        if cursor.goto_first_child() {
            continue;
        }
        loop {
            entries[open.pop()?].end = entries.len();
            if cursor.goto_next_sibling() {
                break;
            } else if !cursor.goto_parent() {
                return Some(entries);
            }
        }
    }
    None
}

pub fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_ascii_digit()) && text.chars().all(code::is_in_word)
}

/// Whether two pieces of code differ only in their spaces.
pub fn is_same_code(a: &str, b: &str) -> bool {
    a.chars().filter(|c| !c.is_whitespace()).eq(b.chars().filter(|c| !c.is_whitespace()))
}

impl PartialEq for Node<'_> {
    fn eq(&self, other: &Self) -> bool {
        (self.file, self.index) == (other.file, other.index)
    }
}

impl<'a> Node<'a> {
    /// The grammar's name for it.
    pub fn kind(self) -> &'a str {
        self.program.language.node_kind_for_id(self.entry().kind).unwrap_or_default()
    }

    pub fn is(self, kind: &str) -> bool {
        self.kind() == kind
    }

    /// The field of its parent that it fills.
    pub fn role(self) -> &'a str {
        self.entry().field.and_then(|id| self.program.language.field_name_for_id(id)).unwrap_or_default()
    }

    pub fn range(self) -> Range<usize> {
        self.entry().range.clone()
    }

    pub fn text(self) -> &'a str {
        self.source().get(self.range()).unwrap_or_default()
    }

    /// The whole of its file.
    pub fn source(self) -> &'a str {
        &self.program.files[self.file].text
    }

    /// As `source`, with spaces for comments.
    pub fn code(self) -> &'a str {
        &self.tree.code
    }

    pub fn covers(self, line: Line) -> bool {
        let number = |offset| self.tree.line_starts.partition_point(|&start| start <= offset) as u32;
        let Range { start, end } = self.range();
        self.file == line.file && (number(start)..=number(end.saturating_sub(1))).contains(&line.number)
    }

    pub fn contains(self, other: Node) -> bool {
        self.file == other.file && (self.index..self.entry().end).contains(&other.index)
    }

    pub fn precedes(self, other: Node) -> bool {
        self.file == other.file && self.entry().end <= other.index
    }

    pub fn parent(self) -> Option<Self> {
        Some(Self { index: self.entry().parent?, ..self })
    }

    /// Itself first.
    pub fn ancestors(self) -> impl Iterator<Item = Self> {
        std::iter::successors(Some(self), |node| node.parent())
    }

    /// Itself first, and no punctuation.
    pub fn descendants(self) -> impl DoubleEndedIterator<Item = Self> {
        let end = if self.program.is_out_of_time() { self.index } else { self.entry().end };
        (self.index..end).map(move |index| Self { index, ..self }).filter(|node| node.entry().is_named)
    }

    /// With no punctuation.
    pub fn children(self) -> impl Iterator<Item = Self> {
        self.parts().filter(|node| node.entry().is_named)
    }

    pub fn field(self, role: &str) -> Option<Self> {
        self.parts().find(|node| node.role() == role)
    }

    /// Empty if it has none.
    pub fn operator(self) -> &'a str {
        self.field("operator").map_or("", Node::text)
    }

    /// Of a binary expression or an assignment.
    pub fn operands(self) -> Option<(Self, Self)> {
        self.field("left").zip(self.field("right"))
    }

    /// Without parentheses and casts around it.
    pub fn bare(self) -> Self {
        let inner = |node: &Self| match node.kind() {
            "parenthesized_expression" | "condition_clause" => node.children().last(),
            "cast_expression" => node.field("value"),
            "call_expression" if node.field("function")?.text().contains("_cast<") => {
                node.field("arguments")?.children().next()
            }
            _ => None,
        };
        std::iter::successors(Some(self), inner).last().unwrap_or(self)
    }

    /// Whether some name or member in it is written so.
    pub fn mentions(self, code: &str) -> bool {
        self.descendants().any(|node| is_same_code(node.text(), code))
    }

    /// The innermost one that it is, or is part of. A loop's header belongs to the loop.
    pub fn statement(self) -> Option<Self> {
        let is_statement =
            |node: &Self| node.kind().ends_with("_statement") || node.is_loop() || node.is("declaration");
        let is_in_header = |node: &Self| node.role() == "initializer" || node.role() == "value";
        self.function()?;
        self.ancestors().find(|node| is_statement(node) && !is_in_header(node))
    }

    pub fn function(self) -> Option<Self> {
        self.ancestors().find(|node| node.is("function_definition") || node.is("lambda_expression"))
    }

    /// Its ancestors within its function, itself first.
    pub fn enclosing(self) -> impl Iterator<Item = Self> {
        let function = self.function();
        self.ancestors().take_while(move |&node| Some(node) != function)
    }

    pub fn is_loop(self) -> bool {
        matches!(self.kind(), "for_statement" | "for_range_loop" | "while_statement" | "do_statement")
    }

    /// Those of a block, or else the one that it is.
    pub fn statements(self) -> Vec<Self> {
        if self.is("compound_statement") { self.children().collect() } else { vec![self] }
    }

    /// What follows it in its parent.
    pub fn later_siblings(self) -> impl Iterator<Item = Self> {
        self.parent().into_iter().flat_map(Node::children).filter(move |&node| self.precedes(node))
    }

    fn parts(self) -> impl Iterator<Item = Self> {
        let within = move |index: usize| (index < self.entry().end).then_some(Self { index, ..self });
        std::iter::successors(within(self.index + 1), move |node| within(node.entry().end))
    }

    fn entry(self) -> &'a Entry {
        &self.tree.entries[self.index]
    }
}
