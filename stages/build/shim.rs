//! The `whybroke-shim` executable.

fn main() -> std::process::ExitCode {
    whybroke_build::shim::main()
}
