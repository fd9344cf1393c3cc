//! Reads what nvcc's front end, g++, the assembler and the linker say, and places each message in the user's files.

use std::path::Path;

use super::outcome::{BuildError, CompilerMessage};
use super::tools::{Ran, WORK};
use super::{Sources, names};
use crate::document::cut_short;
use crate::toolchain::log::{Heading, Tool, instantiated_at};

/// Lines that finish the message above them.
const DETAILS: [&str; 3] = ["argument types are:", "operand types are:", "object type is:"];

#[derive(Clone, Copy)]
pub struct Reader<'a> {
    pub sources: &'a Sources,
    /// The build's, with no link in it, as the tools see it.
    pub folder: &'a Path,
}

/// In one of the program's files.
#[derive(Clone, Copy)]
struct Place<'a> {
    file: &'a str,
    line: Option<u32>,
    column: Option<u32>,
}

impl<'a> Reader<'a> {
    /// An error with no place in the program is put in the file `unit`. Such a warning is not the user's, and is dropped.
    pub fn read(&self, log: &str, unit: &str) -> Vec<CompilerMessage> {
        let mut found: Vec<CompilerMessage> = Vec::new();
        // g++ says how it got into a header before the message, and nvcc says so after it.
        let mut way_in = None;
        for line in log.lines() {
            let trimmed = line.trim_start();
            if let Some(Heading { place: at, severity, message }) = Heading::parse(line, Tool::Nvcc) {
                let place = self.place(at).or(way_in.filter(|_| !at.ends_with(')')));
                let Place { file, line, column } = place.unwrap_or(Place { file: unit, line: None, column: None });
                let message = CompilerMessage::error(file, line, self.scrub(message));
                found.push(CompilerMessage { column, severity: severity.into(), ..message });
            } else if let Some(place) = self.before_message(line) {
                way_in = Some(place);
            } else if let Some(last) = found.last_mut() {
                if DETAILS.iter().any(|detail| trimmed.starts_with(detail)) {
                    last.message += &format!("; {}", self.scrub(trimmed));
                } else if let (None, Some(place)) = (last.line, self.after_message(trimmed)) {
                    (last.file, last.line) = (place.file.into(), place.line);
                }
            }
        }
        found.retain(|message| message.is_error() || message.line.is_some());
        found
    }

    /// As in `In file included from a.cu:3:`, or `a.cu:7:3:   required from here`.
    fn before_message(&self, line: &str) -> Option<Place<'a>> {
        let includer = line.strip_prefix("In file included ").unwrap_or(line.trim_start()).strip_prefix("from ");
        let at = includer.or_else(|| Some(line.split_once(":   required from ")?.0))?;
        self.place(at.trim_end_matches([':', ',']))
    }

    fn after_message(&self, line: &str) -> Option<Place<'a>> {
        let (file, number) = instantiated_at(line)?;
        self.place(&format!("{file}:{number}"))
    }

    /// From `a.cu(3)`, `a.cu:3:7`, or the linker's `ld: a.cu:3` and `a.cu:(.text+0x1)`.
    fn place(&self, at: &str) -> Option<Place<'a>> {
        let at = at.rsplit(": ").next()?;
        let of_nvcc = at.strip_suffix(')').filter(|_| !at.contains(":(")).and_then(|at| at.rsplit_once('('));
        let mut parts = of_nvcc.map_or(Vec::from_iter(at.split(':')), |(path, line)| vec![path, line]).into_iter();
        let path = Path::new(parts.next()?);
        let name = names::normalized(path.strip_prefix(self.folder).unwrap_or(path).to_str()?);
        let mut number = || parts.next()?.parse().ok().filter(|&number| number > 0);
        Some(Place { file: &self.sources.file(&name)?.name, line: number(), column: number() })
    }

    /// For a tool that failed with no error in the program: it was killed, say, or ran out of memory.
    pub fn failure(&self, log: &str) -> BuildError {
        let mut last = Vec::from_iter(log.lines().rev().filter(|line| !line.trim().is_empty()).take(3));
        last.reverse();
        BuildError::Failed(match cut_short(&self.scrub(&last.join("; ")), 400).as_str() {
            "" => "the compiler ended without a word, as it does when it runs out of memory".into(),
            words => format!("the compiler failed: {words}"),
        })
    }

    /// For a tool that was run on gpumem's own code.
    pub fn require(&self, ran: Ran) -> Result<(), BuildError> {
        if ran.succeeded { Ok(()) } else { Err(self.failure(&ran.log)) }
    }

    /// Takes out the paths of this machine.
    fn scrub(&self, text: &str) -> String {
        let folder = self.folder.display();
        let text = text.replace(&format!("{folder}/"), "").replace(&folder.to_string(), ".");
        let shorten = |word: &str| match (word.find(WORK), word.find('/'), word.rsplit_once("/include/")) {
            (Some(at), ..) => format!("{}(a temporary file)", &word[..at]),
            (_, Some(at), Some((_, header))) => format!("{}{header}", &word[..at]),
            _ => word.into(),
        };
        Vec::from_iter(text.split_whitespace().map(shorten)).join(" ")
    }
}

/// The first line that reports an error, as the tool wrote it.
pub fn first_error(log: &str) -> Option<&str> {
    log.lines().find(|line| Heading::parse(line, Tool::Nvcc).is_some_and(|heading| heading.is_error()))
}

#[cfg(test)]
mod tests {
    use super::super::sources::tests::sources;
    use super::*;

    fn read(log: &str) -> Vec<String> {
        let sources = sources(&[("a.cu", "x"), ("inc/b.h", "")]).unwrap();
        let show = |it: CompilerMessage| {
            format!("{}:{}:{} {}: {}", it.file, it.line.unwrap_or(0), it.column.unwrap_or(0), it.severity, it.message)
        };
        Reader { sources: &sources, folder: Path::new("/scratch/1") }.read(log, "a.cu").into_iter().map(show).collect()
    }

    #[test]
    fn nvcc_is_followed_out_of_headers() {
        let log = r#"./inc/../inc/b.h(2): warning #177-D: variable "x" was declared but never referenced
  puts("a.cu(1): error: quoted");
/usr/include/ops.h(45): error: no operator "<" matches these operands
            operand types are: A < A
/usr/include/iterator.h(1254): note #3327-D: candidate: error: failed
          detected during:
            instantiation of "void g(T)" at line 4820 of /usr/include/algo.h
            instantiation of "void f(T)" at line 6 of inc/b.h
            instantiation of "void e(T)" at line 9 of a.cu
/usr/include/other.h(1): warning #1-D: not the user's
a.cu(4): error: clashes (declared at line 5 of /opt/cuda/include/crt/x.h)
2 errors detected in the compilation of "a.cu"."#;
        let expected = [
            r#"inc/b.h:2:0 warning: variable "x" was declared but never referenced"#,
            r#"inc/b.h:6:0 error: no operator "<" matches these operands; operand types are: A < A"#,
            "a.cu:4:0 error: clashes (declared at line 5 of crt/x.h)",
        ];
        assert_eq!(read(log), expected);
    }

    #[test]
    fn gcc_is_followed_out_of_headers() {
        let log = "In file included from /usr/include/vector:60,
                 from a.cu:1:
/usr/include/algo.h:4820:18:   required from 'void std::sort()'
a.cu:6:11:   required from here
/usr/include/ops.h:45:23: error: no match
   45 |       { return *a < *b; }
inc/b.h:3:10: fatal error: c.h: No such file or directory";
        assert_eq!(read(log), ["a.cu:6:11 error: no match", "inc/b.h:3:10 error: c.h: No such file or directory"]);
    }

    #[test]
    fn the_linker_shows_no_scratch_path() {
        let log = "/usr/bin/ld: gpumem-work/0.o: in function `main':
/scratch/1/a.cu:3: undefined reference to `f(int)'
/usr/bin/ld: /scratch/1/inc/b.h:2: multiple definition of `x'; gpumem-work/0.o:/scratch/1/inc/b.h:2: first defined here
/usr/bin/ld: gpumem-work/1.o:(.data+0x0): undefined reference to `y'
gpumem-work/cc1.s:9: Error: bad line in /scratch/1/gpumem-work/cc1.s
collect2: error: ld returned 1 exit status";
        let expected = [
            "a.cu:3:0 error: undefined reference to `f(int)'",
            "inc/b.h:2:0 error: multiple definition of `x'",
            "a.cu:0:0 error: undefined reference to `y'",
            "a.cu:0:0 error: bad line in (a temporary file)",
        ];
        assert_eq!(read(log), expected);
    }
}
