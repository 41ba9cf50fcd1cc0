//! Scalar arithmetic, control flow and hardware registers.

use super::Event;
use super::wave::Type::{B32, B64, I64};
use super::wave::{EXEC, M0, Type, VCC, Wave};

const BANK_BITS: u32 = 0xFF << 12;
const HW_REG_MODE: u32 = 1;
const HW_REG_SCHED_MODE: u32 = 26;
const HW_REG_IB_STS2: u32 = 28;
const CLUSTER_BARRIER: i32 = -3;

impl Wave<'_> {
    pub fn scalar_instruction(&mut self) {
        match self.step.field(31, 23) {
            0x17D => self.sop1(),
            0x17E => self.sopc(),
            0x17F => self.sopp(),
            0x160.. => self.sopk(),
            _ => self.sop2(),
        }
    }

    fn operand_type(&self) -> Type {
        match &self.step.name[self.step.name.len() - 3..] {
            "b64" | "u64" => B64,
            "i64" => I64,
            _ => B32,
        }
    }

    fn scalar_sources(&mut self) -> [u64; 2] {
        let kind = self.operand_type();
        [0, 8].map(|low| self.scalar(self.step.field(low + 7, low), kind))
    }

    fn set_destination(&mut self, value: u64) {
        self.set_scalar(self.step.field(22, 16), self.operand_type(), value);
    }

    fn destination(&mut self) -> u64 {
        self.scalar(self.step.field(22, 16), self.operand_type())
    }

    fn jump(&mut self, target: u64) {
        self.pc = target;
        self.step.jumped = true;
    }

    fn branch(&mut self, taken: bool) {
        if taken {
            self.jump(
                self.pc
                    .wrapping_add_signed(4 * self.step.signed_field(15, 0)),
            );
        }
    }

    fn sop1(&mut self) {
        if self.step.name == "s_get_pc_i64" {
            return self.set_destination(self.pc);
        }
        let source = self.scalar(self.step.field(7, 0), self.operand_type());
        match self.step.name {
            "s_mov_b32" | "s_mov_b64" => self.set_destination(source),
            "s_cmov_b32" => {
                let old = self.destination();
                self.set_destination(if self.scc { source } else { old });
            }
            "s_bitset1_b32" => {
                let old = self.destination();
                self.set_destination(old | 1 << (source % 32));
            }
            "s_abs_i32" => {
                self.set_destination((source as i32).unsigned_abs().into());
                self.scc = source != 0;
            }
            "s_set_pc_i64" => self.jump(source),
            "s_swap_pc_i64" => {
                self.set_destination(self.pc);
                self.jump(source);
            }
            "s_add_pc_i64" if self.is_a0() => self.fail("page fault"),
            "s_add_pc_i64" => self.jump(self.pc.wrapping_add(source)),
            "s_barrier_signal" => self.record(Event::Barrier(source as i32)),
            "s_barrier_signal_isfirst" => {
                self.record(Event::Barrier(source as i32));
                let is_wrong = self.is_a0() && source as i32 == CLUSTER_BARRIER;
                self.scc = self.launch.first_at_barriers != is_wrong;
            }
            _ => self.step.unknown(),
        }
    }

    fn sop2(&mut self) {
        let [a, b] = self.scalar_sources();
        let carry = u64::from(self.scc);
        let tested = |value: u64| (value, Some(value != 0));
        let carried = |value: u64| (value, Some(value >> 32 != 0));
        let (value, scc) = match self.step.name {
            "s_add_co_u32" => carried(a + b),
            "s_add_co_ci_u32" => carried(a + b + carry),
            "s_sub_co_u32" => carried(a.wrapping_sub(b)),
            "s_sub_co_ci_u32" => carried(a.wrapping_sub(b + carry)),
            "s_add_co_i32" => (a + b, Some((a as i32).checked_add(b as i32).is_none())),
            "s_add_nc_u64" => (a.wrapping_add(b), None),
            "s_sub_nc_u64" => (a.wrapping_sub(b), None),
            "s_mul_i32" => (a * b, None),
            "s_and_b32" | "s_and_b64" => tested(a & b),
            "s_or_b32" | "s_or_b64" => tested(a | b),
            "s_xor_b32" | "s_xor_b64" => tested(a ^ b),
            "s_lshl_b32" => tested(a << (b % 32) & 0xFFFF_FFFF),
            "s_lshr_b32" => tested(a >> (b % 32)),
            "s_cselect_b32" | "s_cselect_b64" => (if self.scc { a } else { b }, None),
            "s_pack_hh_b32_b16" => (a >> 16 | b & 0xFFFF_0000, None),
            _ => self.step.unknown(),
        };
        self.set_destination(value);
        self.scc = scc.unwrap_or(self.scc);
    }

    fn sopc(&mut self) {
        let [a, b] = self.scalar_sources();
        self.scc = match self.step.name {
            "s_cmp_eq_u32" | "s_cmp_eq_u64" => a == b,
            "s_cmp_lg_u32" | "s_cmp_lg_u64" => a != b,
            "s_cmp_ge_i32" => a as i32 >= b as i32,
            _ => self.step.unknown(),
        };
    }

    fn sopk(&mut self) {
        let immediate = self.step.signed_field(15, 0);
        match self.step.name {
            "s_movk_i32" => self.set_destination(immediate as u64),
            "s_mulk_i32" => {
                let old = self.destination();
                self.set_destination(old.wrapping_mul(immediate as u64));
            }
            "s_call_i64" => {
                self.set_destination(self.pc);
                self.branch(true);
            }
            "s_getreg_b32" => {
                let (id, offset, mask) = self.hardware_field();
                let register = match id {
                    HW_REG_MODE => self.mode,
                    // The other bits are set, so that a read of the wrong field shows.
                    HW_REG_IB_STS2 => self.launch.cluster_id << 6 | !0x3C0,
                    _ => self.step.unknown(),
                };
                self.set_destination(((register & mask) >> offset).into());
            }
            "s_setreg_b32" => {
                let value = self.destination();
                self.set_hardware_register(value as u32);
            }
            "s_setreg_imm32_b32" => self.set_hardware_register(self.step.literal(4) as u32),
            _ => self.step.unknown(),
        }
    }

    /// The register, offset and mask that a `hwreg` operand names.
    fn hardware_field(&self) -> (u32, u32, u32) {
        let offset = self.step.field(10, 6);
        let mask = u32::MAX >> (31 - self.step.field(15, 11)) << offset;
        (self.step.field(5, 0), offset, mask)
    }

    fn set_hardware_register(&mut self, value: u32) {
        match self.hardware_field() {
            (HW_REG_MODE, offset, mask) => {
                // Whatever field is named, the banks are taken from the unshifted value.
                let mode = self.mode & !mask | value << offset & mask;
                self.mode = mode & !BANK_BITS | value & BANK_BITS;
            }
            (HW_REG_SCHED_MODE, 0, 3) => self.expert_scheduling = value & 3 == 2,
            _ => self.step.unknown(),
        }
    }

    fn sopp(&mut self) {
        match self.step.name {
            "s_branch" => self.branch(true),
            "s_cbranch_scc0" => self.branch(!self.scc),
            "s_cbranch_scc1" => self.branch(self.scc),
            "s_cbranch_vccz" | "s_cbranch_vccnz" | "s_cbranch_execz" | "s_cbranch_execnz" => {
                let mask = self.sgpr(if self.step.name.contains("vcc") {
                    VCC
                } else {
                    EXEC
                });
                self.branch((mask != 0) == self.step.name.ends_with("nz"));
            }
            "s_set_vgpr_msb" => {
                let banks = (self.step.field(7, 0) as u8).rotate_left(2);
                self.mode = self.mode & !BANK_BITS | u32::from(banks) << 12;
            }
            "s_denorm_mode" => self.mode = self.mode & !0xF0 | self.step.field(3, 0) << 4,
            "s_barrier_leave" => self.scc = self.launch.first_at_barriers,
            "s_monitor_sleep" if self.is_a0() && self.step.bit(15) => self.fail("it never wakes"),
            "s_ttracedata" => {
                let value = self.sgpr(M0);
                self.record(Event::Marker(value));
            }
            "s_ttracedata_imm" => self.record(Event::Marker(self.step.field(15, 0))),
            "s_code_end" | "s_trap" => self.fail("this must never run"),
            "s_nop" | "s_clause" | "s_delay_alu" | "s_barrier_wait" | "s_monitor_sleep"
            | "s_endpgm" => {}
            _ if self.step.frees_vgprs() => {}
            name if name.starts_with("s_wait_") => {}
            _ => self.step.unknown(),
        }
    }
}
