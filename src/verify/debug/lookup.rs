//! The flat tables that are searched by address.

use gimli::constants as dw;

use super::frame::{pointer, pointer_size};
use super::read::Read;
use super::{Comparison, Number};
use crate::verify::{Check, ensure};

/// `.debug_aranges`: for each unit, pairs of a start and a length.
pub fn check_aranges(section: &mut Comparison) -> Check {
    let mut input = section.input();
    while let Some(set) = input.contribution()? {
        let mut pairs = set.body;
        pairs.take_bytes(2 + set.length.len() as u64)?;
        let size = usize::from(pairs.take_bytes(2)?[0]).max(1);
        let header = set.whole.len() - pairs.len();
        pairs.take_bytes((header.next_multiple_of(2 * size) - header) as u64)?;
        for mut pair in pairs.chunks_exact(2 * size) {
            let start = section.fixed(&mut pair, size)?;
            let end = start.plus(section.fixed(&mut pair, size)?);
            section.addresses.check_range(start, end)?;
        }
    }
    Ok(())
}

/// `.gdb_index`: its address area holds a start, an end and a unit for each range.
pub fn check_gdb_index(section: &mut Comparison) -> Check {
    let mut header = section.input_at(12)?;
    let (first, end) = (header.fixed(4)?, header.fixed(4)?);
    let area = section
        .input_at(first)?
        .take_bytes(end.wrapping_sub(first))?;
    area.chunks(20).try_for_each(|mut row| {
        let (start, end) = (section.fixed(&mut row, 8)?, section.fixed(&mut row, 8)?);
        section.addresses.check_range(start, end).map(drop)
    })
}

/// `.stack_sizes`: each function's address and the size of its frame.
pub fn check_stack_sizes(section: &mut Comparison) -> Check {
    let mut input = section.input();
    while !input.is_empty() {
        let function = section.fixed(&mut input, 8)?;
        section.addresses.check(function)?;
        input.leb_bytes()?;
    }
    Ok(())
}

/// `.eh_frame_hdr`: each function's address and its entry in `frames`, which has been walked.
pub fn check_search_table(section: &mut Comparison, frames: &Comparison) -> Check {
    let mut input = section.input();
    if input.is_empty() {
        return Ok(());
    }
    let header = input.take_bytes(4)?;
    let [to_frames, of_count, of_rows] = [1, 2, 3].map(|index| dw::DwEhPe(header[index]));
    let Number {
        old: old_start,
        new: new_start,
    } = frames.versions.address;
    let moved = |old: u64| new_start.wrapping_add(frames.moved(old.wrapping_sub(old_start)));
    let table = pointer(section, &mut input, to_frames)?;
    ensure!(
        table.new == moved(table.old),
        "it does not lead to .eh_frame"
    );
    if [of_count, of_rows].contains(&dw::DW_EH_PE_omit) {
        return Ok(());
    }
    let (mut expected, mut found) = (Vec::new(), Vec::new());
    for _ in 0..input.fixed(pointer_size(of_count)?)? {
        let code = pointer(section, &mut input, of_rows)?;
        let entry = pointer(section, &mut input, of_rows)?;
        expected.push((section.addresses.place(code.old), moved(entry.old)));
        found.push((code.new, entry.new));
    }
    expected.sort_unstable();
    ensure!(found == expected, "its rows did not follow the code");
    Ok(())
}
