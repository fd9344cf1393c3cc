//! What forums and word processors do to code. It is looked for only in a program that does not compile.

use super::outcome::CompilerMessage;
use super::{SourceFile, code};
use crate::toolchain::code::directive;

/// One kind of damage: it gives its message for a line of bare code that has it.
type Test = fn(&str) -> Option<String>;

const TESTS: [Test; 8] =
    [fence, entity, typography, code_page, lost_header, lost_hash, lost_underscores, lost_brackets];

/// The first line with each kind of damage. Empty unless one of the compiler's `errors` is on a damaged line.
pub fn find(file: &SourceFile, errors: &[&CompilerMessage]) -> Vec<CompilerMessage> {
    let code = code::bare(&file.text);
    let lines = || (1..).zip(code.lines());
    let numbered: &[Test] = if is_numbered(&code) { &[line_number] } else { &[] };
    let tests = || numbered.iter().chain(&TESTS);
    let is_blamed = |number| errors.iter().any(|error| error.file == file.name && error.line == Some(number));
    if !lines().any(|(number, line)| is_blamed(number) && tests().any(|test| test(line).is_some())) {
        return Vec::new();
    }
    let first = |test: &Test| {
        lines().find_map(|(number, line)| Some(CompilerMessage::error(&file.name, Some(number), test(line)?)))
    };
    let mut found = Vec::from_iter(tests().filter_map(first));
    found.sort_by_key(|message| message.line);
    found
}

fn leading_number(line: &str) -> Option<u64> {
    let line = line.trim_start();
    line[..line.len() - line.trim_start_matches(|c: char| c.is_ascii_digit()).len()].parse().ok()
}

/// A table of numbers may start most lines with one too, but not the first, and they would not count up.
fn is_numbered(code: &str) -> bool {
    let lines = Vec::from_iter(code.lines().filter(|line| !line.trim().is_empty()));
    let numbers = Vec::from_iter(lines.iter().filter_map(|line| leading_number(line)));
    let counts_up = numbers.len() >= 2 && numbers.is_sorted_by(|a, b| a < b);
    counts_up && numbers.len() * 3 >= lines.len() && leading_number(lines[0]).is_some()
}

fn line_number(line: &str) -> Option<String> {
    leading_number(line)
        .map(|_| "the lines start with line numbers, which were copied with the code; remove them".into())
}

fn fence(line: &str) -> Option<String> {
    let mark = ["```", "[code]", "[/code]"].into_iter().find(|mark| line.trim_start().starts_with(mark))?;
    Some(format!("{mark} is a forum's markup, which was copied with the code; remove it"))
}

fn entity(line: &str) -> Option<String> {
    let entities = [("&lt;", "<"), ("&gt;", ">"), ("&amp;", "&"), ("&quot;", "\""), ("&#39;", "'"), ("&nbsp;", " ")];
    let (entity, meant) = entities.into_iter().find(|(entity, _)| line.contains(entity))?;
    Some(format!("`{entity}` is an HTML entity, which a web page put in place of `{meant}`; change each one back"))
}

fn typography(line: &str) -> Option<String> {
    let (mark, what, meant) = line.chars().find_map(|mark| match mark {
        '“' | '”' | '„' | '″' => Some((mark, "a curly quote", "\"")),
        '‘' | '’' => Some((mark, "a curly quote", "'")),
        '–' | '—' | '−' => Some((mark, "a typographic dash", "- or --")),
        '«' | '»' => Some((mark, "a quotation mark", "<< or >>")),
        '…' => Some((mark, "an ellipsis", "...")),
        _ => None,
    })?;
    Some(format!("{mark} is {what}, which a web page or an editor put in place of {meant}; change each one back"))
}

fn code_page(line: &str) -> Option<String> {
    line.contains(char::REPLACEMENT_CHARACTER).then(|| {
        "this line has a byte that is not UTF-8, such as an old code page's no-break space or curly quote; type it \
         again, or save the file as UTF-8"
            .into()
    })
}

fn lost_header(line: &str) -> Option<String> {
    directive(line, "include").filter(|header| header.is_empty()).map(|_| {
        "this #include has lost its <name>, which a web page took for an HTML tag; put the header's name back, and look for \
         other lost <...>, as after `vector` or `template`"
            .into()
    })
}

fn lost_hash(line: &str) -> Option<String> {
    let header = line.trim_start().strip_prefix("include")?.trim_start();
    header
        .starts_with(['<', '"'])
        .then(|| "`include` has lost its #, which a forum took for a heading; write `#include`".into())
}

fn lost_underscores(line: &str) -> Option<String> {
    const QUALIFIERS: [&str; 6] = ["global", "device", "host", "shared", "constant", "managed"];
    const TYPES: [&str; 10] = ["void", "int", "float", "double", "char", "unsigned", "long", "short", "bool", "inline"];
    let words = Vec::from_iter(line.split_whitespace());
    let is_damaged = |word: &str, name: &str| word.trim_matches(['_', '*']) == name && word != format!("__{name}__");
    // No variable named `device` is followed by a type.
    let qualifiers = words.windows(2).filter(|pair| TYPES.contains(&pair[1].trim_end_matches(['*', '&'])));
    let (word, name) =
        qualifiers.flat_map(|pair| QUALIFIERS.map(|name| (pair[0], name))).find(|it| is_damaged(it.0, it.1))?;
    Some(format!("`{word}` should be `__{name}__`, with two underscores on each side; forums take them for bold type"))
}

/// As in `add<<>>(a)`, `add<<1, 32>>(a)` or `add<<>(a)`.
fn lost_brackets(line: &str) -> Option<String> {
    let line = String::from_iter(line.split_whitespace());
    let (kernel, rest) = line.split_once("<<")?;
    let (inside, _) = rest.split_once(">(")?;
    let shape = inside.trim_matches(['<', '>']);
    let is_whole = inside.starts_with('<') && inside.ends_with(">>");
    let is_launch = kernel.ends_with(code::is_in_word) && shape.contains(',') && !shape.contains('<');
    (shape.is_empty() || (is_launch && !is_whole)).then(|| {
        "this launch has lost part of its <<<blocks, threads>>>, which a web page took for an HTML tag; put it back"
            .into()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(text: &str, blamed: u32) -> Vec<String> {
        let error = CompilerMessage::error("a.cu", Some(blamed), String::new());
        let messages = find(&SourceFile { name: "a.cu".into(), text: text.into() }, &[&error]);
        messages.iter().map(|it| format!("{}: {}", it.line.unwrap(), it.message)).collect()
    }

    #[test]
    fn each_kind_is_named() {
        for (text, words) in [
            ("global void k() {}", "`global` should be `__global__`"),
            ("_global_ void k() {}", "`_global_` should be `__global__`"),
            ("  **shared** float* s;", "`**shared**` should be `__shared__`"),
            ("puts(“hi”);", "curly quote"),
            ("a = b – c;", "typographic dash"),
            ("int\u{fffd}a;", "not UTF-8"),
            ("1 int main() {\n2\n3 }", "line numbers"),
            ("k<<>>(a);", "<<<blocks, threads>>>"),
            ("k<<1, 32>>(a);", "<<<blocks, threads>>>"),
            ("k&lt;&lt;&lt;1, 1&gt;&gt;&gt;(a);", "HTML entity"),
            ("#include // io", "lost its <name>"),
            ("include <stdio.h>", "lost its #"),
            ("```cpp", "markup"),
        ] {
            assert!(matches!(&found(text, 1)[..], [only] if only.contains(words)), "{text}");
        }
    }

    #[test]
    fn sound_lines_are_never_blamed() {
        for text in [
            "__global__ void k(int device, int host) { shared = global * 2; }",
            "puts(\"“hi” &lt;\"); // don’t",
            "puts(\"\u{fffd}\"); // \u{fffd}",
            "k<<<dim3(1, 2), 1 << 5>>>(a); ",
            "k << <1, 2 >> > (a);",
            "cout << static_cast<int>(a) << f<1, 2>(b);",
            "#include \"a.h\"",
            "int a[] = {\n1,\n2,\n3};",
        ] {
            assert_eq!([found(text, 1), found(text, 2)].concat(), [""; 0], "{text}");
        }
    }

    #[test]
    fn damage_is_told_only_when_the_compiler_met_it() {
        let text = "#if 0\nglobal void k();\n#endif\nint a = b;\nputs(“a”);";
        assert_eq!((found(text, 4).len(), found(text, 5).len()), (0, 2));
    }
}
