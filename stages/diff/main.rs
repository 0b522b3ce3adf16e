//! The `whybroke-diff` executable.

fn main() -> std::process::ExitCode {
    whybroke_cli::main(whybroke_diff::run)
}
