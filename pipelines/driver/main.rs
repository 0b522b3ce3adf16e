//! The `whybroke` executable.

fn main() -> std::process::ExitCode {
    whybroke_driver::main()
}
