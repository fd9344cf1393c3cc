//! The program's text, for what only that can tell: how the user wrote an argument, or named a new block.
//!
//! It is read as tokens, so comments, spaces and line breaks make no difference. It names and explains what the run
//! has shown, and where it is unsure it says nothing.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::Range;

use super::files::Files;
use crate::array::DType;
use crate::ptx::file_and_line;
use crate::rules::{Site, Type};
use crate::toolchain::code::{self, is_in_word};

/// How far a statement is followed, and how far back a loop's head is looked for.
const MAX_TOKENS: usize = 400;
const MAX_LOOP_TOKENS: usize = 60;
const MAX_QUOTED_CHARS: usize = 60;

pub struct Source {
    files: &'static Files,
    /// By number, those that have been read.
    read: RefCell<HashMap<usize, &'static File>>,
    /// By line and callee, since a loop asks for the same ones again and again.
    calls: RefCell<HashMap<(u32, String), Vec<WrittenCall<'static>>>>,
}

struct File {
    /// Without its comments.
    text: String,
    /// Each with its line. A literal is only its opening quote.
    tokens: Vec<(Range<usize>, u32)>,
}

/// One call as it is written.
#[derive(Clone)]
pub struct WrittenCall<'a> {
    /// For a launch, the words of the kernel's name.
    pub kernel: Vec<&'a str>,
    pub arguments: Vec<String>,
}

impl Source {
    pub fn new(files: &'static Files) -> Self {
        Self { files, read: RefCell::default(), calls: RefCell::default() }
    }

    fn file(&self, number: usize) -> Option<&'static File> {
        let file = self.files.get(number)?;
        let place = |token: code::Token| {
            let start = token.text.as_ptr() as usize - file.bare().as_ptr() as usize;
            (start..start + token.text.len(), token.line)
        };
        let read = || {
            let text = code::without_comments(file.text().unwrap_or_default());
            &*Box::leak(Box::new(File { text, tokens: code::tokens(file.bare()).map(place).collect() }))
        };
        Some(self.read.borrow_mut().entry(number).or_insert_with(read))
    }

    /// The calls at `site` whose parenthesis follows `callee`, which for a launch is `>>>`.
    pub fn calls(&self, site: Site, callee: &str) -> Vec<WrittenCall<'static>> {
        let mut known = self.calls.borrow_mut();
        known.entry((site.line(), callee.into())).or_insert_with(|| self.find_calls(site, callee)).clone()
    }

    fn find_calls(&self, site: Site, callee: &str) -> Vec<WrittenCall<'static>> {
        let Some((file, on_line, statement)) = self.statement(site).filter(|_| !callee.is_empty()) else {
            return Vec::new();
        };
        let call_at = |index: usize| {
            let (kernel, open) = match callee {
                ">>>" if file.starts_with(index, &["<"; 3]) => {
                    let name =
                        (statement.start..index).rev().take_while(|&it| ![";", "{", "}"].contains(&file.token(it)));
                    let close = (index..statement.end).find(|&it| file.starts_with(it, &[">", ">", ">", "("]))?;
                    (name.map(|it| file.token(it)).collect(), close + 3)
                }
                _ if file.token(index) == callee => (Vec::new(), index + 1),
                _ => return None,
            };
            Some(WrittenCall { kernel, arguments: file.arguments(open)? })
        };
        let calls = Vec::from_iter(on_line.filter_map(call_at));
        if calls.is_empty() { statement.clone().filter_map(call_at).collect() } else { calls }
    }

    /// Those of the one such call, if there is just one.
    pub fn arguments(&self, site: Site, callee: &str) -> Vec<String> {
        sole_arguments(self.calls(site, callee))
    }

    /// The whole of the statements that have a part on the line.
    pub fn statement_text(&self, site: Site) -> String {
        self.statement(site).map(|(file, _, statement)| file.text_of(statement)).unwrap_or_default()
    }

    /// What the statement assigns to, as `a[i]` in `a[i] = new int[n];`.
    pub fn assigned(&self, site: Site) -> Option<String> {
        let (file, _, statement) = self.statement(site)?;
        let [equals] = Vec::from_iter(statement.clone().filter(|&index| file.token(index) == "="))[..] else {
            return None;
        };
        let is_word = |index: usize| file.token(index).starts_with(is_in_word);
        // Two words in a row are a type and a name.
        let is_part =
            |&index: &usize| if is_word(index) { !is_word(index + 1) } else { ".->[]".contains(file.token(index)) };
        let start = (statement.start..equals).rev().take_while(is_part).last()?;
        Some(String::from_iter((start..equals).map(|index| file.token(index)))).filter(|name| is_plain(name))
    }

    /// The whole of what follows `malloc` or `new` in the statement.
    pub fn host_size(&self, site: Site) -> Option<String> {
        let after_new = || {
            let text = self.statement_text(site);
            let (element, rest) = text.split_once("new ")?.1.split_once('[')?;
            Some(format!("{} * sizeof({})", rest.split_once(']')?.0.trim(), element.trim()))
        };
        self.arguments(site, "malloc").pop().or_else(after_new)
    }

    /// Whether a size has a `sizeof` in it, itself or where one of its names is set.
    pub fn has_sizeof_in(&self, size: &str) -> bool {
        let names = Vec::from_iter(code::words(size));
        let sets_one = |file: &File| {
            let in_macro =
                code::macros(&file.text).any(|(name, body)| names.contains(&name) && code::has_word(body, "sizeof"));
            let in_value = |index: usize| {
                let mut value = (index + 2..).map(|it| file.token(it)).take_while(|it| !["", ";", ","].contains(it));
                names.contains(&file.token(index)) && file.token(index + 1) == "=" && value.any(|it| it == "sizeof")
            };
            in_macro || (0..file.tokens.len()).any(in_value)
        };
        let all = || self.files.with_their_headers((0..self.files.all().len()).collect());
        names.contains(&"sizeof") || all().into_iter().filter_map(|number| self.file(number)).any(sets_one)
    }

    /// Whether the statement is in, or just after, the head of a loop that counts up to `limit`.
    pub fn loops_up_to(&self, site: Site, limit: &str) -> bool {
        let Some((file, _, statement)) = self.statement(site) else { return false };
        let head = Vec::from_iter(["<"].into_iter().chain(code::tokens(limit).map(|token| token.text)).chain([";"]));
        (statement.start.saturating_sub(MAX_LOOP_TOKENS)..statement.end).any(|index| file.starts_with(index, &head))
    }

    /// The grid and the block of the launch, as they are written. Empty if that does not show.
    pub fn launch_shape(&self, site: Site) -> [String; 2] {
        let text = self.statement_text(site);
        let inside = text.split_once("<<<").and_then(|(_, rest)| rest.split_once(">>>")).unwrap_or_default().0;
        let mut depth = 0;
        let mut parts = inside.split(|c| {
            depth += i32::from(c == '(') - i32::from(c == ')');
            c == ',' && depth == 0
        });
        [(); 2].map(|()| parts.next().unwrap_or_default().trim().into())
    }

    /// Whether the launch's grid or block is written as `(a, b)`, there or where its variable is set.
    pub fn has_comma_in_shape(&self, site: Site) -> bool {
        let Some((file, _, statement)) = self.statement(site) else { return false };
        let is_set_so = |name: &str| {
            let set = (0..statement.start).rev().find(|&index| file.starts_with(index, &[name, "="]));
            set.and_then(|index| file.arguments(index + 2)).is_some_and(|values| values.len() > 1)
        };
        let is_pair =
            |text: &str| text.starts_with('(') && text.split(['(', ')']).nth(1).is_some_and(|it| it.contains(','));
        self.launch_shape(site).iter().any(|text| is_pair(text) || is_set_so(text))
    }

    /// The variable in the statement that its function declares with no value, if there is just one, or one sum.
    pub fn unset_variable(&self, site: Site) -> Option<String> {
        let (file, _, statement) = self.statement(site)?;
        let start = (0..statement.start).rev().find(|&it| ["__global__", "__device__"].contains(&file.token(it)))?;
        let (text, mut unset, mut depth, mut has_value) = (file.text_of(statement.clone()), Vec::new(), 0, false);
        for index in start + 1..statement.end {
            let [before, token, after] = [index - 1, index, index + 1].map(|it| file.token(it));
            depth += i32::from("([".contains(token)) - i32::from(")]".contains(token));
            has_value = token == "=" || token == "return" || (has_value && !(depth == 0 && ",;{}".contains(token)));
            let follows_type = before == "," || before == "*" || (before.starts_with(is_in_word) && before != "else");
            if depth == 0
                && !has_value
                && follows_type
                && [",", ";"].contains(&after)
                && variables_in(&text).contains(&token)
            {
                unset.push(token);
            }
        }
        if unset.len() > 1 {
            unset.retain(|name| self.adds_to(site, name));
        }
        unset.pop().filter(|_| unset.is_empty()).map(String::from)
    }

    /// Whether the statement adds to the variable, or to one of its elements or members.
    pub fn adds_to(&self, site: Site, name: &str) -> bool {
        let text = self.statement_text(site).replace(' ', "");
        let mut targets =
            ["+=", "-=", "++"].into_iter().flat_map(|mark| text.match_indices(mark)).map(|(at, _)| &text[..at]);
        let is_it = |target: &str| {
            let after = target.rmatch_indices(name).next().map(|(at, _)| &target[at + name.len()..]);
            after
                .is_some_and(|after| after.is_empty() || (after.starts_with(['[', '.']) && !after.contains([';', '='])))
        };
        targets.any(is_it) || text.contains(&format!("{name}={name}+"))
    }

    /// Whether its function has an earlier loop that starts part of the way along, as `for (int i = done; i < n; i++)` does.
    pub fn follows_partial_loop(&self, site: Site) -> bool {
        let Some((file, _, statement)) = self.statement(site) else { return false };
        let body =
            file.enclosing_braces(statement.start).filter(|&it| [")", "const"].contains(&file.token(it - 1))).last();
        let before = body.unwrap_or(statement.start)..statement.end;
        let is_counter = |name: &str| before.clone().any(|it| file.starts_with(it, &[";", name, "<"]));
        before.clone().filter(|&it| file.token(it) == "for").any(|start| {
            let find = |token: &str| (start..before.end).find(|&it| file.token(it) == token);
            let Some((equals, end)) = find("=").zip(find(";")).filter(|(equals, end)| equals < end) else {
                return false;
            };
            let first = file.text_of(equals + 1..end);
            file.starts_with(end + 1, &[file.token(equals - 1), "<"])
                && !["0", "1"].contains(&first.trim_end_matches(['u', 'U', 'l', 'L']))
                && !first.starts_with('-')
                && !variables_in(&first).into_iter().any(is_counter)
        })
    }

    /// Whether the statement indexes a row or a member, as `m[0][i]`, `(*m)[i]` and `s.v[i]` do.
    pub fn has_inner_subscript(&self, site: Site) -> bool {
        let Some((file, _, statement)) = self.statement(site) else { return false };
        statement.skip(2).filter(|&it| file.token(it) == "[").any(|it| {
            let is_member = file.token(it - 2) == "." || (it > 2 && file.starts_with(it - 3, &["-", ">"]));
            is_member || ["]", ")"].contains(&file.token(it - 1))
        })
    }

    /// Whether the statement may only want an address in the array, as with `&m[n][0]`, or `a[n].v` where `v` is an array.
    pub fn may_take_address(&self, site: Site, array: &str) -> bool {
        let Some((file, _, statement)) = self.statement(site) else { return false };
        let is_in_struct = |index: usize| {
            let is_struct = |word: usize| ["struct", "class", "union"].contains(&file.token(word));
            file.enclosing_braces(index).next().is_some_and(|brace| (brace.saturating_sub(6)..brace).any(is_struct))
        };
        let is_array =
            |name: &str| (0..file.tokens.len()).any(|it| file.starts_with(it, &[name, "["]) && is_in_struct(it));
        statement.into_iter().any(|it| {
            let is_after_sign = file.token(it) == "&" && file.token(it.wrapping_sub(1)) != "&";
            let is_bare_member = file.starts_with(it, &["]", "."]) && file.token(it + 3) != "[";
            (is_after_sign && (file.token(it + 1) == array || file.starts_with(it + 1, &["(", array])))
                || (is_bare_member && is_array(file.token(it + 2)))
        })
    }

    pub fn prints_addresses(&self) -> bool {
        (0..).map_while(|number| self.file(number)).any(|file| file.text.contains("%p"))
    }

    /// The file, the tokens on the line, and those of the statements that they belong to.
    fn statement(&self, site: Site) -> Option<(&'static File, Range<usize>, Range<usize>)> {
        let (file, line) = file_and_line(site.line());
        let file = self.file(file)?;
        let on_line = file.tokens.partition_point(|it| it.1 < line)..file.tokens.partition_point(|it| it.1 <= line);
        let start = (0..on_line.start)
            .rev()
            .take(MAX_TOKENS)
            .take_while(|&it| ![";", "{", "}"].contains(&file.token(it)))
            .last();
        let end = (on_line.clone().last()?..file.tokens.len())
            .take(MAX_TOKENS)
            .find(|&it| [";", "{", "}"].contains(&file.token(it)));
        Some((file, on_line.clone(), start.unwrap_or(on_line.start)..end.map_or(on_line.end, |last| last + 1)))
    }
}

impl File {
    /// Empty past the end.
    fn token(&self, index: usize) -> &str {
        self.tokens.get(index).map_or("", |(place, _)| &self.text[place.clone()])
    }

    /// Each `{` that is still open at this token, the innermost first. None is the file's first token.
    fn enclosing_braces(&self, index: usize) -> impl Iterator<Item = usize> {
        let mut closed = 0;
        (1..index).rev().filter(move |&it| {
            closed += i32::from(self.token(it) == "}") - i32::from(self.token(it) == "{");
            let is_open = closed < 0;
            closed = closed.max(0);
            is_open
        })
    }

    fn starts_with(&self, index: usize, tokens: &[&str]) -> bool {
        tokens.iter().zip(index..).all(|(token, index)| self.token(index) == *token)
    }

    /// On one line, with no spaces but the usual ones between words and around operators.
    fn text_of(&self, tokens: Range<usize>) -> String {
        let start_of = |index: usize| self.tokens.get(index).map_or(self.text.len(), |(place, _)| place.start);
        let mut text =
            Vec::from_iter(self.text[start_of(tokens.start)..start_of(tokens.end)].split_whitespace()).join(" ");
        for (spaced, plain) in [
            ("( ", "("),
            (" )", ")"),
            ("sizeof (", "sizeof("),
            (" [", "["),
            ("[ ", "["),
            (" ]", "]"),
            (" .", "."),
            (". ", "."),
            (" ->", "->"),
            ("-> ", "->"),
        ] {
            text = text.replace(spaced, plain);
        }
        text
    }

    /// `open` is the parenthesis before them.
    fn arguments(&self, open: usize) -> Option<Vec<String>> {
        let (mut arguments, mut start, mut depth) = (Vec::new(), open + 1, 0_u32);
        for index in (open + 1..self.tokens.len()).take_while(|_| self.token(open) == "(") {
            match (self.token(index), depth) {
                (mark @ ("," | ")"), 0) => {
                    arguments.push(self.text_of(start..index));
                    start = index + 1;
                    if mark == ")" {
                        return Some(arguments);
                    }
                }
                ("(" | "[" | "{", _) => depth += 1,
                (")" | "]" | "}", _) => depth = depth.checked_sub(1)?,
                _ => {}
            }
        }
        None
    }
}

/// None unless there is just one call.
pub fn sole_arguments(mut calls: Vec<WrittenCall>) -> Vec<String> {
    calls.pop().filter(|_| calls.is_empty()).map(|call| call.arguments).unwrap_or_default()
}

/// The names in an expression that may be variables: not members after a `.`, and not functions.
pub fn variables_in(text: &str) -> Vec<&str> {
    let tokens = Vec::from_iter(["", ""].into_iter().chain(code::tokens(text).map(|token| token.text)).chain([""]));
    let variable = |window: &[&str]| match *window {
        [_, ".", ..] | ["-", ">", ..] | [.., "("] => false,
        _ => {
            window[2].starts_with(|c: char| c.is_alphabetic() || c == '_') && !["nullptr", "NULL"].contains(&window[2])
        }
    };
    tokens.windows(4).filter(|window| variable(window)).map(|window| window[2]).collect()
}

/// An argument as a name for its pointer, with its casts taken off.
pub fn pointer_text(argument: &str) -> Option<&str> {
    let mut text = argument.trim();
    while let Some(inner) = without_cast(text) {
        text = inner.trim();
    }
    (!text.is_empty() && text.chars().count() <= MAX_QUOTED_CHARS).then_some(text)
}

fn without_cast(text: &str) -> Option<&str> {
    if let Some((_, rest)) = text.split_once("_cast") {
        return rest.split_once('>')?.1.trim_start().strip_prefix('(')?.strip_suffix(')');
    }
    let (inside, rest) = text.strip_prefix('(')?.split_once(')')?;
    if rest.is_empty() { Some(inside) } else { inside.trim_end().ends_with('*').then_some(rest) }
}

/// The type in a size such as `n * sizeof(float)`.
pub fn element_in(size: &str) -> Option<Type> {
    size.split_once("sizeof(")?.1.split_once(')')?.0.parse::<DType>().ok().map(Type::Number)
}

/// Whether `size` is `count` times a `sizeof`.
pub fn is_count_in(count: &str, size: &str) -> bool {
    let factors = |text: &str| {
        let bare = text.replace("sizeof(", "sizeof:").replace(|c: char| c.is_whitespace() || "()".contains(c), "");
        Vec::from_iter(bare.split('*').map(str::to_owned))
    };
    let (sizes, others): (Vec<_>, Vec<_>) = factors(size).into_iter().partition(|it| it.starts_with("sizeof:"));
    !sizes.is_empty() && others == factors(count)
}

fn is_plain(name: &str) -> bool {
    name.matches('[').count() == name.matches(']').count() && name.starts_with(is_in_word)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::program::files::Origin;
    use crate::toolchain::program::SourceFile;

    fn source(text: &str) -> Source {
        let files = vec![SourceFile { name: "main.cu".into(), text: text.into() }];
        Source::new(Files::new(Origin::Sent { built_in: "/".into(), files }))
    }

    #[test]
    fn arguments_are_found_only_where_there_is_no_doubt() {
        for (text, callee, expected) in [
            ("CHECK(cudaMemcpy(a, f(b, c), // to, from\n n));", "cudaMemcpy", &["a", "f(b, c)", "n"][..]),
            (
                "e =\n cudaMemset ( m . p [ 0 ] , /* a, b */ ',',\n sizeof ( int ) );",
                "cudaMemset",
                &["m.p[0]", "','", "sizeof(int)"],
            ),
            ("k<<<g, b>>> (x, y[0]);", ">>>", &["x", "y[0]"]),
            ("cudaFreeHost(h); cudaFree(d); /* cudaFree(e) */", "cudaFree", &["d"]),
            ("cudaFree(a); cudaFree(b);", "cudaFree", &[]),
            ("COPY(a, b);", "cudaMemcpy", &[]),
        ] {
            assert_eq!(source(text).arguments(Site(1), callee), expected, "{text}");
        }
    }

    #[test]
    fn variables_are_told_from_members_and_functions() {
        assert_eq!(variables_in("f(a.b, c->d, nullptr) + e[2]"), ["a", "c", "e"]);
    }

    #[test]
    fn casts_come_off_and_counts_are_recognised() {
        for (text, bare) in
            [("(void **)&d", "&d"), ("reinterpret_cast<void**>(&a[i])", "&a[i]"), ("(a) + 1", "(a) + 1")]
        {
            assert_eq!(pointer_text(text), Some(bare));
        }
        assert_eq!(source("  float *h = (float *)malloc(n);").assigned(Site(1)).as_deref(), Some("h"));
        assert_eq!(source("int *a = new int, *b = new int;").assigned(Site(1)), None);
        assert!(
            is_count_in("W*H", "sizeof(int) * W * H") && !is_count_in("n", "n") && !is_count_in("n", "m * sizeof(T)")
        );
    }
}
