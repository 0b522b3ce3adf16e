//! The `whybroke-confirm` executable.

fn main() -> std::process::ExitCode {
    whybroke_cli::main(whybroke_confirm::run)
}
