//! The `whybroke-run-tests` executable.

fn main() -> std::process::ExitCode {
    whybroke_cli::main(whybroke_run_tests::run)
}
