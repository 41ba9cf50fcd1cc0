//! Shows that no host instruction addresses bytes that are about to move.
//!
//! Compilers reach a bundle only through its wrapper, but hand-written registration code can take
//! its address directly, and a linked file keeps no relocation that would tell.

use iced_x86::{Decoder, DecoderOptions, Instruction, OpKind, Register};
use object::elf::{ET_EXEC, ET_REL};
use rayon::prelude::*;

use super::elf::{Elf, Section};
use super::pointers::{Moved, holding};
use crate::error::{Result, printable, refused};

/// Code is decoded in pieces of this size, in parallel.
const PIECE: usize = 1 << 20;

/// Decoding starts this far before a piece, and has long found the instruction boundaries by then.
/// It is also how near an invalid opcode must be for a stray hit to count as data among the code.
const MARGIN: usize = 256;

struct Scan<'a> {
    /// In the order of their old addresses.
    moved: Vec<Moved<'a>>,
    /// Whether addresses can stand in instructions as they are.
    is_fixed: bool,
    /// What `-mcmodel=large` counts its 64-bit offsets from.
    offset_table: Option<usize>,
}

pub(super) fn check_none_addresses(elf: &Elf, moved: &[Moved]) -> Result<()> {
    let named = |name: &[u8]| elf.sections.iter().find(|section| section.name == name);
    let mut scan = Scan {
        moved: moved.iter().copied().filter(Moved::shifts).collect(),
        is_fixed: elf.kind() == ET_EXEC,
        offset_table: (named(b".got.plt").or_else(|| named(b".got"))).map(|got| got.address),
    };
    if scan.moved.is_empty() || elf.kind() == ET_REL {
        return Ok(());
    }
    scan.moved.sort_by_key(|moved| moved.section.address);
    let pieces: Vec<_> = (elf.sections.iter().filter(|section| section.is_code()))
        .flat_map(|code| {
            (0..code.bytes.len())
                .step_by(PIECE)
                .map(move |at| (code, at))
        })
        .collect();
    match (pieces.par_iter()).find_map_first(|&(code, at)| scan.first_hit(code, at)) {
        None => Ok(()),
        Some((address, target, moved)) => Err(refused!(
            "{} must move, but the host instruction at {address:#x} addresses it ({target:#x})",
            printable(moved.section.name)
        )),
    }
}

impl Scan<'_> {
    /// The first instruction of the piece at `start` that addresses moving bytes, and its target.
    fn first_hit(&self, code: &Section, start: usize) -> Option<(usize, usize, &Moved<'_>)> {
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
            } else if let Some((target, moved)) = self.target(&instruction)
                && piece.contains(&address)
            {
                hits.push((address, target, moved));
            }
        }
        // Tables in code, as cryptographic libraries have them, decode to random addresses.
        hits.into_iter().find(|&(address, target, moved)| {
            let next = invalid.partition_point(|&bad| bad + MARGIN < address);
            moved.starts_at(target) || invalid.get(next).is_none_or(|&bad| bad > address + MARGIN)
        })
    }

    fn target(&self, instruction: &Instruction) -> Option<(usize, &Moved<'_>)> {
        let anywhere =
            |address: u64| Some((address as usize, holding(&self.moved, address as usize)?));
        // A number that may be no address at all counts only if it is exactly a bundle's.
        let exactly = |number: u64| anywhere(number).filter(|(at, moved)| moved.starts_at(*at));
        (0..instruction.op_count()).find_map(|operand| match instruction.op_kind(operand) {
            OpKind::Memory => match instruction.memory_base() {
                Register::RIP => anywhere(instruction.memory_displacement64()),
                _ if !self.is_fixed => None,
                Register::None => anywhere(instruction.memory_displacement64()),
                _ => exactly(instruction.memory_displacement64()),
            },
            OpKind::Immediate32 | OpKind::Immediate32to64 | OpKind::Immediate64
                if self.is_fixed =>
            {
                exactly(instruction.immediate(operand))
            }
            OpKind::Immediate64 => {
                exactly((self.offset_table? as u64).wrapping_add(instruction.immediate64()))
            }
            _ => None,
        })
    }
}
