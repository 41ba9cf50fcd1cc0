//! The tensor data mover, for tiles of one or two dimensions (guide 10.11).

use super::in_flight::{Effect, Move};
use super::space::in_lds;
use crate::machine::Event;
use crate::machine::instruction::Counter;
use crate::machine::wave::{NULL, Wave};

/// Bits `[high:low]` of a descriptor group.
fn field(group: &[u32], high: usize, low: usize) -> u64 {
    (low..=high).rfold(0, |value, bit| {
        value << 1 | u64::from(group[bit / 32] >> (bit % 32) & 1)
    })
}

/// A move for each element of the tile. `None` if the descriptor asks for what is not modelled.
fn moves(groups: &[Vec<u32>], is_load: bool) -> Option<Vec<Move>> {
    let [first, second] = groups else { return None };
    let (gathers, signals_or_iterates, depth) = (
        field(first, 31, 31),
        field(second, 19, 18),
        field(second, 159, 144),
    );
    if field(first, 1, 0) != 1 || gathers != 0 || signals_or_iterates != 0 || depth > 1 {
        return None;
    }
    let (lds, global) = (field(first, 63, 32), field(first, 120, 64));
    let (size, stride) = (1 << field(second, 17, 16), field(second, 207, 160));
    let (width, height) = (field(second, 79, 48), field(second, 111, 80));
    let (columns, rows) = (field(second, 127, 112), field(second, 143, 128).max(1));
    // Loads leave a gap in LDS after each interval.
    let is_padded = is_load && field(second, 20, 20) == 1;
    let interval = 8 << field(second, 24, 22);
    let gap = u64::from(is_padded) * 4 * (field(second, 31, 25) + 1);
    let element = |index: u64| {
        let (row, column, bytes) = (index / columns, index % columns, size as usize);
        let in_tensor =
            (row < height && column < width).then(|| global + size * (row * stride + column));
        let in_tile = in_lds((lds + index * size + index * size / interval * gap) as u32);
        Some(match is_load {
            true => Move {
                from: in_tensor,
                to: in_tile,
                bytes,
            },
            false => Move {
                from: Some(in_tile),
                to: in_tensor?,
                bytes,
            },
        })
    };
    Some((0..rows * columns).filter_map(element).collect())
}

impl Wave<'_> {
    pub fn tensor_instruction(&mut self) {
        let mut groups = Vec::new();
        for (low, count) in [(64, 4), (72, 8), (80, 4), (88, 4)] {
            let first = self.step.field(low + 7, low);
            if first != NULL {
                groups.push((first..first + count).map(|r| self.sgpr(r)).collect());
            }
        }
        let is_load = self.step.name == "tensor_load_to_lds";
        if self.around.moves_tensors {
            match moves(&groups, is_load) {
                Some(moves) => self.issue(Counter::Tensor, Effect::Moves(moves)),
                None => self.unknown(),
            }
        }
        self.events.push(if is_load {
            Event::TensorLoad(groups)
        } else {
            Event::TensorStore(groups)
        });
    }
}
