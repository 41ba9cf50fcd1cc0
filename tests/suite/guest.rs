//! The library inside another program: threads, signals, panics and errors.

use std::cell::RefCell;
use std::sync::{Arc, Mutex};

use hotswap_rewrite::report::Status;
use hotswap_rewrite::{Error, rewrite, rewrite_bytes, rewrite_with_progress};
use object::{Object as _, ObjectSymbol as _};

use crate::support::{assemble, main_request};

const SAMPLE: &[u8] = include_bytes!("../sample/stencil.co");

/// The signals that the calling thread blocks, as the kernel sees them.
fn blocked_signals() -> u64 {
    let status = std::fs::read_to_string("/proc/thread-self/status").unwrap();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigBlk:"));
    u64::from_str_radix(mask.unwrap().trim(), 16).unwrap()
}

#[test]
fn no_thread_outlives_a_call() {
    thread_local!(static HELD: RefCell<Option<Arc<()>>> = const { RefCell::new(None) });
    let token = Arc::new(());
    let hold = |_| {
        HELD.set(Some(token.clone()));
        assert!(Arc::strong_count(&token) > 1);
    };
    let outcome = rewrite_with_progress(SAMPLE, &main_request(), &hold);
    assert_eq!(outcome.report.status, Status::Rewritten);
    // A thread drops its share of the token only as it ends.
    assert_eq!(Arc::strong_count(&token), 1);
}

#[test]
fn workers_block_the_hosts_signals_and_the_caller_keeps_its_mask() {
    let (before, in_worker) = (blocked_signals(), Mutex::new(0));
    let note = |_| *in_worker.lock().unwrap() = blocked_signals();
    rewrite_with_progress(SAMPLE, &main_request(), &note);
    let is_blocked = |signal: i32| *in_worker.lock().unwrap() >> (signal - 1) & 1 == 1;
    assert!(is_blocked(nix::libc::SIGINT) && is_blocked(nix::libc::SIGPROF));
    assert!(!is_blocked(nix::libc::SIGSEGV));
    assert_eq!(blocked_signals(), before);
}

#[test]
fn a_request_limits_the_threads() {
    let large = [SAMPLE, &[0; 1 << 20]].concat();
    for most in [1, 3] {
        let (mut request, seen) = (main_request(), Mutex::new(0));
        request.threads = most.try_into().ok();
        let note = |_| *seen.lock().unwrap() = rayon::current_num_threads();
        rewrite_with_progress(&large, &request, &note);
        assert_eq!(*seen.lock().unwrap(), most);
    }
}

#[test]
fn a_panic_becomes_an_error() {
    let outcome = rewrite_with_progress(SAMPLE, &main_request(), &|_| panic!("planted"));
    assert_eq!(outcome.result, Err(Error::Internal("planted".into())));
    assert_eq!(outcome.report.status, Status::Refused);
}

#[test]
fn the_bytes_are_the_same_without_a_report() {
    let expected = rewrite(SAMPLE, &main_request()).result.unwrap().unwrap();
    assert_eq!(rewrite_bytes(&expected, &main_request()), Ok(None));
    assert_eq!(rewrite_bytes(SAMPLE, &main_request()), Ok(Some(expected)));
}

#[test]
fn a_refusal_gives_its_kernel_address_and_rule() {
    let input = assemble(concat!(
        include_str!("../../lit/Inputs/kernel.inc"),
        "kernel convert\n s_nop 0\n v_cvt_pk_fp8_f16 v0, v1 clamp\n s_endpgm\n end convert\n metadata"
    ));
    let file = object::File::parse(&*input).unwrap();
    let site = file.symbol_by_name("convert").unwrap().address() + 4;
    let Err(Error::Refused(refusal)) = rewrite_bytes(&input, &main_request()) else {
        panic!("it is not refused");
    };
    assert_eq!(refusal.kernel.as_deref(), Some("convert"));
    assert_eq!(refusal.address, Some(site));
    assert_eq!(refusal.rule, Some("C2-unsupported-conversions"));
}
