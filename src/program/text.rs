//! The executable sections, with the bitmaps that the scan fills.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use foldhash::HashMap;

use super::marks::Marks;
use super::{KnownThunks, Registers};
use crate::elf::Object;
use crate::elf::relocation::{self, Base, StoredBits};
use crate::isa::{self, Instruction, op, word_of};

// Padding and branches are written and compared by the million, so they are kept as plain words.
pub const S_NOP_0: u32 = word_of(op::S_NOP, &[]);
pub const S_BRANCH: u32 = word_of(op::S_BRANCH, &[]);
pub const S_CODE_END: u32 = word_of(op::S_CODE_END, &[]);

/// Whether a word is what linkers and assemblers pad with.
pub fn is_fill(word: u32) -> bool {
    matches!(word, 0 | S_NOP_0 | S_CODE_END)
}

/// Whether a word starts an instruction of SOP1, SOP2, SOPC, SOPK or SOPP.
fn is_scalar_alu(word: u32) -> bool {
    word >> 30 == 0b10
}

fn is_sop1(word: u32) -> bool {
    word >> 23 == 0b1_0111_1101
}

/// By address, each branch that a relocation aims at another section, with its target if this
/// object defines that.
type LinkedBranches = HashMap<u64, Option<u64>>;

/// One executable section.
pub struct Code<'a> {
    /// The section's index.
    pub section: usize,
    pub addresses: Range<u64>,
    /// In a relocatable object, as they would be if it were linked at its synthetic addresses.
    bytes: Cow<'a, [u8]>,
    /// Where instructions and undecodable words start. Data has no marks.
    pub starts: Marks,
    /// Branches and calls that hold a 16-bit distance to an instruction.
    pub branches: Marks,
    /// Where control can arrive other than from the instruction before.
    pub labels: Marks,
    /// Instructions that the caller picked with its filter.
    pub sites: Marks,
    /// Undecodable words, rare instructions that the analyses look at again, and every instruction
    /// that can transfer control and is not in `branches`.
    pub special: Marks,
    /// LDS and flat instructions, which the counter for LDS counts, and the waits for that counter.
    pub lds: Marks,
    /// Instructions with an operand that can name a scalar register as a destination.
    pub(super) scalar_writes: Marks,
    /// Words that start no known instruction, or one that runs into the next function.
    pub(super) unknown: Marks,
    pub(super) has_unknown: AtomicBool,
}

pub struct Text<'a> {
    /// By address, without the sections of `thunks`.
    pub sections: Vec<Code<'a>>,
    pub thunks: KnownThunks,
    pub(super) linked_branches: LinkedBranches,
}

impl Code<'_> {
    #[inline]
    pub fn bytes(&self, range: Range<u64>) -> &[u8] {
        let start = self.addresses.start;
        &self.bytes[(range.start - start) as usize..(range.end - start) as usize]
    }

    /// The dword at an address at least 4 bytes from the end.
    #[inline]
    pub fn word(&self, address: u64) -> u32 {
        let bytes = self.bytes(address..address + 4);
        u32::from_le_bytes(std::array::from_fn(|i| bytes[i]))
    }

    /// The instruction at one of `starts`; `None` for an undecodable word.
    #[inline]
    pub fn fetch(&self, address: u64) -> Option<Instruction> {
        // Most code has no unknown word, and the test would miss the cache.
        if self.has_unknown.load(Relaxed) && self.unknown.has(address) {
            return None;
        }
        isa::decode(self.bytes(address..self.addresses.end))
    }

    /// Each instruction or undecodable word in a range, with its address.
    pub fn instructions(
        &self,
        range: Range<u64>,
    ) -> impl Iterator<Item = (u64, Option<Instruction>)> {
        self.starts
            .within(range)
            .map(|address| (address, self.fetch(address)))
    }

    /// Whether an instruction is a known vector or memory one. It then never transfers control.
    #[inline]
    pub fn is_non_scalar(&self, address: u64) -> bool {
        !is_scalar_alu(self.word(address)) && !self.special.has(address)
    }

    /// The mode that the instruction at an address selects, if that is `s_set_vgpr_msb`. In a
    /// kernel with many VGPRs, a quarter of the instructions can be one, so this does not decode.
    #[inline]
    pub(super) fn bank_switch(&self, address: u64) -> Option<u8> {
        const S_SET_VGPR_MSB: u32 = word_of(op::S_SET_VGPR_MSB, &[]);
        let word = self.word(address);
        (word >> 16 == S_SET_VGPR_MSB >> 16).then_some(word as u8)
    }

    /// The instruction that ends at `address`, and where it starts.
    pub fn before(&self, address: u64) -> Option<(u64, Instruction)> {
        let from = address.saturating_sub(16).max(self.addresses.start);
        let start = self.starts.within(from..address).last()?;
        let instruction = self.fetch(start)?;
        (start + instruction.size() as u64 == address).then_some((start, instruction))
    }

    /// The instructions that lead to `address` with no label between, nearest first.
    pub fn straight_line_before(&self, address: u64) -> impl Iterator<Item = (u64, Instruction)> {
        let step = |address| self.before(address).filter(|_| !self.labels.has(address));
        std::iter::successors(step(address), move |&(address, _)| step(address))
    }

    /// The decodable instructions from `address` on, in address order.
    pub fn following(&self, address: u64) -> impl Iterator<Item = (u64, Instruction)> {
        let step = |address| {
            let is_start = address < self.addresses.end && self.starts.has(address);
            Some((address, is_start.then(|| self.fetch(address))??))
        };
        std::iter::successors(step(address), move |(address, instruction)| {
            step(address + instruction.size() as u64)
        })
    }

    /// The first address in a range that holds no fill, or its end.
    pub fn skip_fill(&self, range: Range<u64>) -> u64 {
        // Long runs of zeros are skipped 64 bytes at a time.
        let (lines, _) = self.bytes(range.clone()).as_chunks::<64>();
        let start =
            range.start + 64 * lines.iter().take_while(|line| **line == [0; 64]).count() as u64;
        let words = self.bytes(start..range.end).as_chunks().0.iter();
        let fill = words.take_while(|&&word| is_fill(u32::from_le_bytes(word)));
        start + 4 * fill.count() as u64
    }

    /// See [`Function::written_sgprs`](super::Function::written_sgprs).
    pub(super) fn written_sgprs(&self, range: Range<u64>) -> u128 {
        let unknown =
            self.has_unknown.load(Relaxed) && self.unknown.within(range.clone()).count() > 0;
        let mut written = Registers::default();
        let mut pairs = 0u64;
        for address in self.scalar_writes.within(range) {
            let word = self.word(address);
            // SOP2 and SOPK write at most the pair that this field names, and need no decoding.
            if is_scalar_alu(word) && !is_sop1(word) {
                pairs |= 1 << (word >> 17 & 63);
                continue;
            }
            match self
                .fetch(address)
                .filter(|known| !known.indexes_registers())
            {
                Some(known) => known.for_each_destination(|o| written.add_operand(o, Some(0))),
                None => return !0,
            }
        }
        while pairs != 0 {
            let first = 2 * pairs.trailing_zeros() as u8;
            written.add_scalars(first..first + 2);
            pairs &= pairs - 1;
        }
        if unknown { !0 } else { written.scalars() }
    }
}

/// The bytes of each code section, and where the linker will aim the branches that leave one.
///
/// In a relocatable object the PC-relative relocations are applied as if it were linked at its
/// synthetic addresses, so that no analysis needs to know about them.
pub fn linked_bytes<'a>(object: &Object<'a>) -> (Vec<Cow<'a, [u8]>>, LinkedBranches) {
    let sections: Vec<_> = object.code_sections().collect();
    let mut bytes: Vec<Cow<_>> = sections.iter().map(|(_, code)| code.data.into()).collect();
    let mut branches = HashMap::default();
    let imports = object.imports_address();
    for (table, entry) in object.relocations().take_while(|_| object.is_relocatable()) {
        let place = object.place_of(table, entry);
        let position = sections.partition_point(|(_, code)| code.addresses().end <= place);
        let home = sections
            .get(position)
            .filter(|(index, _)| table.applies_to == Some(*index));
        let (Some((_, code)), Some((base, bits))) = (home, relocation::formula(entry.kind)) else {
            continue;
        };
        let defined = object.target_of(table, entry);
        let slot = (imports + 8 * u64::from(entry.symbol)).wrapping_add_signed(entry.addend);
        let target = match base {
            Base::Absolute => continue,
            Base::Place => defined.unwrap_or(slot),
            Base::GotSlot => slot,
        };
        if bits == StoredBits::Branch && !code.addresses().contains(&target) {
            branches.insert(place, defined);
            continue;
        }
        let stored = bits.stored(target.wrapping_sub(place));
        let field = &mut bytes[position].to_mut()[(place - code.address) as usize..];
        let size = bits.size().min(field.len());
        field[..size].copy_from_slice(&stored[..size]);
    }
    (bytes, branches)
}

impl<'a> Text<'a> {
    /// The sections of an object, with nothing marked yet.
    pub(super) fn new(object: &Object<'a>, thunks: KnownThunks) -> Self {
        let (bytes, linked_branches) = linked_bytes(object);
        let sections = object
            .code_sections()
            .zip(bytes)
            .filter(|((_, section), _)| !thunks.covers(section.address))
            .map(|((index, section), bytes)| {
                let addresses = section.addresses();
                Code {
                    section: index,
                    bytes,
                    starts: Marks::new(&addresses),
                    branches: Marks::new(&addresses),
                    labels: Marks::new(&addresses),
                    sites: Marks::new(&addresses),
                    special: Marks::new(&addresses),
                    lds: Marks::new(&addresses),
                    scalar_writes: Marks::new(&addresses),
                    unknown: Marks::new(&addresses),
                    has_unknown: AtomicBool::new(false),
                    addresses,
                }
            });
        Self {
            sections: sections.collect(),
            thunks,
            linked_branches,
        }
    }

    #[inline]
    fn position(&self, address: u64) -> Option<usize> {
        let position = self
            .sections
            .partition_point(|code| code.addresses.end <= address);
        (self.sections.get(position)?.addresses.start <= address).then_some(position)
    }

    /// The section that holds an address.
    #[inline]
    pub fn at(&self, address: u64) -> Option<&Code<'a>> {
        Some(&self.sections[self.position(address)?])
    }

    /// The section of an address that is known to be in one.
    #[inline]
    pub fn of(&self, address: u64) -> &Code<'a> {
        self.at(address).expect("the address is in code")
    }

    /// Whether an instruction or an undecodable word starts at an address.
    #[inline]
    pub fn is_start(&self, address: u64) -> bool {
        self.at(address)
            .is_some_and(|code| code.starts.has(address))
    }

    /// Whether an address lies in an executable section, those of the known thunks included.
    #[inline]
    pub fn is_code(&self, address: u64) -> bool {
        self.at(address).is_some() || self.thunks.covers(address)
    }

    /// The instruction at which a jump to an address arrives, through a known thunk if one is
    /// there.
    #[inline]
    pub(super) fn landing(&self, address: u64) -> Option<u64> {
        match self.at(address) {
            Some(code) => code.starts.has(address).then_some(address),
            None => self
                .thunks
                .body(address)
                .filter(|&body| self.is_start(body)),
        }
    }

    /// Whether an address lies in code but starts no instruction and no known thunk.
    pub(super) fn is_between_instructions(&self, address: u64) -> bool {
        self.is_code(address) && self.landing(address).is_none()
    }

    /// Whether an instruction starts at an address. Among known thunks every word counts as one.
    pub(super) fn may_be_start(&self, address: u64) -> bool {
        self.is_start(address) || (self.thunks.covers(address) && address.is_multiple_of(4))
    }

    /// The instruction that starts at an address, if one does.
    pub fn fetch(&self, address: u64) -> Option<Instruction> {
        let code = self.at(address).filter(|code| code.starts.has(address))?;
        code.fetch(address)
    }

    /// Each branch that the linker will aim at another section of this object, with its target.
    pub fn linked_branches(&self) -> impl Iterator<Item = (u64, u64)> {
        self.linked_branches
            .iter()
            .filter_map(|(&site, &target)| Some((site, target?)))
    }

    /// Where the linker will aim the branch at an address, if that is in another section.
    pub fn linked_target(&self, address: u64) -> Option<u64> {
        self.linked_branches.get(&address).copied().flatten()
    }

    /// Marks some addresses as labels, except those at which no instruction starts.
    pub(super) fn add_labels(&self, addresses: impl IntoIterator<Item = u64>) {
        for address in addresses {
            if let Some(code) = self.at(address).filter(|code| code.starts.has(address)) {
                code.labels.add(address);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::isa::{Family, op};

    #[test]
    fn the_plain_words_agree_with_the_opcode_table() {
        let words = [S_NOP_0, S_BRANCH, S_CODE_END];
        for (word, op) in words
            .into_iter()
            .zip([op::S_NOP, op::S_BRANCH, op::S_CODE_END])
        {
            assert_eq!(isa::encode(op, &[]).unwrap().words(), [word]);
        }
    }

    #[test]
    fn the_first_bits_of_a_word_show_its_family() {
        use Family::*;
        for word in (0..1 << 16).map(|high: u32| high << 16) {
            let family = Instruction::from_words(&[word, 0, 0, 0]).map(|known| known.family());
            if let Some(family) = family {
                let is_scalar = matches!(family, Sop1 | Sop2 | Sopc | Sopk | Sopp);
                assert_eq!(
                    (is_scalar_alu(word), is_sop1(word)),
                    (is_scalar, family == Sop1)
                );
            }
        }
    }
}
