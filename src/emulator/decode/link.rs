//! Decodes a whole module: gives its variables their places, and joins its functions into one program.

use std::collections::HashMap;

use super::builder::{Builder, Common, MAX_FRAME_BYTES, Symbol, immediate, literal_of};
use super::instructions::{self, BranchTables};
use super::{atomics, flow, fuse, optimise, rank};
use crate::emulator::address::SharedWindows;
use crate::emulator::program::{
    DYNAMIC_SHARED, Facts, Function, Instruction, Local, Op, Program, SharedVariable, Slot, Static,
};
use crate::emulator::source::{Returns, Signatures, SourceFile};
use crate::ptx::{self, Operand, Space, Statement, SyntaxError, Variable, type_bytes};
use crate::rules::AllocationId;
use crate::toolchain::{DebugInfo, LocalVariable};

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error(transparent)]
    Syntax(#[from] SyntaxError),
    #[error("it has too many __shared__ variables")]
    TooManySharedVariables,
    #[error("the initializer of `{0}` is not understood")]
    Initializer(String),
}

/// A `__device__`, `__constant__` or `__managed__` variable, or one that the compiler made up.
pub struct GlobalVariable<'a> {
    /// As the PTX has it.
    pub symbol: &'a str,
    /// As the user wrote it.
    pub name: String,
    pub bytes: u64,
    pub is_managed: bool,
    pub is_constant: bool,
}

/// The first bytes of each global variable. The rest are zeros.
pub type Initializers = Vec<(AllocationId, Vec<u8>)>;

/// Several `texts` are linked, as `ptx::parse` says. `place` gives each global variable its allocation, and its address if it has a real one on the host.
pub fn load(
    texts: &[&str],
    files: &[SourceFile],
    place: &mut dyn FnMut(GlobalVariable) -> (AllocationId, Option<u64>),
) -> Result<(Program, Initializers), LoadError> {
    let texts = ptx::lower(texts);
    let texts = &Vec::from_iter(texts.iter().map(|text| &**text));
    let module = ptx::parse(texts, &Vec::from_iter(files.iter().map(|file| (file.number, file.name))))?;
    let variables = Vec::from_iter(module.static_variables());

    let mut shared = vec![SharedVariable { name: String::new(), bytes: 0, is_reserved: false }];
    let (mut symbols, mut host_addresses, mut constant_variables) = (HashMap::new(), HashMap::new(), Vec::new());
    for variable in &variables {
        let (name, bytes) = (users_name(variable.name), variable.bytes);
        let symbol = match variable.space {
            Space::Shared if bytes == 0 => {
                shared[DYNAMIC_SHARED].name = name;
                Symbol::Shared(DYNAMIC_SHARED)
            }
            Space::Shared => {
                shared.push(SharedVariable {
                    name,
                    bytes,
                    is_reserved: variable.name.starts_with(ptx::RESERVED_SHARED),
                });
                Symbol::Shared(shared.len() - 1)
            }
            space => {
                let (is_managed, is_constant) = (variable.is_managed, space == Space::Const);
                let (id, address) =
                    place(GlobalVariable { symbol: variable.name, name, bytes, is_managed, is_constant });
                host_addresses.extend(address.map(|address| (id, address)));
                constant_variables.extend(is_constant.then_some(id));
                Symbol::Global(id)
            }
        };
        symbols.insert(variable.name, symbol);
    }
    // A function that is declared first and defined later is known by its definition.
    let (defined, declared): (Vec<_>, Vec<_>) =
        module.functions.iter().enumerate().partition(|(_, it)| it.body.is_some());
    symbols.extend(
        declared.into_iter().chain(defined).map(|(number, function)| (function.name, Symbol::Function(number))),
    );

    let shared_windows = SharedWindows::for_count(shared.len()).ok_or(LoadError::TooManySharedVariables)?;
    let described = Vec::from_iter(texts.iter().filter(|text| text.contains(".debug_abbrev")));
    let swapping_functions = atomics::swapping_functions(&module.functions);
    let mut common = Common {
        architecture: module.architecture,
        symbols,
        shared_windows,
        host_addresses,
        swapping_functions,
        is_unoptimised: !described.is_empty(),
    };
    let mut initializers = Vec::new();
    for variable in variables {
        if let Some(&Symbol::Global(id)) = common.symbols.get(variable.name) {
            let bytes =
                initial_bytes(&common, variable).ok_or_else(|| LoadError::Initializer(users_name(variable.name)))?;
            initializers.push((id, bytes));
        }
    }
    let (mut code, mut facts) = (Vec::new(), Vec::new());
    let mut locals = HashMap::<_, _>::from_iter(described.iter().flat_map(|text| DebugInfo::new(text).locals()));
    let decode = |written: &_| {
        let shared_bytes = shared_bytes(written, &common.symbols, &shared);
        let locals = written.body.as_ref().and_then(|_| locals.remove(written.name)).unwrap_or_default();
        Function { shared_bytes, ..function(&mut common, written, locals, (&mut code, &mut facts)) }
    };
    let mut functions: Vec<Function> = module.functions.iter().map(decode).collect();
    if functions.iter().any(|function| !function.is_kernel && function.may_wait_for_blocks) {
        functions.iter_mut().for_each(|function| function.may_wait_for_blocks = true);
    }
    let (operations, returns) = (optimise::pack(&mut code), Returns::find(files));
    let named = |(name, &symbol): (&&str, &Symbol)| {
        let meaning = match symbol {
            Symbol::Global(_) => Static::Global { address: common.address(symbol)? },
            Symbol::Shared(variable) => Static::Shared(variable),
            Symbol::Function(number) => Static::Function(number),
            _ => return None,
        };
        Some((name.to_string(), meaning))
    };
    let texture_lines = std::collections::HashSet::from_iter(ptx::texture_lines(&module));
    let program = Program {
        architecture: module.architecture,
        texts: texts.iter().map(|text| text.to_string()).collect(),
        symbols: common.symbols.iter().filter_map(named).collect(),
        functions,
        code,
        facts,
        signatures: Signatures::find(files),
        operations,
        shared,
        shared_windows,
        constant_variables,
        returns,
        calls_runtime: module.functions.iter().any(|function| function.name.starts_with(ptx::RUNTIME_PREFIX)),
        library_lines: texture_lines.iter().chain(&module.library_lines).copied().collect(),
        texture_lines,
        frames: module.frames,
    };
    Ok((program, initializers))
}

fn users_name(symbol: &str) -> String {
    let symbol = ptx::without_suffix(symbol);
    if symbol.starts_with(ptx::RESERVED_SHARED) {
        return "block_tile_memory".into();
    }
    // The compiler may split a small shared array or struct into a variable for each element.
    if let Some((whole, part)) = symbol.split_once("_$_") {
        return format!("{} (part {part})", users_name(whole));
    }
    let demangled = cpp_demangle::Symbol::new(symbol).ok().and_then(|symbol| symbol.demangle().ok());
    let name = demangled.as_deref().filter(|_| symbol.starts_with("_Z")).unwrap_or(symbol);
    name.rsplit("::").next().unwrap_or(name).to_owned()
}

fn shared_bytes(function: &ptx::Function, symbols: &HashMap<&str, Symbol>, shared: &[SharedVariable]) -> u64 {
    let bytes = |name| match symbols.get(name) {
        Some(&Symbol::Shared(variable)) if !shared[variable].is_reserved => shared[variable].bytes,
        _ => 0,
    };
    function.names().into_iter().map(bytes).fold(0, u64::saturating_add)
}

fn initial_bytes(common: &Common, variable: &Variable) -> Option<Vec<u8>> {
    let element_bytes = type_bytes(variable.dtype)? as usize;
    let plain = |operand: &Operand| match *operand {
        Operand::Name(name, offset) => Some(common.address(*common.symbols.get(name)?)?.wrapping_add_signed(offset)),
        _ => immediate(operand, literal_of(variable.dtype)),
    };
    let mut bytes = Vec::new();
    for operand in &variable.initializer {
        let bits = match operand {
            Operand::Masked(mask, whole) => (plain(whole)? & mask).checked_shr(mask.trailing_zeros())?,
            _ => plain(operand)?,
        };
        bytes.extend_from_slice(&bits.to_le_bytes()[..element_bytes]);
    }
    (bytes.len() as u64 <= variable.bytes).then_some(bytes)
}

/// Appends the function's code, and its facts, to the program's.
fn function<'a>(
    common: &mut Common<'a>,
    written: &ptx::Function<'a>,
    locals: Vec<LocalVariable>,
    (code, facts): (&mut Vec<Instruction>, &mut Vec<Facts>),
) -> Function {
    let mut builder = Builder::new(common);
    for LocalVariable { name, offset, bytes, element_bytes } in locals {
        if bytes > 0 && offset.saturating_add(bytes) <= MAX_FRAME_BYTES {
            builder.locals.push(Local {
                name,
                slot: Slot { offset: offset as u32, bytes: bytes as u32 },
                element_bytes,
            });
        }
    }
    let mut bind = |variable: &Variable<'a>| {
        let slot = builder.reserve(variable);
        builder.define(variable.name, if written.is_kernel { Symbol::Parameter(slot) } else { Symbol::Frame(slot) });
        slot
    };
    let parameters = written.parameters.iter().map(&mut bind).collect();
    let results = written.results.iter().map(&mut bind).collect();
    if written.is_kernel {
        builder.frame_bytes = 0;
    }
    let (entry, mut frame_bytes, mut may_wait_for_blocks) = (code.len(), builder.frame_bytes, false);
    let (mut hoisted, mut statement_ends) = (Vec::new(), Vec::new());
    if let Some(statements) = &written.body {
        frame_bytes = body(&mut builder, statements, &mut statement_ends);
        if frame_bytes > MAX_FRAME_BYTES {
            builder.code[0].op = Op::Unsupported("over 512 KiB of local memory a thread".into());
            builder.code[0].guard = None;
        }
        let loop_depths = rank::rank(&mut builder.code);
        let flow = flow::Flow::new(&builder.facts);
        flow::annotate(&mut builder.code, &flow, &loop_depths);
        atomics::mark_swap_loads(&mut builder.code, &flow, &builder.common.swapping_functions);
        let makes_calls = builder.code.iter().any(|instruction| matches!(instruction.op, Op::Call(_)));
        atomics::mark_dependents(&mut builder.code, &flow, makes_calls || !written.is_kernel);
        // The loop may be its caller's.
        let loop_depths = if written.is_kernel { loop_depths } else { vec![1; builder.code.len()] };
        may_wait_for_blocks = atomics::may_wait_for_blocks(&builder.code, &loop_depths);
        hoisted = optimise::prepare(&mut builder, written.is_kernel);
        retarget(&mut builder.code, |at| entry + at);
        code.append(&mut builder.code);
        facts.append(&mut builder.facts);
    }
    Function {
        name: written.name.to_owned(),
        is_kernel: written.is_kernel,
        entry: written.body.as_ref().map(|_| entry),
        statement_ends,
        depot: builder.depot(),
        locals: builder.placed_locals().collect(),
        rows: builder.rows as usize,
        fixed_presets: builder.presets.partition_point(|(_, preset)| !preset.differs_by_block()),
        presets: builder.presets,
        hoisted,
        frame_bytes: frame_bytes.next_multiple_of(16) as u32,
        parameters,
        results,
        max_threads: written.max_threads,
        shared_bytes: 0,
        gpu_frame_bytes: 0,
        may_wait_for_blocks,
    }
}

/// Gives the size of the frame.
fn body<'a>(builder: &mut Builder<'a, '_>, statements: &[Statement<'a>], statement_ends: &mut Vec<u32>) -> u64 {
    let mut labels = labels_by_scope(statements);
    let (fused, mut tables) = (fuse::find(statements), BranchTables::new());
    for statement in statements {
        if let Statement::BranchTargets(name, targets) = statement {
            tables.insert(name, targets);
        }
    }
    let mut open_labels = |builder: &mut Builder<'a, '_>, scope: Option<usize>| {
        for (name, number) in labels.remove(&scope).into_iter().flatten() {
            builder.define(name, Symbol::Label(number));
        }
    };
    open_labels(builder, None);

    let (mut positions, mut outer_frames, mut max_frame_bytes) = (HashMap::new(), Vec::new(), builder.frame_bytes);
    for (number, statement) in statements.iter().enumerate() {
        match statement {
            Statement::OpenScope => {
                builder.scopes.push(HashMap::new());
                outer_frames.push(builder.frame_bytes);
                open_labels(builder, Some(number));
            }
            Statement::CloseScope => {
                builder.scopes.pop();
                builder.frame_bytes = outer_frames.pop().unwrap_or(builder.frame_bytes);
            }
            Statement::Declare(variable) if !variable.is_static() => builder.declare(variable),
            Statement::Label(_) => drop(positions.insert(number, builder.code.len())),
            Statement::Instruction(written) => match fused.get(&number) {
                Some(fused) => fuse::decode(builder, written, fused),
                None => instructions::decode(builder, written, &tables),
            },
            Statement::Declare(_) | Statement::BranchTargets(..) => {}
        }
        max_frame_bytes = max_frame_bytes.max(builder.frame_bytes);
        statement_ends.push(builder.code.len() as u32);
    }
    builder.emit(Op::Return, Facts::default());
    retarget(&mut builder.code, |label| positions[&label]);
    max_frame_bytes
}

/// A label is known throughout its scope, even before it stands. Each is numbered by its statement, and each scope by
/// the statement that opens it; the function's own is `None`.
fn labels_by_scope<'a>(statements: &[Statement<'a>]) -> HashMap<Option<usize>, Vec<(&'a str, usize)>> {
    let (mut labels, mut open) = (HashMap::<_, Vec<_>>::new(), Vec::new());
    for (number, statement) in statements.iter().enumerate() {
        match statement {
            Statement::OpenScope => open.push(number),
            Statement::CloseScope => drop(open.pop()),
            Statement::Label(name) => labels.entry(open.last().copied()).or_default().push((*name, number)),
            _ => {}
        }
    }
    labels
}

fn retarget(code: &mut [Instruction], new: impl Fn(usize) -> usize) {
    for instruction in code {
        match &mut instruction.op {
            Op::Branch(target) => *target = new(*target),
            Op::BranchIndexed { targets, .. } => targets.iter_mut().for_each(|target| *target = new(*target)),
            _ => {}
        }
    }
}
