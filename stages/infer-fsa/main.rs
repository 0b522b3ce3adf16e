//! The `whybroke-infer-fsa` executable.

fn main() -> std::process::ExitCode {
    whybroke_cli::main(whybroke_infer_fsa::run)
}
