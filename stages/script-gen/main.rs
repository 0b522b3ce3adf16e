//! The `whybroke-script-gen` executable.

// Planning makes many small expressions, on which the C library's allocator spends a quarter of the time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    whybroke_cli::main(whybroke_script_gen::run)
}
