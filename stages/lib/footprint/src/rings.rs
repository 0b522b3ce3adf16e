//! Tells an io_uring that only waits for events from one that may reach files.
//!
//! libuv, and so CMake, passes its calls of `epoll_ctl` through such a ring.

use std::fs;

use crate::calls::read_memory;

/// From `linux/io_uring.h`: where `io_uring_params` has its flags, and the flag by which a thread of
/// the kernel takes requests with no system call.
const FLAGS_OFFSET: u64 = 8;
const SETUP_SQPOLL: u8 = 2;
/// The offset at which a ring's requests are mapped, and the size of one.
const REQUESTS_OFFSET: &str = "10000000";
const REQUEST_SIZE: usize = 64;
/// `IORING_OP_NOP`, which an unused request also reads as, and `IORING_OP_EPOLL_CTL`.
const HARMLESS_OPERATIONS: [u8; 2] = [0, 29];
/// `IORING_SETUP_NO_MMAP`, in the second byte of the flags: the requests lie in the caller's memory.
const SETUP_NO_MMAP: u8 = 1 << 6;

/// Whether each request to the ring that is being set up will be seen by [`only_waits`].
pub(crate) fn can_be_followed(thread: i32, parameters: u64) -> bool {
    let flags = read_memory(thread, parameters.wrapping_add(FLAGS_OFFSET), 2);
    flags.is_ok_and(|it| it[0] & SETUP_SQPOLL == 0 && it[1] & SETUP_NO_MMAP == 0)
}

/// Whether all requests in the rings of a thread that is about to submit some are harmless.
pub(crate) fn only_waits(thread: i32) -> bool {
    let is_harmless = |(start, end): (u64, u64)| {
        let requests = read_memory(thread, start, (end - start) as usize);
        requests.is_ok_and(|all| {
            all.iter().step_by(REQUEST_SIZE).all(|it| HARMLESS_OPERATIONS.contains(it))
        })
    };
    let maps = fs::read(format!("/proc/{thread}/maps"));
    maps.is_ok_and(|it| String::from_utf8_lossy(&it).lines().filter_map(requests).all(is_harmless))
}

/// The addresses of a mapping, if it holds a ring's requests.
fn requests(mapping: &str) -> Option<(u64, u64)> {
    let [range, _, REQUESTS_OFFSET, _, _, "anon_inode:[io_uring]"] =
        Vec::from_iter(mapping.split_whitespace())[..]
    else {
        return None;
    };
    let (start, end) = range.split_once('-')?;
    u64::from_str_radix(start, 16).ok().zip(u64::from_str_radix(end, 16).ok())
}
