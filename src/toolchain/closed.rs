//! NVIDIA's closed libraries, and the stubs that lead a checked program's calls of them to the runtime.
//!
//! The runtime has stand-ins for much of cuBLAS and cuRAND. Where there is a GPU, a project gets the real library instead,
//! which needs real addresses and streams, where the program has the emulator's. So each stub carries a `Signature` that is
//! read from the library's header. The library itself is not linked, since as it loads it would take gpumem for the driver.
//! The runtime loads it after the real one.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::Path;

use crate::toolchain::code;

pub struct ClosedLibrary {
    /// How its functions and its files start, the latter after `lib`.
    pub prefix: &'static str,
    pub name: &'static str,
    headers: &'static [&'static str],
    /// Its status for work that could not be run.
    pub execution_failed: u64,
}

const CLOSED_LIBRARIES: [ClosedLibrary; 4] = [
    ClosedLibrary { prefix: "cublas", name: "cuBLAS", headers: &["cublas_api.h", "cublasLt.h"], execution_failed: 13 },
    ClosedLibrary { prefix: "cufft", name: "cuFFT", headers: &["cufft.h", "cufftXt.h"], execution_failed: 6 },
    ClosedLibrary { prefix: "curand", name: "cuRAND", headers: &["curand.h"], execution_failed: 201 },
    ClosedLibrary { prefix: "cusparse", name: "cuSPARSE", headers: &["cusparse.h"], execution_failed: 6 },
];

/// These would give the program's kernels an address of the real GPU's, or give the library one of the program's kernels.
const UNSUPPORTED: [&str; 4] =
    ["curandCreatePoissonDistribution", "cufftXtMalloc", "cufftXtSetCallback", "cufftXtSetJIT"];

/// A stub passes on so many words of arguments.
pub const MAX_PARAMETERS: usize = 32;

/// One that is passed as an integer is. Floats have registers of their own, and are left as they are.
#[derive(Debug, Clone, Copy, PartialEq, strum::FromRepr)]
#[repr(u8)]
pub enum Parameter {
    Plain = b'-',
    Stream = b's',
    PointerToStream = b'S',
    Input = b'i',
    Output = b'o',
    /// A pointer to pointers, as for a batch of matrices.
    Inputs = b'I',
    Outputs = b'O',
}

/// As a stub holds it: the function's name, and unless that is unsupported, a colon and a letter for each parameter.
pub struct Signature<'a>(pub &'a str);

impl ClosedLibrary {
    /// Whether a library of this name, as in `-lcublasLt_static`, is one of these.
    pub fn is_named(name: &str) -> bool {
        let name = name.split_once("_static").map_or(name, |(shared, _)| shared);
        Self::names().any(|it| it == name)
    }

    /// Of their files, as `-l` has them.
    pub fn names() -> impl Iterator<Item = &'static str> {
        CLOSED_LIBRARIES.iter().map(|library| library.prefix).chain(["cublasLt"])
    }

    /// Not for a name such as `cublas_handle`, which may be the program's own.
    pub fn of(function: &str) -> Option<&'static Self> {
        let rest = |library: &Self| function.strip_prefix(library.prefix);
        CLOSED_LIBRARIES.iter().find(|library| rest(library).is_some_and(|rest| rest.starts_with(char::is_uppercase)))
    }
}

impl<'a> Signature<'a> {
    pub fn name(&self) -> &'a str {
        self.0.split_once(':').map_or(self.0, |(name, _)| name)
    }

    pub fn parameters(&self) -> Option<Vec<Parameter>> {
        self.0.split_once(':')?.1.bytes().map(Parameter::from_repr).collect()
    }
}

/// Assembly that defines these functions. `include` is the folder of the toolkit's headers, which only a call of the
/// real library needs.
pub fn stubs(functions: &BTreeSet<String>, include: Option<&Path>) -> String {
    let mut text = String::from(
        "    .section .note.GNU-stack, \"\", @progbits
    .section .init_array, \"aw\"
    .balign 8
    .quad gpumem_expect_library
",
    );
    for library in &CLOSED_LIBRARIES {
        let own = Vec::from_iter(functions.iter().filter(|name| name.starts_with(library.prefix)));
        let headers = library.headers.iter().filter(|_| !own.is_empty());
        let declarations = String::from_iter(
            headers.filter_map(|it| std::fs::read_to_string(include?.join(it)).ok()).map(|it| code::bare(&it)),
        );
        for name in own {
            let letters = parameters(name, &declarations)
                .map(|all| String::from_iter(all.into_iter().map(|it| it as u8 as char)));
            let signature = letters.map_or(name.clone(), |letters| format!("{name}:{letters}"));
            // The runtime finds these words under the caller's return address, and the caller's own arguments above that.
            write!(
                text,
                "    .section .rodata
.Lsignature_{name}: .string \"{signature}\"
    .text
    .globl {name}
    .hidden {name}
    .type {name}, @function
{name}:
    .cfi_startproc
    push %rbp
    .cfi_adjust_cfa_offset 8
    push %rbp
    .cfi_adjust_cfa_offset 8
    lea .Lsignature_{name}(%rip), %rax
    push %rax
    .cfi_adjust_cfa_offset 8
    call *gpumem_call_library@GOTPCREL(%rip)
    add $24, %rsp
    .cfi_adjust_cfa_offset -24
    ret
    .cfi_endproc
"
            )
            .expect("a string takes any text");
        }
    }
    text
}

/// Of the first declaration, which is the one in C where C++ has more.
fn parameters(function: &str, declarations: &str) -> Option<Vec<Parameter>> {
    let starts_word = |at: usize| !declarations[..at].ends_with(code::is_in_word);
    let mut rests = declarations.match_indices(function).filter(|(at, _)| starts_word(*at));
    let list = rests.find_map(|(at, _)| declarations[at + function.len()..].trim_start().strip_prefix('('))?;
    let written = list.split_once(')')?.0.split(',').filter(|it| !matches!(it.trim(), "" | "void"));
    let mut all = Vec::new();
    for parameter in written {
        let has = |word| code::has_word(parameter, word);
        let is_const = code::has_word(parameter.split(['*', '[']).next()?, "const");
        all.push(match (parameter.matches(['*', '[']).count(), is_const) {
            (0, _) if has("float") || has("double") => continue,
            (0, _) if has("cudaStream_t") => Parameter::Stream,
            (0, _) => Parameter::Plain,
            (1, _) if has("cudaStream_t") => Parameter::PointerToStream,
            (1, true) => Parameter::Input,
            (1, false) => Parameter::Output,
            (_, true) => Parameter::Inputs,
            (_, false) => Parameter::Outputs,
        });
    }
    (all.len() <= MAX_PARAMETERS && !UNSUPPORTED.iter().any(|start| function.starts_with(start))).then_some(all)
}

#[cfg(test)]
mod tests {
    use super::Parameter::*;
    use super::*;

    #[test]
    fn a_declaration_says_what_must_be_translated() {
        let header = "status API my_mix(int n); status mixed(int n);
            status API mix (handle_t h, const float *alpha, float mean, const void* const A[],
                            float* const C[], cudaStream_t stream, cudaStream_t *out, double * const y);
            static inline status mix(int other) { return 0; } size_t version(void);";
        let wanted = vec![Plain, Input, Inputs, Outputs, Stream, PointerToStream, Output];
        assert_eq!(
            ["mix", "version", "absent"].map(|name| parameters(name, header)),
            [Some(wanted), Some(vec![]), None]
        );
    }
}
