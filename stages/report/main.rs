//! The `whybroke-report` executable.

fn main() -> std::process::ExitCode {
    whybroke_cli::main(whybroke_report::run)
}
