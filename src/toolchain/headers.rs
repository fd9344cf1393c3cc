//! What a source may include: stand-ins for the headers that NVRTC has built in, and the toolkit's own.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::code::{Include, directive};

/// Names, separated by spaces, and the text that they share.
const STAND_INS: [(&str, &str); 4] = [
    ("math.h cmath float.h cfloat limits.h climits", include_str!("numbers.h")),
    (
        "cuda.h cuda_runtime.h cuda_runtime_api.h device_launch_parameters.h stdio.h cstdio stdlib.h cstdlib \
         string.h cstring assert.h cassert iostream",
        "typedef unsigned uint; namespace std {}",
    ),
    ("stddef.h cstddef", "namespace std { using ::size_t; }"),
    ("stdint.h cstdint", include_str!("integers.h")),
];

const MOST_WRAPPED: usize = 64;

pub struct Headers {
    /// By name. NVRTC looks here before it looks in any folder.
    pub texts: BTreeMap<String, String>,
    /// None, unless the source includes one of the toolkit's headers.
    pub options: Vec<String>,
}

impl Headers {
    /// `macros` are the names and values that the user's options define.
    pub fn new(source: &str, macros: &[(&str, &str)], folders: &[PathBuf]) -> Self {
        let stand_ins = STAND_INS.iter().flat_map(|(names, text)| names.split(' ').map(move |name| (name, *text)));
        let mut texts: BTreeMap<String, String> = stand_ins.map(|(name, text)| (name.into(), text.into())).collect();
        let find = |name| Some((name, folders.iter().map(|folder| folder.join(name)).find(|path| path.is_file())?));
        let of_toolkit: BTreeMap<&str, PathBuf> =
            included(source).filter(|name| !texts.contains_key(*name)).filter_map(find).collect();
        if of_toolkit.is_empty() {
            return Self { texts, options: Vec::new() };
        }
        let (hide, restore) = hide_and_restore(macros, source);
        for (name, path) in of_toolkit.into_iter().take(MOST_WRAPPED) {
            texts.insert(name.into(), wrapper(&path, &hide, &restore));
        }
        let search = folders.iter().map(|folder| format!("--include-path={}", folder.display()));
        Self { texts, options: search.chain(["-D__GPUMEM_TOOLKIT".into()]).collect() }
    }
}

/// The names on `#include` lines, but none that could lead out of a folder.
fn included(source: &str) -> impl Iterator<Item = &str> {
    let names = source.lines().filter_map(Include::on).map(|include| include.name);
    names.filter(|name| !name.starts_with('/') && !name.contains(".."))
}

/// The lines that take the user's macros away, and those that bring them back. NVRTC 12.0 has no `push_macro`.
///
/// The toolkit's templates have parameters such as `T` and `N`. Its own switches start with `_` or `CUDA_`.
fn hide_and_restore(macros: &[(&str, &str)], source: &str) -> (String, String) {
    let undefined: BTreeSet<&str> =
        source.lines().filter_map(|line| directive(line, "undef")?.split([' ', '\t', '/']).next()).collect();
    let (mut hide, mut restore) = (String::new(), String::new());
    for (name, value) in macros {
        if !name.starts_with('_') && !name.starts_with("CUDA_") && !undefined.contains(name) {
            hide += &format!("#undef {name}\n");
            restore += &format!("#define {name} {value}\n");
        }
    }
    (hide, restore)
}

/// One wrapped header may include another, and only the outermost brings the macros back.
fn wrapper(path: &Path, hide: &str, restore: &str) -> String {
    let include = format!("#include \"{}\"\n", path.display());
    format!(
        "#ifdef __GPUMEM_INSIDE\n{include}#else\n\
         #define __GPUMEM_INSIDE\n{hide}{include}{restore}#undef __GPUMEM_INSIDE\n#endif\n"
    )
}
