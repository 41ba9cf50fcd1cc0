//! The scalar instructions that are not arithmetic: control flow, waits and hardware registers.

use super::Event;
use super::instruction::Counter;
use super::number::Type::{B32, B64, I64};
use super::wave::{EXEC, M0, SCC, VCC, Wave};

const BANK_BITS: u32 = 0xFF << 12;
const HW_REG_MODE: u32 = 1;
const HW_REG_SCHED_MODE: u32 = 26;
const HW_REG_IB_STS2: u32 = 28;

impl Wave<'_> {
    pub fn control_instruction(&mut self) {
        let (destination, source) = (self.step.field(22, 16), self.step.field(7, 0));
        match self.step.name {
            "s_nop" | "s_clause" | "s_delay_alu" | "s_wait_alu" | "s_setprio" => {}
            _ if self.step.frees_vgprs() => {}
            _ if !self.step.waits.is_empty() => self.wait(&self.step.waits.clone()),
            "s_get_pc_i64" => self.set_scalar(destination, B64, self.pc),
            "s_set_pc_i64" | "s_swap_pc_i64" => {
                let target = self.scalar(source, I64);
                if self.step.name == "s_swap_pc_i64" {
                    self.set_scalar(destination, B64, self.pc);
                }
                self.jump(target);
            }
            "s_add_pc_i64" => {
                let distance = self.scalar(source, I64);
                self.jump(self.pc.wrapping_add(distance));
            }
            "s_call_i64" => {
                self.set_scalar(destination, B64, self.pc);
                self.branch(true);
            }
            "s_branch" => self.branch(true),
            "s_cbranch_scc0" => self.branch_on(SCC, false),
            "s_cbranch_scc1" => self.branch_on(SCC, true),
            "s_cbranch_vccz" => self.branch_on(VCC, false),
            "s_cbranch_vccnz" => self.branch_on(VCC, true),
            "s_cbranch_execz" => self.branch_on(EXEC, false),
            "s_cbranch_execnz" => self.branch_on(EXEC, true),
            "s_barrier_signal" | "s_barrier_signal_isfirst" => {
                let id = self.scalar(source, B32) as i32;
                let is_first = self.signal_barrier(id);
                if self.step.name.ends_with("isfirst") {
                    self.scc = is_first != self.around.model.silicon.misreports_first_at(id);
                }
            }
            "s_barrier_wait" => self.wait_at_barrier(self.step.signed_field(15, 0) as i32),
            "s_barrier_leave" => self.scc = self.around.barriers[0].borrow().is_unsignalled(),
            "s_sleep" | "s_monitor_sleep" => self.yields = true,
            "s_getreg_b32" => self.get_hardware_register(destination),
            "s_setreg_b32" => {
                let value = self.sgpr(destination);
                self.set_hardware_register(value);
            }
            "s_setreg_imm32_b32" => self.set_hardware_register(self.step.literal(4) as u32),
            "s_set_vgpr_msb" => {
                let banks = (self.step.field(7, 0) as u8).rotate_left(2);
                self.mode = self.mode & !BANK_BITS | u32::from(banks) << 12;
            }
            "s_round_mode" => self.mode = self.mode & !0xF | self.step.field(3, 0),
            "s_denorm_mode" => self.mode = self.mode & !0xF0 | self.step.field(3, 0) << 4,
            "s_ttracedata" => {
                let value = self.sgpr(M0);
                self.events.push(Event::Marker(value));
            }
            "s_ttracedata_imm" => self.events.push(Event::Marker(self.step.field(15, 0))),
            "s_code_end" | "s_trap" => self.fail("this must never run"),
            "s_endpgm" => {
                self.wait(&Counter::ALL.map(|(_, counter)| (counter, 0)));
                self.around.barriers[0].borrow_mut().lose_member();
                self.has_ended = true;
            }
            _ => self.unknown(),
        }
    }

    fn wait(&mut self, waits: &[(Counter, u32)]) {
        for &(counter, count) in waits {
            self.wait_for(counter, count);
        }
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

    fn branch_on(&mut self, selector: u32, if_set: bool) {
        let is_set = self.scalar(selector, B32) != 0;
        self.branch(is_set == if_set);
    }

    fn get_hardware_register(&mut self, destination: u32) {
        let (id, offset, mask) = self.hardware_field();
        let register = match id {
            HW_REG_MODE => self.mode,
            // The other bits are set, so that a read of the wrong field shows.
            HW_REG_IB_STS2 => self.around.cluster_id << 6 | !0x3C0,
            _ => return self.unknown(),
        };
        self.set_scalar(destination, B32, ((register & mask) >> offset).into());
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
            // The next bit only decides how waves share the matrix unit.
            (HW_REG_SCHED_MODE, 2, 4) => {}
            (HW_REG_SCHED_MODE, 0, 3 | 7) => self.expert_scheduling = value & 3 == 2,
            _ => self.unknown(),
        }
    }
}
