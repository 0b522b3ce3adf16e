//! The `whybroke-trace-collect` executable.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    whybroke_cli::main(whybroke_trace_collect::run)
}
