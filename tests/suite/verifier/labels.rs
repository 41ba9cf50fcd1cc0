//! Faults in what the result says about its processor.

use hotswap_rewrite::Request;

use super::{Output, assert_caught_in};
use crate::containers::packed::SAMPLE;
use crate::support::main_request;

const FLAGS: usize = 48;

/// Overwrites the start of a text in the metadata.
fn respell(output: &mut Output, old: &str, new: &str) {
    let at = output.find(output.start_of(".note"), old.as_bytes());
    output.bytes[at..][..new.len()].copy_from_slice(new.as_bytes());
}

#[test]
fn a_retargeted_object_must_name_the_new_processor() {
    let [source, target] = ["gfx1250", "gfx1250-strict"].map(|name| name.parse().unwrap());
    assert_caught_in(
        SAMPLE,
        &Request::new(source, target).unwrap(),
        &[
            (
                |o| o.bytes[FLAGS] = 0x49,
                "machine 0x49, and should be 0xeb",
            ),
            (
                |o| o.bytes[FLAGS] = 0x5a,
                "machine 0x5a, and should be 0xeb",
            ),
            (|o| o.bytes[FLAGS + 1] ^= 2, "identity"),
            (
                |o| respell(o, "0-strict", "0:xnack-"),
                "does not name gfx1250-strict",
            ),
            (
                |o| respell(o, "1250-strict", "1251"),
                "does not name gfx1250-strict",
            ),
            (
                |o| respell(o, "amd-amdhsa", "amd-amdpal"),
                "changed in more than",
            ),
            (
                |o| respell(o, "amdhsa.target", "amdhsa.tarmac"),
                "changed in more than",
            ),
        ],
    );
}

#[test]
fn any_other_object_must_keep_its_processor() {
    assert_caught_in(
        SAMPLE,
        &main_request(),
        &[
            (
                |o| o.bytes[FLAGS] = 0xeb,
                "machine 0xeb, and should be 0x49",
            ),
            (
                |o| respell(o, "--gfx1250", "--gfx1251"),
                "changed in more than",
            ),
        ],
    );
}
