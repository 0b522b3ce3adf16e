//! The `whybroke-guard` executable.

fn main() -> std::process::ExitCode {
    whybroke_process::guard::main()
}
