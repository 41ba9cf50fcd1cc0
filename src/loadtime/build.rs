//! How `libhotswap.so` is linked.

fn main() {
    let options = [
        "-soname,libhotswap.so",
        // The runtime closes its tools at shutdown. Ours stays, since the next `hsa_init` finds its
        // results there, and threads may still have destructors in it.
        "-z,nodelete",
        // A library's constructor may load a code object while `dlopen` holds the dynamic loader's
        // lock. This function takes that lock, so a worker that called it would wait for ever.
        // Renamed, the weak symbol stays undefined, and Rust uses thread-specific keys instead.
        "--wrap=__cxa_thread_atexit_impl",
    ];
    for option in options {
        println!("cargo::rustc-link-arg-cdylib=-Wl,{option}");
    }
    println!("cargo::rerun-if-changed=build.rs");
}
