//! The `whybroke-script-gen` executable.

fn main() -> std::process::ExitCode {
    whybroke_cli::main(whybroke_script_gen::run)
}
