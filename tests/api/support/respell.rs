//! Writes a program again with other comments, layout and names, which must change no finding.

use std::collections::BTreeSet;

/// Words and marks that a reader of the text might take for code.
const MISLEADING: &str = "/* return virtual sizeof(int) 0x1 if (!p) __syncthreads(); cudaFree(p); a[i] = b[i]; */";
const TYPES: [&str; 12] =
    ["int", "float", "double", "char", "unsigned", "long", "bool", "void", "size_t", "auto", "short", "const"];

pub struct Respelled {
    pub text: String,
    /// For each of its lines, those of the original that it has parts of. Both count from 1.
    origins: Vec<Vec<u64>>,
}

impl Respelled {
    pub fn origins_of(&self, line: u64) -> &[u64] {
        &self.origins[line as usize - 1]
    }

    fn push(&mut self, text: &str, origins: Vec<u64>) {
        self.text.extend([text, "\n"]);
        self.origins.push(origins);
    }
}

/// Comments everywhere, a line for each argument, and other names for the program's own variables and functions.
pub fn spread(source: &str) -> Respelled {
    let (names, mut result) = (declared_names(source), Respelled { text: String::new(), origins: Vec::new() });
    for (number, line) in (1..).zip(source.lines()) {
        let mut text = String::new();
        for token in tokens(line) {
            match token {
                _ if names.contains(token) && !line.starts_with("#include") => {
                    text += &format!("max_{token}_sizeof_time")
                }
                _ if is_directive(line) => text += token,
                "(" | ";" => text += &format!(" {token} {MISLEADING} "),
                "," => result.push(&format!("{} , // return", std::mem::take(&mut text)), vec![number]),
                _ => text += token,
            }
        }
        result.push(&text, vec![number]);
    }
    result
}

/// No comments, no spaces that are not needed, and two lines on each.
pub fn squeezed(source: &str) -> Respelled {
    let mut result = Respelled { text: String::new(), origins: Vec::new() };
    let (mut text, mut origins) = (String::new(), Vec::new());
    for (number, line) in (1..).zip(source.lines()) {
        if is_directive(line) || origins.len() == 2 {
            result.push(&std::mem::take(&mut text), std::mem::take(&mut origins));
        }
        if is_directive(line) {
            result.push(line, vec![number]);
            continue;
        }
        let tokens = tokens(line);
        for (index, token) in tokens.iter().enumerate() {
            let is_mark = |token: Option<&&str>| token.is_none_or(|it| "(){}[];,".contains(it));
            if !token.trim().is_empty()
                || !(is_mark(tokens.get(index + 1)) || is_mark(tokens.get(index.wrapping_sub(1))))
            {
                text += token;
            }
        }
        text += " ";
        origins.push(number);
    }
    result.push(&text, origins);
    result
}

fn is_directive(line: &str) -> bool {
    line.trim_start().starts_with('#') || line.ends_with('\\')
}

/// What follows a built-in type, unless it may be a member of a library's type too.
fn declared_names(source: &str) -> BTreeSet<&str> {
    let all = Vec::from_iter(source.lines().flat_map(tokens).filter(|token| !["", "*", "&"].contains(&token.trim())));
    let is_name = |token: &str| token.starts_with(char::is_alphabetic) && !TYPES.contains(&token) && token != "main";
    let declared = all.windows(3).filter(|it| TYPES.contains(&it[0]) && is_name(it[1]) && "=,;)[(".contains(it[2]));
    let members = BTreeSet::from_iter(all.windows(2).filter(|it| [".", ">", ":"].contains(&it[0])).map(|it| it[1]));
    declared.map(|it| it[1]).filter(|name| !members.contains(name)).collect()
}

/// Words, literals, runs of spaces and single marks. Comments are left out.
fn tokens(mut line: &str) -> Vec<&str> {
    let mut tokens = Vec::new();
    while let Some(first) = line.chars().next().filter(|_| !line.starts_with("//")) {
        let run = |is_part: fn(char) -> bool| line.find(|c| !is_part(c)).unwrap_or(line.len());
        let bytes = match first {
            '/' if line.starts_with("/*") => line.find("*/").unwrap() + 2,
            '"' | '\'' => {
                (1..line.len()).find(|&at| line[at..].starts_with(first) && !line[..at].ends_with('\\')).unwrap() + 1
            }
            ' ' => run(|c| c == ' '),
            _ => run(|c| c.is_alphanumeric() || c == '_').max(first.len_utf8()),
        };
        let (token, rest) = line.split_at(bytes);
        tokens.push(if token.starts_with("/*") { " " } else { token });
        line = rest;
    }
    tokens
}
