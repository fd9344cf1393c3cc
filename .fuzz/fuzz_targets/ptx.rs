//! The PTX parser, the decoder and the emulator, which may refuse any text but must not panic. `../kernels/ptx` makes a
//! good seed corpus.
#![no_main]

mod parsers;

use parsers::*;

#[path = "../../src/toolchain/code.rs"]
#[allow(dead_code, reason = "no front end is here")]
mod code;
#[path = "../../src/emulator/mod.rs"]
#[allow(dead_code, unused_imports, reason = "no front end is here")]
mod emulator;
#[path = "../../src/toolchain/layout.rs"]
#[allow(dead_code, reason = "no front end is here")]
mod layout;
#[path = "../../src/ptx/mod.rs"]
#[allow(dead_code, unused_imports, reason = "no front end is here")]
mod ptx;
#[path = "../../src/rules/mod.rs"]
#[allow(dead_code, unused_imports, reason = "no front end is here")]
mod rules;
#[path = "../../src/toolchain/signature.rs"]
#[allow(dead_code, reason = "no front end is here")]
mod signature;
#[path = "../../src/toolchain/symbols.rs"]
#[allow(dead_code, reason = "no front end is here")]
mod symbols;

/// The little that those need of the modules that would bring in CUDA.
mod toolchain {
    pub(crate) use crate::layout::{DebugInfo, LocalVariable};
    pub(crate) use crate::{code, symbols};
}
mod compiled {
    #[allow(dead_code, reason = "no front end is here")]
    pub struct Position {
        pub line: u32,
        pub column: u32,
    }
}
mod backend {
    #[derive(Debug, Clone, Copy, PartialEq, Eq)]
    pub enum Location {
        Device,
        Host,
    }
}

use emulator::{EmulatorBudget, GlobalMemory, Launch, Mark, PageMarks};
use rules::{Allocation, AllocationId, Context, Origin, Place, Platform, Shape, Site, Space};
use signature::{Parameter, ValueType};

const ARRAY_BYTES: u64 = 10_000;

/// Zeros, of which every other page is undefined.
struct Zeros;

impl GlobalMemory for Zeros {
    fn lend(&mut self, cuda: &Context, id: AllocationId) -> Option<Vec<u8>> {
        (cuda.allocations[id].bytes < 1 << 20).then(|| vec![0; cuda.allocations[id].bytes as usize])
    }

    fn page_in(&mut self, _: &Context, _: AllocationId, page: usize, _: &mut [u8]) -> Option<PageMarks> {
        Some(PageMarks::Uniform([Mark::DEFINED, Mark::NEVER_WRITTEN][page % 2]))
    }
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    let module = ptx::outline(text);
    ptx::source_line(text, &["source.cu"], 100);
    let mut cuda = Context::new(Platform::UNKNOWN);
    let mut add =
        |bytes: u64| cuda.allocations.add(Allocation::new(Space::Device, bytes.min(1 << 39), Origin::Variable));
    let array = add(ARRAY_BYTES);
    let files = emulator::SourceFile::only("source.cu", "");
    let Ok((program, _)) = emulator::load(&[text], &files, &mut |variable| (add(variable.bytes), None)) else { return };
    let address = emulator::address_of(Place::start_of(array), &cuda.allocations).unwrap();
    for kernel in module.kernels().take(2) {
        // A pointer and then a count, over and over.
        let arguments = [address, 300].repeat(4).into_iter().flat_map(u64::to_le_bytes).collect();
        let shape = Shape { grid: [3, 1, 1], block: [40, 1, 1], static_shared_bytes: 0, dynamic_shared_bytes: 256 };
        let mut budget = EmulatorBudget { instructions: 2000, memory_bytes: 16 << 20, threads: 1, deadline: None };
        let launch = Launch::new(kernel, shape, arguments, Site(0));
        emulator::run(&program, &launch, None, &mut cuda, &mut Zeros, &mut budget);
    }
});
