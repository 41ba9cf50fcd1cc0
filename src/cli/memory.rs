//! Where the command gets its memory.

/// mimalloc asks for huge pages and reuses freed ones. Without that, page faults take a third of a run.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Sets both allocators up for one short run. Call it before any thread is started.
pub fn tune() {
    // At exit mimalloc would hand its memory back piece by piece; the kernel takes it all at once.
    const SKIP_CLEAN_UP: std::ffi::c_long = 2;
    mimalloc::option_set(mimalloc::sys::mi_option_destroy_on_exit, SKIP_CLEAN_UP);
    // The C library would reserve 64 MiB for each thread and hardly use it, which on a machine with
    // many cores exhausts a `ulimit -v` of several GiB.
    // SAFETY: it only sets a limit, and no other thread runs yet.
    #[cfg(target_env = "gnu")]
    unsafe {
        nix::libc::mallopt(nix::libc::M_ARENA_MAX, 1)
    };
}
