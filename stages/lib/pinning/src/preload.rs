//! The library that is preloaded into each program of a pinned run.
//!
//! Only the calendar is fixed. Clocks that measure durations stay real, since a program that sleeps
//! until one of them has advanced would otherwise sleep many times over.
#![cfg_attr(preload, no_std)]
#![allow(unsafe_code)]

use core::ffi::{CStr, c_char, c_int, c_long, c_void};
use core::sync::atomic::{AtomicPtr, AtomicU64, Ordering::Relaxed};

/// The start of 2024. It lies in the past, so that no wait for a time of day becomes longer.
const START_SECONDS: i64 = 1_704_067_200;
/// The calendar advances so far with each reading, so that a loop which watches it ends.
const STEP_NANOSECONDS: i64 = 10_000_000;
const SECOND: i64 = 1_000_000_000;
/// Any number that is no address, and unlikely in a program's data.
const FREED_KEY: u64 = 0xd6e8_feb8_6659_fd93;

const CLOCK_REALTIME: c_int = 0;
const CLOCK_REALTIME_COARSE: c_int = 5;
const SYS_CLOCK_GETTIME: c_long = 228;
const PT_LOAD: u32 = 1;
const PF_W: u32 = 2;
const RTLD_NEXT: *mut c_void = usize::MAX as *mut c_void;

static READINGS: AtomicU64 = AtomicU64::new(0);
static DRAWS: AtomicU64 = AtomicU64::new(0);
/// The C library's flag that no second thread has been started.
static IS_ALONE: AtomicPtr<c_char> = AtomicPtr::new(core::ptr::null_mut());

unsafe extern "C" {
    fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void;
    fn syscall(number: c_long, ...) -> c_long;
    fn __libc_malloc(size: usize) -> *mut u64;
    fn __libc_free(block: *mut u64);
    fn dl_iterate_phdr(visit: extern "C" fn(&Loaded, usize, u64) -> c_int, key: u64) -> c_int;
}

/// The start of a `dl_phdr_info`.
#[repr(C)]
struct Loaded {
    base: usize,
    name: *const c_char,
    segments: *const Segment,
    count: u16,
}

/// An `Elf64_Phdr`.
#[repr(C)]
struct Segment {
    kind: u32,
    flags: u32,
    offset: usize,
    address: usize,
    physical_address: usize,
    file_size: usize,
    size: usize,
    alignment: usize,
}

/// Seconds, and nanoseconds. Threads wait for each other by the kernel's calendar, so they get that.
fn calendar() -> [i64; 2] {
    let (mut now, is_alone) = ([0; 2], IS_ALONE.load(Relaxed));
    // SAFETY: the flag lives as long as the process, and `now` has the layout of a `timespec`.
    unsafe {
        if !is_alone.is_null() && *is_alone == 0 {
            syscall(SYS_CLOCK_GETTIME, CLOCK_REALTIME, &raw mut now);
            return now;
        }
    }
    let passed = READINGS.fetch_add(1, Relaxed) as i64 * STEP_NANOSECONDS;
    [START_SECONDS + passed / SECOND, passed % SECOND]
}

#[unsafe(no_mangle)]
extern "C" fn time(result: Option<&mut i64>) -> i64 {
    let [seconds, _] = calendar();
    result.into_iter().for_each(|it| *it = seconds);
    seconds
}

#[unsafe(no_mangle)]
extern "C" fn gettimeofday(result: Option<&mut [i64; 2]>, zone: Option<&mut [c_int; 2]>) -> c_int {
    let [seconds, nanoseconds] = calendar();
    result.into_iter().for_each(|it| *it = [seconds, nanoseconds / 1000]);
    zone.into_iter().for_each(|it| *it = [0; 2]);
    0
}

#[unsafe(no_mangle)]
extern "C" fn clock_gettime(clock: c_int, result: Option<&mut [i64; 2]>) -> c_int {
    match (clock, result) {
        (CLOCK_REALTIME | CLOCK_REALTIME_COARSE, Some(result)) => {
            *result = calendar();
            0
        }
        // SAFETY: the kernel checks the pointer.
        (_, result) => unsafe { syscall(SYS_CLOCK_GETTIME, clock, result) as c_int },
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn getrandom(buffer: *mut u8, size: usize, _flags: u32) -> isize {
    for index in 0..size {
        let spread = (DRAWS.fetch_add(1, Relaxed) + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let mixed = (spread ^ spread >> 29).wrapping_mul(0xd6e8_feb8_6659_fd93);
        // SAFETY: the caller gives a buffer of that size.
        unsafe { *buffer.add(index) = (mixed >> 56) as u8 };
    }
    size as isize
}

#[unsafe(no_mangle)]
unsafe extern "C" fn getentropy(buffer: *mut u8, size: usize) -> c_int {
    // SAFETY: as for `getrandom`.
    unsafe { getrandom(buffer, size, 0) };
    0
}

/// AddressSanitizer would refuse to start behind another library.
#[unsafe(no_mangle)]
extern "C" fn __asan_default_options() -> *const c_char {
    c"verify_asan_link_order=0".as_ptr()
}

/// glibc writes a random key into the second word of a freed block, where a use after free reads it.
/// It draws the key by a system call of its own and has no name for it, so it is found by its value.
fn pin_freed_key() {
    // SAFETY: a small freed block stays mapped. It is taken again, so that no later block moves.
    unsafe {
        let block = __libc_malloc(16);
        __libc_free(block);
        let key = block.add(1).read_volatile();
        __libc_malloc(16);
        // Before glibc 2.34 the key is an address, which is the same in each run.
        if key >> 48 != 0 {
            dl_iterate_phdr(replace_key, key);
        }
    }
}

extern "C" fn replace_key(loaded: &Loaded, _size: usize, key: u64) -> c_int {
    // SAFETY: the loader gives a name and so many segments, and keeps the zero-filled end of a
    // writable one mapped.
    unsafe {
        let is_libc = CStr::from_ptr(loaded.name).to_bytes().ends_with(b"/libc.so.6");
        for segment in core::slice::from_raw_parts(loaded.segments, loaded.count.into()) {
            if is_libc && segment.kind == PT_LOAD && segment.flags & PF_W != 0 {
                let start = loaded.base + segment.address;
                for word in (start + segment.file_size).div_ceil(8)..(start + segment.size) / 8 {
                    let word = (8 * word) as *mut u64;
                    if word.read_volatile() == key {
                        word.write_volatile(FREED_KEY);
                    }
                }
            }
        }
    }
    0
}

/// Returns the C library's own `__libc_start_main`.
extern "C" fn start() -> *mut c_void {
    pin_freed_key();
    // SAFETY: both names end in a zero.
    unsafe {
        IS_ALONE.store(
            dlsym(core::ptr::null_mut(), c"__libc_single_threaded".as_ptr()).cast(),
            Relaxed,
        );
        dlsym(RTLD_NEXT, c"__libc_start_main".as_ptr())
    }
}

/// Moves the stack down to a multiple of 128 KiB, so that the size of the environment does not move
/// the program's variables. Programs hash their addresses. The call never returns, and has one
/// argument on the stack.
#[unsafe(no_mangle)]
#[unsafe(naked)]
unsafe extern "C" fn __libc_start_main() {
    core::arch::naked_asm!(
        "push rdi; push rsi; push rdx; push rcx; push r8; push r9; push rax",
        "call {start}",
        "pop r9; pop r9; pop r8; pop rcx; pop rdx; pop rsi; pop rdi",
        "pop r10; pop r11",
        "and rsp, -0x20000",
        "push r11; push r11; push r10",
        "jmp rax",
        start = sym start,
    )
}

#[cfg(preload)]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {}
}
