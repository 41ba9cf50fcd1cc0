//! Where the modelled A0 differs from B0 in a single instruction. `hazards` has the sequences.

use super::Silicon;
use super::barrier::CLUSTER_BARRIER;
use super::float::{self, Format};
use super::instruction::Unit;
use super::matrix::F8F6F4;
use super::wave::{FLAT_SCRATCH_LO, M0, Wave};

const MULTICAST_MASK: u32 = 0xFFFF;

/// The errata that give a wrong value.
impl Silicon {
    /// R3.
    pub fn misreports_first_at(self, barrier: i32) -> bool {
        self == Self::A0 && barrier == CLUSTER_BARRIER
    }

    /// R4: A0 needs these addresses aligned; the model drops their low bits.
    pub fn two_address_mask(self, bytes: u32) -> u32 {
        if self == Self::A0 { !(bytes - 1) } else { !0 }
    }

    /// R5.
    pub fn addtid_base_mask(self) -> u32 {
        if self == Self::A0 { 0xFFFF } else { 0xF_FFFF }
    }

    /// R8: whether a 64-bit read gives the whole base, and not the half that the selector names.
    pub fn reads_whole_scratch_base(self, selector: u32, name: &str) -> bool {
        self == Self::B0 || selector == FLAT_SCRATCH_LO && name.starts_with("s_")
    }

    /// C1: A0 ignores the bit that selects UE5M3.
    pub fn fp8_format(self, clamp: bool) -> Format {
        if clamp && self == Self::B0 {
            float::UE5M3
        } else {
            float::FP8
        }
    }
}

impl Wave<'_> {
    /// Faults if the instruction that just ran is one that the stepping cannot run.
    pub fn watch_for_errata(&mut self) {
        if self.around.model.has_shared_hazards && self.dual_reads_last_vgpr() {
            self.fail("its second half reads the last VGPR wrongly");
        }
        if let Some(fault) = self.is_a0().then(|| self.fault_on_a0()).flatten() {
            self.fail(fault);
        }
    }

    /// H2.
    fn dual_reads_last_vgpr(&self) -> bool {
        let step = &self.step;
        step.name.starts_with("v_dual")
            && step
                .operations
                .first()
                .is_some_and(|first| first.meaning.result.is_wide())
            && step.reads[step.last_operation_reads..].contains(&self.last_vgpr())
    }

    fn fault_on_a0(&self) -> Option<&'static str> {
        let step = &self.step;
        let has_mask = |selector| self.peek_sgpr(selector) & MULTICAST_MASK != 0;
        let first_block_of_16 = || if step.name.ends_with('8') { 8 } else { 4 };
        Some(match step.name {
            _ if step.unit == Unit::Matrix => return self.matrix_fault_on_a0(),
            "s_add_pc_i64" => "page fault",
            "s_monitor_sleep" if step.bit(15) => "it never wakes",
            "tensor_load_to_lds" if has_mask(step.field(79, 72)) => {
                "a multicast mask hangs the wave"
            }
            name if name.starts_with("cluster_") && has_mask(M0) => "multicast is misrouted",
            name if name.starts_with("v_cvt_scale_pk")
                && step.field(14, 11) & first_block_of_16() != 0 =>
            {
                "A0 has no scale blocks of 16"
            }
            _ => return None,
        })
    }

    fn matrix_fault_on_a0(&self) -> Option<&'static str> {
        let (opcode, is_scaled) = (self.step.matrix_opcode(), self.step.has_scale_prefix());
        Some(match opcode {
            0x80.. => "A0 has no such opcode",
            F8F6F4 if !is_scaled => "A0 cannot resume this without a prefix",
            _ if is_scaled && self.step.field(58, 50) != 0x100 => {
                "the prefix's unused source stalls the scalar unit"
            }
            _ => return None,
        })
    }
}
