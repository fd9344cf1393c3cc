//! Identifiers: a name is kept unless C++, a header or the program itself has a prior claim on it.

use std::collections::{HashMap, HashSet};

const KEYWORDS: &str = "alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t \
    char32_t class co_await co_return co_yield compl concept const const_cast consteval constexpr constinit continue \
    decltype default delete do double dynamic_cast else enum explicit export extern false float for friend goto if \
    inline int long mutable namespace new noexcept not not_eq nullptr operator or or_eq private protected public \
    register reinterpret_cast requires return short signed sizeof static static_assert static_cast struct switch \
    template this thread_local throw true try typedef typeid typename typeof union unsigned using virtual void \
    volatile wchar_t while xor xor_eq";
const LOWER_CASE_MACROS: &str = "errno linux unix stdin stdout stderr math_errhandling";
/// What `main` refers to, which a variable would hide.
const IN_USE: &str = "main check print prefetch fetch Pointer heap_result multiplier malloc aligned_alloc free setenv std size_t \
    dim3 threadIdx blockIdx blockDim gridDim warpSize";
/// The compiler's own names, CUDA's, and families of macros such as `M_PIf` and `L_tmpnam`.
const RESERVED_PREFIXES: [&str; 8] = ["_", "cuda", "CU", "NV_", "M_", "L_", "P_", "HUGE_"];

#[derive(Default)]
pub struct Names {
    taken: HashSet<String>,
    last_suffix: HashMap<String, usize>,
}

impl Names {
    pub fn reserve(&mut self, name: &str) {
        self.taken.insert(name.to_owned());
    }

    /// An identifier that nothing else has, as like `wanted` as may be.
    pub fn claim(&mut self, wanted: &str) -> String {
        let stem = if is_reserved(wanted) { format!("my_{}", wanted.trim_start_matches('_')) } else { wanted.into() };
        let mut name = stem.clone();
        while !self.taken.insert(name.clone()) {
            let suffix = self.last_suffix.entry(stem.clone()).or_insert(1);
            *suffix += 1;
            name = format!("{stem}_{suffix}");
        }
        name
    }
}

fn is_reserved(name: &str) -> bool {
    // Headers differ between systems, so any name in capitals may be a macro, unless it is as short as `A` or `A2`.
    let looks_like_macro = name.len() > 2 && !name.contains(|c: char| c.is_ascii_lowercase());
    looks_like_macro
        || RESERVED_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
        || [KEYWORDS, LOWER_CASE_MACROS, IN_USE].iter().any(|list| list.split(' ').any(|word| word == name))
}
