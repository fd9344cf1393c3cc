fn main() -> std::process::ExitCode {
    gpumem::main()
}
