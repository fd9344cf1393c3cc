//! The user's own line for each address of code.

use std::collections::HashMap;

use super::types::Unit;
use crate::emulator::line_code;
use crate::ptx::without_dots;
use crate::rules::Site;

/// Sorted by address. Each row lasts until the next, and has line zero where the code is not the user's.
#[derive(Default)]
pub struct Lines(Vec<(u64, u32)>);

impl Lines {
    /// `paths` are those of the user's files.
    pub fn add(&mut self, unit: Unit, paths: &[String]) -> gimli::Result<()> {
        let Some(program) = unit.line_program.clone() else { return Ok(()) };
        let (mut rows, mut files) = (program.rows(), HashMap::new());
        let (mut sequence, mut last_code) = (Vec::new(), None);
        while let Some((_, row)) = rows.next_row()? {
            let file = *files.entry(row.file_index()).or_insert_with(|| users_file(unit, row.file_index(), paths));
            let line = row.line().filter(|_| !row.end_sequence());
            let code = file.zip(line).map_or(0, |(file, line)| line_code(file, line.get() as u32));
            if last_code.replace(code) != Some(code) {
                sequence.push((row.address(), code));
            }
            if row.end_sequence() {
                // The linker leaves the functions that it dropped at address zero.
                if sequence[0].0 != 0 {
                    self.0.append(&mut sequence);
                }
                (sequence, last_code) = (Vec::new(), None);
            }
        }
        // Where one function ends and the next begins, the next must win.
        self.0.sort_by_key(|&(address, code)| (address, code != 0));
        Ok(())
    }

    pub fn site(&self, address: u64) -> Option<Site> {
        let row = self.0.partition_point(|&(start, _)| start <= address).checked_sub(1)?;
        Some(Site::at_line(self.0[row].1)).filter(|site| site.0 != 0)
    }
}

pub fn users_file(unit: Unit, index: u64, paths: &[String]) -> Option<usize> {
    let header = unit.line_program.as_ref()?.header();
    let file = header.file(index)?;
    let mut path = std::path::PathBuf::from(&*unit.comp_dir?.to_string_lossy());
    for part in file.directory(header).into_iter().chain([file.path_name()]) {
        path.push(&*unit.attr_string(part).ok()?.to_string_lossy());
    }
    let path = without_dots(path.to_str()?);
    paths.iter().position(|own| *own == path)
}
