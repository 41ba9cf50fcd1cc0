//! `v_cvt_scale_pk8_*` and `v_cvt_scale_pk16_*`: small floats, widened and scaled (guide 7.6.3).

use super::float::{self, Format, f32_bits};
use super::wave::{Role, Type, Wave};

/// Where the lanes of a conversion find their scale.
struct Selection {
    /// Lane `n` and lane `n + 16` both look in lane `first_lane + n`.
    first_lane: usize,
    /// The byte for lanes 0 to 15, and that for lanes 16 to 31.
    bytes: [u32; 2],
    has_blocks_of_16: bool,
}

/// Tables 36 and 37 of the guide. `None` is a reserved value.
fn selection(format: Format, scale_sel: u32) -> Option<Selection> {
    let [bit0, bit1, bit2, bit3] = [0, 1, 2, 3].map(|bit| scale_sel >> bit & 1);
    let (half, bytes, has_blocks_of_16) = match (format.bits(), bit3, bit2) {
        (8, 0, _) => (bit0, [2 * bit1 + bit2; 2], false),
        (8, _, 0) => (bit1, [2 * bit1, 2 * bit1 + 1], true),
        (8, ..) => return None,
        (_, _, 0) => (bit0, [2 * bit1, 2 * bit1 + 1], false),
        _ => (bit0, [bit1, bit1 + 2], true),
    };
    Some(Selection {
        first_lane: 16 * half as usize,
        bytes,
        has_blocks_of_16,
    })
}

impl Wave<'_> {
    pub fn scaled_conversion(&mut self) {
        let words: Vec<_> = self.step.name.split('_').collect();
        let count: u32 = if words[3] == "pk8" { 8 } else { 16 };
        let (wide, narrow) = (Format::named(words[4]), Format::named(words[5]).unwrap());
        let Some(selection) = selection(narrow, self.step.field(14, 11)) else {
            return self.fail("this scale_sel is reserved");
        };
        if self.is_a0() && selection.has_blocks_of_16 {
            self.fail("A0 has no scale blocks of 16");
        }
        let first = self.banked(Role::Src0, self.step.field(39, 32));
        let packed = self.vgprs(first, count * narrow.bits() / 32);
        let scales = self.source(self.step.field(49, 41), Role::Src1, Type::B32);
        let width = wide.map_or(32, Format::bits);
        let mut result = vec![[0; 32]; (count * width / 32) as usize];
        for lane in 0..32 {
            let scale = scales[selection.first_lane + lane % 16] as u32;
            let scale = float::e8m0(scale >> (8 * selection.bytes[lane / 16]));
            let codes = (packed.iter()).rfold(0, |bits, r| bits << 32 | u128::from(r[lane]));
            for index in 0..count {
                let value = scale * narrow.value((codes >> (index * narrow.bits())) as u32);
                let saturates = self.saturates_f16() && value.is_finite();
                let bits = wide.map_or(f32_bits(value), |wide| wide.nearest(value, saturates));
                result[(index * width / 32) as usize][lane] |= bits << (index * width % 32);
            }
        }
        self.set_vgprs(self.banked(Role::Dst, self.step.field(7, 0)), &result);
        if self.step.writes.iter().any(|r| self.step.reads.contains(r)) {
            self.fail("the destination overlaps a source");
        }
    }
}
