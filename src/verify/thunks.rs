//! Finds the new thunks by running them, and checks all new code that stands for no old code.
//!
//! Every kept address that named an instruction must still lead to it. Apart from thunks and stubs,
//! there is only padding behind the code, and only data and zeros in its old range.
//!
//! The thunks are run first, from the bytes alone. The analysis of the result can then take each
//! for a jump to its body, and need not decode their sections.

use std::ops::Range;

use rayon::prelude::*;

use super::branches::Islands;
use super::moves::{CheckedMap, Side};
use super::{Check, Versions, ensure};
use crate::elf::{Object, Section};
use crate::isa::{self, Instruction, field, op};
use crate::layout::{New, Old, Span, SpanKind};
use crate::program::{
    KnownThunks, S_BRANCH, S_CODE_END, THUNK_SECTION, branch_target_of, constant,
};

/// A limit on the instructions of one run. No chain of hops across an image is this long.
const LONGEST_RUN: usize = 1 << 16;
/// The words of a line. A line is compared with padding at once, and has one element of a bitmap.
const LINE: usize = 64;

#[derive(Clone, Copy)]
pub struct Thunk {
    pub address: Old,
    pub body: New,
    /// The first SGPR of the pair that it overwrites.
    pub pair: Option<u8>,
}

/// What the new thunk sections of a result hold.
#[derive(Default)]
pub struct FoundThunks {
    /// The sections' addresses, sorted.
    sections: Vec<Range<u64>>,
    /// The thunks, by address. Each leads to the new place of its own address.
    list: Vec<Thunk>,
    /// The first word that is no padding, no data and no part of such a thunk.
    unexplained: Option<New>,
}

impl FoundThunks {
    pub fn find(old: &Object, new: &Object, holes: &[Range<usize>], moves: &CheckedMap) -> Self {
        let sections = new.code_sections().filter(|(index, section)| {
            *index >= old.sections.len()
                && section.name == THUNK_SECTION
                && !has_kernel_entry(new, section)
        });
        let sections = sections.map(|(_, section)| ScannedSection::new(old, section, holes));
        let sections: Vec<_> = sections.collect();
        if sections.is_empty() {
            return Self::default();
        }
        let mut runner = Runner {
            moves,
            islands: Islands::of(moves),
            sections,
            ran: Vec::new(),
        };
        data_spans(moves).for_each(|span| runner.explain(unmoved(span)));
        let mut list = Vec::new();
        for position in 0..runner.sections.len() {
            let mut from = runner.sections[position].addresses.start;
            while let Some(address) = runner.sections[position].next_unexplained(from) {
                list.extend(runner.try_thunk(Old(address.0)));
                from = address + 4;
            }
        }
        let sections = runner.sections.iter();
        let mut unexplained = sections
            .clone()
            .map(|s| s.next_unexplained(s.addresses.start));
        Self {
            unexplained: unexplained.find_map(|first| first),
            sections: sections.map(|s| New::plain(&s.addresses)).collect(),
            list,
        }
    }

    /// What the analysis of the result may take as given.
    pub fn known(&self, moves: &CheckedMap) -> KnownThunks {
        let mut vacated = Vec::new();
        for section in moves.sections.iter().filter(|_| !self.sections.is_empty()) {
            let mut start = section.old.start;
            for data in section.spans.iter().filter(|s| s.kind == SpanKind::Data) {
                vacated.push(start.0..data.old.0);
                start = data.old_end();
            }
            // Bytes that fill no whole word cannot be an instruction.
            vacated.push(start.0..section.old.end.0 / 4 * 4);
        }
        let jumps = self
            .list
            .iter()
            .map(|thunk| (thunk.address.0, thunk.body.0));
        KnownThunks::new(self.sections.clone(), vacated, jumps.collect())
    }
}

fn has_kernel_entry(object: &Object, section: &Section) -> bool {
    let mut entries = object.kernels.iter().map(|kernel| kernel.entry);
    entries.any(|entry| section.addresses().contains(&entry))
}

/// The spans of the data among the code, which stays at its old addresses.
fn data_spans<'a>(moves: &'a CheckedMap) -> impl Iterator<Item = &'a Span> {
    let spans = moves.sections.iter().flat_map(|section| section.spans);
    spans.filter(|span| span.kind == SpanKind::Data)
}

fn unmoved(span: &Span) -> Range<New> {
    span.old.unmoved()..span.old_end().unmoved()
}

/// The word that fills a new section: zero, which faults, in the old range of the code.
fn padding_of(old: &Object, section: &Section) -> u32 {
    match section.address < old.image_end() {
        true => 0,
        false => S_CODE_END,
    }
}

/// A bit for each word of a line that differs from `padding`.
#[inline]
fn other_words(line: &[[u8; 4]], padding: u32) -> u64 {
    let differences = line.iter().map(|&word| u32::from_le_bytes(word) ^ padding);
    match differences.clone().fold(0, |any, bits| any | bits) {
        0 => 0,
        _ => differences.rfold(0, |all, bits| all << 1 | u64::from(bits != 0)),
    }
}

struct ScannedSection<'a> {
    addresses: Range<New>,
    bytes: &'a [u8],
    /// A bit for each word that is not padding, until data or a thunk accounts for it.
    unexplained: Vec<u64>,
}

impl<'a> ScannedSection<'a> {
    fn new(old: &Object, section: &Section<'a>, holes: &[Range<usize>]) -> Self {
        const LINES_PER_TASK: usize = 1 << 10;
        let padding = padding_of(old, section);
        let words = section.data.as_chunks().0;
        let mut unexplained = vec![0; words.len().div_ceil(LINE)];
        let tasks = unexplained
            .par_chunks_mut(LINES_PER_TASK)
            .zip(words.par_chunks(LINES_PER_TASK * LINE));
        tasks.enumerate().for_each(|(task, (unexplained, words))| {
            let start = section.header.sh_offset as usize + 4 * LINE * LINES_PER_TASK * task;
            let mut holes = holes[holes.partition_point(|hole| hole.end <= start)..]
                .iter()
                .peekable();
            let lines = (start..).step_by(4 * LINE).zip(words.chunks(LINE));
            for (bits, (offset, line)) in unexplained.iter_mut().zip(lines) {
                while holes
                    .next_if(|hole| hole.end < offset + 4 * line.len())
                    .is_some()
                {}
                if padding != 0 || holes.peek().is_none_or(|hole| offset < hole.start) {
                    *bits = other_words(line, padding);
                }
            }
        });
        Self {
            addresses: New::range(&section.addresses()),
            bytes: section.data,
            unexplained,
        }
    }

    fn word_number(&self, address: New) -> usize {
        (address - self.addresses.start) as usize / 4
    }

    fn next_unexplained(&self, from: New) -> Option<New> {
        let word = self.word_number(from);
        let mut line = word / LINE;
        let mut bits = self.unexplained.get(line)? & u64::MAX << (word % LINE);
        while bits == 0 {
            line += 1;
            bits = *self.unexplained.get(line)?;
        }
        let word = LINE * line + bits.trailing_zeros() as usize;
        Some(self.addresses.start + 4 * word as u64)
    }
}

/// Runs the code in the thunk sections.
struct Runner<'a> {
    moves: &'a CheckedMap<'a>,
    islands: Islands,
    /// By address.
    sections: Vec<ScannedSection<'a>>,
    /// The instructions of the current run.
    ran: Vec<Range<New>>,
}

/// What a thunk has done so far.
#[derive(Default)]
struct ThunkState {
    /// Whether it has waited for the loads that may still write its pair.
    has_waited: bool,
    /// The first SGPR of its pair, and the address that the pair holds.
    pair: Option<(u8, New)>,
}

impl Runner<'_> {
    /// The position of the section that holds an address.
    fn section_at(&self, address: New) -> Option<usize> {
        let position = self
            .sections
            .partition_point(|s| s.addresses.end <= address);
        let section = self.sections.get(position)?;
        (section.addresses.start <= address).then_some(position)
    }

    fn explain(&mut self, range: Range<New>) {
        if let Some(position) = self.section_at(range.start) {
            let section = &mut self.sections[position];
            let end = range.end.min(section.addresses.end);
            for word in section.word_number(range.start)..section.word_number(end) {
                section.unexplained[word / LINE] &= !(1 << (word % LINE));
            }
        }
    }

    /// The thunk that starts at an address, if one does. Its words are marked as accounted for.
    fn try_thunk(&mut self, address: Old) -> Option<Thunk> {
        self.ran.clear();
        let thunk = self.run(address)?;
        while let Some(instruction) = self.ran.pop() {
            self.explain(instruction);
        }
        Some(thunk)
    }

    /// Runs the code at an old address. It is a thunk if it leaves the thunk sections for the new
    /// place of that address.
    fn run(&mut self, address: Old) -> Option<Thunk> {
        let body = self.moves.landing(address)?;
        let (mut pc, mut state) = (address.unmoved(), ThunkState::default());
        for _ in 0..LONGEST_RUN {
            let Some(position) = self.section_at(pc) else {
                let pair = state.pair.map(|(first, _)| first);
                let arrives = self.islands.lead_in(self.moves, pc, body);
                return arrives.then_some(Thunk {
                    address,
                    body,
                    pair,
                });
            };
            let section = &self.sections[position];
            let bytes = &section.bytes[(pc - section.addresses.start) as usize..];
            let word = bytes.first_chunk().filter(|_| pc.0.is_multiple_of(4))?;
            let word = u32::from_le_bytes(*word);
            // Most instructions here are `s_branch`, which needs no decoding.
            if word >> 16 == S_BRANCH >> 16 {
                self.ran.push(pc..pc + 4);
                pc = New(branch_target_of(pc.0, word));
                continue;
            }
            let instruction = isa::decode(bytes)?;
            self.ran.push(pc..pc + instruction.size() as u64);
            pc = state.execute(pc, &instruction)?;
        }
        None
    }
}

impl ThunkState {
    /// Where control goes after an instruction other than `s_branch`; `None` if no thunk may hold
    /// it.
    fn execute(&mut self, pc: New, instruction: &Instruction) -> Option<New> {
        let next = pc + instruction.size() as u64;
        let branch_target = New(branch_target_of(pc.0, instruction.words()[0]));
        let [destination, source] = [field::SDST, field::SSRC0].map(|f| instruction.get(f) as u8);
        let own = self.pair.map(|(first, _)| first);
        match instruction.op() {
            op::S_WAIT_KMCNT if instruction.get(field::SIMM16) == 0 => {
                self.has_waited = true;
                Some(next)
            }
            op @ (op::S_GET_PC_I64 | op::S_CALL_I64)
                if self.has_waited && own.is_none_or(|first| first == destination) =>
            {
                self.pair = Some((destination, next));
                Some(if op == op::S_CALL_I64 {
                    branch_target
                } else {
                    next
                })
            }
            op::S_ADD_NC_U64 if own == Some(destination) && own == Some(source) => {
                // The second source is the only one that can be a literal here.
                let inline = || constant(instruction.operands()[2].value).map(|c| c as u64);
                let addend = instruction.literal().or_else(inline)?;
                self.pair = self.pair.map(|(first, held)| (first, held + addend));
                Some(next)
            }
            op::S_SET_PC_I64 if own == Some(source) => self.pair.map(|(_, held)| held),
            _ => None,
        }
    }
}

/// Returns the thunks, by address. `entered` is sorted, and `stubs` holds the new stubs' code.
pub fn check(
    versions: &Versions,
    entered: &[Old],
    mut stubs: Vec<Range<New>>,
) -> Check<Vec<Thunk>> {
    let thunks = &versions.moves.thunks;
    check_data(versions)?;
    if !versions.old.is_relocatable() {
        check_entered(versions, entered)?;
    }
    stubs.sort_unstable_by_key(|stub| stub.start);
    if let Some(word) = thunks
        .unexplained
        .or_else(|| first_other_word(versions, &stubs))
    {
        let shown = versions.new.object.display_address(word.0);
        return Err(format!(
            "the new word at {shown:#x} is no padding, stub or thunk"
        ));
    }
    Ok(thunks.list.clone())
}

/// Each old address at which control still arrives has a thunk, unless its instruction stayed.
fn check_entered(versions: &Versions, entered: &[Old]) -> Check {
    let mut thunks = versions.moves.thunks.list.iter().peekable();
    for &address in entered {
        while thunks.next_if(|thunk| thunk.address < address).is_some() {}
        let has_thunk = thunks.peek().is_some_and(|thunk| thunk.address == address);
        let names_instruction = || {
            let body = versions.moves.landing(address);
            body.is_some_and(|body| versions.new.text.is_start(body.0))
        };
        let has_stayed = || {
            versions
                .moves
                .pointees(address)
                .contains(&address.unmoved())
        };
        ensure!(
            has_thunk || !names_instruction() || has_stayed(),
            "the program holds {:#x}, and no thunk there leads to its code",
            address.0
        );
    }
    Ok(())
}

/// The data among the code of a linked object has its old bytes at its old address.
fn check_data(versions: &Versions) -> Check {
    for span in data_spans(&versions.moves) {
        let old = span.old..span.old_end();
        let before = versions
            .moves
            .holding(old.start)
            .map(|s| s.bytes(old.clone()));
        let after = versions.moves.new_code(old.start.unmoved());
        let after = after.and_then(|bytes| bytes.get(..span.old_size as usize));
        // A descriptor there is checked with its kernel.
        let has_descriptor = || {
            let mut kernels = versions.old.kernels.iter();
            kernels.any(|kernel| old.contains(&Old(kernel.address)))
        };
        ensure!(
            after.is_some() && (after == before || has_descriptor()),
            "the data at {:#x} did not stay",
            span.old.0
        );
    }
    Ok(())
}

/// Outside the thunk sections: the first word that stands for no old code, and that is neither
/// padding nor part of a stub.
fn first_other_word(versions: &Versions, stubs: &[Range<New>]) -> Option<New> {
    let thunk_sections = &versions.moves.thunks.sections;
    let mut gaps = Vec::new();
    for (index, section) in versions.new.object.code_sections() {
        let Range { start, end } = New::range(&section.addresses());
        let (mut next, padding) = match versions.old.sections.get(index).filter(|old| old.is_code())
        {
            Some(old) => {
                let old_end = Old(old.addresses().end);
                (
                    versions.moves.place_in(index, old_end, Side::End),
                    S_CODE_END,
                )
            }
            None if thunk_sections
                .binary_search_by_key(&start.0, |s| s.start)
                .is_ok() =>
            {
                continue;
            }
            None => (start, padding_of(versions.old, section)),
        };
        let later = &stubs[stubs.partition_point(|stub| stub.start < next)..];
        let own = later.iter().take_while(|stub| stub.start < end);
        for stub in own.chain([&(end..end)]) {
            let first = next.aligned(4);
            if first < stub.start {
                let offsets = (first - start) as usize..(stub.start - start) as usize;
                gaps.push((first, &section.data[offsets], padding));
            }
            next = next.max(stub.end);
        }
    }
    gaps.into_par_iter()
        .find_map_first(|(start, bytes, padding)| {
            let mut words = bytes.as_chunks().0.iter();
            let position = words.position(|&word| word != padding.to_le_bytes())?;
            Some(start + 4 * position as u64)
        })
}
