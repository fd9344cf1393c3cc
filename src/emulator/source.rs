//! The user's own files, and one number for each of their lines.

/// A line's number has its file's index above these bits. So in the first file it is plain, and zero is no line.
const LINE_BITS: u32 = 20;

#[derive(Clone, Copy)]
pub struct SourceFile<'a> {
    /// How its path ends in the PTX's `.file`.
    pub name: &'a str,
    pub text: &'a str,
}

pub fn line_code(file: usize, line: u32) -> u32 {
    if line == 0 || line >> LINE_BITS != 0 { 0 } else { (file as u32) << LINE_BITS | line }
}

pub fn file_and_line(code: u32) -> (usize, u32) {
    ((code >> LINE_BITS) as usize, code % (1 << LINE_BITS))
}
