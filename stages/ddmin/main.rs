//! The `whybroke-ddmin` executable.

fn main() -> std::process::ExitCode {
    whybroke_cli::main(whybroke_isolate_culprit::run)
}
