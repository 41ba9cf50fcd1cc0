//! Which agents are A0 GPUs.

use std::ffi::c_void;

use hotswap_rewrite::Stepping;

use super::hsa::{self, Agent, HsaStatus};

/// Whether code for `agent` must be fit for A0. A load that names no agent may run on any.
pub fn needs_a0_code(agent: Option<Agent>, forced: Option<Stepping>) -> Result<bool, HsaStatus> {
    match agent {
        Some(agent) => is_a0(agent, forced),
        None => has_a0(forced),
    }
}

fn is_a0(agent: Agent, forced: Option<Stepping>) -> Result<bool, HsaStatus> {
    // SAFETY: the name is 64 bytes.
    let name: [u8; 64] = unsafe { attribute(agent, hsa::AGENT_INFO_NAME, [0; 64])? };
    // CPUs and other GPUs have revision 0 too.
    if !name.starts_with(b"gfx1250\0") && !name.starts_with(b"gfx1250-strict\0") {
        return Ok(false);
    }
    match forced {
        Some(stepping) => Ok(stepping == Stepping::A0),
        // SAFETY: the revision is a `u32`.
        None => Ok(unsafe { attribute(agent, hsa::AGENT_INFO_ASIC_REVISION, 0u32)? } == 0),
    }
}

fn has_a0(mut forced: Option<Stepping>) -> Result<bool, HsaStatus> {
    extern "C" fn stop_at_a0(agent: Agent, forced: *mut c_void) -> HsaStatus {
        // SAFETY: it is the pointer that is passed below.
        match is_a0(agent, unsafe { *forced.cast() }) {
            Ok(true) => hsa::INFO_BREAK,
            Ok(false) => hsa::SUCCESS,
            Err(status) => status,
        }
    }
    // SAFETY: `forced` outlives the call.
    match unsafe { hsa::ITERATE_AGENTS.next()(stop_at_a0, (&raw mut forced).cast()) } {
        hsa::INFO_BREAK => Ok(true),
        hsa::SUCCESS => Ok(false),
        status => Err(status),
    }
}

/// # Safety
/// `T` is the attribute's type.
unsafe fn attribute<T>(agent: Agent, attribute: u32, mut value: T) -> Result<T, HsaStatus> {
    // SAFETY: the caller vouches for the type.
    match unsafe { hsa::AGENT_GET_INFO.next()(agent, attribute, (&raw mut value).cast()) } {
        hsa::SUCCESS => Ok(value),
        status => Err(status),
    }
}
