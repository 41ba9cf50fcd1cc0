//! What is fuzzed, and what must hold for any input. The libFuzzer target in `fuzz/` shares this.
//!
//! An input is always a whole file, so that the command can replay a finding. A part only says
//! which of its bytes are mutated.

use std::ops::Range;

use hotswap_rewrite::{EntryPlacement, Error, Request, isa};
use object::{Object as _, ObjectSection as _, SectionKind};

/// The bytes of a file that belong to a part.
pub fn regions(part: &str, file: &[u8]) -> Vec<Range<usize>> {
    let sections = |is_wanted: &dyn Fn(&str, SectionKind) -> bool| -> Vec<Range<usize>> {
        let object = object::File::parse(file).ok();
        let sections = object.iter().flat_map(|object| object.sections());
        let wanted = sections.filter(|s| is_wanted(s.name().unwrap_or_default(), s.kind()));
        let ranges = wanted.filter_map(|section| section.file_range());
        (ranges.map(|(start, size)| start as usize..start.saturating_add(size) as usize)).collect()
    };
    let ends = |size: usize| {
        [
            0..size.min(file.len()),
            file.len().saturating_sub(size)..file.len(),
        ]
    };
    let is_debug = |name: &str| {
        ["debug", "frame", "gdb", "stack"]
            .iter()
            .any(|w| name.contains(w))
    };
    let mut regions = match part {
        "elf" => {
            let tables = ["sym", "str", "rela", "dynamic", "rodata"];
            let tables = sections(&|name, _| tables.iter().any(|word| name.contains(word)));
            [tables, ends(64).into(), ends(600).into(), ends(1500).into()].concat()
        }
        "metadata" => sections(&|_, kind| kind == SectionKind::Note),
        "code" => sections(&|_, kind| kind == SectionKind::Text),
        "dwarf" => sections(&|name, _| is_debug(name)),
        // Headers and tables lie at the two ends.
        "containers" => [ends(128), ends(1024), ends(4096), ends(file.len())].concat(),
        "decoder" | "rewrite" => ends(file.len()).into(),
        _ => panic!("{part} is no part"),
    };
    regions.retain(|region| region.start < region.end && region.end <= file.len());
    regions
}

/// Decodes and prints from every dword.
pub fn check_decoder(bytes: &[u8]) {
    for start in (0..bytes.len()).step_by(4) {
        if let Some(instruction) = isa::decode(&bytes[start..]) {
            let own = &bytes[start..start + instruction.size()];
            assert_eq!(isa::decode(own), Some(instruction));
            assert!(!instruction.to_string().is_empty() && instruction.operands().len() <= 12);
        }
    }
}

/// Any file is rewritten to a fixed point, or turned down. Returns which; or the verifier's
/// objection, if it took the verifier to stop a damaged file.
pub fn check_rewrite(file: &[u8]) -> Result<bool, String> {
    let request = request_for(file);
    match hotswap_rewrite::rewrite(file, &request).result {
        Ok(Some(output)) => {
            let again = hotswap_rewrite::rewrite(&output, &request).result;
            assert_eq!(
                again.map(|output| output.is_some()),
                Ok(false),
                "{request:?}"
            );
            Ok(true)
        }
        Ok(None) => Ok(true),
        Err(Error::Verification(why)) => Err(why),
        Err(_) => Ok(false),
    }
}

/// One of the requests, by the sum of the bytes.
fn request_for(file: &[u8]) -> Request {
    let choice = file.iter().fold(0, |sum: u8, &byte| sum.wrapping_add(byte)) % 8;
    let target = if choice < 2 {
        "gfx1250-b0"
    } else {
        "gfx1250-a0"
    };
    let mut request = Request::new("gfx1250-b0".parse().unwrap(), target.parse().unwrap()).unwrap();
    request.entry_trampolines = choice != 2;
    request.strict_mode = choice == 1;
    request.entry_placement = match choice {
        3 => Some(EntryPlacement::Inline),
        4 => Some(EntryPlacement::Stub),
        _ => None,
    };
    request.list_patches = choice == 5;
    request
}
