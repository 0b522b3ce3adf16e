//! The `whybroke-build` executable.

fn main() -> std::process::ExitCode {
    whybroke_cli::main(whybroke_build::run)
}
