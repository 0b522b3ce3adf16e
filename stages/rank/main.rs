//! The `whybroke-rank` executable.

fn main() -> std::process::ExitCode {
    whybroke_cli::main(whybroke_rank::run)
}
