//! An object's code as `llvm-objdump` reads it.

use std::collections::BTreeMap;

use crate::support::dump;

struct Line {
    text: String,
    words: Vec<u32>,
    is_thunk: bool,
}

pub struct Listing(BTreeMap<u64, Line>);

/// Names an instruction in both versions of the code: how many returns and ends lie in front of it,
/// and its text.
pub type Place = (usize, String);

impl Listing {
    pub fn new(object: &[u8]) -> Self {
        let (mut lines, mut is_thunk) = (BTreeMap::new(), false);
        for line in dump("llvm-objdump", &["-d"], object).lines() {
            if line.starts_with("Disassembly of") {
                is_thunk = line.contains(".thunks");
            }
            let Some((text, (address, words))) = (line.split_once("// "))
                .and_then(|(text, rest)| Some((text, rest.split_once(": ")?)))
            else {
                continue;
            };
            let words = words
                .split(' ')
                .map_while(|word| u32::from_str_radix(word, 16).ok());
            let line = Line {
                text: text.trim().to_owned(),
                words: words.collect(),
                is_thunk,
            };
            lines.insert(u64::from_str_radix(address, 16).unwrap(), line);
        }
        Self(lines)
    }

    /// The address of each `s_get_pc_i64`, and its value after the additions right behind it.
    pub fn formed(&self) -> Vec<(u64, u64)> {
        let lines = self.0.iter().filter(|(_, line)| !line.is_thunk);
        let get_pcs = lines.filter(|(_, line)| line.text.starts_with("s_get_pc_i64"));
        get_pcs
            .map(|(&address, _)| (address, self.value_of(address)))
            .collect()
    }

    fn value_of(&self, get_pc: u64) -> u64 {
        let pair = self.0[&get_pc].text.split_once(' ').unwrap().1;
        let addition = format!("s_add_nc_u64 {pair}, {pair}, ");
        let lines = self.0.range(get_pc + 4..).map(|(_, line)| line);
        let constants =
            lines.map_while(
                |line| match (line.text.starts_with(&addition), &line.words[..]) {
                    (true, &[_, low, high]) => Some(u64::from(high) << 32 | u64::from(low)),
                    (true, &[_, low]) => Some(low.into()),
                    _ => None,
                },
            );
        // The first is the compiler's, or a correction in front of it; any other is an index.
        constants.take(2).fold(get_pc + 4, u64::wrapping_add)
    }

    /// The instruction that a jump to an address arrives at, through any thunk.
    pub fn destination(&self, mut address: u64) -> Place {
        while self.0[&address].is_thunk {
            let line = &self.0[&address];
            address = match line.text.split(' ').next().unwrap() {
                "s_branch" => {
                    (address + 4).wrapping_add_signed(4 * i64::from(line.words[0] as i16))
                }
                "s_wait_kmcnt" => self.value_of(address + 4),
                _ => panic!("{address:#x}: `{}` starts no thunk", line.text),
            };
        }
        let earlier = self.0.range(..address).filter(|(_, line)| !line.is_thunk);
        let ends = earlier.filter(|(_, line)| {
            line.text.starts_with("s_set_pc_i64") || line.text.starts_with("s_endpgm")
        });
        (ends.count(), self.0[&address].text.clone())
    }

    pub fn holds(&self, address: u64) -> bool {
        self.0.range(..=address).next().is_some() && self.0.range(address..).next().is_some()
    }

    pub fn count(&self, mnemonic: &str) -> usize {
        self.0
            .values()
            .filter(|line| line.text.starts_with(mnemonic))
            .count()
    }
}
