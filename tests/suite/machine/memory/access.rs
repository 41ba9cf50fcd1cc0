//! What the mnemonic of a memory instruction says about each lane's access.

use crate::machine::number::{IEEE_MODE, Type};

/// The new value, from the type, the old value, the datum and the value to compare with.
pub type Update = fn(Type, u64, u64, u64) -> u64;

#[derive(Clone, Copy)]
pub enum Verb {
    Load,
    Store,
    /// A load and then a store, of one or two addresses.
    Exchange,
    Atomic(Type, Update),
    LoadToLds,
    StoreFromLds,
}

#[derive(Clone, Copy)]
pub struct Access {
    pub verb: Verb,
    pub bytes: usize,
    pub is_signed: bool,
    /// For a `d16` form, whether it uses the register's upper half.
    pub half: Option<bool>,
    /// Whether an atomic takes a value to compare with.
    pub compares: bool,
    /// For a load with transpose, the bytes of an element.
    pub transposed: Option<usize>,
}

impl Access {
    pub fn named(name: &str) -> Option<Self> {
        let words: Vec<_> = name.split('_').collect();
        let has = |word| words.contains(&word);
        // The type is the last word, but for a `d16` or `d16_hi` behind it.
        let mut from_last = words
            .iter()
            .rev()
            .filter(|word| !matches!(**word, "d16" | "hi"));
        let kind = *from_last.next()?;
        let verb = match words[1] {
            _ if has("tr4") || has("tr6") || has("block") || has("pk") || has("clamp") => {
                return None;
            }
            "load" if has("async") => Verb::LoadToLds,
            "store" if has("async") => Verb::StoreFromLds,
            "load" | "prefetch" => Verb::Load,
            "store" => Verb::Store,
            "storexchg" if has("2addr") => Verb::Exchange,
            "atomic" => Verb::Atomic(Type::named(kind)?, update(words[2])?),
            stem => Verb::Atomic(Type::named(kind)?, update(stem)?),
        };
        Some(Self {
            verb,
            bytes: kind[1..].parse::<usize>().ok()? / 8,
            is_signed: kind.starts_with('i'),
            half: has("d16").then(|| has("hi")),
            compares: has("cmpswap") || has("cmpstore"),
            transposed: [("tr8", 1), ("tr16", 2)]
                .into_iter()
                .find_map(|(word, bytes)| has(word).then_some(bytes)),
        })
    }

    pub fn dwords(&self) -> u32 {
        self.bytes.div_ceil(4) as u32
    }
}

fn update(stem: &str) -> Option<Update> {
    Some(match stem {
        "swap" | "storexchg" => |_, _, datum, _| datum,
        "cmpswap" | "cmpstore" => {
            |_, old, datum, expected| if old == expected { datum } else { old }
        }
        "add" => |kind, old, datum, _| match kind.is_float() {
            true => kind.rounded(
                kind.real(old, IEEE_MODE) + kind.real(datum, IEEE_MODE),
                IEEE_MODE,
            ),
            false => old.wrapping_add(datum),
        },
        "sub" => |_, old, datum, _| old.wrapping_sub(datum),
        "min" => |kind, old, datum, _| {
            if is_less(kind, datum, old) {
                datum
            } else {
                old
            }
        },
        "max" => |kind, old, datum, _| {
            if is_less(kind, old, datum) {
                datum
            } else {
                old
            }
        },
        "and" => |_, old, datum, _| old & datum,
        "or" => |_, old, datum, _| old | datum,
        "xor" => |_, old, datum, _| old ^ datum,
        "inc" => |_, old, limit, _| if old >= limit { 0 } else { old + 1 },
        "dec" => |_, old, limit, _| {
            if old == 0 || old > limit {
                limit
            } else {
                old - 1
            }
        },
        _ => return None,
    })
}

fn is_less(kind: Type, a: u64, b: u64) -> bool {
    if kind.is_float() {
        kind.real(a, IEEE_MODE) < kind.real(b, IEEE_MODE)
    } else {
        kind.integer(a) < kind.integer(b)
    }
}
