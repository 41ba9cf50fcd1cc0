//! The conversions of 8 or 16 small floats with a scale (guide 7.6.3).

use crate::machine::Lanes;
use crate::machine::float::{self, Format, f32_bits, f32_value};
use crate::machine::number::{Type, saturates_f16};
use crate::machine::wave::{Role, Wave};

/// Where the lanes of a conversion find their scale.
struct Selection {
    /// Lane `n` and lane `n + 16` both look in lane `first_lane + n`.
    first_lane: usize,
    /// The byte for lanes 0 to 15, and that for lanes 16 to 31.
    bytes: [u32; 2],
}

/// Tables 36 and 37 of the guide. `None` is a reserved value.
fn selection(format: Format, scale_sel: u32) -> Option<Selection> {
    let [bit0, bit1, bit2, bit3] = [0, 1, 2, 3].map(|bit| scale_sel >> bit & 1);
    let (half, bytes) = match (format.bits(), bit3, bit2) {
        (8, 0, _) => (bit0, [2 * bit1 + bit2; 2]),
        (8, _, 0) => (bit1, [2 * bit1, 2 * bit1 + 1]),
        (8, ..) => return None,
        (_, _, 0) => (bit0, [2 * bit1, 2 * bit1 + 1]),
        _ => (bit0, [bit1, bit1 + 2]),
    };
    Some(Selection {
        first_lane: 16 * half as usize,
        bytes,
    })
}

/// A format, or `None` for f32.
type Element = Option<Format>;

fn bits_of(element: Element) -> u32 {
    element.map_or(32, Format::bits)
}

impl Wave<'_> {
    /// The elements of the result and of the source.
    fn scaled_elements(&self) -> [Element; 2] {
        let mut words = self.step.name.split('_').skip(4);
        [(); 2].map(|()| words.next().and_then(Format::named))
    }

    /// `v_cvt_scale_pk*`.
    pub(super) fn widen_scaled(&mut self) {
        let narrow = self.scaled_elements()[1].unwrap();
        let Some(selection) = selection(narrow, self.step.field(14, 11)) else {
            return self.fail("this scale_sel is reserved");
        };
        let scales = self.source(self.step.field(49, 41), Role::Src1, Type::B32);
        self.convert_scaled(|lane| {
            let scale = scales[selection.first_lane + lane % 16] as u32;
            float::e8m0(scale >> (8 * selection.bytes[lane / 16]))
        });
    }

    /// `v_cvt_scalef32_pk*`, which divides by the exponent of an f32.
    pub(super) fn narrow_scaled(&mut self) {
        let scales = self.source(self.step.field(49, 41), Role::Src1, Type::F32);
        self.convert_scaled(|lane| float::e8m0(scales[lane] as u32 >> 23).recip());
    }

    fn convert_scaled(&mut self, factor: impl Fn(usize) -> f64) {
        let count = if self.step.name.contains("pk8") {
            8
        } else {
            16
        };
        let [to, from] = self.scaled_elements();
        let first = self.banked(Role::Src0, self.step.field(39, 32));
        let source = self.vgprs(first, count * bits_of(from) / 32);
        let mut result: Vec<Lanes> = vec![[0; 32]; (count * bits_of(to) / 32) as usize];
        for (lane, index) in (0..32).flat_map(|lane| (0..count).map(move |index| (lane, index))) {
            let code = float::bits_at(&source, lane, (index * bits_of(from)) as usize);
            let value = factor(lane) * from.map_or(f32_value(code), |from| from.value(code));
            let saturates = saturates_f16(self.mode) && value.is_finite();
            let code = to.map_or(f32_bits(value), |to| to.nearest(value, saturates));
            // A 6-bit element can lie across two registers.
            let at = index * bits_of(to);
            let shifted = u64::from(code) << (at % 32);
            for (register, part) in result[at as usize / 32..]
                .iter_mut()
                .zip([shifted, shifted >> 32])
            {
                register[lane] |= part as u32;
            }
        }
        self.set_vgprs(self.banked(Role::Dst, self.step.field(7, 0)), &result);
        // The guide forbids this for all formats, but LLVM emits it for FP4.
        let overlaps = self.step.writes.iter().any(|r| self.step.reads.contains(r));
        if overlaps && bits_of(from) > 4 {
            self.fail("the destination overlaps a source");
        }
    }
}
