//! Has the kernel hold system calls until we have seen them: seccomp's user notification.
//!
//! Unlike ptrace it leaves room for a debugger or LeakSanitizer, and needs no library in the subject.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use nix::errno::Errno;
use nix::libc::{self, seccomp_notif, seccomp_notif_resp, sock_filter};

const X86_64: u32 = 0xc000_003e;
/// `exit_group` of a 32-bit program, whose other calls we do not know.
const FOREIGN_EXIT: u32 = 252;
/// Offsets in `seccomp_data`.
const NUMBER: u32 = 0;
const ARCHITECTURE: u32 = 4;
const FIRST_ARGUMENT: u32 = 16;
/// `SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP`: the caller and the listener take turns on one CPU.
const SYNC_WAKE_UP: libc::c_ulong = 1;

nix::ioctl_readwrite!(receive, b'!', 0, seccomp_notif);
nix::ioctl_readwrite!(send, b'!', 1, seccomp_notif_resp);

nix::ioctl_write_int!(set_flags, b'!', 4);

pub(crate) struct Listener(OwnedFd);

/// Which calls are held.
#[derive(Default)]
pub(crate) struct Filter {
    pub numbers: Vec<i64>,
    /// Whether each `write` to standard error is held too.
    pub holds_complaints: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Answer {
    Proceed,
    /// The call returns 0, and is not made.
    Succeed,
}

/// A system call that waits for [`Listener::resume`].
pub(crate) struct Held {
    /// The kernel counts them up one by one.
    pub id: u64,
    pub thread: i32,
    /// `None` in a program for another CPU.
    pub number: Option<i64>,
    pub arguments: [u64; 6],
}

impl Listener {
    /// Holds these calls in this thread, and in all that it starts from now on.
    pub(crate) fn install(held: &Filter) -> io::Result<Listener> {
        let mut filter = compile(held);
        let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
        nix::sys::prctl::set_no_new_privs()?;
        let install = |flag: libc::c_ulong| {
            let flags: libc::c_ulong = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER
                | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW
                | flag;
            // SAFETY: the kernel only reads the program, which outlives the call.
            Errno::result(unsafe {
                libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program)
            })
        };
        // The first flag shields a held call from most signals. The second does nothing here, but a
        // kernel that knows it can resume a call.
        let fd = install(libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV)
            .or_else(|_| install(libc::SECCOMP_FILTER_FLAG_TSYNC_ESRCH))?;
        // SAFETY: the request takes a number. Before Linux 6.6 it fails, and calls only wait longer.
        let _ = unsafe { set_flags(fd as i32, SYNC_WAKE_UP) };
        // SAFETY: the call has just opened it, and nothing else owns it.
        Ok(Listener(unsafe { OwnedFd::from_raw_fd(fd as i32) }))
    }

    pub(crate) fn next(&self) -> nix::Result<Held> {
        let data = libc::seccomp_data { nr: 0, arch: 0, instruction_pointer: 0, args: [0; 6] };
        let mut notice = seccomp_notif { id: 0, pid: 0, flags: 0, data };
        // SAFETY: the request writes one `seccomp_notif`.
        unsafe { receive(self.0.as_raw_fd(), &mut notice) }?;
        let seccomp_notif { id, pid, data, .. } = notice;
        let number = (data.arch == X86_64).then_some(data.nr.into());
        Ok(Held { id, thread: pid as i32, number, arguments: data.args })
    }

    /// Fails if a signal has ended the wait.
    pub(crate) fn resume(&self, call: &Held, answer: Answer) -> nix::Result<()> {
        let flags =
            libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32 * u32::from(answer == Answer::Proceed);
        let mut answer = seccomp_notif_resp { id: call.id, val: 0, error: 0, flags };
        // SAFETY: the request reads one `seccomp_notif_resp`.
        unsafe { send(self.0.as_raw_fd(), &mut answer) }.map(drop)
    }
}

fn compile(held: &Filter) -> Vec<sock_filter> {
    let step = |code: u32, k, jt: usize, jf| sock_filter { code: code as u16, jt: jt as u8, jf, k };
    let load = |offset| step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, offset, 0, 0);
    let skip_if = |value, steps| step(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, value, steps, 0);
    let [allow, hold] = [libc::SECCOMP_RET_ALLOW, libc::SECCOMP_RET_USER_NOTIF]
        .map(|it| step(libc::BPF_RET | libc::BPF_K, it, 0, 0));
    let section = |numbers: &[i64]| {
        let tests = numbers
            .iter()
            .zip((1..=numbers.len()).rev())
            .map(|(&number, left)| skip_if(number as u32, left));
        Vec::from_iter([load(NUMBER)].into_iter().chain(tests).chain([allow, hold]))
    };
    let foreign = section(&[FOREIGN_EXIT.into()]);
    let skip_unless =
        |value, steps| step(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, value, 0, steps);
    let rule = |number: i64, argument: u32, value: i32, answer| {
        let test = [load(FIRST_ARGUMENT + 8 * argument), skip_unless(value as u32, 1), answer];
        Vec::from_iter([load(NUMBER), skip_unless(number as u32, 3)].into_iter().chain(test))
    };
    // This is how glibc makes `fstat`, which follows each `open` and tells nothing new.
    let mut rules = rule(libc::SYS_newfstatat, 3, libc::AT_EMPTY_PATH, allow);
    if held.holds_complaints {
        rules.extend(rule(libc::SYS_write, 0, libc::STDERR_FILENO, hold));
    }
    let start = vec![load(ARCHITECTURE), skip_if(X86_64, foreign.len())];
    [start, foreign, rules, section(&held.numbers)].concat()
}
