//! The `whybroke-bisect` executable.

fn main() -> std::process::ExitCode {
    whybroke_cli::main(whybroke_bisect::run)
}
