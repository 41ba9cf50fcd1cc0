//! Flat tables that are searched by address. None of them changes its size.

use super::moved_code::{moved_extent, moved_range};
use super::pointer::Encoding;
use super::table::Table;
use crate::elf::Draft;
use crate::error::Result;
use crate::layout::{AddressMap, Old};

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
        table
            .edits
            .set(function, map.start(Old(function.value)).0)?;
    }
    Ok(())
}

/// `.eh_frame_hdr`: each function's address and its entry, once `frames` is repaired.
pub fn repair_search_table(
    map: &AddressMap,
    table: &mut Table,
    frames: &Table,
    draft: &mut Draft,
) -> Result<()> {
    let (old_address, address) = (table.old_address(draft), table.place(map, draft));
    let (old_frames, new_frames) = (frames.old_address(draft), frames.place(map, draft));
    let moved_frame = |old: u64| {
        let offset = frames.edits.moved_offset(old.wrapping_sub(old_frames));
        new_frames.wrapping_add(offset)
    };
    let mut input = table.input.cursor();
    if input.is_empty() {
        return Ok(());
    }
    input.skip(1)?;
    let mut encodings = input.take(3)?;
    let encoding = Encoding::read(&mut encodings)?;
    let (field, target) = encoding.pointer(&mut input, old_address)?;
    encoding.point(&mut table.edits, address, field, moved_frame(target))?;
    if encodings.rest().contains(&gimli::DW_EH_PE_omit.0) {
        return Ok(());
    }
    let count = input.fixed(Encoding::read(&mut encodings)?.size)?.value;
    let encoding = Encoding::read(&mut encodings)?;
    let (mut fields, mut rows) = (Vec::new(), Vec::new());
    for _ in 0..count {
        let (code_field, code) = encoding.pointer(&mut input, old_address)?;
        let (frame_field, frame) = encoding.pointer(&mut input, old_address)?;
        fields.extend([code_field, frame_field]);
        rows.push([map.start(Old(code)).0, moved_frame(frame)]);
    }
    // Code sections may have changed their order.
    rows.sort_unstable();
    for (field, &target) in fields.into_iter().zip(rows.as_flattened()) {
        encoding.point(&mut table.edits, address, field, target)?;
    }
    Ok(())
}
