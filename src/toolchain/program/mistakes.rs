//! Which of the compiler's messages are mistakes about memory. nvcc's words are the same in 12 and 13.

use super::outcome::{CompilerMessage, MemoryMistake, Qualifier};
use super::{Sources, code};
use crate::toolchain::code::directive;
use crate::toolchain::symbols;

const CONTAINERS: [&str; 9] =
    ["vector", "basic_string", "map", "unordered_map", "set", "unordered_set", "list", "deque", "valarray"];

/// The program's code, without comments or literals.
pub struct Classifier<'a> {
    files: Vec<(&'a str, String)>,
}

impl<'a> Classifier<'a> {
    pub fn new(sources: &'a Sources) -> Self {
        Self { files: sources.code().map(|file| (file.name.as_str(), code::bare(&file.text))).collect() }
    }

    pub fn classify(&self, said: &CompilerMessage) -> Option<MemoryMistake> {
        use MemoryMistake::*;
        let (message, is_error) = (said.message.as_str(), said.is_error());
        let says = |words: &str| message.contains(words);
        let name = message.split('"').nth(1).unwrap_or_default().to_owned();
        let code = &self.files.iter().find(|(file, _)| *file == said.file)?.1;
        let line = code.lines().nth(said.line? as usize - 1)?;
        let is_within =
            |qualifier| code::enclosing(code, said.line.unwrap_or(0)).iter().any(|it| self.has(it, qualifier));

        if ["returning pointer to local", "address of local variable"].into_iter().any(says) && says("return") {
            Some(ReturnsLocal { is_pointer: true })
        } else if says("returning reference to")
            || (message.starts_with("reference to local variable") && says("returned"))
        {
            Some(ReturnsLocal { is_pointer: false })
        } else if says("directly read in a host function") || says("directly written in a host function") {
            // The host may never call a function that is for both sides, and it has its own copy of a constant.
            let may_be_right = is_within("__device__")
                || self.declared_with(&name, &["const", "constexpr"]).is_some_and(is_constant_value);
            let qualifier = Qualifier::within(message).filter(|_| !may_be_right)?;
            Some(HostUsesDeviceVariable { name, qualifier, writes: says("directly written") })
        } else if says("a host variable") || says("a host member") || says("is undefined in device code") {
            let may_be_right = !is_error && (is_within("__host__") || is_within("constexpr"));
            (!may_be_right).then(|| self.host_name_in_kernel(name, is_error))
        } else if is_error && message.starts_with("calling a __host__ function(") {
            Some(host_function(&name))
        } else if says("attribute \"__global__\" does not apply here") {
            // On a parameter it is OpenCL's habit, and does no harm.
            let (before, after) = line.split_once("__global__")?;
            let name = declared_name(after).filter(|_| {
                !before.contains('(')
                    && after.contains(';')
                    && !after.split([';', '=', '[']).next().is_some_and(|it| it.contains(')'))
            })?;
            Some(GlobalOnVariable { name: name.into(), is_error })
        } else if says("variable declaration is not allowed inside") {
            Some(DeclaredInFunction { qualifier: Qualifier::within(message)? })
        } else if is_error && says("dynamic initialization is not supported") {
            Some(NeedsConstructor)
        } else if says("initializer not allowed for __shared__") {
            Some(SharedWithInitializer)
        } else if says("variable length array cannot have static") || says("expression must have a constant value") {
            let qualifier = Qualifier::within(line)
                .filter(|_| !line.split('[').next().is_some_and(|it| it.contains('(')) || line.contains("__shared__"));
            let is_local = !line.contains("static") && (is_within("__global__") || is_within("__device__"));
            (line.split([';', '{']).any(declares_array) && (qualifier.is_some() || is_local))
                .then_some(SizeNotConstant { qualifier })
        } else if says("must be a modifiable lvalue") && (is_within("__global__") || is_within("__device__")) {
            let assigned = line
                .split([';', '{', ')'])
                .filter(|it| it.contains('=') || it.contains("++"))
                .filter_map(|it| code::words(it).next());
            let name = assigned.into_iter().find(|name| self.declared_with(name, &["__constant__"]).is_some())?;
            Some(KernelWritesConstant { name: name.into() })
        } else if says("Formal parameter space overflowed") {
            let mut numbers = code::words(message).filter_map(|word| word.parse().ok());
            let kernel = symbols::demangle(code::words(message).next_back()?);
            Some(ArgumentsTooLarge { kernel, bytes: numbers.next()?, most: numbers.next()? })
        } else {
            None
        }
    }

    /// nvcc has one message for a variable and for a function.
    fn host_name_in_kernel(&self, name: String, is_error: bool) -> MemoryMistake {
        if self.declared_with(&name, &["__global__"]).is_some() {
            MemoryMistake::GlobalOnVariable { name, is_error }
        } else if container_of(&name).is_some() || is_stream(&name) {
            host_function(&name)
        } else {
            MemoryMistake::KernelUsesHostVariable { name, is_error }
        }
    }

    /// What stands before a variable's name, in a declaration that has one of `keywords` and a memory qualifier.
    fn declared_with(&self, name: &str, keywords: &[&str]) -> Option<&str> {
        let name = name.rsplit("::").next()?;
        let statements = self.files.iter().flat_map(|(_, code)| code.split([';', '{', '}']));
        let mut heads = statements.filter_map(|statement| statement.split(['=', '(']).next());
        heads.find(|head| {
            let is_qualified = Qualifier::within(head).is_some() || head.contains("__global__");
            let names_it = || head.split(',').any(|part| declared_name(part) == Some(name));
            is_qualified && keywords.iter().any(|keyword| code::has_word(head, keyword)) && names_it()
        })
    }

    /// Whether `text` has the qualifier, itself or through a macro such as `HOST_DEVICE`.
    fn has(&self, text: &str, qualifier: &str) -> bool {
        let definitions = self.files.iter().flat_map(|(_, code)| code.lines()).filter_map(|it| directive(it, "define"));
        let macros = definitions.filter(|it| it.contains(qualifier)).filter_map(|it| code::words(it).next());
        let names = Vec::from_iter(macros.chain([qualifier]));
        let lines = text.lines().filter(|line| !line.trim_start().starts_with('#'));
        lines.flat_map(code::words).any(|word| names.contains(&word))
    }
}

/// `const float *p` is a variable, which points at constants.
fn is_constant_value(declaration: &str) -> bool {
    code::words(declaration.rsplit('*').next().unwrap_or_default()).any(|word| word.starts_with("const"))
}

/// From `float *a[3] = ...`, `a`.
fn declared_name(declaration: &str) -> Option<&str> {
    code::words(declaration.split([';', '=', '[', ',']).next()?).next_back()
}

/// As `float a[n]` does, and `f<n>(a[0])` and `case n: a[0] = 1` do not.
fn declares_array(statement: &str) -> bool {
    statement.split_once('[').is_some_and(|(head, _)| {
        code::words(head).count() >= 2 && !head.contains(['(', '=', '<']) && !head.replace("::", "").contains(':')
    })
}

fn host_function(name: &str) -> MemoryMistake {
    match container_of(name) {
        Some(container) => MemoryMistake::KernelUsesHostContainer { container },
        None if is_stream(name) => MemoryMistake::KernelUsesHostContainer { container: "std::ostream".into() },
        None => {
            MemoryMistake::KernelCallsHostFunction { function: name.split('(').next().unwrap_or(name).trim().into() }
        }
    }
}

fn is_stream(name: &str) -> bool {
    name.starts_with("std::") && ["basic_ostream", "cout", "cerr", "endl"].iter().any(|word| code::has_word(name, word))
}

/// The class that a member function belongs to, if its elements are on the host's heap.
fn container_of(function: &str) -> Option<String> {
    let class = code::words(function.split_once('<')?.0).next_back()?;
    match code::words(function).next()? {
        "std" if CONTAINERS.contains(&class) => Some(format!("std::{}", class.trim_start_matches("basic_"))),
        "thrust" if ["vector_base", "device_vector"].contains(&class) => Some("thrust::device_vector".into()),
        _ => None,
    }
}
