//! Reads C++ just well enough to tell code from comments and literals, and to find words and directives in it.
//! No preprocessor runs, so callers must tolerate an `#include` or a `#define` that the compiler would skip.

/// Comments, and the insides of literals, become spaces. Offsets and lines stay the same.
pub fn bare(text: &str) -> String {
    blanked(text, true)
}

/// As `bare`, but literals stay.
pub fn without_comments(text: &str) -> String {
    blanked(text, false)
}

fn blanked(text: &str, hides_literals: bool) -> String {
    let mut code = String::with_capacity(text.len());
    while let Some(next) = text[code.len()..].chars().next() {
        let rest = &text[code.len()..];
        let word_before = || &code[code.trim_end_matches(is_in_word).len()..];
        let hidden = match next {
            '/' if rest.starts_with("//") => line_length(rest),
            '/' if rest.starts_with("/*") => rest[2..].find("*/").map_or(rest.len(), |end| end + 4),
            '"' if ["R", "LR", "uR", "UR", "u8R"].contains(&word_before()) => raw_literal_length(rest),
            // As in 1'000.
            '\'' if word_before().starts_with(|c: char| c.is_ascii_digit()) => 1,
            '"' | '\'' => literal_length(rest),
            _ => 0,
        };
        if hidden == 0 {
            code.push(next);
            continue;
        }
        // The opening quote stays, to show that something was there.
        let kept = if next == '/' {
            0
        } else if hides_literals {
            1
        } else {
            hidden
        };
        code.push_str(&rest[..kept]);
        code.extend(rest[kept..hidden].bytes().map(|byte| if byte == b'\n' { '\n' } else { ' ' }));
    }
    code
}

/// A backslash carries a line on.
fn line_length(rest: &str) -> usize {
    rest.match_indices('\n').map(|(at, _)| at).find(|&at| !rest[..at].ends_with('\\')).unwrap_or(rest.len())
}

/// One that is never closed ends with its line.
fn literal_length(rest: &str) -> usize {
    let (quote, mut bytes) = (rest.as_bytes()[0], rest.bytes().enumerate().skip(1));
    while let Some((at, byte)) = bytes.next() {
        match byte {
            b'\\' => drop(bytes.next()),
            b'\n' => return at,
            _ if byte == quote => return at + 1,
            _ => {}
        }
    }
    rest.len()
}

fn raw_literal_length(rest: &str) -> usize {
    const LONGEST_DELIMITER: usize = 16;
    let Some(open) = rest.bytes().take(LONGEST_DELIMITER + 2).position(|byte| byte == b'(') else {
        return literal_length(rest);
    };
    let closing = format!("){}\"", &rest[1..open]);
    rest.find(&closing).map_or(rest.len(), |end| end + closing.len())
}

pub fn is_in_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

pub fn words(code: &str) -> impl DoubleEndedIterator<Item = &str> {
    code.split(|c| !is_in_word(c)).filter(|word| !word.is_empty())
}

pub fn has_word(code: &str, wanted: &str) -> bool {
    words(code).any(|word| word == wanted)
}

/// A word, a number or one mark of punctuation.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Token<'a> {
    pub text: &'a str,
    /// From 1.
    pub line: u32,
}

/// Those of bare code, outside its directives. What is read from them does not depend on spaces or line breaks.
pub fn tokens(code: &str) -> impl Iterator<Item = Token<'_>> {
    let lines = logical_lines(code).filter(|(_, text)| !text.trim_start().starts_with('#'));
    lines.flat_map(|(first, text)| (first..).zip(text.lines())).flat_map(|(line, mut rest)| {
        std::iter::from_fn(move || {
            rest = rest.trim_start();
            let is_in_name = |c: char| is_in_word(c) || !c.is_ascii();
            let word = rest.find(|c| !is_in_name(c)).unwrap_or(rest.len());
            let text = rest.split_at_checked(word.max(1))?.0;
            rest = &rest[text.len()..];
            Some(Token { text, line })
        })
    })
}

/// Each token, with the outermost function whose body it is in. That is given as its name, and the line on which its
/// body opens. A macro such as `TEST(Sums, OfNone)` is named by its last argument.
pub fn in_functions(code: &str) -> impl Iterator<Item = (Token<'_>, Option<Token<'_>>)> {
    let (mut braces, mut parentheses, mut open) = (0, 0, None);
    // Since the last statement ended.
    let (mut name, mut previous, mut has_parameters) = ("", "", false);
    tokens(code).map(move |token @ Token { text, line }| {
        let is_attribute = |word: &str| word.starts_with("__") && word.ends_with("__");
        match text {
            "{" => {
                open = open.or(has_parameters.then_some((Token { text: name, line }, braces)));
                braces += 1;
            }
            "}" => braces -= 1,
            "(" if parentheses == 0 && name.is_empty() && !is_attribute(previous) => {
                (name, parentheses) = (previous, 1)
            }
            "(" => parentheses += 1,
            ")" => {
                (parentheses, has_parameters) = (0.max(parentheses - 1), true);
                if parentheses == 0 && name.len() > 1 && !name.contains(char::is_lowercase) && previous != "(" {
                    name = previous;
                }
            }
            _ => {}
        }
        if ["{", "}", ";"].contains(&text) {
            (name, has_parameters) = ("", false);
        }
        previous = text;
        let function = open.map(|(function, _)| function);
        open.take_if(|(_, opened_at)| *opened_at == braces);
        (token, function)
    })
}

/// The name of the function that a line of bare code is in, or nothing.
pub fn function_at(code: &str, line: u32) -> &str {
    let mut from_there = in_functions(code).skip_while(|(token, _)| token.line < line);
    from_there
        .find_map(|(token, function)| function.or((token.line > line).then_some(Token { text: "", line })))
        .map_or("", |it| it.text)
}

/// The name of each kernel that bare code defines, with those of its parameters. One that has no name gives its type.
pub fn kernel_parameters(code: &str) -> Vec<(String, Vec<String>)> {
    let (mut kernels, mut is_kernel) = (Vec::new(), false);
    // Of the last list in parentheses since the statement began.
    let (mut name, mut parameters, mut depth, mut is_named) = ("", Vec::<String>::new(), 0, false);
    let mut previous = "";
    for Token { text, .. } in tokens(code) {
        match (text, depth) {
            ("__global__", _) => (is_kernel, depth) = (true, 0),
            _ if !is_kernel => {}
            (";" | "{", 0) => {
                kernels.extend((text == "{").then(|| (name.into(), std::mem::take(&mut parameters))));
                is_kernel = false;
            }
            ("(", 0) => (name, parameters, depth, is_named) = (previous, Vec::new(), 1, false),
            ("(" | "[" | "<", 1..) => depth += 1,
            (")", 1..) | ("]" | ">", 2..) => depth -= 1,
            (",", 1) => {
                parameters.push(String::new());
                is_named = false;
            }
            ("=", 1) => is_named = true,
            (_, 1) if !is_named && text.starts_with(is_in_word) => {
                parameters.pop();
                parameters.push(text.into());
            }
            _ => {}
        }
        previous = text;
    }
    kernels
}

pub struct Include<'a> {
    pub name: &'a str,
    /// Else it is in angle brackets.
    pub is_quoted: bool,
}

/// What follows `#name` on this line.
pub fn directive<'a>(line: &'a str, name: &str) -> Option<&'a str> {
    Some(line.trim_start().strip_prefix('#')?.trim_start().strip_prefix(name)?.trim())
}

impl<'a> Include<'a> {
    pub fn on(line: &'a str) -> Option<Self> {
        let operand = directive(line, "include")?;
        let is_quoted = operand.starts_with('"');
        let (name, _) = operand.strip_prefix(['"', '<'])?.split_once(if is_quoted { '"' } else { '>' })?;
        Some(Self { name, is_quoted })
    }
}

/// The name and the rest of each `#define` in bare code.
pub fn macros(code: &str) -> impl Iterator<Item = (&str, &str)> {
    let definitions = logical_lines(code).filter_map(|(_, text)| directive(text, "define"));
    definitions.map(|text| text.split_at(text.find(|c| !is_in_word(c)).unwrap_or(text.len())))
}

/// Each with those that backslashes join to it, and with its number.
fn logical_lines(mut rest: &str) -> impl Iterator<Item = (u32, &str)> {
    let mut next = 1;
    std::iter::from_fn(move || {
        let (number, (text, after)) = (next, rest.split_at(line_length(rest)));
        let is_over = rest.is_empty();
        (next, rest) = (number + 1 + text.matches('\n').count() as u32, after.get(1..).unwrap_or_default());
        (!is_over).then_some((number, text))
    })
}

pub fn includes(text: &str) -> Vec<&str> {
    let code = bare(text);
    let lines = text.lines().zip(code.lines()).filter(|(_, code)| directive(code, "include").is_some());
    lines.filter_map(|(line, code)| Some(Include::on(&line[code.find('#')?..])?.name)).collect()
}

/// What stands before each `{` that is open on this line, such as a function's signature. Lines count from 1.
pub fn enclosing(code: &str, line: u32) -> Vec<&str> {
    let start: usize = code.split_inclusive('\n').take(line.saturating_sub(1) as usize).map(str::len).sum();
    let end = code[start..].find('\n').map_or(code.len(), |length| start + length);
    let (mut open, mut statement) = (Vec::new(), 0);
    for (at, mark) in code[..end].match_indices(['{', '}', ';']) {
        match mark {
            "{" => open.push(&code[statement..at]),
            "}" if at < start => drop(open.pop()),
            _ => {}
        }
        statement = at + 1;
    }
    open
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn comments_and_literals_are_blanked_in_place() {
        for (text, code) in [
            ("a /* é\n */ b // c\nd", "a      \n    b     \nd"),
            ("a // b \\\nc\nd", "a       \n \nd"),
            (r#"f("//\"", '"', x)"#, r#"f("     , '  , x)"#),
            (r#"R"x(a)" b)x" c"#, r#"R"           c"#),
            ("1'000 + b", "1'000 + b"),
            ("#error don't\nint a;", "#error don' \nint a;"),
            ("\"\\é", "\"   "),
        ] {
            assert_eq!(bare(text), code);
        }
    }

    #[test]
    fn includes_in_comments_do_not_count() {
        assert_eq!(
            includes("#include <a.h>\n// #include <b.h>\n/* é */ # include\"c/d.cu\" // e\n"),
            ["a.h", "c/d.cu"]
        );
    }

    #[test]
    fn kernels_name_their_parameters() {
        let code = "__global__ void a(int *p); void b(int q) {}
            template <int N> __global__ void __launch_bounds__(64) c(const P<N, 2> *__restrict__ in, float m[][N], int n = N) {}";
        assert_eq!(kernel_parameters(code), [("c".into(), ["in", "m", "n"].map(String::from).into())]);
    }

    #[test]
    fn a_line_knows_its_function() {
        let code = "void a() {}\nvoid b() {\n  if (x) {}\n  y;\n}\nint z;\nvoid c() { w; }";
        let around = |line| Vec::from_iter(enclosing(code, line).into_iter().map(str::trim));
        assert_eq!([around(4), around(6), around(7)], [vec!["void b()"], vec![], vec!["void c()"]]);
    }

    proptest::proptest! {
        #[test]
        fn any_text_keeps_its_offsets(text in "[a-c1R/*\"'\\\\()é\n #{}]{0,40}") {
            let line_ends = |text: &str| Vec::from_iter(text.match_indices('\n').map(|(at, _)| at));
            let code = bare(&text);
            assert_eq!((code.len(), line_ends(&code)), (text.len(), line_ends(&text)));
        }
    }
}
