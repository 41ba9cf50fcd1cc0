//! DS instructions (guide 11).

use std::array::from_fn;

use super::access::Verb;
use super::in_flight::Effect;
use super::space::in_lds;
use super::transfer::Transfer;
use crate::machine::Lanes;
use crate::machine::instruction::Counter;
use crate::machine::wave::{EXEC, M0, Role, Wave, lanes_of};

impl Wave<'_> {
    pub fn lds_instruction(&mut self) {
        let Some(access) = self.step.access else {
            return self.lds_lane_move();
        };
        let addresses = self.lds_offsets(access.bytes as u32);
        let data_count = match access.verb {
            Verb::Load => 0,
            _ => addresses.len() + usize::from(access.compares),
        };
        let data: Vec<_> = (0..data_count)
            .map(|index| self.lds_data(index, access.dwords()))
            .collect();
        if addresses.len() == 2 && addresses[0] == addresses[1] && data.first() != data.last() {
            self.fail("which of two values remains at one address is not known");
        }
        let returns = data.is_empty() || self.step.name.contains("_rtn");
        let transfer = Transfer {
            access,
            destination: returns
                .then(|| self.lds_destination(addresses.len() as u32 * access.dwords())),
            addresses: addresses
                .iter()
                .map(|offsets| offsets.map(in_lds))
                .collect(),
            data,
            lanes: if access.transposed.is_some() {
                u32::MAX
            } else {
                self.sgpr(EXEC)
            },
        };
        self.issue(Counter::Ds, Effect::Transfer(transfer));
    }

    fn lds_address_register(&mut self) -> Lanes {
        self.vgprs(self.banked(Role::Src0, self.step.field(39, 32)), 1)[0]
    }

    fn lds_data(&mut self, index: usize, dwords: u32) -> Vec<Lanes> {
        let (role, low) = [(Role::Src1, 40), (Role::Src2, 48)][index];
        self.vgprs(self.banked(role, self.step.field(low + 7, low)), dwords)
    }

    fn lds_destination(&mut self, dwords: u32) -> u32 {
        let first = self.banked(Role::Dst, self.step.field(63, 56));
        self.claim_vgprs(first, dwords);
        first
    }

    /// Each lane's place in LDS, for the one or two accesses of an instruction.
    fn lds_offsets(&mut self, size: u32) -> Vec<Lanes> {
        let (name, offset) = (self.step.name, self.step.field(15, 0));
        let silicon = self.around.model.silicon;
        if name.contains("addtid") {
            let base = self.sgpr(M0) & silicon.addtid_base_mask();
            return vec![from_fn(|lane| {
                (base + 4 * lane as u32) % (1 << 20) + offset
            })];
        }
        let base = self.lds_address_register();
        if !name.contains("2addr") {
            return vec![base.map(|base| base.wrapping_add(offset))];
        }
        let unit = if name.contains("stride64") {
            64 * size
        } else {
            size
        };
        let kept = silicon.two_address_mask(size);
        let half = |offset: u32| base.map(|base| base.wrapping_add(offset * unit) & kept);
        vec![half(offset & 0xFF), half(offset >> 8)]
    }

    /// These use LDS's crossbar, and none of its memory. An inactive lane gives zero.
    fn lds_lane_move(&mut self) {
        let (offset, lanes) = (self.step.field(15, 0), self.sgpr(EXEC));
        let first = self.lds_address_register();
        let named = first.map(|address| address.wrapping_add(offset) as usize / 4 % 32);
        let gather =
            |data: Lanes, from: [usize; 32]| from.map(|from| data[from] * (lanes >> from & 1));
        let pattern = offset as usize;
        let values = match self.step.name {
            "ds_bpermute_b32" => gather(self.lds_data(0, 1)[0], named),
            "ds_permute_b32" => {
                let (data, mut values) = (self.lds_data(0, 1)[0], [0; 32]);
                lanes_of(lanes).for_each(|lane| values[named[lane]] = data[lane]);
                values
            }
            "ds_swizzle_b32" if offset < 0x8000 => gather(
                first,
                from_fn(|lane| ((lane & pattern | pattern >> 5) ^ pattern >> 10) % 32),
            ),
            "ds_swizzle_b32" if offset < 0xC000 => gather(
                first,
                from_fn(|lane| lane & !3 | pattern >> (lane % 4 * 2) & 3),
            ),
            _ => return self.unknown(),
        };
        let register = self.lds_destination(1);
        self.issue(
            Counter::Ds,
            Effect::Result {
                register,
                values: values.into(),
                lanes,
            },
        );
    }
}
