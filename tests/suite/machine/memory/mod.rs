//! Memory instructions.
//!
//! All of them work on flat addresses, in which LDS and scratch have apertures. A vector memory or
//! LDS instruction reads its registers when it issues, and takes effect as late as the waits allow.

mod access;
mod global;
mod in_flight;
mod lds;
mod scalar;
mod space;
mod tensor;
mod transfer;

pub use access::Access;
pub use in_flight::InFlight;
pub use space::{FLAT_SCRATCH_BASE, Memory, SHARED_BASE, fresh_lds};

/// Each lane's flat address.
type Addresses = [u64; 32];
