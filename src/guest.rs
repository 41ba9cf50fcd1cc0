//! What lets the library live in another program's process.
//!
//! `rayon`'s global pool would stay behind after a call. Its threads would take the host's
//! signals and outlive `dlclose`, and a forked child would wait for them for ever. So each call
//! has a pool of its own, whose threads are joined before it returns.

use std::any::Any;
use std::num::NonZeroUsize;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread;

use nix::sys::signal::{SigSet, SigmaskHow, Signal};

use crate::error::{Error, Result, printable};
use crate::request::Request;

/// A thread takes about as long to start and join as a few KiB of code take to rewrite.
const INPUT_BYTES_PER_THREAD: usize = 16 << 10;

/// Runs the parallel `work` on `input`, and turns a panic into an error.
pub fn run<R: Send>(input: &[u8], request: &Request, work: impl FnOnce() -> R + Send) -> Result<R> {
    run_for(input.len(), request, work)
}

/// [`run`] for an input of `size` bytes that is not in memory.
pub fn run_for<R: Send>(
    size: usize,
    request: &Request,
    work: impl FnOnce() -> R + Send,
) -> Result<R> {
    let work = || catch_unwind(AssertUnwindSafe(work)).map_err(|panic| internal(&*panic));
    if rayon::current_thread_index().is_some() {
        return work();
    }
    let mut threads = Vec::new();
    let pool = rayon::ThreadPoolBuilder::new()
        .num_threads(thread_count(size, request))
        .spawn_handler(|worker| {
            threads.push(spawn_without_signals(|| worker.run())?);
            Ok(())
        })
        .build();
    // Dropping the pool, or failing to build it, tells its threads to end.
    let result = pool.map(|pool| pool.install(work));
    for thread in threads {
        thread.join().map_err(|panic| internal(&*panic))?;
    }
    result.map_err(|error| Error::OutOfResources(format!("cannot start a thread: {error}")))?
}

/// A buffer of zeros for a result. Its pages stay untouched, so that threads can share the faults.
pub fn zeroed(size: usize) -> Result<Vec<u8>> {
    bytemuck::allocation::try_zeroed_vec(size).map_err(|()| out_of_memory(size))
}

pub fn out_of_memory(size: usize) -> Error {
    Error::OutOfResources(format!("out of memory for {size} bytes"))
}

fn thread_count(size: usize, request: &Request) -> usize {
    let useful = size / INPUT_BYTES_PER_THREAD;
    if useful <= 1 {
        return 1;
    }
    let most = request
        .threads
        .or_else(|| thread::available_parallelism().ok());
    most.map_or(1, NonZeroUsize::get).min(useful)
}

/// A new thread inherits the signal mask, so it never runs a handler that the host meant for its own.
fn spawn_without_signals(
    work: impl FnOnce() + Send + 'static,
) -> std::io::Result<thread::JoinHandle<()>> {
    let mut blocked = SigSet::all();
    // A fault that is blocked ends the process without the host's crash handler.
    for fault in [
        Signal::SIGSEGV,
        Signal::SIGBUS,
        Signal::SIGILL,
        Signal::SIGFPE,
    ] {
        blocked.remove(fault);
    }
    let callers_mask = blocked.thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
    let thread = thread::Builder::new().name("hotswap".into()).spawn(work);
    callers_mask.thread_set_mask()?;
    thread
}

fn internal(panic: &(dyn Any + Send)) -> Error {
    let formatted = panic.downcast_ref::<String>().map(String::as_str);
    let message = formatted.or_else(|| panic.downcast_ref().copied());
    Error::Internal(printable(message.unwrap_or("a panic").as_bytes()))
}
