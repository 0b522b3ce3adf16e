//! The `whybroke-check` executable.

fn main() -> std::process::ExitCode {
    whybroke_cli::main(whybroke_check::run)
}
