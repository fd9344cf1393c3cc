//! The program's text, for what only that can tell: how the user wrote an argument, or named a new block.
//! It is never needed to decide that something is a mistake in memory, so where it is unsure it says nothing.

use crate::array::DType;
use crate::emulator::file_and_line;
use crate::rules::{Site, Type};
use crate::toolchain::program::SourceFile;

/// How far a statement is followed.
const MOST_LINES: usize = 8;
const MOST_QUOTED_CHARS: usize = 60;

pub struct Source(Vec<Vec<String>>);

impl Source {
    pub fn new(files: &[SourceFile]) -> Self {
        let code = |line: &str| line.split("//").next().unwrap_or(line).to_owned();
        Self(files.iter().map(|file| file.text.lines().map(code).collect()).collect())
    }

    /// Those of the one call at `site` whose parenthesis follows `callee`.
    pub fn arguments(&self, site: Site, callee: &str) -> Vec<String> {
        let lines = if callee.is_empty() { &[] } else { self.lines_from(site) };
        let calls = |line: &str| {
            let ends = line.match_indices(callee).map(|(start, _)| start + callee.len());
            Vec::from_iter(ends.filter(|&end| !line[end..].starts_with(is_in_word)))
        };
        let [start] = lines.first().map_or(Vec::new(), |line| calls(line))[..] else { return Vec::new() };
        lines.join(" ")[start..].trim_start().strip_prefix('(').and_then(split_arguments).unwrap_or_default()
    }

    pub fn launch_arguments(&self, site: Site) -> Vec<String> {
        self.arguments(site, ">>>")
    }

    /// Whether a statement on the line begins with this call, so that nothing can use its result.
    pub fn starts_with(&self, site: Site, callee: &str) -> bool {
        let before = self.lines_from(site).first().and_then(|line| line.split_once(callee)).map(|it| it.0.trim_end());
        before.is_some_and(|it| it.is_empty() || it.ends_with([';', '{', '}', ')']) || it.ends_with("else"))
    }

    /// Whether this line or the next few test `pointer` against null.
    pub fn tests_for_null(&self, site: Site, pointer: &str) -> bool {
        let code = self.lines_from(site).concat().replace(char::is_whitespace, "");
        code.match_indices(pointer).any(|(at, _)| {
            let (before, after) = (&code[..at], &code[at + pointer.len()..]);
            let is_whole = !before.ends_with(is_in_word) && !after.starts_with(|c| is_in_word(c) || "[.-".contains(c));
            let is_condition =
                ["if(", "while(", "assert(", "!", "==", "!=", "&&", "||"].iter().any(|it| before.ends_with(it));
            is_whole && (is_condition || ["==", "!=", "?", "&&"].iter().any(|it| after.starts_with(it)))
        })
    }

    /// Whether all that the line does is to copy one element to another, as in `a[i] = b[j];`.
    pub fn only_copies(&self, site: Site) -> bool {
        let Some(line) = self.lines_from(site).first().map(|line| line.replace(char::is_whitespace, "")) else {
            return false;
        };
        let statement = line.strip_prefix("for(").and_then(|head| Some(head.split_once(')')?.1)).unwrap_or(&line);
        let is_element = |text: &str| {
            let outside = text.split(['[', ']']).step_by(2).collect::<String>();
            text.contains('[')
                && !text.contains('(')
                && is_plain(&outside)
                && !outside.replace("->", "").contains(['-', '>'])
        };
        let sides = statement.trim_matches(['{', '}']).strip_suffix(';').and_then(|it| it.split_once('='));
        sides.is_some_and(|(to, from)| is_element(to) && is_element(from))
    }

    pub fn mentions(&self, site: Site, name: &str) -> bool {
        self.lines_from(site).first().is_some_and(|line| line.split(|c| !is_in_word(c)).any(|word| word == name))
    }

    /// What the line assigns to, as `a[i]` in `a[i] = new int[n];`.
    pub fn assigned(&self, site: Site) -> Option<String> {
        let line = self.lines_from(site).first()?;
        let [target, _] = Vec::from_iter(line.split('='))[..] else { return None };
        let name = target.trim_end().rsplit(|c: char| c.is_whitespace() || "*&(".contains(c)).next()?;
        is_plain(name).then(|| name.to_owned())
    }

    /// The whole of what follows `malloc` or `new` on the line.
    pub fn host_size(&self, site: Site) -> Option<String> {
        let after_new = || {
            let (element, rest) = self.lines_from(site).first()?.split_once("new ")?.1.split_once('[')?;
            Some(format!("{} * sizeof({element})", rest.split_once(']')?.0))
        };
        self.arguments(site, "malloc").pop().or_else(after_new)
    }

    /// Whether a size has a `sizeof` in it, itself or in a line that sets one of its names.
    pub fn has_sizeof_in(&self, size: &str) -> bool {
        let names = Vec::from_iter(size.split(|c| !is_in_word(c)).filter(|it| it.starts_with(char::is_alphabetic)));
        let mut before_sizeof = self.0.iter().flatten().filter_map(|line| Some(line.split_once("sizeof")?.0));
        let sets_one = |head: &str| {
            let target = head.strip_prefix("#define").and_then(|it| it.split_whitespace().next());
            let target =
                target.or_else(|| head.rsplit_once('=')?.0.split(|c| !is_in_word(c)).rfind(|it| !it.is_empty()));
            target.is_some_and(|target| names.contains(&target))
        };
        size.contains("sizeof") || before_sizeof.any(sets_one)
    }

    /// Whether the line is in, or just after, the head of a loop that counts up to `limit`.
    pub fn loops_up_to(&self, site: Site, limit: &str) -> bool {
        let bare = |text: &str| text.replace(char::is_whitespace, "");
        let mut lines = (0..3).filter_map(|back| self.lines_from(Site(site.0.checked_sub(back)?)).first());
        lines.any(|line| bare(line).contains(&format!("<{};", bare(limit))))
    }

    pub fn mentions_any(&self, words: &[&str]) -> bool {
        self.0.iter().flatten().any(|line| words.iter().any(|word| line.contains(word)))
    }

    fn lines_from(&self, site: Site) -> &[String] {
        let (file, line) = file_and_line(site.0 as u32);
        let rest = self.0.get(file).and_then(|lines| lines.get((line as usize).wrapping_sub(1)..)).unwrap_or_default();
        &rest[..rest.len().min(MOST_LINES)]
    }
}

/// An argument as a name for its pointer, with its casts taken off.
pub fn pointer_text(argument: &str) -> Option<&str> {
    let mut text = argument.trim();
    while let Some(inner) = without_cast(text) {
        text = inner.trim();
    }
    (!text.is_empty() && text.chars().count() <= MOST_QUOTED_CHARS).then_some(text)
}

fn without_cast(text: &str) -> Option<&str> {
    if let Some((_, rest)) = text.split_once("_cast<") {
        return rest.split_once(">(")?.1.strip_suffix(')');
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
        let bare = text.replace(|c: char| c.is_whitespace() || "()".contains(c), "");
        Vec::from_iter(bare.split('*').map(str::to_owned))
    };
    let (sizes, others): (Vec<_>, Vec<_>) = factors(size).into_iter().partition(|it| it.starts_with("sizeof"));
    !sizes.is_empty() && others == factors(count)
}

/// `text` starts just inside the parenthesis.
fn split_arguments(text: &str) -> Option<Vec<String>> {
    let (mut arguments, mut start, mut depth) = (Vec::new(), 0, 0_u32);
    for (at, c) in text.char_indices() {
        match (c, depth) {
            (',' | ')', 0) => {
                arguments.push(text[start..at].trim().to_owned());
                start = at + 1;
                if c == ')' {
                    return Some(arguments);
                }
            }
            ('(' | '[' | '{', _) => depth += 1,
            (')' | ']' | '}', _) => depth = depth.checked_sub(1)?,
            _ => {}
        }
    }
    None
}

fn is_in_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

fn is_plain(name: &str) -> bool {
    let is_balanced = name.matches('[').count() == name.matches(']').count();
    is_balanced && name.starts_with(is_in_word) && name.chars().all(|c| is_in_word(c) || ".->[]".contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn source(text: &str) -> Source {
        Source::new(&[SourceFile { name: "main.cu".into(), text: text.into() }])
    }

    #[test]
    fn arguments_are_found_only_where_there_is_no_doubt() {
        for (text, callee, expected) in [
            ("CHECK(cudaMemcpy(a, f(b, c), // to, from\n n));", "cudaMemcpy", &["a", "f(b, c)", "n"][..]),
            ("k<<<g, b>>> (x, y[0]);", ">>>", &["x", "y[0]"]),
            ("cudaFreeHost(h); cudaFree(d);", "cudaFree", &["d"]),
            ("cudaFree(a); cudaFree(b);", "cudaFree", &[]),
            ("COPY(a, b);", "cudaMemcpy", &[]),
        ] {
            assert_eq!(source(text).arguments(Site(1), callee), expected, "{text}");
        }
    }

    #[test]
    fn a_test_for_null_is_told_from_a_use() {
        let tests = |next: &str| source(&format!("cudaMalloc(&p, n);\n{next}")).tests_for_null(Site(1), "p");
        assert!(["if (!p) return;", "if (p == NULL)", "assert(p);", "if (nullptr != p)"].into_iter().all(tests));
        assert!(!["k<<<1, 1>>>(p);", "if (!p[0])", "if (!pp)", "if (top == 0)", "if (p->n)"].into_iter().any(tests));
    }

    #[test]
    fn a_copy_is_told_from_a_computation() {
        let copies = |line: &str| source(line).only_copies(Site(1));
        assert!(["a[i] = b[i + 1];", "for (int i = 0; i < n; i++) p->a[i][j].x = b[i];"].into_iter().all(copies));
        let others = ["a[i] += b[i];", "x = b[i];", "a[i] = b[i] - c[i];", "a[i] = f(b[i]);", "a[i] = b[i]; g(a[i]);"];
        assert!(!others.into_iter().any(copies));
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
