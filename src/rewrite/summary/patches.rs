//! Lists each patched site as assembly, before and after.

use super::{instructions, unchanged};
use crate::analyses::Analyses;
use crate::elf::Image;
use crate::error::printable;
use crate::isa::{Instruction, Value};
use crate::layout::{Layout, LayoutInput, Old, Span, SpanKind};
use crate::program::{Program, mode_after, physical};
use crate::report::{ObjectReport, Patch};
use crate::unpatchable::trap_words;
use crate::{rules, source_lines};

/// Each patched site, prologue, stub and thunk, read back from the written code.
pub fn patches(input: LayoutInput, layout: &Layout, image: &mut Image) -> Vec<Patch> {
    let program = input.program;
    let mut analyses = Analyses::new(program);
    let mut patches = Vec::new();
    for section in &layout.map().sections {
        let code = image.section_mut(section.section);
        for span in &section.spans {
            let new = &code[(span.new - section.new.start) as usize..][..span.new_size as usize];
            patches.extend(of_span(&mut analyses, layout, span, new));
        }
    }
    for (position, kernel) in program.object.kernels.iter().enumerate() {
        if let Some(words) = layout.stub_words(position) {
            let stub = bytemuck::cast_slice(&words);
            let mut patch = new_patch(program, "entry-stub", kernel.entry, &[], stub, None);
            patch.function = printable(kernel.name);
            patch.address.new =
                layout.display_address(Old(kernel.entry), layout.entry_of(position));
            patches.push(patch);
        }
    }
    for thunk in &layout.thunks.list {
        let home = layout.thunks.home_of(thunk.address);
        let size = thunk.size as usize;
        let bytes = home.and_then(|(section, offset)| image.field_mut(section, offset, size));
        let bytes = bytes.unwrap_or_default();
        patches.push(new_patch(
            program,
            "thunk",
            thunk.address.0,
            &[],
            bytes,
            None,
        ));
    }
    finish(program, patches)
}

/// Adds those of the report's traps that were just written at `addresses` to its patches.
pub fn add_traps(program: &Program, addresses: &[u64], report: &mut ObjectReport) {
    let mut analyses = Analyses::new(program);
    let traps = report.traps.iter().filter_map(|trap| {
        let address = trap
            .site
            .code_address
            .filter(|at| addresses.binary_search(at).is_ok())?;
        let new = bytemuck::cast_slice(trap_words(program, address));
        let old = program
            .text
            .of(address)
            .bytes(address..address + new.len() as u64);
        let mut patch = new_patch(
            program,
            "trap",
            address,
            old,
            new,
            analyses.at(address).modes(address).known(),
        );
        patch.address.new = trap.new_address;
        patch.source.clone_from(&trap.site.source);
        Some(patch)
    });
    report.patches.extend(traps);
    report.patches.sort_by_key(|patch| patch.code_address);
}

fn of_span(analyses: &mut Analyses, layout: &Layout, span: &Span, new: &[u8]) -> Option<Patch> {
    let (program, address) = (analyses.program, span.old.0);
    let (rule, mode) = match span.kind {
        SpanKind::Rules(bits) => {
            let names: Vec<_> = rules::names(bits).collect();
            (
                names.join(", "),
                analyses.at(address).modes(address).known(),
            )
        }
        SpanKind::Prologue | SpanKind::Repair => ("entry-prologue".to_owned(), None),
        _ => return None,
    };
    let old = program.text.of(address).bytes(address..span.old_end().0);
    let mut patch = new_patch(program, &rule, address, old, new, mode);
    patch.address.new = layout.display_address(span.old, span.new);
    if old.is_empty() && matches!(span.kind, SpanKind::Rules(_)) {
        patch.next = program
            .text
            .fetch(address)
            .map(|next| with_physical_vgprs(&next, mode));
    }
    Some(patch)
}

fn new_patch(
    program: &Program,
    rule: &str,
    address: u64,
    old: &[u8],
    new: &[u8],
    mode: Option<u8>,
) -> Patch {
    Patch {
        function: program.name_at(address),
        rule: rule.to_owned(),
        address: unchanged(program.object.display_address(address)),
        before: assembly(old, mode),
        after: assembly(new, mode),
        next: None,
        source: None,
        code_address: address,
    }
}

/// Puts patches in the order of the code, and gives them their source lines.
fn finish(program: &Program, mut patches: Vec<Patch>) -> Vec<Patch> {
    patches.sort_by_key(|patch| patch.code_address);
    let addresses: Vec<u64> = patches.iter().map(|patch| patch.code_address).collect();
    let lines = source_lines::find(program.object, &addresses);
    patches
        .iter_mut()
        .zip(lines)
        .for_each(|(patch, line)| patch.source = line);
    patches
}

/// Code that starts in a bank mode, as lines of assembly.
fn assembly(bytes: &[u8], mut mode: Option<u8>) -> Vec<String> {
    let mut decoded = 0;
    let known = instructions(bytes).map(|instruction| {
        let text = with_physical_vgprs(&instruction, mode);
        mode = mode_after(&instruction, mode);
        decoded += instruction.size();
        text
    });
    let mut lines: Vec<String> = known.collect();
    let unknown = bytes[decoded..].as_chunks().0.iter();
    lines.extend(unknown.map(|&word| format!(".long {:#010x}", u32::from_le_bytes(word))));
    lines
}

/// An instruction in which each VGPR of an upper bank is followed by its physical number, as
/// `llvm-objdump` shows it: `v1 /*v257*/`.
fn with_physical_vgprs(instruction: &Instruction, mode: Option<u8>) -> String {
    let text = instruction.to_string();
    let Some(mode @ 1..) = mode else {
        return text;
    };
    let operands = instruction.operands();
    let vgprs = operands.explicit().iter();
    let mut vgprs = vgprs.filter(|operand| matches!(operand.value, Value::Vector(_)));
    let is_in_word = |character: char| character.is_alphanumeric() || "_[:].".contains(character);
    let mut annotated = String::new();
    for piece in text.split_inclusive(|character| !is_in_word(character)) {
        let word = piece.trim_end_matches(|character| !is_in_word(character));
        annotated += word;
        let is_vgpr = matches!(word.as_bytes(), [b'v', b'[' | b'0'..=b'9', ..]);
        let operand = is_vgpr.then(|| vgprs.next()).flatten();
        let registers = operand.and_then(|operand| physical(operand, mode));
        if let Some(registers) = registers.filter(|registers| registers.start > 255) {
            let half = word.find('.').map_or("", |dot| &word[dot..]);
            annotated += &match (registers.start, registers.end - 1) {
                (first, last) if first == last => format!(" /*v{first}{half}*/"),
                (first, last) => format!(" /*v[{first}:{last}]*/"),
            };
        }
        annotated += &piece[word.len()..];
    }
    annotated
}
