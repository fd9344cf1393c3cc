//! Holds `src/` to the layout in docs/architecture.md: imports point down, and form no circle at any depth.
//!
//! It reads tokens, not syntax, so that paths inside macros and attributes count too.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// A module may import from its own row and from those below.
const LAYERS: [&[&str]; 15] = [
    &["cli", "http"],
    &["service"],
    &["runner"],
    &["worker", "engine"],
    &["bench"],
    &["patch"],
    &["scenario", "program"],
    &["libraries"],
    &["device"],
    &["explain"],
    &["screen"],
    &["emulator"],
    &["rules"],
    &["toolchain", "backend", "array", "document"],
    &["decimal", "parallel", "ptx", "units"],
];

/// What `rules` may not name.
const IMPURE: [&str; 10] = [
    "serde",
    "serde_json",
    "serde_with",
    "utoipa",
    "tokio",
    "tracing",
    "std::io",
    "std::fs",
    "std::net",
    "std::process",
];

/// As in `["http", "problem", "Code"]`.
type Name = Vec<String>;

/// Each file, by the name of its module.
struct Crate(BTreeMap<Name, File>);

#[derive(Default)]
struct File {
    /// Every path that it names. Those within the crate start with `crate`.
    paths: Vec<Name>,
    /// What each name that it imports stands for.
    imports: BTreeMap<String, Name>,
}

#[test]
fn imports_point_down() {
    assert_eq!(Crate::ours().upward_imports(), [""; 0]);
}

#[test]
fn imports_form_no_circle() {
    assert_eq!(Crate::ours().circles(), [""; 0]);
}

#[test]
fn the_rules_are_pure() {
    assert_eq!(Crate::ours().impurities(), [""; 0]);
}

#[test]
fn each_kind_of_breach_is_caught() {
    let sample = Crate::of([
        ("http", "mod a; mod b; mod c; pub use b::{Thing as Renamed}; pub use c::Other;"),
        ("http::a", "use super::{Renamed, Other};"),
        ("http::b", "mod inner { fn f() { vec![super::super::a::g()]; } }"),
        ("http::c", "mod tests { use super::super::a::g; }"),
        ("service", "mod a; struct Shared(a::Part);"),
        ("service::a", "use super::Shared;"),
        ("engine", "mod a; mod b; use a::Part; pub use b::Shared;"),
        ("engine::a", "use crate::engine::{self}; struct Part(engine::Shared);"),
        ("engine::b", "pub struct Shared;"),
        ("rules", "use std::{fmt, io::Write}; #[derive(serde::Serialize)] struct S(crate::http::Other);"),
    ]);
    assert_eq!(sample.upward_imports(), ["rules imports http::c"]);
    assert_eq!(sample.circles(), ["in http: a -> b -> a", "in service: a -> mod.rs -> a"]);
    assert_eq!(sample.impurities(), ["rules names std::io::Write", "rules names serde::Serialize"]);
}

impl Crate {
    fn ours() -> Self {
        let mut files = Vec::new();
        read_folder(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), "", &mut files);
        assert!(files.len() > 100);
        Self::of(files.iter().map(|(module, text)| (module.as_str(), text.as_str())))
    }

    fn of<'a>(files: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let texts: BTreeMap<Name, &str> = files.into_iter().map(|(module, text)| (name(module), text)).collect();
        let read = |(module, text): (&Name, &&str)| {
            let is_child = |first: &str| texts.contains_key(&[module.as_slice(), &[first.into()]].concat());
            let mut reader = Reader { file: File::default(), is_child: &is_child };
            reader.read(text.parse().unwrap(), module);
            (module.clone(), reader.file)
        };
        Self(texts.iter().map(read).collect())
    }

    /// Each pair of a file and another that it names.
    fn edges(&self) -> BTreeSet<(&Name, &Name)> {
        let mut edges = BTreeSet::new();
        for (module, file) in &self.0 {
            let targets = file.paths.iter().filter_map(|path| self.defining_file(path));
            edges.extend(targets.filter(|target| *target != module).map(|target| (module, target)));
        }
        edges
    }

    /// Follows re-exports. `None` for what is outside the crate.
    fn defining_file(&self, path: &[String]) -> Option<&Name> {
        let path = path.strip_prefix(&["crate".to_owned()])?;
        let (module, file) = (1..=path.len()).rev().find_map(|len| self.0.get_key_value(&path[..len]))?;
        match path.get(module.len()).and_then(|item| file.imports.get(item)) {
            Some(original) if !original[1..].starts_with(&path[..=module.len()]) => {
                self.defining_file(&[original, &path[module.len() + 1..]].concat())
            }
            _ => Some(module),
        }
    }

    fn upward_imports(&self) -> Vec<String> {
        let layer = |module: &Name| {
            let row = LAYERS.iter().position(|row| row.contains(&module[0].as_str()));
            row.unwrap_or_else(|| panic!("give `{}` a row in LAYERS", module[0]))
        };
        let upward = self.edges().into_iter().filter(|(from, to)| layer(to) < layer(from));
        upward.map(|(from, to)| format!("{} imports {}", from.join("::"), to.join("::"))).collect()
    }

    /// Within each folder, a subfolder counts as one.
    fn circles(&self) -> Vec<String> {
        let mut folders: BTreeMap<String, Graph> = BTreeMap::new();
        for (from, to) in self.edges() {
            let depth = from.iter().zip(to).take_while(|(a, b)| a == b).count();
            let member = |module: &Name| module.get(depth).cloned().unwrap_or("mod.rs".into());
            let folder = from[..depth].join("::");
            folders.entry(folder).or_default().entry(member(from)).or_default().insert(member(to));
        }
        let mut circles = Vec::new();
        for (folder, graph) in &folders {
            let found = graph.keys().filter_map(|start| shortest_circle(graph, start));
            // Each circle is found once from each of its members.
            let distinct = found.filter(|circle| circle.iter().min() == circle.first());
            circles.extend(distinct.map(|circle| format!("in {folder}: {}", circle.join(" -> "))));
        }
        circles
    }

    fn impurities(&self) -> Vec<String> {
        let mut found = Vec::new();
        for (module, file) in self.0.iter().filter(|(module, _)| module[0] == "rules") {
            let impure = file.paths.iter().filter(|path| IMPURE.iter().any(|impure| path.starts_with(&name(impure))));
            found.extend(impure.map(|path| format!("{} names {}", module.join("::"), path.join("::"))));
        }
        found
    }
}

type Graph = BTreeMap<String, BTreeSet<String>>;

fn shortest_circle<'a>(graph: &'a Graph, start: &'a str) -> Option<Vec<&'a str>> {
    let (mut trails, mut seen) = (std::collections::VecDeque::from([vec![start]]), BTreeSet::new());
    while let Some(trail) = trails.pop_front() {
        for next in graph.get(*trail.last()?).into_iter().flatten().filter(|next| seen.insert(*next)) {
            let longer = [trail.as_slice(), &[next]].concat();
            if next == start {
                return Some(longer);
            }
            trails.push_back(longer);
        }
    }
    None
}

fn name(text: &str) -> Name {
    text.split("::").map(String::from).collect()
}

/// Adds each module's name and text. The crate's root only lists the top folders, and is left out.
fn read_folder(folder: &Path, module: &str, files: &mut Vec<(String, String)>) {
    for path in std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let inner = match path.file_stem().unwrap().to_str().unwrap() {
            "lib" | "main" if module.is_empty() => continue,
            "mod" => module.to_owned(),
            stem if module.is_empty() => stem.to_owned(),
            stem => format!("{module}::{stem}"),
        };
        if path.is_dir() {
            read_folder(&path, &inner, files);
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            files.push((inner, std::fs::read_to_string(&path).unwrap()));
        }
    }
}

struct Reader<'a> {
    file: File,
    /// Whether the file has a child of this name.
    is_child: &'a dyn Fn(&str) -> bool,
}

impl Reader<'_> {
    fn read(&mut self, stream: TokenStream, module: &[String]) {
        let tokens = Vec::from_iter(stream);
        let mut rest = tokens.as_slice();
        while !rest.is_empty() {
            rest = match rest {
                [TokenTree::Ident(keyword), TokenTree::Ident(inner), TokenTree::Group(body), rest @ ..]
                    if keyword == "mod" =>
                {
                    // A unit test may take its fixtures from anywhere.
                    if inner != "tests" {
                        self.read(body.stream(), &[module, &[inner.to_string()]].concat());
                    }
                    rest
                }
                // In a macro, as in `mod $name {…}`.
                [
                    TokenTree::Ident(keyword),
                    TokenTree::Punct(_),
                    TokenTree::Ident(inner),
                    TokenTree::Group(body),
                    rest @ ..,
                ] if keyword == "mod" => {
                    self.read(body.stream(), &[module, &[inner.to_string()]].concat());
                    rest
                }
                // Visibility, as in `pub(super)`, imports nothing.
                [TokenTree::Ident(keyword), TokenTree::Group(_), rest @ ..] if keyword == "pub" => rest,
                [TokenTree::Ident(keyword), rest @ ..] if keyword == "use" => self.read_path(rest, &[], module, true),
                [TokenTree::Ident(_), after @ ..] if after_colons(after).is_some() => {
                    self.read_path(rest, &[], module, false)
                }
                [TokenTree::Group(group), rest @ ..] => {
                    self.read(group.stream(), module);
                    rest
                }
                _ => &rest[1..],
            };
        }
    }

    /// Reads `a::b`, `a::b as c` or `a::{b, c::d}`, and gives what follows it.
    fn read_path<'t>(
        &mut self,
        tokens: &'t [TokenTree],
        prefix: &[String],
        module: &[String],
        is_import: bool,
    ) -> &'t [TokenTree] {
        match tokens {
            [TokenTree::Group(list), rest @ ..] if list.delimiter() == Delimiter::Brace => {
                let items = Vec::from_iter(list.stream());
                for item in items.split(|token| is_punctuation(token, ',')).filter(|item| !item.is_empty()) {
                    self.read_path(item, prefix, module, is_import);
                }
                rest
            }
            [TokenTree::Ident(segment), rest @ ..] => {
                let path = [prefix, &[segment.to_string()]].concat();
                if let Some(rest) = after_colons(rest) {
                    return self.read_path(rest, &path, module, is_import);
                }
                let path = self.absolute(&path, module);
                let known_as = match rest {
                    [TokenTree::Ident(keyword), alias, ..] if keyword == "as" => alias.to_string(),
                    _ => path[path.len() - 1].clone(),
                };
                if is_import {
                    self.file.imports.insert(known_as, path.clone());
                }
                // `a::{self}` only shortens later paths, and those are read where they are used.
                if segment != "self" {
                    self.file.paths.push(path);
                }
                rest
            }
            // A glob, or generic arguments.
            _ => {
                self.file.paths.extend((!prefix.is_empty()).then(|| self.absolute(prefix, module)));
                tokens
            }
        }
    }

    fn absolute(&self, path: &[String], module: &[String]) -> Name {
        let first = path[0].as_str();
        let (mut absolute, rest) = match self.file.imports.get(first) {
            _ if first == "self" || first == "super" || (self.is_child)(first) => {
                ([&["crate".into()], module].concat(), path)
            }
            Some(imported) => (imported.clone(), &path[1..]),
            None => (Vec::new(), path),
        };
        for segment in rest {
            match segment.as_str() {
                "self" => {}
                "super" => drop(absolute.pop()),
                _ => absolute.push(segment.clone()),
            }
        }
        absolute
    }
}

fn after_colons(tokens: &[TokenTree]) -> Option<&[TokenTree]> {
    let [first, second, rest @ ..] = tokens else { return None };
    (is_punctuation(first, ':') && is_punctuation(second, ':')).then_some(rest)
}

fn is_punctuation(token: &TokenTree, mark: char) -> bool {
    matches!(token, TokenTree::Punct(punctuation) if punctuation.as_char() == mark)
}
