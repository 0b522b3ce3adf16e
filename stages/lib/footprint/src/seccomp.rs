//! Has the kernel hold system calls until we have seen them: seccomp's user notification.
//!
//! Unlike ptrace it leaves room for a debugger or LeakSanitizer, and needs no library in the subject.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use nix::errno::Errno;
use nix::libc::{self, seccomp_notif, seccomp_notif_resp, sock_filter};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

const X86_64: u32 = 0xc000_003e;
/// Offsets in `seccomp_data`.
const NUMBER: u32 = 0;
const ARCHITECTURE: u32 = 4;
const FIRST_ARGUMENT: u32 = 16;
/// `SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP`: the caller and the listener take turns on one CPU.
const SYNC_WAKE_UP: libc::c_ulong = 1;

/// See [`crate::unwatched`].
// SAFETY: like `AT_FDCWD`, it is negative, and so names no file that could be closed.
pub(crate) const NO_FOLDER: BorrowedFd<'static> = unsafe { BorrowedFd::borrow_raw(-0x5742_4b45) };

nix::ioctl_readwrite!(receive, b'!', 0, seccomp_notif);
nix::ioctl_readwrite!(send, b'!', 1, seccomp_notif_resp);

nix::ioctl_write_int!(set_flags, b'!', 4);

pub(crate) struct Listener(OwnedFd);

/// Which calls are held: all but those that are listed to pass.
#[derive(Default)]
pub(crate) struct Filter {
    pub passing: Vec<i64>,
    /// These come first.
    pub exceptions: Vec<Exception>,
    /// Of a program for another CPU.
    pub foreign: Foreign,
}

/// Decides a call by one of its arguments.
pub(crate) struct Exception {
    pub number: i64,
    pub argument: u32,
    pub value: i32,
    pub is_held: bool,
}

pub(crate) enum Foreign {
    Passing(&'static [i64]),
    Held(&'static [i64]),
}

impl Default for Foreign {
    fn default() -> Foreign {
        Foreign::Passing(&[])
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Answer {
    Proceed,
    /// The call returns 0, and is not made.
    Succeed,
    /// The call fails with `EPERM`.
    Refuse,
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
        let filter = compile(held, libc::SECCOMP_RET_USER_NOTIF);
        let install = |flag| install(&filter, libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | flag);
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

    /// Whether all threads with the filter have ended. [`Listener::next`] then fails at once.
    pub(crate) fn is_deserted(&self) -> bool {
        let mut own = [PollFd::new(self.0.as_fd(), PollFlags::empty())];
        poll(&mut own, PollTimeout::ZERO).is_ok()
            && own[0].revents().is_some_and(|events| events.contains(PollFlags::POLLHUP))
    }

    /// Fails if a signal has ended the wait.
    pub(crate) fn resume(&self, call: &Held, answer: Answer) -> nix::Result<()> {
        let flags =
            libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32 * u32::from(answer == Answer::Proceed);
        let error = -libc::EPERM * i32::from(answer == Answer::Refuse);
        let mut answer = seccomp_notif_resp { id: call.id, val: 0, error, flags };
        // SAFETY: the request reads one `seccomp_notif_resp`.
        unsafe { send(self.0.as_raw_fd(), &mut answer) }.map(drop)
    }
}

/// Where there can be no listener: has each call fail that would be held.
pub(crate) fn refuse(held: &Filter) -> io::Result<()> {
    Ok(install(&compile(held, libc::SECCOMP_RET_ERRNO | libc::EPERM as u32), 0).map(drop)?)
}

fn install(filter: &[sock_filter], flags: libc::c_ulong) -> nix::Result<libc::c_long> {
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_ptr().cast_mut() };
    let flags = flags | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    nix::sys::prctl::set_no_new_privs()?;
    // SAFETY: the kernel only reads the program, which outlives the call.
    Errno::result(unsafe {
        libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program)
    })
}

fn compile(filter: &Filter, holding: u32) -> Vec<sock_filter> {
    let step = |code: u32, k, jt: usize, jf| sock_filter { code: code as u16, jt: jt as u8, jf, k };
    let load = |offset| step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, offset, 0, 0);
    let jump = |test, value, yes, no| step(libc::BPF_JMP | test | libc::BPF_K, value, yes, no);
    let [pass, hold] =
        [libc::SECCOMP_RET_ALLOW, holding].map(|it| step(libc::BPF_RET | libc::BPF_K, it, 0, 0));
    // Most numbers lie in long runs, and the kernel compiles the program for each command.
    let section = |numbers: &[i64], listed: sock_filter, others: sock_filter| {
        let mut numbers = numbers.to_vec();
        numbers.sort_unstable();
        let runs = numbers.chunk_by(|a, b| b - a <= 1).flat_map(|run| {
            let [first, last] = [run[0], run[run.len() - 1]].map(|it| it as u32);
            [jump(libc::BPF_JGT, last, 2, 0), jump(libc::BPF_JGE, first, 0, 1), listed]
        });
        Vec::from_iter([load(NUMBER)].into_iter().chain(runs).chain([others]))
    };
    let foreign = match filter.foreign {
        Foreign::Passing(numbers) => section(numbers, pass, hold),
        Foreign::Held(numbers) => section(numbers, hold, pass),
    };
    let exceptions = filter.exceptions.iter().flat_map(|it| {
        [
            load(NUMBER),
            jump(libc::BPF_JEQ, it.number as u32, 0, 3),
            load(FIRST_ARGUMENT + 8 * it.argument),
            jump(libc::BPF_JEQ, it.value as u32, 0, 1),
            if it.is_held { hold } else { pass },
        ]
    });
    let start = vec![load(ARCHITECTURE), jump(libc::BPF_JEQ, X86_64, foreign.len(), 0)];
    [start, foreign, exceptions.collect(), section(&filter.passing, pass, hold)].concat()
}
