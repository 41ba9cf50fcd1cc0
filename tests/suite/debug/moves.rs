//! Where each instruction went, found by aligning two `llvm-objdump` listings.
//!
//! Only the extent of a patch is taken from the rewriter's report.

use std::collections::HashMap;
use std::ops::Range;

use hotswap_rewrite::report::ObjectReport;
use object::{Object as _, ObjectSection as _, ObjectSymbol as _, SectionKind, SymbolKind};

use super::dump;

/// An old instruction, and the new ones that replace or precede it.
pub struct Move {
    pub old: Range<u64>,
    pub new: Range<u64>,
    pub new_instructions: Vec<u64>,
}

pub struct Moves {
    /// By old address.
    pub all: Vec<Move>,
    old_code: Vec<Range<u64>>,
    /// The old and new addresses of variables, which differ if the two were linked separately.
    variables: HashMap<u64, u64>,
}

struct Instruction {
    addresses: Range<u64>,
    mnemonic: String,
}

/// A copy that LLVM 22 can disassemble. It knows neither `gfx1250-strict`, nor a scale prefix
/// whose unused third source is not 0x100.
fn readable(object: &[u8]) -> Vec<u8> {
    const MACHINE: usize = 48;
    let mut copy = object.to_vec();
    if copy[MACHINE] == 0xeb {
        copy[MACHINE] = 0x49;
    }
    let words = copy.as_chunks_mut::<4>().0;
    for index in 2..words.len() {
        if let [[.., 0x35 | 0x3a, 0xcc], sources, [.., 0x33 | 0x88, 0xcc]] =
            &mut words[index - 2..=index]
        {
            *sources = (u32::from_le_bytes(*sources) & !(0x1ff << 18) | 0x100 << 18).to_le_bytes();
        }
    }
    copy
}

/// The functions in the order of the symbol table, with their instructions.
fn functions(object: &[u8]) -> Vec<(String, Vec<Instruction>)> {
    let listing = dump(
        "llvm-objdump",
        &["-d", "-z", "--mattr=+real-true16"],
        &readable(object),
    );
    let instructions = listing.lines().filter_map(|line| {
        let (text, comment) = line.strip_prefix('\t')?.rsplit_once("// ")?;
        let (address, words) = comment.split_once(':')?;
        let address = u64::from_str_radix(address, 16).ok()?;
        let words = words
            .split_whitespace()
            .take_while(|word| !word.starts_with('<'));
        let mnemonic = text.split_whitespace().next()?;
        Some((address, (address + 4 * words.count() as u64, mnemonic)))
    });
    let instructions: std::collections::BTreeMap<_, _> = instructions.collect();
    let object = object::File::parse(object).unwrap();
    let symbols = object
        .symbols()
        .filter(|s| s.kind() == SymbolKind::Text && s.size() > 0);
    let functions = symbols.map(|symbol| {
        let own = instructions.range(symbol.address()..symbol.address() + symbol.size());
        let own = own.map(|(&address, &(end, mnemonic))| Instruction {
            addresses: address..end,
            mnemonic: mnemonic.to_owned(),
        });
        (symbol.name().unwrap().to_owned(), own.collect())
    });
    functions.collect()
}

impl Moves {
    /// `report` may be of the relocatable object that `old` was linked from.
    pub fn find(old: &[u8], new: &[u8], report: &ObjectReport) -> Self {
        let starts = report.functions.iter();
        let starts: HashMap<_, _> = starts.map(|f| (f.name.as_deref(), f.address)).collect();
        let patches = report
            .patches
            .iter()
            .filter(|patch| !patch.before.is_empty());
        let patches = patches.map(|patch| {
            let start = starts[&Some(patch.function.as_str())];
            let site = (patch.function.as_str(), patch.address.old - start.old);
            (site, (patch.address.new - start.new, patch.after.len()))
        });
        let patches: HashMap<_, _> = patches.collect();
        let mut all = Vec::new();
        for ((name, old), (new_name, new)) in functions(old).iter().zip(functions(new)) {
            assert_eq!(*name, new_name);
            let (old_start, new_start) = (old[0].addresses.start, new[0].addresses.start);
            let (mut rest, mut end) = (new.as_slice(), new_start);
            for old in old {
                let count = match patches.get(&(name.as_str(), old.addresses.start - old_start)) {
                    Some(&(offset, count)) => {
                        count + rest.partition_point(|new| new.addresses.start < new_start + offset)
                    }
                    None => {
                        let same = rest.iter().position(|new| new.mnemonic == old.mnemonic);
                        1 + same.unwrap_or_else(|| panic!("{name}: {:x?} is lost", old.addresses))
                    }
                };
                let (own, start) = (rest.split_off(..count).unwrap(), end);
                end = own.last().map_or(start, |last| last.addresses.end);
                all.push(Move {
                    old: old.addresses.clone(),
                    new: start..end,
                    new_instructions: own.iter().map(|new| new.addresses.start).collect(),
                });
            }
            assert!(rest.is_empty(), "{name} has instructions left over");
        }
        all.sort_by_key(|one| one.old.start);
        let [old, new] = [old, new].map(|bytes| object::File::parse(bytes).unwrap());
        let symbols = old.symbols().zip(new.symbols());
        let variables = symbols.filter(|(old, _)| old.kind() == SymbolKind::Data);
        let code = old
            .sections()
            .filter(|section| section.kind() == SectionKind::Text);
        Self {
            all,
            variables: (variables.map(|(old, new)| (old.address(), new.address()))).collect(),
            old_code: code
                .map(|code| code.address()..code.address() + code.size())
                .collect(),
        }
    }

    pub fn variable(&self, old: u64) -> u64 {
        *self.variables.get(&old).unwrap_or(&old)
    }

    pub fn was_code(&self, old: u64) -> bool {
        self.old_code.iter().any(|code| code.contains(&old))
    }

    /// Whether what started at `old` starts at `new`.
    pub fn starts_at(&self, old: u64, new: u64) -> bool {
        match self.all.binary_search_by_key(&old, |one| one.old.start) {
            Ok(index) => self.all[index].new.start == new,
            Err(_) if !self.was_code(old) && self.variable(old) == new => true,
            Err(_) => self.ends_at(old, new),
        }
    }

    /// Whether what ended at `old` ends at `new`. An end in padding may lie anywhere in padding.
    pub fn ends_at(&self, old: u64, new: u64) -> bool {
        let (before, after) = self
            .all
            .split_at(self.all.partition_point(|one| one.old.end <= old));
        before.last().is_some_and(|last| match last.old.end == old {
            true => last.new.end == new,
            false => {
                self.was_code(old - 1)
                    && last.new.end <= new
                    && after.first().is_none_or(|next| new <= next.new.start)
            }
        })
    }
}
