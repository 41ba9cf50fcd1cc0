//! Finds what in a linked host file may address bytes that are about to change, with no relocation.
//!
//! Compilers reach device code only through the pointers that they hand the runtime, but hand-written
//! registration code can take its address directly. Some operands surely are such addresses. Others
//! may be: in a program that is not PIE, any number is.

use std::collections::BTreeSet;

use iced_x86::{Decoder, DecoderOptions, Instruction, OpKind, Register};
use object::elf::{ET_EXEC, ET_REL, SHT_PROGBITS};
use rayon::prelude::*;

use super::elf::{Elf, HostSection};
use super::pointers::{MovedSection, holding};
use super::{Rewritten, holds_device_code, segments};
use crate::error::{Result, printable, refused};

/// Code is decoded in pieces of this size, in parallel.
const PIECE: usize = 1 << 20;

/// Decoding starts this far before a piece, and has long found the instruction boundaries by then.
/// It is also how near an invalid opcode must be for a stray hit to count as data among the code.
const MARGIN: usize = 256;

#[derive(Default)]
pub(super) struct References {
    /// Each instruction that surely holds an address, and that address.
    certain: Vec<(usize, usize)>,
    /// The sections that something else may address, by index.
    pub(super) doubted: BTreeSet<usize>,
}

struct Scan<'a> {
    /// What is rewritten and what may have to make way, in the order of their addresses.
    watched: Vec<MovedSection<'a>>,
    /// Whether addresses can stand in instructions as they are.
    is_fixed: bool,
    /// What `-mcmodel=large` counts its 64-bit offsets from.
    offset_table: Option<usize>,
}

impl References {
    pub(super) fn find(elf: &Elf, rewritten: &[Rewritten]) -> Self {
        if elf.kind() == ET_REL {
            return Self::default();
        }
        let named = |name: &[u8]| elf.sections.iter().find(|section| section.name == name);
        let tables = elf
            .sections
            .iter()
            .filter(|s| segments::is_movable(s) && s.size > 0)
            .map(|section| MovedSection::table(section, section.address));
        let rows = rewritten
            .iter()
            .map(|pair| MovedSection::row(pair, pair.0.address));
        let mut scan = Scan {
            watched: rows.chain(tables).collect(),
            is_fixed: elf.kind() == ET_EXEC,
            offset_table: named(b".got.plt")
                .or_else(|| named(b".got"))
                .map(|got| got.address),
        };
        scan.watched.sort_by_key(|moved| moved.section.address);
        let is_data =
            |s: &HostSection| s.is_allocated() && s.kind() == SHT_PROGBITS && !holds_device_code(s);
        let sections = elf
            .sections
            .iter()
            .filter(|s| s.is_code() || (scan.is_fixed && is_data(s)));
        let pieces =
            sections.flat_map(|s| (0..s.bytes.len()).step_by(PIECE).map(move |at| (s, at)));
        let found = pieces
            .collect::<Vec<_>>()
            .into_par_iter()
            .map(|(section, at)| match section.is_code() {
                true => scan.code(section, at),
                false => scan.data(section, at),
            });
        found.reduce(Self::default, |mut all, more| {
            all.certain.extend(more.certain);
            all.doubted.extend(more.doubted);
            all
        })
    }

    /// Refuses the layout unless each certain address still means what it meant.
    pub(super) fn check(&self, moved: &[MovedSection]) -> Result<()> {
        for &(address, target) in &self.certain {
            if let Some(moved) = holding(moved, target).filter(|moved| !moved.keeps(target)) {
                return Err(refused!(
                    "{} must change, but the host instruction at {address:#x} addresses it \
                     ({target:#x}): rewrite the device code before it is embedded",
                    printable(moved.section.name)
                ));
            }
        }
        Ok(())
    }
}

impl Scan<'_> {
    fn code(&self, code: &HostSection, start: usize) -> References {
        let from = start.saturating_sub(MARGIN);
        let bytes = &code.bytes[from..code.bytes.len().min(start + PIECE + MARGIN)];
        let piece = code.address + start..code.address + start + PIECE;
        let ip = (code.address + from) as u64;
        let mut decoder = Decoder::with_ip(64, bytes, ip, DecoderOptions::NONE);
        let (mut hits, mut invalid) = (Vec::new(), Vec::new());
        let mut instruction = Instruction::default();
        while decoder.can_decode() {
            decoder.decode_out(&mut instruction);
            let address = instruction.ip() as usize;
            if instruction.is_invalid() {
                invalid.push(address);
                continue;
            }
            for operand in 0..instruction.op_count() {
                if let Some((target, is_address)) = self.value(&instruction, operand)
                    && let Some(moved) = holding(&self.watched, target as usize)
                    && piece.contains(&address)
                {
                    hits.push((address, target as usize, is_address, moved));
                }
            }
        }
        let mut found = References::default();
        for (address, target, is_address, moved) in hits {
            // Tables in code, as cryptographic libraries have them, decode to random addresses.
            let next = invalid.partition_point(|&bad| bad + MARGIN < address);
            let is_code = invalid.get(next).is_none_or(|&bad| bad > address + MARGIN);
            if moved.starts_at(target) || (is_address && is_code) {
                found.certain.push((address, target));
            } else {
                found.doubted.insert(moved.section.index);
            }
        }
        found
    }

    /// The address that an operand would stand for, and whether it can be nothing but an address.
    fn value(&self, instruction: &Instruction, operand: u32) -> Option<(u64, bool)> {
        match instruction.op_kind(operand) {
            OpKind::Memory => match instruction.memory_base() {
                Register::RIP => Some((instruction.memory_displacement64(), true)),
                _ if !self.is_fixed => None,
                base => Some((instruction.memory_displacement64(), base == Register::None)),
            },
            OpKind::Immediate32 | OpKind::Immediate32to64 | OpKind::Immediate64
                if self.is_fixed =>
            {
                Some((instruction.immediate(operand), false))
            }
            OpKind::Immediate64 => {
                let table = self.offset_table? as u64;
                Some((table.wrapping_add(instruction.immediate64()), false))
            }
            _ => None,
        }
    }

    /// Finds words that may be addresses. One at the start or end of a bundle or image does not
    /// count, since it is repaired as a pointer.
    fn data(&self, section: &HostSection, start: usize) -> References {
        let first = start + section.address.wrapping_neg() % 4;
        let bytes = section.bytes.get(first..).unwrap_or_default();
        let mut found = References::default();
        for word in bytes.as_chunks().0.iter().take(PIECE / 4) {
            let value = u32::from_le_bytes(*word) as usize;
            let moved = holding(&self.watched, value).filter(|moved| !moved.is_bounded_by(value));
            found.doubted.extend(moved.map(|moved| moved.section.index));
        }
        found
    }
}
