//! Writing for people: colour, tables, and text made safe for a terminal.

use std::io::{self, IsTerminal, Write};

use clap::builder::styling::{AnsiColor, Style};

use super::Failure;

pub const BOLD: Style = Style::new().bold();
pub const RED: Style = AnsiColor::Red.on_default().bold();
pub const YELLOW: Style = AnsiColor::Yellow.on_default().bold();
pub const GREEN: Style = AnsiColor::Green.on_default().bold();
pub const BLUE: Style = AnsiColor::Blue.on_default().bold();

/// Text for standard output. All that is added is made inert, so the only escapes in it are its own colours.
pub struct Page {
    text: String,
    is_coloured: bool,
}

impl Page {
    pub fn new() -> Self {
        let is_wanted = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        Self { text: String::new(), is_coloured: is_wanted && io::stdout().is_terminal() }
    }

    pub fn styled(&mut self, style: Style, text: impl AsRef<str>) -> &mut Self {
        let style = if self.is_coloured { style } else { Style::new() };
        self.text += &format!("{style}{}{style:#}", inert(text.as_ref()));
        self
    }

    pub fn line(&mut self, text: impl AsRef<str>) -> &mut Self {
        self.text.extend([&inert(text.as_ref()), "\n"]);
        self
    }

    /// The first row is the heading. Columns that hold only figures are aligned right, and empty ones are left out.
    pub fn table(&mut self, rows: &[Vec<String>]) {
        let Some((heading, body)) = rows.split_first() else { return };
        let mut lines = vec![String::new(); rows.len()];
        for column in (0..heading.len()).filter(|&column| body.iter().any(|row| !row[column].is_empty())) {
            let width = rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
            let is_figures = body.iter().all(|row| row[column].chars().next().is_none_or(|c| c.is_ascii_digit()));
            for (line, cell) in lines.iter_mut().zip(rows.iter().map(|row| &row[column])) {
                *line += &if is_figures { format!("{cell:>width$}  ") } else { format!("{cell:width$}  ") };
            }
        }
        for (index, line) in lines.iter().enumerate() {
            self.styled(if index == 0 { BOLD } else { Style::new() }, line.trim_end()).line("");
        }
    }

    pub fn print(&self) -> Result<(), Failure> {
        print(&self.text)
    }
}

/// Unlike `print!`, does not panic when the reader (`head`, say) has gone.
pub fn print(text: &str) -> Result<(), Failure> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

pub fn print_json(json: &str) -> Result<(), Failure> {
    print(&(inert(json.trim_end()) + "\n"))
}

pub fn complain(failure: &Failure) {
    let _ = writeln!(io::stderr(), "error: {}", inert(&failure.to_string()));
}

/// Spells out controls and changes of direction. The spelling is JSON's, so JSON keeps its meaning.
pub fn inert(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        let turns_text = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if turns_text || (c.is_control() && !matches!(c, '\n' | '\t')) {
            safe += &format!("\\u{:04x}", u32::from(c));
        } else {
            safe.push(c);
        }
    }
    safe
}
