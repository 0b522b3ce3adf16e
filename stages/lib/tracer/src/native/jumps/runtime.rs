//! The routines that all probes share, and the layout of the memory that each thread has for them.
//!
//! A thread finds its memory through the segment register `gs`, which Linux leaves unused. Probes
//! run on a stack of their own there, so that even the uninitialised bytes of the program's stack
//! stay as they are.
#![allow(unsafe_code)]

use whybroke_schemas::expr::register;
use whybroke_schemas::points::TEXT_LIMIT;

use super::meter;

/// The scratch registers rax, rdx, rcx and rsi, each at 8 times its DWARF number, and rsp.
pub(super) const SAVED: u32 = 0;
pub(in crate::native) const SAVED_RSP: u32 = SAVED + 8 * register::RSP as u32;
pub(super) const FLAGS: u32 = 64;
/// Where an indirect call or jump goes, and the return address of a call.
pub(super) const TARGET: u32 = 72;
pub(super) const RETURN: u32 = 80;
/// These four fields hold addresses.
pub(super) const CURSOR: u32 = 88;
pub(super) const LIMIT: u32 = 96;
pub(super) const STACK_POINTER: u32 = 104;
pub(super) const ZEROS_POINTER: u32 = 112;
/// 1 if the thread must trap where it lets others go on. [`LIMIT`] then becomes that.
pub(super) const IS_ORDERED: u32 = 120;
/// What a probe reads in place of unreadable memory.
pub(super) const ZEROS: u32 = 128;
/// A cache of 256 pages that were readable when last tried. Each is stored as its last address.
pub(super) const PAGES: u32 = 256;
/// The records start at this offset, and the probes' stack lies below it.
pub(super) const RECORDS: u32 = 4096;

/// The size of a record. It holds the probe's number with the marks above, a number that
/// only a survey uses, and the recorded word.
pub(in crate::native) const RECORD: usize = 16;
pub(super) const UNREADABLE: u32 = 1 << 31;
pub(super) const ABSENT: u32 = 1 << 30;
pub(super) const OPTIMIZED_OUT: u32 = 1 << 29;
/// The size of a string's record, which goes on with how many characters were wanted, how many were
/// copied, and the characters.
pub(super) const TEXT_RECORD: usize = RECORD + 16 + TEXT_LIMIT;

/// In a survey, the number of the record that comes first at the end of an epoch. Those that follow
/// have the numbers of their series.
pub(super) const EPOCH_NOTE: u32 = OPTIMIZED_OUT - 1;

/// The shared routines, in the order of the table at the start of their code.
#[derive(Clone, Copy)]
pub(super) enum RuntimeRoutine {
    /// Saves the scratch registers and the flags.
    Enter,
    /// Restores them, after a trap if the buffer is full.
    Leave,
    /// Where a thread stands after that trap.
    Drained,
    /// Checks that the thread can read the byte at rax. If it cannot, points rax to zeros and marks
    /// edx as unreadable.
    Check,
    /// Records the probe edx, the number esi and the word rax.
    Put,
    /// Records the same as `Put`, followed by up to rcx characters from the address in rax.
    PutText,
    /// Translates the address in [`TARGET`] to its place in the copy, using the tables that rax
    /// points to.
    Redirect,
    /// Counts into rax how many bytes at rax and at rcx are alike and not zero, up to esi.
    Prefix,
    /// Starts the next epoch. In a survey, it first records a checkpoint of each series that has
    /// grown. edx is for [`meter::IS_AT_ENTRY`].
    EndEpoch,
    /// As `Enter` and `Leave`, where nothing needs the flags.
    EnterBare,
    LeaveBare,
    /// `Put` and then `LeaveBare`, with which most probes end.
    PutAndLeaveBare,
}

std::arch::global_asm!(
    r#"
.pushsection .rodata
.globl whybroke_runtime, whybroke_runtime_end
whybroke_runtime:
    .long .Lenter - whybroke_runtime, .Lleave - whybroke_runtime, .Ldrained - whybroke_runtime
    .long .Lcheck - whybroke_runtime, .Lput - whybroke_runtime, .Lput_text - whybroke_runtime
    .long .Lredirect - whybroke_runtime, .Lprefix - whybroke_runtime, .Lend_epoch - whybroke_runtime
    .long .Lenter_bare - whybroke_runtime, .Lleave_bare - whybroke_runtime
    .long .Lput_and_leave_bare - whybroke_runtime

.macro put_record
    mov rcx, qword ptr gs:[{CURSOR}]
    mov [rcx], edx
    mov [rcx + 4], esi
    mov [rcx + 8], rax
    add rcx, {RECORD}
    mov qword ptr gs:[{CURSOR}], rcx
.endm

.macro restore_and_return
    mov rax, qword ptr gs:[{SAVED}]
    mov rdx, qword ptr gs:[{SAVED} + 8]
    mov rcx, qword ptr gs:[{SAVED} + 16]
    mov rsi, qword ptr gs:[{SAVED} + 32]
    ret
.endm

.Lenter:
    mov qword ptr gs:[{SAVED}], rax
    mov qword ptr gs:[{SAVED} + 8], rdx
    mov qword ptr gs:[{SAVED} + 16], rcx
    mov qword ptr gs:[{SAVED} + 32], rsi
    lahf
    seto al
    mov dword ptr gs:[{FLAGS}], eax
    ret

.Lenter_bare:
    mov qword ptr gs:[{SAVED}], rax
    mov qword ptr gs:[{SAVED} + 8], rdx
    mov qword ptr gs:[{SAVED} + 16], rcx
    mov qword ptr gs:[{SAVED} + 32], rsi
    ret

.Lput_and_leave_bare:
    put_record
    cmp rcx, qword ptr gs:[{LIMIT}]
    jae .Lfull
    restore_and_return

.Lleave_bare:
    mov rax, qword ptr gs:[{CURSOR}]
    cmp rax, qword ptr gs:[{LIMIT}]
    jae .Lfull
    restore_and_return

.Lleave:
    mov rax, qword ptr gs:[{CURSOR}]
    cmp rax, qword ptr gs:[{LIMIT}]
    jae .Lfull
.Lrestore:
    mov eax, dword ptr gs:[{FLAGS}]
    add al, 127
    sahf
    restore_and_return
.Lfull:
    int3
.Ldrained:
    jmp .Lrestore

.Lcheck:
    push rsi
    mov rcx, rax
    or rcx, 4095
    mov esi, eax
    shr esi, 12
    movzx esi, sil
    cmp rcx, qword ptr gs:[{PAGES} + 8 * rsi]
    jne .Lask
    pop rsi
    ret
// A fault would cost a program that blocks SIGSEGV its handler, so the kernel is asked. With a
// wrong `how`, rt_sigprocmask only reads its set, and fails with EFAULT or EINVAL.
.Lask:
    push rax
    push rdx
    push rdi
    push r10
    push r11
    push rcx
    push rsi
    lea rsi, [rcx - 7]
    mov edi, -1
    xor edx, edx
    mov r10d, 8
    mov eax, {RT_SIGPROCMASK}
    syscall
    cmp eax, -{EINVAL}
    pop rsi
    pop rcx
    pop r11
    pop r10
    pop rdi
    pop rdx
    pop rax
    jne .Lwild
    mov qword ptr gs:[{PAGES} + 8 * rsi], rcx
    pop rsi
    ret
.Lwild:
    mov rax, qword ptr gs:[{ZEROS_POINTER}]
    or edx, {UNREADABLE}
    pop rsi
    ret

.Lput:
    put_record
    ret

.Lput_text:
    push rdi
    push r8
    push r9
    mov rdi, qword ptr gs:[{CURSOR}]
    mov [rdi + 8], rax
    mov r9d, {TEXT_LIMIT}
    cmp rcx, r9
    cmovb r9, rcx
    mov [rdi + 16], r9
    xor r8d, r8d
    test rax, rax
    jz .Lcopied
    test edx, {UNREADABLE} | {ABSENT}
    jnz .Lcopied
// r8 of the r9 characters are copied. No load crosses a page, since the next may be unmapped.
.Lnext_page:
    cmp r8, r9
    jae .Lcopied
    call .Lcheck
.Lnext_word:
    mov ecx, eax
    and ecx, 4095
    cmp ecx, 4088
    ja .Lone_byte
    mov rsi, [rax]
    mov ecx, 8
    jmp .Lstore
.Lone_byte:
    movzx esi, byte ptr [rax]
    mov ecx, 1
.Lstore:
    btr edx, 31
    jc .Lcopied
    mov [rdi + r8 + 32], rsi
    add r8, rcx
    add rax, rcx
    test eax, 4095
    jz .Lnext_page
    cmp r8, r9
    jb .Lnext_word
.Lcopied:
    mov [rdi], edx
    mov [rdi + 24], r8
    add rdi, {TEXT_RECORD}
    mov qword ptr gs:[{CURSOR}], rdi
    pop r9
    pop r8
    pop rdi
    ret

// Each table is the start of a range of the original and its length, then for each of its bytes
// the place in the copy, or 0. All are counted from the table. A length of 0 ends the list.
.Lredirect:
    mov edx, [rax + 4]
    test edx, edx
    jz .Lredirected
    movsxd rsi, dword ptr [rax]
    mov rcx, qword ptr gs:[{TARGET}]
    sub rcx, rax
    sub rcx, rsi
    cmp rcx, rdx
    jb .Lwithin
    lea rax, [rax + 4 * rdx + 8]
    jmp .Lredirect
.Lwithin:
    movsxd rcx, dword ptr [rax + 4 * rcx + 8]
    jrcxz .Lredirected
    add rcx, rax
    mov qword ptr gs:[{TARGET}], rcx
.Lredirected:
    ret

// edi counts. A small number is no pointer, and is not worth a system call.
.Lprefix:
    push rdx
    push rdi
    push r8
    push r9
    push r10
    mov r8, rax
    mov r9, rcx
    xor edi, edi
    shr rax, 16
    jz .Lcounted
.Lnext_byte:
    lea rax, [r8 + rdi]
    call .Lfetch
    mov r10d, eax
    lea rax, [r9 + rdi]
    call .Lfetch
    cmp eax, r10d
    jne .Lcounted
    test eax, eax
    jz .Lcounted
    inc edi
    cmp edi, esi
    jb .Lnext_byte
.Lcounted:
    mov eax, edi
    pop r10
    pop r9
    pop r8
    pop rdi
    pop rdx
    ret
.Lfetch:
    test edi, edi
    jz .Lnew_page
    test eax, 4095
    jnz .Lknown_page
.Lnew_page:
    call .Lcheck
.Lknown_page:
    movzx eax, byte ptr [rax]
    ret

.Lend_epoch:
    mov qword ptr gs:[{IS_AT_ENTRY}], rdx
    mov qword ptr gs:[{TICKS}], {EPOCH_TICKS}
    cmp qword ptr gs:[{SURVEYED}], 0
    je .Lnoted
    push rdi
    // How many bytes wait in the standard output's buffer tells which epoch has printed them.
    xor esi, esi
    mov rax, qword ptr gs:[{STANDARD_OUTPUT}]
    test rax, rax
    jz .Lnote_epoch
    mov rsi, [rax + {WRITE_POINTER}]
    sub rsi, [rax + {WRITE_BASE}]
.Lnote_epoch:
    mov edx, {EPOCH_NOTE}
    mov rax, qword ptr gs:[{EPOCH}]
    call .Lput
    mov edx, -1
    mov rdi, {FIRST_SERIES} - {SERIES_SIZE}
.Lnext_series:
    inc edx
    add rdi, {SERIES_SIZE}
    lea eax, [rdx + 1]
    cmp rax, qword ptr gs:[{SURVEYED}]
    jae .Lsurveyed
    mov rax, qword ptr gs:[rdi + {COUNT}]
    mov rcx, qword ptr gs:[rdi + {NOTED_COUNT}]
    xor rcx, rax
    jz .Lnext_series
    mov qword ptr gs:[rdi + {NOTED_COUNT}], rax
    // The highest bit that has changed is the lowest of the roundest count since then.
    bsr rcx, rcx
    shr rax, cl
    shl rax, cl
    mov esi, dword ptr gs:[rdi + 8 * rcx + {ROUND_SUMS}]
    xor esi, dword ptr gs:[rdi + 8 * rcx + {ROUND_SUMS} + 4]
    call .Lput
    jmp .Lnext_series
.Lsurveyed:
    pop rdi
.Lnoted:
    mov rax, qword ptr gs:[{EPOCH}]
    inc rax
    mov qword ptr gs:[{EPOCH}], rax
    cmp rax, qword ptr gs:[{ALARM}]
    jne .Lbegun
    mov qword ptr gs:[{LIMIT}], 0
.Lbegun:
    ret
whybroke_runtime_end:
.popsection
"#,
    SAVED = const SAVED,
    FLAGS = const FLAGS,
    TARGET = const TARGET,
    CURSOR = const CURSOR,
    LIMIT = const LIMIT,
    ZEROS_POINTER = const ZEROS_POINTER,
    PAGES = const PAGES,
    RECORD = const RECORD,
    TEXT_RECORD = const TEXT_RECORD,
    TEXT_LIMIT = const TEXT_LIMIT,
    UNREADABLE = const UNREADABLE,
    ABSENT = const ABSENT,
    EPOCH_NOTE = const EPOCH_NOTE,
    EPOCH_TICKS = const meter::EPOCH_TICKS,
    TICKS = const meter::TICKS as i32,
    EPOCH = const meter::EPOCH as i32,
    ALARM = const meter::ALARM as i32,
    IS_AT_ENTRY = const meter::IS_AT_ENTRY as i32,
    SURVEYED = const meter::SURVEYED as i32,
    STANDARD_OUTPUT = const meter::STANDARD_OUTPUT as i32,
    SERIES_SIZE = const meter::SERIES_SIZE,
    COUNT = const meter::COUNT,
    NOTED_COUNT = const meter::NOTED_COUNT,
    ROUND_SUMS = const meter::ROUND_SUMS,
    FIRST_SERIES = const meter::series(0) as i32,
    WRITE_BASE = const whybroke_dependences::WRITE_BASE,
    WRITE_POINTER = const whybroke_dependences::WRITE_POINTER,
    RT_SIGPROCMASK = const nix::libc::SYS_rt_sigprocmask,
    EINVAL = const nix::libc::EINVAL,
);

/// The machine code, which runs at any address.
pub(super) fn code() -> &'static [u8] {
    unsafe extern "C" {
        static whybroke_runtime: u8;
        static whybroke_runtime_end: u8;
    }
    let (start, end) = (&raw const whybroke_runtime, &raw const whybroke_runtime_end);
    // SAFETY: the two symbols bound the read-only bytes that are assembled above.
    unsafe { std::slice::from_raw_parts(start, end.addr() - start.addr()) }
}

impl RuntimeRoutine {
    /// The routine's offset from the start of [`code`].
    pub(super) fn offset(self) -> usize {
        u32::from_le_bytes(code().as_chunks().0[self as usize]) as usize
    }
}
