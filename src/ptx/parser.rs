//! PTX's grammar.

use std::collections::HashMap;

use super::lines::{Lines, Position, UsersFile};
use super::syntax::{Function, Instruction, Linkage, Module, Operand, Space, Statement, Variable, type_bytes};
use super::tokens::{Result, Token, Tokens, integer};

const MAX_NESTING: usize = 16;

struct Parser<'a> {
    tokens: Tokens<'a>,
    lines: Lines<'a>,
    /// Of the declaration that is being read.
    linkage: Linkage,
    is_outline: bool,
}

/// Several texts are linked into one module. No two of them may have a private name in common.
pub fn parse<'a>(texts: &[&'a str], users_files: &[UsersFile]) -> Result<Module<'a>> {
    let (mut parser, mut module) = (Parser::new("", users_files), Module::default());
    for text in texts {
        parser.tokens = Tokens::new(text);
        parser.lines.begin_text(text);
        module = parser.module(module)?;
    }
    if texts.len() > 1 {
        resolve(&mut module);
    }
    Ok(Module { frames: parser.lines.frames, library_lines: parser.lines.library_lines, ..module })
}

/// For those that only ask what a module declares. It has its sections, but no lines, and no initial values, which may
/// be huge. A text that is no PTX declares nothing.
pub fn outline(text: &str) -> Module<'_> {
    Parser { is_outline: true, ..Parser::new(text, &[]) }.module(Module::default()).unwrap_or_default()
}

/// The user's line, counted as by `parse`, that one of the PTX's own lines came from. The rest need not be valid PTX.
pub fn source_line(text: &str, users_files: &[&str], ptx_line: usize) -> Option<u32> {
    let mut parser = Parser::new(text, &Vec::from_iter(users_files.iter().copied().enumerate()));
    parser.lines.begin_text(text);
    for line in text.lines().take(ptx_line) {
        parser.tokens = Tokens::new(line);
        if parser.tokens.peek() == Token::Directive("loc") {
            parser.loc().ok()?;
        }
    }
    Some(parser.lines.location.line).filter(|&line| line != 0)
}

impl<'a> Parser<'a> {
    fn new(text: &'a str, users_files: &[UsersFile]) -> Self {
        Self { tokens: Tokens::new(text), lines: Lines::new(users_files), linkage: Linkage::Private, is_outline: false }
    }

    /// Adds the rest of the text to `module`.
    fn module(&mut self, mut module: Module<'a>) -> Result<Module<'a>> {
        loop {
            match self.tokens.peek() {
                Token::End => return Ok(module),
                Token::Directive("entry" | "func") => {
                    module.functions.push(self.function()?);
                    self.linkage = Linkage::Private;
                }
                Token::Directive(linkage @ ("extern" | "visible" | "weak" | "common")) => {
                    self.linkage = if linkage == "extern" { Linkage::External } else { Linkage::Public };
                    self.tokens.take();
                }
                Token::Directive("section") if self.is_outline => {
                    let (name, bytes) = self.section()?;
                    module.sections.entry(name).or_insert(bytes);
                }
                Token::Directive("section") => self.tokens.skip_past('}')?,
                Token::Directive("target") => {
                    self.tokens.take();
                    let digits = self.tokens.word()?.trim_matches(|c: char| !c.is_ascii_digit());
                    module.architecture = module.architecture.max(digits.parse().unwrap_or_default());
                }
                Token::Directive("version") => {
                    self.tokens.take();
                    if let Token::Number(text) = self.tokens.take()
                        && let Some((Ok(major), Ok(minor))) =
                            text.split_once('.').map(|it| (it.0.parse(), it.1.parse()))
                    {
                        module.version = module.version.max((major, minor));
                    }
                }
                Token::Directive(space) if space.parse::<Space>().is_ok() => {
                    module.variables.extend(self.declaration()?);
                    self.tokens.expect(';')?;
                    self.linkage = Linkage::Private;
                }
                // File names, and the size of an address.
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
        let (linkage, parameters) = (self.linkage, self.parameters()?);
        let mut function = Function { name, linkage, is_kernel, results, parameters, max_threads: None, body: None };
        self.lines.begin_function(name);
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
        let (mut label, mut caller) = ("", None);
        while self.tokens.skip(',') {
            if self.tokens.word()? == "inlined_at" {
                caller = Some(self.position()?);
            } else if let Operand::Name(name, _) = self.operand(0)? {
                label = name;
            }
        }
        self.lines.go_to(position, caller.map(|caller| (label, caller)));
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
            linkage: self.linkage,
            space,
            dtype,
            bytes: 0,
            alignment,
            is_managed,
            numbered: None,
            initializer: Vec::new(),
        };
        Ok((common, element_bytes))
    }

    fn declarator(&mut self, common: Variable<'a>, element_bytes: u64) -> Result<Variable<'a>> {
        let mut variable = Variable { name: self.tokens.word()?, bytes: element_bytes, ..common };
        if self.tokens.skip('<') {
            variable.numbered = Some(self.tokens.count()?);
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
        if !modifiers.contains(&"param") {
            self.lines.note_instruction(opcode);
        }
        Ok(Statement::Instruction(Instruction { guard, opcode, modifiers, operands, location: self.lines.location }))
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

/// Leaves one of each name: its first definition, or else its first declaration.
fn resolve(module: &mut Module) {
    keep_one(&mut module.variables, |variable| (variable.name, variable.linkage != Linkage::External));
    keep_one(&mut module.functions, |function| (function.name, function.body.is_some()));
}

fn keep_one<'a, T>(all: &mut Vec<T>, name_and_is_defined: impl Fn(&T) -> (&'a str, bool)) {
    let mut chosen = HashMap::new();
    for (index, (name, is_defined)) in all.iter().map(&name_and_is_defined).enumerate() {
        let best = chosen.entry(name).or_insert((index, is_defined));
        if is_defined && !best.1 {
            *best = (index, true);
        }
    }
    let mut indexes = 0..;
    all.retain(|item| indexes.next() == Some(chosen[name_and_is_defined(item).0].0));
}
