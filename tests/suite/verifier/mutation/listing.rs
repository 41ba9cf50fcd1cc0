//! An object's code as `llvm-objdump` shows it, with physical registers and the paths through it.

use std::ops::Range;

use goblin::elf::Elf;

use crate::support::dump;

pub struct Line {
    pub address: u64,
    pub mnemonic: String,
    /// With the VGPRs of the bank mode in place of those that are encoded.
    pub operands: String,
    pub first_word: u32,
    /// The lines that can have run just before it.
    pub previous: Vec<usize>,
    /// Whether a function starts here.
    pub is_entry: bool,
}

pub struct Listing(pub Vec<Line>);

/// LLVM shows `v1 /*v257*/`.
fn physical(operands: &str) -> String {
    let mut text = String::new();
    for word in operands.split_whitespace() {
        match word.strip_prefix("/*") {
            Some(register) => {
                text.truncate(text.rfind('v').unwrap());
                text += &register.replace("*/", "");
            }
            None => text += &format!(" {word}"),
        }
    }
    text
}

impl Listing {
    pub fn of(object: &[u8]) -> Self {
        let symbols = Elf::parse(object).unwrap().syms.to_vec();
        let is_entry = |at| symbols.iter().any(|s| s.is_function() && s.st_value == at);
        let printed = dump("llvm-objdump", &["-d"], object);
        let lines = printed.lines().filter_map(|line| {
            let (text, encoding) = line.split_once("// ")?;
            let (address, words) = encoding.split_once(": ")?;
            let address = u64::from_str_radix(address, 16).ok()?;
            let (mnemonic, operands) = text.trim().split_once(' ').unwrap_or((text.trim(), ""));
            Some(Line {
                address,
                mnemonic: mnemonic.into(),
                operands: physical(operands),
                first_word: u32::from_str_radix(&words[..8], 16).unwrap(),
                previous: Vec::new(),
                is_entry: is_entry(address),
            })
        });
        let mut listing = Self(lines.collect());
        for index in 0..listing.0.len() {
            for next in listing.successors(index) {
                listing.0[next].previous.push(index);
            }
        }
        listing
    }

    fn successors(&self, index: usize) -> Vec<usize> {
        let line = &self.0[index];
        let name = line.mnemonic.as_str();
        let stops = matches!(
            name,
            "s_branch" | "s_endpgm" | "s_set_pc_i64" | "s_code_end"
        );
        let distance = 4 * i64::from(line.first_word as i16);
        let target = (name == "s_branch" || name.starts_with("s_cbranch"))
            .then(|| self.position((line.address + 4).wrapping_add_signed(distance)));
        let next = (!stops).then_some(index + 1).into_iter().chain(target);
        next.filter(|&next| next < self.0.len()).collect()
    }

    /// Of the first line that is not below an address.
    pub fn position(&self, address: u64) -> usize {
        self.0.partition_point(|line| line.address < address)
    }

    pub fn within(&self, addresses: Range<u64>) -> Range<usize> {
        self.position(addresses.start)..self.position(addresses.end)
    }
}
