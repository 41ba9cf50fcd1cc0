//! LLVM's calling convention, which is all that is known about code in other objects.

use std::ops::Range;

use super::{Registers, SGPRS, VGPR_GRANULE, VGPRS};
use crate::isa::Value;

/// Where the return address is.
pub const LINK_REGISTER: Value = Value::Scalar(30);

/// The arguments in s0 to s29, the return address, and the stack pointer in s32.
const ARGUMENT_SGPRS: Range<u8> = 0..33;
/// A call to an unknown function passes the work-item ids in the last, so its wave owns them all.
pub const ARGUMENT_VGPRS: Range<u16> = 0..32;
/// Clang returns at most this much of a structure in registers. Only a vector can take more, and
/// the function must then write the last argument register, which held the ids.
pub const RESULT_VGPRS: Range<u16> = 0..16;
/// Above the arguments, stripes of this many registers are the caller's and the callee's in turn.
const STRIPE: u16 = 8;

/// Whether a function is the body of an OpenCL kernel. Clang exports that so that other kernels can
/// be linked to call it. OpenCL has no function pointers and the loader binds no functions, so once
/// it is linked, all its callers are known.
pub fn is_kernel_body(name: &[u8]) -> bool {
    name.starts_with(b"__clang_ocl_kern_imp_")
}

/// The registers that a callee may read.
pub fn arguments() -> Registers {
    let mut registers = Registers::default();
    registers.add_scalars(ARGUMENT_SGPRS);
    registers.add_vectors(ARGUMENT_VGPRS);
    registers
}

/// The registers in which a function may return what it was given, without naming them.
pub fn results() -> Registers {
    let mut registers = Registers::default();
    registers.add_vectors(RESULT_VGPRS);
    registers
}

/// The argument VGPRs that a function returns only if it writes them, or gets them from a callee.
pub fn wide_results() -> Registers {
    arguments().only_vectors().without(&results())
}

/// The registers that a callee leaves as they were.
pub fn callee_saved() -> Registers {
    let mut registers = Registers::default();
    for sgprs in [30..40, 48..56, 64..72, 80..88, 96..SGPRS] {
        registers.add_scalars(sgprs);
    }
    for first in (ARGUMENT_VGPRS.end + STRIPE..VGPRS).step_by(2 * usize::from(STRIPE)) {
        registers.add_vectors(first..first + STRIPE);
    }
    registers
}

/// The registers that a caller may read after a return. A vector result can fill all argument VGPRs.
pub fn read_after_return() -> Registers {
    arguments().only_vectors().with(&callee_saved())
}

/// The VGPRs that a kernel must have to call a function which names `count` of them.
pub fn vgprs_to_call(count: u16) -> u16 {
    count.max(ARGUMENT_VGPRS.end).next_multiple_of(VGPR_GRANULE)
}

/// The registers through which a function and code that we cannot see may exchange values.
pub fn shared() -> Registers {
    arguments().with(&callee_saved())
}
