//! The `whybroke-reduce` executable.

fn main() -> std::process::ExitCode {
    whybroke_cli::main(whybroke_reduce_by_script::run)
}
