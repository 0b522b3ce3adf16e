//! Takes Valgrind out of a traced test. It loads the program itself, and would run no probe.

use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::Result;
use nix::libc::{self, user_regs_struct};

use super::tracee::Tracee;

/// Debian's `valgrind` is a script that starts the second.
const LAUNCHERS: [&str; 2] = ["valgrind", "valgrind.bin"];
/// Looks for the program on PATH, as Valgrind does.
const ENV: &[u8] = b"/usr/bin/env\0";
const SYSCALL: [u8; 2] = [0x0f, 0x05];

impl Tracee {
    /// If the process is about to start as Valgrind, has it `exec` Valgrind's program, and returns true.
    pub(super) fn skip_valgrind(self, program: &Path) -> Result<bool> {
        if !LAUNCHERS.iter().any(|it| program.ends_with(it)) {
            return Ok(false);
        }
        let registers = self.registers()?;
        let (count, arguments) = (self.word(registers.rsp).unwrap_or(0), registers.rsp + 8);
        let is_option = |index: &u64| {
            self.word(arguments + 8 * index).is_some_and(|it| self.text(it, 1) == b"-")
        };
        let Some(first) = (1..count).find(|it| !is_option(it)) else { return Ok(false) };
        let (path, memory) = (registers.rsp - ENV.len() as u64, self.memory()?);
        memory.write_all_at(ENV, path)?;
        memory.write_all_at(&SYSCALL, registers.rip)?;
        // The word before the program becomes the name of `env`.
        let (rsi, rdx) = (arguments + 8 * (first - 1), arguments + 8 * (count + 1));
        memory.write_all_at(&path.to_le_bytes(), rsi)?;
        self.set_registers(user_regs_struct {
            rax: libc::SYS_execve as u64,
            rdi: path,
            rsi,
            rdx,
            ..registers
        })?;
        Ok(true)
    }
}
