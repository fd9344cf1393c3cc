//! One function as it is being decoded: its names, its registers, its frame and its code so far.

use std::collections::{HashMap, HashSet};

use crate::emulator::address::{SharedWindows, Window};
use crate::emulator::arithmetic::{self, Literal};
use crate::emulator::program::{
    Changing, Compute, DEPOT, Facts, Instruction, Local, Op, Preset, Register, Slot, Source, Special, Spread,
};
use crate::ptx::{Operand, Space, Variable};
use crate::rules::AllocationId;

/// What a thread may have, as on every GPU.
pub const MAX_FRAME_BYTES: u64 = 512 << 10;

/// `None` wherever an operand is not one that the emulator knows.
pub type Decoded<T> = Option<T>;

#[derive(Debug, Clone, Copy)]
pub enum Symbol {
    Global(AllocationId),
    Shared(usize),
    Function(usize),
    Frame(Slot),
    Parameter(Slot),
    Register(Register),
    /// The stem of `%r<8>`, with a number of its own since an inner scope may declare it again.
    Registers {
        stem: usize,
        is_wide: bool,
    },
    Label(usize),
}

/// What all the functions of a module share.
pub struct Common<'a> {
    pub architecture: u32,
    pub symbols: HashMap<&'a str, Symbol>,
    pub shared_windows: SharedWindows,
    /// Of the variables that real host code can reach too.
    pub host_addresses: HashMap<AllocationId, u64>,
    /// Those that make a compare-and-swap, or call one that does, by number.
    pub swapping_functions: HashSet<usize>,
    /// It was compiled with `-G`.
    pub is_unoptimised: bool,
}

pub struct Builder<'a, 'c> {
    pub common: &'c mut Common<'a>,
    pub scopes: Vec<HashMap<&'a str, Symbol>>,
    pub code: Vec<Instruction>,
    pub facts: Vec<Facts>,
    pub rows: u32,
    pub presets: Vec<(Register, Preset)>,
    preset_registers: HashMap<Preset, Register>,
    pub frame_bytes: u64,
    /// With their offsets in the depot.
    pub locals: Vec<Local>,
    pub location: crate::ptx::Location,
    /// Those of the instruction being decoded.
    pub current: Facts,
    numbered: HashMap<(usize, &'a str), Register>,
    stems: usize,
}

impl Common<'_> {
    /// Of what has one address for the whole launch.
    pub fn address(&self, symbol: Symbol) -> Decoded<u64> {
        match symbol {
            Symbol::Global(id) => {
                Some(self.host_addresses.get(&id).copied().unwrap_or(Window::Allocation(id).address(0)))
            }
            Symbol::Shared(variable) => Some(self.shared_windows.address(variable)),
            Symbol::Function(number) => Some(Window::Code.address(number as i64)),
            Symbol::Parameter(slot) => Some(Window::Parameters.address(slot.offset.into())),
            _ => None,
        }
    }
}

impl<'a, 'c> Builder<'a, 'c> {
    /// Results that nothing wants go here.
    pub const DISCARD: Register = Register { row: 0, is_wide: true };
    pub const CARRY: Register = Register { row: 2, is_wide: false };

    pub fn new(common: &'c mut Common<'a>) -> Self {
        Self {
            common,
            scopes: vec![HashMap::new()],
            code: Vec::new(),
            facts: Vec::new(),
            rows: 3,
            presets: vec![(Self::CARRY, Preset::Cleared)],
            preset_registers: HashMap::new(),
            frame_bytes: 0,
            locals: Vec::new(),
            location: Default::default(),
            current: Facts::default(),
            numbered: HashMap::new(),
            stems: 0,
        }
    }

    pub fn define(&mut self, name: &'a str, symbol: Symbol) {
        self.scopes.last_mut().expect("the function's own scope is never closed").insert(name, symbol);
    }

    /// A register, or a variable of the frame.
    pub fn declare(&mut self, variable: &Variable<'a>) {
        let is_wide = variable.bytes > 4;
        let symbol = match variable.space {
            Space::Reg if variable.numbered.is_some() => {
                self.stems += 1;
                Symbol::Registers { stem: self.stems, is_wide }
            }
            Space::Reg => Symbol::Register(self.temporary(is_wide)),
            _ => Symbol::Frame(self.reserve(variable)),
        };
        self.define(variable.name, symbol);
    }

    /// A frame that has grown too large is refused once the function is done.
    pub fn reserve(&mut self, variable: &Variable) -> Slot {
        let offset = self.frame_bytes.next_multiple_of(variable.alignment).min(MAX_FRAME_BYTES + 1);
        let bytes = variable.bytes.min(MAX_FRAME_BYTES + 1);
        self.frame_bytes = offset + bytes;
        Slot { offset: offset as u32, bytes: bytes as u32 }
    }

    /// The variable that holds all of the function's local arrays.
    pub fn depot(&self) -> Option<Slot> {
        self.scopes[0].iter().find_map(|(name, symbol)| match symbol {
            Symbol::Frame(slot) if name.starts_with(DEPOT) => Some(*slot),
            _ => None,
        })
    }

    /// Its `locals`, with their offsets in the frame.
    pub fn placed_locals(&self) -> impl Iterator<Item = Local> {
        let depot = self.depot().unwrap_or(Slot { offset: 0, bytes: 0 });
        let inside = self.locals.iter().filter(move |local| local.slot.end() <= depot.bytes);
        inside.map(move |it| Local { slot: Slot { offset: depot.offset + it.slot.offset, ..it.slot }, ..it.clone() })
    }

    pub fn temporary(&mut self, is_wide: bool) -> Register {
        let register = Register { row: self.rows, is_wide };
        self.rows += 1 + u32::from(is_wide);
        register
    }

    pub fn preset(&mut self, preset: Preset) -> Source {
        let known = self.preset_registers.get(&preset).copied();
        Source::Preset(known.unwrap_or_else(|| {
            let register = self.temporary(!matches!(preset, Preset::Special(_)));
            self.preset_registers.insert(preset, register);
            self.presets.push((register, preset));
            register
        }))
    }

    pub fn constant(&mut self, bits: u64) -> Source {
        self.preset(Preset::Constant(bits))
    }

    pub fn symbol(&mut self, name: &'a str) -> Decoded<Symbol> {
        let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
        let in_scope = |scope: &HashMap<&str, Symbol>| {
            let numbered = scope.get(stem).filter(|symbol| stem != name && matches!(symbol, Symbol::Registers { .. }));
            scope.get(name).or(numbered).copied()
        };
        let symbol = self.scopes.iter().rev().find_map(in_scope).or_else(|| self.common.symbols.get(name).copied())?;
        let Symbol::Registers { stem, is_wide } = symbol else { return Some(symbol) };
        // Compilers declare far more registers than they use, so each gets its number when it is first seen.
        let known = self.numbered.get(&(stem, name)).copied();
        let register = known.unwrap_or_else(|| self.temporary(is_wide));
        self.numbered.insert((stem, name), register);
        Some(Symbol::Register(register))
    }

    pub fn output(&mut self, operand: &Operand<'a>) -> Decoded<Register> {
        let &Operand::Name(name, 0) = operand else { return None };
        if name == "_" {
            return Some(Self::DISCARD);
        }
        let Symbol::Register(register) = self.symbol(name)? else { return None };
        self.current.outputs.push(register);
        Some(register)
    }

    /// One destination, or two joined by `|`.
    pub fn output_pair(&mut self, operand: &Operand<'a>) -> Decoded<[Register; 2]> {
        match operand {
            Operand::List(pair) if pair.len() == 2 => Some([self.output(&pair[0])?, self.output(&pair[1])?]),
            single => Some([self.output(single)?, Self::DISCARD]),
        }
    }

    pub fn integer(&mut self, operand: &Operand<'a>) -> Decoded<Source> {
        self.input(operand, Literal::Integer)
    }

    pub fn input(&mut self, operand: &Operand<'a>, literal: Literal) -> Decoded<Source> {
        let source = match *operand {
            Operand::Name("WARP_SZ", 0) => self.constant(32),
            Operand::Name(name, offset) => self.named_input(name, offset)?,
            Operand::Not(name) => {
                let (from, to) = (self.named_input(name, 0)?, self.temporary(false));
                let op = self.compute("not", "pred", to, &[from]);
                let inputs = Vec::from_iter(register_of(from));
                self.emit(op, Facts { outputs: vec![to], inputs, ..Facts::default() });
                Source::Register(to)
            }
            _ => self.constant(immediate(operand, literal)?),
        };
        self.current.inputs.extend(register_of(source));
        Some(source)
    }

    fn named_input(&mut self, name: &'a str, offset: i64) -> Decoded<Source> {
        let Some(symbol) = self.symbol(name) else {
            if let Some(special) = special(name) {
                self.current.special = Some(special);
                return Some(self.preset(Preset::Special(special)));
            }
            let (which, to) = (changing(name)?, self.temporary(true));
            self.emit(Op::ReadSpecial { to, which }, Facts { outputs: vec![to], ..Facts::default() });
            return Some(Source::Register(to));
        };
        match symbol {
            Symbol::Register(register) => (offset == 0).then_some(Source::Register(register)),
            Symbol::Frame(slot) => {
                let to = self.temporary(true);
                let facts = Facts { outputs: vec![to], ..Facts::default() };
                self.emit(Op::FrameAddress { to, offset: i64::from(slot.offset).wrapping_add(offset) }, facts);
                Some(Source::Register(to))
            }
            _ => {
                let address = self.common.address(symbol)?.wrapping_add_signed(offset);
                Some(self.constant(address))
            }
        }
    }

    /// An instruction that the emulator makes up, and so knows to exist.
    pub fn compute(&mut self, opcode: &str, dtype: &str, to: Register, inputs: &[Source]) -> Op {
        let decoded = arithmetic::decode(opcode, &[dtype]).expect("the emulator only makes up plain instructions");
        let from = self.padded(inputs);
        let operation = decoded.bind(to, None, from.map(Source::register));
        Op::Compute(Box::new(Compute { operation, from, undefined: Spread::IfAny, hazard: None }))
    }

    pub fn copy(&mut self, to: Register, from: Source) -> Op {
        let (operation, from) = (arithmetic::copy(to, from.register()), self.padded(&[from]));
        Op::Compute(Box::new(Compute { operation, from, undefined: Spread::IfAny, hazard: None }))
    }

    pub fn padded(&mut self, inputs: &[Source]) -> [Source; 4] {
        let unused = self.constant(0);
        std::array::from_fn(|index| inputs.get(index).copied().unwrap_or(unused))
    }

    pub fn emit(&mut self, op: Op, facts: Facts) {
        self.code.push(Instruction {
            op,
            guard: None,
            line: self.location.line,
            source_frame: self.location.frame.try_into().unwrap_or(0),
            rank: 0,
            straight: 0,
            first_operation: 0,
            operations: 0,
            is_loop: false,
            depends_on_atomic: false,
        });
        self.facts.push(facts);
    }
}

pub fn register_of(source: Source) -> Option<Register> {
    match source {
        Source::Register(register) => Some(register),
        Source::Preset(_) => None,
    }
}

pub fn literal_of(dtype: &str) -> Literal {
    match dtype {
        "f32" => Literal::F32,
        "f64" => Literal::F64,
        _ => Literal::Integer,
    }
}

pub fn immediate(operand: &Operand, literal: Literal) -> Decoded<u64> {
    Some(match (operand, literal) {
        (&Operand::Integer(value), Literal::Integer) => value as u64,
        (&Operand::Integer(value), Literal::F32) => (value as f32).to_bits().into(),
        (&Operand::Integer(value), Literal::F64) => (value as f64).to_bits(),
        (&Operand::F32(bits), Literal::F64) => f64::from(f32::from_bits(bits)).to_bits(),
        (&Operand::F32(bits), _) => bits.into(),
        (&Operand::F64(bits), Literal::F32) => (f64::from_bits(bits) as f32).to_bits().into(),
        (&Operand::F64(bits), _) => bits,
        _ => return None,
    })
}

fn special(name: &str) -> Decoded<Special> {
    if let Some((vector, axis)) = name.split_once('.') {
        let axis = ["x", "y", "z"].iter().position(|it| *it == axis)?;
        return match vector {
            "%tid" => Some(Special::Thread(axis)),
            "%ntid" => Some(Special::BlockSize(axis)),
            "%ctaid" => Some(Special::Block(axis)),
            "%nctaid" => Some(Special::GridSize(axis)),
            _ => None,
        };
    }
    Some(match name {
        "%laneid" => Special::Lane,
        "%warpid" => Special::Warp,
        "%lanemask_lt" => Special::LaneMask([true, false, false]),
        "%lanemask_le" => Special::LaneMask([true, true, false]),
        "%lanemask_eq" => Special::LaneMask([false, true, false]),
        "%lanemask_ge" => Special::LaneMask([false, true, true]),
        "%lanemask_gt" => Special::LaneMask([false, false, true]),
        "%envreg1" => Special::GridWorkspace(32),
        "%envreg2" => Special::GridWorkspace(0),
        "%dynamic_smem_size" => Special::DynamicSharedBytes,
        _ => return None,
    })
}

fn changing(name: &str) -> Decoded<Changing> {
    Some(match name {
        "%clock" | "%clock64" | "%globaltimer" | "%globaltimer_lo" => Changing::Clock,
        "%smid" | "%gridid" | "%clock_hi" | "%globaltimer_hi" => Changing::Arbitrary(0),
        "%nsmid" => Changing::Arbitrary(1),
        "%nwarpid" => Changing::Arbitrary(64),
        _ => return None,
    })
}
