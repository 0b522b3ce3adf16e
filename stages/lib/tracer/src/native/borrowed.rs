//! Makes system calls in a stopped thread, and leaves the thread as it was.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt};

use anyhow::{Result, ensure};
use nix::errno::Errno;
use nix::libc::{self, c_int, c_long, user_regs_struct};

use super::tracee::{BREAKPOINT, Tracee};

const SYSCALL: [u8; 3] = [0x0f, 0x05, BREAKPOINT];
/// The room for a path or a filter, below the stack's red zone.
const SCRATCH: usize = 256;
const X86_64: u32 = 0xc000_003e;
const RED_ZONE: u64 = 128;

pub(super) struct Borrowed {
    tracee: Tracee,
    registers: user_regs_struct,
    memory: File,
    scratch: u64,
}

impl Tracee {
    /// Lets `work` make system calls in this thread. No other thread may be executing the code at
    /// its instruction pointer.
    pub(super) fn borrow(self, work: impl FnOnce(&Borrowed) -> Result<()>) -> Result<()> {
        let (registers, memory) = (self.registers()?, self.memory()?);
        let scratch = registers.rsp - RED_ZONE - SCRATCH as u64;
        let (mut code, mut stack) = ([0; SYSCALL.len()], [0; SCRATCH]);
        memory.read_exact_at(&mut code, registers.rip)?;
        memory.read_exact_at(&mut stack, scratch)?;
        memory.write_all_at(&SYSCALL, registers.rip)?;
        let mask = self.replace_signal_mask(!(1 << (libc::SIGTRAP - 1)))?;
        let borrowed = Borrowed { tracee: self, registers, memory, scratch };
        let result = work(&borrowed);
        borrowed.memory.write_all_at(&code, registers.rip)?;
        borrowed.memory.write_all_at(&stack, scratch)?;
        self.replace_signal_mask(mask)?;
        self.set_registers(registers)?;
        result
    }
}

impl Borrowed {
    pub(super) fn map_code(&self, address: u64, size: u64) -> Result<()> {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        self.map(address, size, libc::PROT_READ | libc::PROT_EXEC, flags, u64::MAX)
    }

    /// Maps a file that the supervisor has open, and keeps it out of core dumps.
    pub(super) fn map_file(
        &self,
        file: &File,
        address: u64,
        size: u64,
        protection: c_int,
    ) -> Result<()> {
        let (number, own) = (file.as_raw_fd(), file.metadata()?);
        let inherited = fs::metadata(format!("/proc/{}/fd/{number}", self.tracee.0));
        let descriptor = if inherited.is_ok_and(|it| (it.dev(), it.ino()) == (own.dev(), own.ino()))
        {
            self.call(libc::SYS_dup, &[number as u64])?
        } else {
            let path = format!("/proc/{}/fd/{number}\0", std::process::id());
            self.memory.write_all_at(path.as_bytes(), self.scratch)?;
            self.call(libc::SYS_open, &[self.scratch, libc::O_RDWR as u64])?
        };
        let mapped = self.map(address, size, protection, libc::MAP_SHARED, descriptor);
        self.call(libc::SYS_close, &[descriptor])?;
        mapped?;
        self.call(libc::SYS_madvise, &[address, size, libc::MADV_DONTDUMP as u64]).map(drop)
    }

    /// Has the thread, and all that it starts, stop at these system calls.
    pub(super) fn stop_at(&self, numbers: &[c_long]) -> Result<()> {
        let step = |code: u32, skips: [usize; 2], operand: u32| {
            u64::from(code)
                | (skips[0] as u64) << 16
                | (skips[1] as u64) << 24
                | u64::from(operand) << 32
        };
        let (load, compare, answer) =
            (libc::BPF_LD | libc::BPF_ABS, libc::BPF_JMP | libc::BPF_JEQ, libc::BPF_RET);
        // The architecture lies at offset 4 of the call's data, and its number at 0.
        let mut filter = vec![
            step(load, [0; 2], 4),
            step(compare, [0, numbers.len() + 1], X86_64),
            step(load, [0; 2], 0),
        ];
        filter.extend(
            numbers
                .iter()
                .zip((1..=numbers.len()).rev())
                .map(|(&it, left)| step(compare, [left, 0], it as u32)),
        );
        filter.extend(
            [libc::SECCOMP_RET_ALLOW, libc::SECCOMP_RET_TRACE].map(|it| step(answer, [0; 2], it)),
        );
        let program = [filter.len() as u64, self.scratch + 16].into_iter().chain(filter);
        self.memory
            .write_all_at(&Vec::from_iter(program.flat_map(u64::to_le_bytes)), self.scratch)?;
        self.call(libc::SYS_prctl, &[libc::PR_SET_NO_NEW_PRIVS as u64, 1])?;
        let install = [
            libc::SECCOMP_SET_MODE_FILTER.into(),
            libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW,
            self.scratch,
        ];
        self.call(libc::SYS_seccomp, &install).map(drop)
    }

    pub(super) fn unmap(&self, address: u64, size: u64) -> Result<()> {
        self.call(libc::SYS_munmap, &[address, size]).map(drop)
    }

    fn map(
        &self,
        address: u64,
        size: u64,
        protection: c_int,
        flags: c_int,
        file: u64,
    ) -> Result<()> {
        let flags = (flags | libc::MAP_FIXED_NOREPLACE) as u64;
        let mapped = self.call(libc::SYS_mmap, &[address, size, protection as u64, flags, file])?;
        ensure!(mapped == address, "the traced process cannot map memory where its probes need it");
        Ok(())
    }

    fn call(&self, number: c_long, arguments: &[u64]) -> Result<u64> {
        let [rdi, rsi, rdx, r10, r8, r9] =
            std::array::from_fn(|it| *arguments.get(it).unwrap_or(&0));
        let registers =
            user_regs_struct { rax: number as u64, rdi, rsi, rdx, r10, r8, r9, ..self.registers };
        self.tracee.set_registers(registers)?;
        self.tracee.resume(0)?;
        self.tracee.expect_trap()?;
        let result = self.tracee.registers()?.rax;
        ensure!(
            result as i64 >= 0,
            "the traced process cannot map memory for probes: {}",
            Errno::from_raw(-(result as i32))
        );
        Ok(result)
    }
}
