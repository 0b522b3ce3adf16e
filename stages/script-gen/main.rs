//! The `whybroke-script-gen` executable.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    whybroke_cli::main(whybroke_script_gen::run)
}
