//! Gives the variables of a scenario's source their memory, and loads its kernels into the emulator.

use super::contents::Recipe;
use super::image::Image;
use super::machine::Machine;
use crate::device::Contents;
use crate::emulator::{self, GlobalVariable, Program, SourceFile};
use crate::explain::AllocationName;
use crate::rules::{Allocation, AllocationId, Origin, Space};
use crate::toolchain::{Compiled, FILE_NAME};

/// Also gives the variables that no step can name: those in namespaces and functions, and the compiler's own.
pub fn load(machine: &mut Machine, compiled: &Compiled, source: &str) -> Result<(Program, Vec<AllocationId>), String> {
    if let Some(why) = &compiled.why_no_ptx {
        return Err(why.clone());
    }
    let mut unnamed = Vec::new();
    let mut place = |variable: GlobalVariable| {
        let is_declared =
            compiled.variables.iter().any(|it| (it.name.as_str(), it.bytes) == (variable.symbol, variable.bytes));
        let id = if is_declared { machine.scope.symbols[variable.symbol] } else { add_unnamed(machine, &variable) };
        if !is_declared {
            unnamed.push(id);
        }
        if variable.is_constant {
            machine.names.note_constant(id);
        }
        (id, None)
    };
    let loaded = emulator::load(&compiled.ptx, &[SourceFile { name: FILE_NAME, text: source }], &mut place);
    let (program, initializers) = loaded.map_err(|error| format!("the emulator cannot load its PTX ({error})"))?;
    for (id, first_bytes) in initializers {
        let Machine { memory, scope, cuda, .. } = machine;
        let zeros = memory.store.make(Recipe::Bytes(vec![0]), cuda.allocations[id].bytes);
        memory.add(id, zeros);
        let (len, image) = (first_bytes.len(), memory.store.add_image(Contents::defined(first_bytes)));
        let contents =
            Image { id, image, start: 0, is_exact: true }.snapshot(0..len, &mut memory.store, scope, &cuda.allocations);
        memory.write(id, &(0..len as i64), &contents);
    }
    Ok((program, unnamed))
}

fn add_unnamed(machine: &mut Machine, variable: &GlobalVariable) -> AllocationId {
    let space = if variable.is_managed { Space::Managed } else { Space::Device };
    let id =
        machine.cuda.allocations.add(Allocation::new(space, variable.bytes.min(i64::MAX as u64), Origin::Variable));
    // Strings and tables of virtual functions never change.
    let is_compilers = ["$", "__", "_ZTV"].iter().any(|prefix| variable.symbol.starts_with(prefix));
    machine.scope.unnamed_variables.extend((!is_compilers && !variable.is_constant).then_some(id));
    machine.names.name_allocation(id, AllocationName { name: variable.name.clone(), dtype: None });
    machine.memory.add(id, Vec::new());
    id
}
