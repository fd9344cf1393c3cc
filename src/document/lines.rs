//! Lines as editors and YAML count them: each ends at LF, CRLF or a lone CR.

/// Finds the lines of parts of one text, in one pass over it.
pub struct LineFinder<'a> {
    /// From the start of the last part asked about.
    rest: &'a str,
    line: u32,
}

impl<'a> LineFinder<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { rest: text, line: 1 }
    }

    /// The line on which `part` starts. It must be a slice of the text, and no earlier than the last one.
    pub fn line_of(&mut self, part: &str) -> u32 {
        let (passed, rest) = self.rest.split_at(part.as_ptr().addr() - self.rest.as_ptr().addr());
        self.line += lines(passed).count() as u32 - 1;
        self.rest = rest;
        self.line
    }
}

/// Unlike `str::lines`, it gives the empty line after a last break.
pub fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.split("\r\n").flat_map(|piece| piece.split(['\n', '\r']))
}
