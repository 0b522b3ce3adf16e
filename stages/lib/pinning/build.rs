//! Compiles the preloaded library. `cargo install` brings only executables, so they must hold it.

use std::env::var_os;
use std::path::Path;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=src/preload.rs");
    let [rustc, folder] = ["RUSTC", "OUT_DIR"].map(|name| var_os(name).expect("Cargo sets it"));
    let status = Command::new(rustc)
        .args(["--edition=2024", "--crate-type=cdylib", "--cfg=preload", "-Copt-level=2"])
        .args(["-Cpanic=abort", "-Cstrip=symbols", "-Clink-arg=-nostartfiles", "-lc"])
        .args(["src/preload.rs", "-o"])
        .arg(Path::new(&folder).join("pinning.so"))
        .status();
    assert!(status.is_ok_and(|it| it.success()), "src/preload.rs does not compile");
    println!("cargo::rustc-check-cfg=cfg(preload)");
}
