//! Checks that debug and unwind data describe the moved code, and are otherwise unchanged.
//!
//! Each section of the input is parsed by its format, with none of the repair's code. For each code
//! address, length or offset, the output's field is checked by its meaning. Every other byte must
//! be the same, so a part that the walk does not know cannot have changed.

mod addresses;
mod comparison;
mod entries;
mod expression;
mod frame;
mod line;
mod lists;
mod lookup;
mod pool;
mod read;
mod relocations;
mod sections;
mod units;

use super::{Check, Versions};
use addresses::AddressChecker;
use comparison::{Comparison, Comparisons};

/// A number in the input, and its counterpart in the output.
#[derive(Clone, Copy, Default)]
struct Number {
    old: u64,
    new: u64,
}

impl Number {
    fn plus(self, other: Self) -> Self {
        Self {
            old: self.old.wrapping_add(other.old),
            new: self.new.wrapping_add(other.new),
        }
    }

    fn is_unchanged(self) -> bool {
        self.old == self.new
    }
}

pub fn check(versions: &Versions) -> Check {
    if !versions.moves.moves_code {
        return Ok(());
    }
    let addresses = &AddressChecker::new(versions);
    let compared = sections::read(versions, addresses)?;
    let mut sections = Comparisons::new(&compared, addresses);

    let mut line = sections.one("debug_line");
    line.walk(line::check)?;
    units::check(&mut sections, &line)?;
    line.finish()?;

    for (position, mut frames) in sections.all("eh_frame").into_iter().enumerate() {
        frames.walk(frame::check)?;
        if position == 0 {
            let mut table = sections.one("eh_frame_hdr");
            table.walk(|table| lookup::check_search_table(table, &frames))?;
            table.finish()?;
        }
        frames.finish()?;
    }

    type Walk = fn(&mut Comparison) -> Check;
    let others: [(_, Walk); 4] = [
        ("debug_frame", frame::check),
        ("debug_aranges", lookup::check_aranges),
        ("gdb_index", lookup::check_gdb_index),
        ("stack_sizes", lookup::check_stack_sizes),
    ];
    for (name, walk) in others {
        for mut section in sections.all(name) {
            section.walk(walk)?;
            section.finish()?;
        }
    }
    sections.finish()
}
