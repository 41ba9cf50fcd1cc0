//! Flat tables that are searched by address. None of them changes its size.

use super::stretch::{moved_extent, moved_range};
use super::table::Table;
use crate::error::Result;
use crate::layout::AddressMap;

/// `.debug_aranges`: for each unit, pairs of a start and a length.
pub fn repair_aranges(map: &AddressMap, table: &mut Table) -> Result<()> {
    let mut input = table.input.cursor();
    while let Some(set) = input.contribution()? {
        let mut pairs = set.body;
        pairs.skip(2 + u64::from(set.offset_size()))?;
        let size = pairs.address_size()?;
        if pairs.byte()? != 0 {
            return Err(pairs.damaged("GPU addresses have no segment"));
        }
        let (header, pair) = (pairs.position() - set.start, 2 * usize::from(size));
        pairs.skip((header.next_multiple_of(pair) - header) as u64)?;
        while pairs.rest().len() >= pair {
            let (start, length) = (pairs.fixed(size)?, pairs.fixed(size)?);
            let (new_start, new_length) = moved_extent(map, start.value, length.value);
            table.edits.set(start, new_start)?;
            table.edits.set(length, new_length)?;
        }
    }
    Ok(())
}

/// `.gdb_index`: its address area holds a start, an end and a unit for each range.
pub fn repair_gdb_index(map: &AddressMap, table: &mut Table) -> Result<()> {
    let mut header = table.input.cursor().seek(12)?;
    let (first, end) = (header.fixed(4)?.value, header.fixed(4)?.value);
    let mut area = header.seek(first)?.take(end.wrapping_sub(first))?;
    while !area.is_empty() {
        let (start, end) = (area.fixed(8)?, area.fixed(8)?);
        area.skip(4)?;
        let new = moved_range(map, start.value..end.value);
        table.edits.set(start, new.start)?;
        table.edits.set(end, new.end)?;
    }
    Ok(())
}

/// `.stack_sizes`: each function's address and the size of its frame.
pub fn repair_stack_sizes(map: &AddressMap, table: &mut Table) -> Result<()> {
    let mut input = table.input.cursor();
    while !input.is_empty() {
        let function = input.fixed(8)?;
        input.leb()?;
        table.edits.set(function, map.start(function.value))?;
    }
    Ok(())
}
