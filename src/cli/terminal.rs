//! How a command answers: colour and tables for people, and exit codes, which scripts rely on. clap gives 2 for wrong
//! usage.

use std::io::{self, Write};
use std::process::ExitCode;

use clap::builder::styling::{AnsiColor, Style};
use comfy_table::{CellAlignment, ColumnConstraint, Table, presets};

use super::diagnostic::{Diagnostic, inert};

pub const BOLD: Style = Style::new().bold();
pub const RED: Style = AnsiColor::Red.on_default().bold();
pub const YELLOW: Style = AnsiColor::Yellow.on_default().bold();
pub const GREEN: Style = AnsiColor::Green.on_default().bold();
pub const BLUE: Style = AnsiColor::Blue.on_default().bold();

/// Text for standard output. All that is added is made inert, so the only escapes in it are its own colours.
#[derive(Default)]
pub struct Page {
    text: String,
}

impl Page {
    pub fn styled(&mut self, style: Style, text: impl AsRef<str>) -> &mut Self {
        self.text += &format!("{style}{}{style:#}", inert(text.as_ref()));
        self
    }

    pub fn diagnostic(&mut self, diagnostic: &Diagnostic) -> &mut Self {
        self.text.extend([&diagnostic.render(), "\n"]);
        self
    }

    pub fn append(&mut self, other: &Self) -> &mut Self {
        self.text += &other.text;
        self
    }

    pub fn line(&mut self, text: impl AsRef<str>) -> &mut Self {
        self.text.extend([&inert(text.as_ref()), "\n"]);
        self
    }

    /// The first row is the heading. Columns that hold only figures are aligned right, and empty ones are left out.
    pub fn table(&mut self, rows: &[Vec<String>]) {
        let Some((heading, body)) = rows.split_first() else { return };
        let mut table = Table::new();
        // Made inert first, since that changes a cell's width.
        let cells = body.iter().map(|row| Vec::from_iter(row.iter().map(|cell| inert(cell))));
        table.load_style(presets::NOTHING).set_header(heading).add_rows(cells);
        for (index, column) in table.column_iter_mut().enumerate() {
            column.set_padding((0, 2));
            let mut first_characters = body.iter().filter_map(|row| row[index].chars().next()).peekable();
            if first_characters.peek().is_none() {
                column.set_constraint(ColumnConstraint::Hidden);
            } else if first_characters.all(|c| c.is_ascii_digit() || matches!(c, '+' | '-')) {
                column.set_cell_alignment(CellAlignment::Right);
            }
        }
        for (index, line) in table.lines().enumerate() {
            self.styled(if index == 0 { BOLD } else { Style::new() }, line.trim_end()).line("");
        }
    }

    /// The colours are dropped unless standard output is a terminal that wants them.
    pub fn print(&self) -> Result<(), Failure> {
        write(&mut anstream::stdout(), &self.text)
    }

    pub fn print_as_error(&self) {
        let _ = write(&mut anstream::stderr(), &self.text);
    }
}

/// Prints `text` just as it is.
pub fn print(text: &str) -> Result<(), Failure> {
    write(&mut io::stdout(), text)
}

/// Unlike `print!`, does not panic when the reader (`head`, say) has gone.
fn write(output: &mut dyn Write, text: &str) -> Result<(), Failure> {
    match output.write_all(text.as_bytes()) {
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

pub fn warn(text: &str) {
    let _ = writeln!(io::stderr(), "warning: {}", inert(text));
}

/// In order of precedence: of several results, the greatest is reported.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    Fine,
    Inconclusive,
    CouldNotRun,
    Bad,
    Interrupted,
}

impl Exit {
    /// Reports a failure on standard error.
    pub fn of(outcome: Result<Self, Failure>) -> Self {
        outcome.inspect_err(complain).unwrap_or(Self::CouldNotRun)
    }

    pub fn colour(self) -> Style {
        match self {
            Self::Fine => GREEN,
            Self::Inconclusive => YELLOW,
            _ => RED,
        }
    }

    pub fn code(self) -> u8 {
        match self {
            Self::Fine => 0,
            Self::Bad => 1,
            Self::Inconclusive => 3,
            Self::CouldNotRun => 4,
            Self::Interrupted => 130,
        }
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        exit.code().into()
    }
}

pub type Failure = Box<dyn std::error::Error + Send + Sync>;
