//! The `whybroke-infer-invariants` executable.

fn main() -> std::process::ExitCode {
    whybroke_cli::main(whybroke_infer_invariants::run)
}
