/// The dynamic loader. `build.rs` links this file as a shared library, and the linker gives those none.
#[cfg(all(target_arch = "x86_64", target_os = "linux", target_env = "gnu"))]
#[expect(unsafe_code, reason = "it only names a section")]
#[unsafe(link_section = ".interp")]
#[used]
static LOADER: [u8; 28] = *b"/lib64/ld-linux-x86-64.so.2\0";

fn main() -> std::process::ExitCode {
    gpumem::main()
}
