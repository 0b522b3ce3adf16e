//! The `whybroke-mix` executable.

fn main() -> std::process::ExitCode {
    whybroke_cli::main(whybroke_mix::run)
}
