//! The `whybroke-shim` executable.

fn main() -> std::process::ExitCode {
    whybroke_builder::shim::main()
}
