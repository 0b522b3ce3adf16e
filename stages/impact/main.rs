//! The `whybroke-impact` executable.

fn main() -> std::process::ExitCode {
    whybroke_cli::main(whybroke_impact::run)
}
