//! Where the command gets its memory.

/// It asks for huge pages and reuses freed ones; page faults would be a third of the time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The C library would reserve 64 MiB for each thread and hardly use it, which on a machine with
/// many cores exhausts a `ulimit -v` of several GiB.
pub fn share_c_heap() {
    // SAFETY: it only sets a limit, and no other thread runs yet.
    #[cfg(target_env = "gnu")]
    unsafe {
        nix::libc::mallopt(nix::libc::M_ARENA_MAX, 1)
    };
}
