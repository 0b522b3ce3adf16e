//! The `whybroke-trace-collect` executable.

fn main() -> std::process::ExitCode {
    whybroke_cli::main(whybroke_trace_collect::run)
}
