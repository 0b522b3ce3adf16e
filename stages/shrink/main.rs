//! The `whybroke-shrink` executable.

fn main() -> std::process::ExitCode {
    whybroke_cli::main(whybroke_shrink_test_input::run)
}
