//! PTX's grammar.

use std::collections::{HashMap, HashSet};

use super::syntax::{
    Function, Instruction, Location, Module, Operand, Space, Statement, Variable, line_code, type_bytes,
};
use super::tokens::{Result, Token, Tokens, integer};

const MAX_NESTING: usize = 16;

/// A file's number, a line and a column.
type Position = [u64; 3];

struct Parser<'a> {
    tokens: Tokens<'a>,
    /// The index of each of the user's files, by its number in the PTX.
    users_files: HashMap<u64, usize>,
    /// The numbers of cooperative groups' headers.
    groups_files: HashSet<u64>,
    /// And of the headers of asynchronous copies.
    async_copy_files: HashSet<u64>,
    /// What each position in a header was last inlined into.
    inlined_into: HashMap<Position, Location>,
    location: Location,
    is_outline: bool,
}

/// Lines are those of each `.file` whose name ends in one of `users_files`, as `line_code` numbers them.
pub fn parse<'a>(text: &'a str, users_files: &[&str]) -> Result<Module<'a>> {
    Parser::new(text, users_files).module()
}

/// For those that only ask what a module declares. It has its sections, but no lines, and no initial values, which may
/// be huge. A text that is no PTX declares nothing.
pub fn outline(text: &str) -> Module<'_> {
    Parser { is_outline: true, ..Parser::new(text, &[]) }.module().unwrap_or_default()
}

/// The user's line, counted as by `parse`, that one of the PTX's own lines came from. The rest need not be valid PTX.
pub fn source_line(text: &str, users_files: &[&str], ptx_line: usize) -> Option<u32> {
    let mut parser = Parser::new(text, users_files);
    for line in text.lines().take(ptx_line) {
        parser.tokens = Tokens::new(line);
        if parser.tokens.peek() == Token::Directive("loc") {
            parser.loc().ok()?;
        }
    }
    Some(parser.location.line).filter(|&line| line != 0)
}

/// The files are listed last, after the lines that name them.
fn files(text: &str) -> impl Iterator<Item = (u64, String)> {
    text.lines().filter_map(|line| {
        let mut tokens = Tokens::new(line.trim_start().strip_prefix(".file")?);
        let number = tokens.count().ok()?;
        let Token::Quoted(path) = tokens.take() else { return None };
        Some((number, without_dots(path)))
    })
}

fn is_of_async_copies(path: &str) -> bool {
    ["/cuda_pipeline", "memcpy_async", "/cooperative_groups/details/async.h"].iter().any(|part| path.contains(part))
}

fn is_of_cooperative_groups(path: &str) -> bool {
    path.ends_with("/cooperative_groups.h") || path.contains("/cooperative_groups/")
}

/// As in `src/../include/a.h`, which is how an `#include` can name a file.
pub fn without_dots(path: &str) -> String {
    let mut parts = Vec::new();
    for part in path.split('/') {
        match part {
            ".." => drop(parts.pop()),
            "." => {}
            _ => parts.push(part),
        }
    }
    parts.join("/")
}

impl<'a> Parser<'a> {
    fn new(text: &'a str, users_files: &[&str]) -> Self {
        let mut parser = Self {
            tokens: Tokens::new(text),
            users_files: HashMap::new(),
            groups_files: HashSet::new(),
            async_copy_files: HashSet::new(),
            inlined_into: HashMap::new(),
            location: Location::default(),
            is_outline: false,
        };
        for (number, path) in files(text) {
            if let Some(index) = users_files.iter().position(|name| path.ends_with(name)) {
                parser.users_files.insert(number, index);
            } else if is_of_async_copies(&path) {
                parser.async_copy_files.insert(number);
            } else if is_of_cooperative_groups(&path) {
                parser.groups_files.insert(number);
            }
        }
        parser
    }

    fn module(mut self) -> Result<Module<'a>> {
        let mut module = Module::default();
        loop {
            match self.tokens.peek() {
                Token::End => return Ok(module),
                Token::Directive("entry" | "func") => module.functions.push(self.function()?),
                Token::Directive("section") if self.is_outline => {
                    let (name, bytes) = self.section()?;
                    module.sections.entry(name).or_insert(bytes);
                }
                Token::Directive("section") => self.tokens.skip_past('}')?,
                Token::Directive("target") => {
                    self.tokens.take();
                    let digits = self.tokens.word()?.trim_matches(|c: char| !c.is_ascii_digit());
                    module.architecture = digits.parse().unwrap_or_default();
                }
                Token::Directive(space) if space.parse::<Space>().is_ok() => {
                    module.variables.extend(self.declaration()?);
                    self.tokens.expect(';')?;
                }
                // Linkage, versions and file names.
                _ => drop(self.tokens.take()),
            }
        }
    }

    /// Each `.b8`, `.b32` or the like is followed by numbers or labels of that size, with commas between them.
    fn section(&mut self) -> Result<(&'a str, Vec<u8>)> {
        self.tokens.take();
        let Token::Directive(name) = self.tokens.take() else { return Err(self.tokens.error("a section's name")) };
        let (mut bytes, mut width) = (Vec::new(), 0);
        loop {
            match self.tokens.take() {
                Token::Punctuation('}') => return Ok((name, bytes)),
                Token::End => return Err(self.tokens.error("a section's end")),
                Token::Directive(dtype) if let Some(size) = type_bytes(dtype) => width = size as usize,
                Token::Punctuation(',') => {}
                _ => continue,
            }
            let is_negative = self.tokens.skip('-');
            let value = if let Token::Number(text) = self.tokens.take() { integer(text).unwrap_or(0) } else { 0 };
            bytes.extend(&if is_negative { value.wrapping_neg() } else { value }.to_le_bytes()[..width]);
        }
    }

    fn function(&mut self) -> Result<Function<'a>> {
        let is_kernel = self.tokens.take() == Token::Directive("entry");
        let results = self.parameters()?;
        let name = self.tokens.word()?;
        let mut function =
            Function { name, is_kernel, results, parameters: self.parameters()?, max_threads: None, body: None };
        loop {
            match self.tokens.take() {
                Token::Punctuation(';') => return Ok(function),
                Token::Punctuation('{') => return Ok(Function { body: Some(self.body()?), ..function }),
                Token::Directive("pragma") => self.tokens.skip_past(';')?,
                Token::Directive("maxntid") => {
                    let mut threads = self.tokens.count()?;
                    while self.tokens.skip(',') {
                        threads = threads.saturating_mul(self.tokens.count()?);
                    }
                    function.max_threads = Some(threads);
                }
                Token::End => return Err(self.tokens.error("a function's body")),
                _ => {}
            }
        }
    }

    fn parameters(&mut self) -> Result<Vec<Variable<'a>>> {
        let mut parameters = Vec::new();
        if self.tokens.skip('(') {
            while !self.tokens.skip(')') {
                let (common, element_bytes) = self.attributes()?;
                parameters.push(self.declarator(common, element_bytes)?);
                self.tokens.skip(',');
            }
        }
        Ok(parameters)
    }

    fn body(&mut self) -> Result<Vec<Statement<'a>>> {
        let (mut statements, mut depth) = (Vec::new(), 0_usize);
        self.location = Location::default();
        loop {
            match self.tokens.peek() {
                _ if self.tokens.skip(';') => {}
                _ if self.tokens.skip('{') => {
                    depth += 1;
                    statements.push(Statement::OpenScope);
                }
                _ if self.tokens.skip('}') => {
                    let Some(outer) = depth.checked_sub(1) else { return Ok(statements) };
                    depth = outer;
                    statements.push(Statement::CloseScope);
                }
                Token::Directive("loc") => self.loc()?,
                Token::Directive(space) if space.parse::<Space>().is_ok() => {
                    statements.extend(self.declaration()?.into_iter().map(Statement::Declare));
                }
                Token::Directive(_) => self.tokens.skip_past(';')?,
                _ => statements.push(self.label_or_instruction()?),
            }
        }
    }

    fn loc(&mut self) -> Result<()> {
        self.tokens.take();
        let position = self.position()?;
        let mut caller = None;
        while self.tokens.skip(',') {
            if self.tokens.word()? == "inlined_at" {
                caller = Some(self.position()?);
            } else {
                self.operand(0)?;
            }
        }
        let own = |[file, line, _]: Position| {
            let index = self.users_files.get(&file).filter(|_| line != 0)?;
            Some(Location { line: line_code(*index, line as u32), ..Location::default() })
        };
        let known = own(position).or_else(|| caller.and_then(|at| own(at).or(self.inlined_into.get(&at).copied())));
        // The compiler's own code has line 0, and belongs with what came before it.
        self.location = known.unwrap_or(self.location);
        self.location.is_in_cooperative_groups |= self.groups_files.contains(&position[0]);
        self.location.is_in_async_copy |= self.async_copy_files.contains(&position[0]);
        self.inlined_into.insert(position, self.location);
        Ok(())
    }

    fn position(&mut self) -> Result<Position> {
        Ok([self.tokens.count()?, self.tokens.count()?, self.tokens.count()?])
    }

    fn declaration(&mut self) -> Result<Vec<Variable<'a>>> {
        let (common, element_bytes) = self.attributes()?;
        let mut variables = vec![self.declarator(common.clone(), element_bytes)?];
        while self.tokens.skip(',') {
            variables.push(self.declarator(common.clone(), element_bytes)?);
        }
        Ok(variables)
    }

    /// All that comes before the name, and the size of one element.
    fn attributes(&mut self) -> Result<(Variable<'a>, u64)> {
        let space = if let Token::Directive(space) = self.tokens.take() { space.parse().ok() } else { None };
        let space = space.ok_or_else(|| self.tokens.error("a state space"))?;
        let (mut dtype, mut width, mut alignment, mut is_managed, mut describes_pointee) = ("b64", 1, 0, false, false);
        while let Token::Directive(attribute) = self.tokens.peek() {
            self.tokens.take();
            match attribute {
                "align" if describes_pointee => drop(self.tokens.count()?),
                "align" => alignment = self.tokens.count()?,
                "ptr" => describes_pointee = true,
                "v2" => width = 2,
                "v4" => width = 4,
                "attribute" => {
                    self.tokens.expect('(')?;
                    is_managed |= self.tokens.peek() == Token::Directive("managed");
                    self.tokens.skip_past(')')?;
                }
                name if type_bytes(name).is_some() => dtype = name,
                _ => {}
            }
        }
        let element_bytes = width * type_bytes(dtype).unwrap_or(1);
        let alignment = alignment.clamp(element_bytes, 1 << 16);
        let common = Variable {
            name: "",
            space,
            dtype,
            bytes: 0,
            alignment,
            is_managed,
            is_numbered: false,
            initializer: Vec::new(),
        };
        Ok((common, element_bytes))
    }

    fn declarator(&mut self, common: Variable<'a>, element_bytes: u64) -> Result<Variable<'a>> {
        let mut variable = Variable { name: self.tokens.word()?, bytes: element_bytes, ..common };
        if self.tokens.skip('<') {
            variable.is_numbered = true;
            self.tokens.skip_past('>')?;
        }
        while self.tokens.skip('[') {
            let count = if self.tokens.peek() == Token::Punctuation(']') { 0 } else { self.tokens.count()? };
            variable.bytes = variable.bytes.saturating_mul(count);
            self.tokens.expect(']')?;
        }
        let has_initializer = self.tokens.skip('=');
        if has_initializer && self.is_outline {
            while !matches!(self.tokens.peek(), Token::Punctuation(';') | Token::End) {
                self.tokens.take();
            }
            variable.initializer.push(Operand::List(Vec::new()));
        } else if has_initializer {
            flatten(self.operand(0)?, &mut variable.initializer);
            if variable.bytes == 0 {
                variable.bytes = variable.initializer.len() as u64 * element_bytes;
            }
        }
        Ok(variable)
    }

    fn label_or_instruction(&mut self) -> Result<Statement<'a>> {
        let guard = if self.tokens.skip('@') { Some(self.term(0)?) } else { None };
        let word = self.tokens.word()?;
        if self.tokens.skip(':') {
            if self.tokens.peek() != Token::Directive("branchtargets") {
                return Ok(Statement::Label(word));
            }
            self.tokens.take();
            return Ok(Statement::BranchTargets(word, self.operands_until(';', 0)?));
        }
        let mut parts = word.split('.');
        let (opcode, mut modifiers) = (parts.next().unwrap_or_default(), Vec::from_iter(parts));
        while let Token::Directive(modifier) = self.tokens.peek() {
            modifiers.push(modifier);
            self.tokens.take();
        }
        let operands = self.operands_until(';', 0)?;
        Ok(Statement::Instruction(Instruction { guard, opcode, modifiers, operands, location: self.location }))
    }

    fn operands_until(&mut self, end: char, depth: usize) -> Result<Vec<Operand<'a>>> {
        let mut operands = Vec::new();
        while !self.tokens.skip(end) {
            operands.push(self.operand(depth)?);
            self.tokens.skip(',');
        }
        Ok(operands)
    }

    fn operand(&mut self, depth: usize) -> Result<Operand<'a>> {
        let mut operand = self.term(depth)?;
        if self.tokens.skip('|') {
            return Ok(match (operand, self.term(depth)?) {
                (Operand::Integer(a), Operand::Integer(b)) => Operand::Integer(a | b),
                (a, b) => Operand::List(vec![a, b]),
            });
        }
        while self.tokens.skip('+') || self.tokens.peek() == Token::Punctuation('-') {
            match (&mut operand, self.term(depth)?) {
                (Operand::Name(_, sum) | Operand::Integer(sum), Operand::Integer(more)) => {
                    *sum = sum.wrapping_add(more)
                }
                _ => return Err(self.tokens.error("a constant offset")),
            }
        }
        Ok(operand)
    }

    fn term(&mut self, depth: usize) -> Result<Operand<'a>> {
        if depth > MAX_NESTING {
            return Err(self.tokens.error("less nesting"));
        }
        Ok(match self.tokens.take() {
            Token::Punctuation('!') => Operand::Not(self.tokens.word()?),
            Token::Punctuation('[') => Operand::Address(self.operands_until(']', depth + 1)?),
            Token::Punctuation('{') => Operand::List(self.operands_until('}', depth + 1)?),
            Token::Punctuation('(') => Operand::List(self.operands_until(')', depth + 1)?),
            Token::Punctuation('-') => match self.term(depth + 1)? {
                Operand::Integer(value) => Operand::Integer(value.wrapping_neg()),
                Operand::F32(bits) => Operand::F32(bits ^ 1 << 31),
                Operand::F64(bits) => Operand::F64(bits ^ 1 << 63),
                _ => return Err(self.tokens.error("a number")),
            },
            // The emulator's global and constant addresses are generic already.
            Token::Word("generic") if self.tokens.skip('(') => self.in_parentheses(depth)?,
            Token::Word(name) => Operand::Name(name, 0),
            Token::Number(text) => match number(text).ok_or_else(|| self.tokens.error("a number"))? {
                Operand::Integer(mask) if self.tokens.skip('(') => {
                    Operand::Masked(mask as u64, Box::new(self.in_parentheses(depth)?))
                }
                number => number,
            },
            _ => return Err(self.tokens.error("an operand")),
        })
    }

    fn in_parentheses(&mut self, depth: usize) -> Result<Operand<'a>> {
        let operand = self.operand(depth + 1)?;
        self.tokens.expect(')').map(|()| operand)
    }
}

fn number(text: &str) -> Option<Operand<'static>> {
    Some(match text.as_bytes() {
        [b'0', b'f' | b'F', ..] => Operand::F32(u32::from_str_radix(&text[2..], 16).ok()?),
        [b'0', b'd' | b'D', ..] => Operand::F64(u64::from_str_radix(&text[2..], 16).ok()?),
        _ => match integer(text) {
            Some(value) => Operand::Integer(value as i64),
            None => Operand::F64(text.parse::<f64>().ok()?.to_bits()),
        },
    })
}

fn flatten<'a>(operand: Operand<'a>, into: &mut Vec<Operand<'a>>) {
    match operand {
        Operand::List(items) => items.into_iter().for_each(|item| flatten(item, into)),
        item => into.push(item),
    }
}
