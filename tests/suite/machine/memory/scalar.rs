//! Scalar loads and prefetches (guide 8).
//!
//! A load takes effect at once. That nothing uses it too early is the hazard checker's job.

use super::access::Verb;
use crate::machine::number::Type::{B32, B64};
use crate::machine::wave::Wave;

impl Wave<'_> {
    pub fn scalar_memory_instruction(&mut self) {
        let name = self.step.name;
        let base = if name.ends_with("pc_rel") {
            self.pc
        } else {
            self.scalar(2 * self.step.field(5, 0), B64)
        };
        let address = base.wrapping_add_signed(self.step.signed_field(55, 32));
        let (data, extra) = (self.step.field(12, 6), self.sgpr(self.step.field(63, 57)));
        if name.starts_with("s_prefetch_") {
            let lines = data.wrapping_add(extra) % 32 + 1;
            return self.prefetch(address, 128 * lines as usize);
        }
        let Some(mut access) = self
            .step
            .access
            .filter(|access| matches!(access.verb, Verb::Load))
        else {
            return self.unknown();
        };
        let scale = if self.step.bit(56) {
            access.bytes as u64
        } else {
            1
        };
        let (address, dwords) = (
            address.wrapping_add(u64::from(extra) * scale),
            access.dwords(),
        );
        access.bytes = access.bytes.min(4);
        for dword in 0..dwords {
            let value = self.load_value(address.wrapping_add((4 * dword).into()), &access);
            self.set_scalar(data + dword, B32, value as u64);
        }
    }

    /// Real inputs prefetch past their image, so only the stepping that runs results minds.
    pub fn prefetch(&mut self, address: u64, size: usize) {
        if self.is_a0() && self.around.memory.borrow().bytes(address, size).is_none() {
            self.fail("a prefetch leaves the image");
        }
    }
}
