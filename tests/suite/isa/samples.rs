//! Encodings of every opcode, found without our table: LLVM is offered each value of each opcode
//! field, and what it accepts is then varied at random.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use fastrand::Rng;
use hotswap_rewrite::isa::{Family, Field, Instruction};

use super::oracle::{self, Line, Words};

const VARIANTS_PER_SEED: usize = 24;

/// An encoding that LLVM reads.
pub struct Sample {
    /// What LLVM was given, which may go on past the instruction.
    pub offered: Words,
    pub line: Line,
    /// LLVM's text assembles back to the same words.
    pub is_canonical: bool,
}

pub struct Samples {
    pub processor: &'static str,
    /// A plain encoding or two of each opcode.
    pub seeds: Vec<Line>,
    pub varied: Vec<Sample>,
}

pub static GFX1250: LazyLock<Samples> = LazyLock::new(|| Samples::new("gfx1250"));
pub static GFX1251: LazyLock<Samples> = LazyLock::new(|| Samples::new("gfx1251"));

/// Each family's identifying bits, the position and width of its opcode, and operands to try.
fn templates() -> Vec<(u128, u32, u32, Vec<u128>)> {
    let mix = |groups: &[&[u128]]| {
        groups.iter().fold(vec![0], |sums: Vec<u128>, group| {
            sums.iter()
                .flat_map(|sum| group.iter().map(move |bits| sum | bits))
                .collect()
        })
    };
    let (a, b, c) = (0x110 << 32, 0x120 << 41, 0x130 << 50);
    let (scalar_a, scalar_b, scalar_c) = (16 << 32, 32 << 41, 16 << 50);
    let vop3 = [
        8 | a | b | c,
        8 | a | b,
        8 | a,
        8 | a | b | scalar_c,
        8 | a | scalar_b | scalar_c,
        8 | a | scalar_b,
        8 | scalar_a | scalar_b,
        8 | scalar_a,
        0x7e | a | b,
        0,
    ];
    let packed = mix(&[
        &[8 | a | b | c, 8 | a | b],
        &[0, 3 << 59, 3 << 59 | 1 << 14],
    ]);
    let prefix = a | b | 0x100 << 50;
    let scaled = |body: u128| prefix | (0xcc00_0008 | a | b | c | body) << 64;
    let prefixes = vec![
        prefix,
        scaled(0x33 << 16),
        scaled(0x88 << 16 | 3 << 59 | 1 << 14),
    ];
    let flat = mix(&[&[8 << 32, 0], &[32 << 55, 0], &[48 << 64, 0], &[16, 124]]);
    let ds = mix(&[
        &[8 << 56, 0],
        &[16 << 32, 0],
        &[32 << 40, 0],
        &[48 << 48, 0],
    ]);
    let dual = 8 << 56 | 0x110 | 0x115 << 32 | 6 << 49;
    let dual3 = 8 << 64 | 0x110 | 0x116 << 32 | 14 << 88;
    let x3 = mix(&[&[dual3 | 8 << 12], &[0, 32 << 48, 32 << 48 | 48 << 56]]);
    let y3 = mix(&[&[dual3 | 8 << 18], &[0, 32 << 72, 32 << 72 | 48 << 80]]);
    vec![
        (0x7e00_0000, 9, 8, vec![8 << 17 | 0x110, 0]),
        (0x7c00_0000, 17, 8, vec![32 << 9 | 0x110]),
        (0, 25, 6, vec![8 << 17 | 32 << 9 | 0x110, 0]),
        (
            0xbe80_0000,
            8,
            8,
            vec![8 << 16 | 16, 8 << 16, 8 << 16 | 125, 16, 125],
        ),
        (0xbf00_0000, 16, 7, vec![0x2010]),
        (0xbf80_0000, 16, 7, vec![0]),
        (0xb000_0000, 23, 5, vec![8 << 16 | 1, 1]),
        (0x8000_0000, 23, 7, vec![0x8_2010]),
        (
            0xc400_0000,
            14,
            8,
            vec![8 << 32 | 16 << 41 | 4 | 48 << 64 | 1 << 62 | 1 << 55],
        ),
        (
            0xc800_0000,
            22,
            4,
            vec![dual | 8 << 17, dual | 8 << 17 | 32 << 9],
        ),
        (
            0xc800_0000,
            17,
            5,
            vec![dual | 8 << 22, dual | 8 << 22 | 32 << 41],
        ),
        (0xcc00_0000, 16, 8, packed),
        (0xcc30_0000, 16, 4, prefixes),
        (0xcf00_0000, 18, 6, x3),
        (0xcf00_0000, 12, 6, y3),
        (0xd070_0001, 14, 6, vec![0x7c << 56 | 0x2820_1008 << 64]),
        (0xd400_0000, 16, 10, vop3.into()),
        (0xd800_0000, 18, 8, ds),
        (0xec00_0000, 14, 8, flat.clone()),
        (0xed00_0000, 14, 8, mix(&[&flat, &[1 << 49]])),
        (0xee00_0000, 14, 8, flat),
        (0xf400_0000, 13, 6, vec![8 | 32 << 6 | 4 << 57, 4 << 57, 0]),
    ]
}

impl Samples {
    fn new(processor: &'static str) -> Samples {
        let mut probes = Vec::new();
        for (identity, shift, width, operands) in templates() {
            for (code, operands) in
                (0..1 << width).flat_map(|c| operands.iter().map(move |o| (c, o)))
            {
                let bits = identity | code << shift | operands;
                probes.push([0, 32, 64, 96].map(|shift| (bits >> shift) as u32).into());
            }
        }
        let mut seen = BTreeSet::new();
        let seeds: Vec<_> = (read(processor, probes).into_iter())
            .filter(|sample| sample.is_canonical || is_nameless_long_form(&sample.line))
            .map(|sample| sample.line)
            .filter(|line| {
                seen.insert((line.words[0] >> 24, oracle::mnemonics(&line.text).join(" ")))
            })
            .collect();
        let mut rng = Rng::with_seed(1250);
        let mut probes = Vec::new();
        for seed in &seeds {
            probes.push(seed.words.clone());
            probes.extend(with_each_suffix(seed));
            probes.extend((0..VARIANTS_PER_SEED).map(|_| vary(seed, &mut rng)));
        }
        probes.retain(|probe| !crashes_llvm(probe));
        Samples {
            processor,
            seeds,
            varied: read(processor, probes),
        }
    }
}

/// LLVM prints four VOP3 opcodes as it does their VOP1 forms, so its text never assembles back.
fn is_nameless_long_form(line: &Line) -> bool {
    matches!(line.words[0] >> 16, 0xd580 | 0xd59b | 0xd5f5 | 0xd5f6)
}

fn read(processor: &str, probes: Vec<Words>) -> Vec<Sample> {
    let batches = probes.chunks(8192);
    let lines = Vec::from_iter(batches.flat_map(|batch| oracle::disassemble(processor, 0, batch)));
    let readable = probes
        .into_iter()
        .zip(lines)
        .filter_map(|(probe, line)| Some((probe, line?)));
    // LLVM reads a prefix alone if it finds fault with the body's operands; we go by the opcode.
    let is_split = |probe: &[u32], line: &Line| {
        line.text.contains("ld_scale") && probe.get(2).is_some_and(|body| body >> 24 == 0xcc)
    };
    // The ISA forbids both sizes of literal in one instruction; only LLVM lets that pass.
    let mixes_literals = |line: &Line| {
        let asks = |selector| {
            [0, 9, 18]
                .iter()
                .any(|low| line.words[1] >> low & 0x1ff == selector)
        };
        line.words.len() == 4 && asks(254) && asks(255)
    };
    let readable: Vec<_> = readable
        .filter(|(_, line)| !mixes_literals(line))
        .filter(|(probe, line)| !line.text.contains("/*") && !is_split(probe, line))
        .collect();
    let texts: Vec<_> = readable.iter().map(|(_, line)| &line.text).collect();
    let assembled = oracle::assemble(processor, &texts);
    let sample = |((offered, line), words): ((Words, Line), Option<Words>)| Sample {
        is_canonical: words.as_ref() == Some(&line.words),
        offered,
        line,
    };
    readable.into_iter().zip(assembled).map(sample).collect()
}

/// Asks for both literals, DPP16 and DPP8 in each source.
fn with_each_suffix(seed: &Line) -> Vec<Words> {
    let instruction = Instruction::from_words(&seed.words).unwrap();
    let operands = instruction.operands();
    let sources = operands.iter().filter(|operand| operand.reads);
    let mut probes = Vec::new();
    for field in sources.filter_map(|operand| operand.field) {
        for (selector, suffix) in [
            (255, 0x1234),
            (254, 0x1234),
            (250, 0xff01_5110),
            (233, 0x1210),
        ] {
            let words = [instruction.with(field, selector).words(), &[suffix, 0x5678]].concat();
            probes.push(words.into_iter().take(4).collect());
        }
    }
    probes
}

/// Changes some operands and flips some bits, and appends a literal or DPP word in case one is due.
fn vary(seed: &Line, rng: &mut Rng) -> Words {
    let mut instruction = Instruction::from_words(&seed.words).unwrap();
    let mut selectors = Vec::new();
    for field in instruction
        .operands()
        .iter()
        .filter_map(|operand| operand.field)
    {
        if rng.u8(..3) == 0 {
            selectors.push(selector(rng));
            instruction = instruction.with(field, *selectors.last().unwrap());
        }
    }
    let suffix = if selectors.contains(&250) {
        dpp16(rng)
    } else {
        literal(rng)
    };
    let base_bits = 32 * instruction.words().len() as u8;
    for _ in 0..rng.choice([0, 0, 1, 2, 4]).unwrap() {
        let position = rng.u8(..base_bits);
        let bit = Field::bits(position, position);
        instruction = instruction.with(bit, !instruction.get(bit));
    }
    if matches!(instruction.family(), Family::Sopp | Family::Sopk) && rng.bool() {
        instruction = instruction.with(Field::bits(15, 0), rng.u32(..) >> rng.u32(16..28));
    }
    let mut words = [instruction.words(), &[suffix, literal(rng)]].concat();
    words.truncate(4);
    words
}

/// LLVM 22 crashes on a literal where none is allowed, on a matrix that is not in VGPRs, and on a
/// 16-bit constant of 255. The oracle survives a crash, but slowly.
fn crashes_llvm(words: &[u32]) -> bool {
    words.windows(2).any(|pair| {
        let [a, b, c] = [0, 9, 18].map(|low| pair[1] >> low & 0x1ff);
        match pair[0] >> 16 {
            0xcc33 | 0xcc88 => a < 256 || b < 256 || c | 1 == 255,
            0xcc35 | 0xcc3a => a | 1 == 255 || b | 1 == 255,
            0x6e00..0x7200 => pair[1] | 1 == 255,
            0xbe80..0xbf00 => matches!(pair[0] >> 8 & 0xff, 0x4e..=0x57) && pair[0] as u8 >= 254,
            _ => false,
        }
    })
}

fn selector(rng: &mut Rng) -> u32 {
    match rng.u8(..8) {
        0 => 256 + rng.u32(..256),
        1 => 256 + 2 * rng.u32(..128),
        2 => 4 * rng.u32(..32),
        3 => rng.u32(100..256),
        4 => rng.u32(230..256),
        5 => rng.choice([124, 106, 250, 233, 234]).unwrap(),
        _ => rng.choice([255, 255, 254, 250]).unwrap(),
    }
}

/// Half are values that an inline constant could stand for, in some type.
fn literal(rng: &mut Rng) -> u32 {
    let awkward = [
        0,
        0,
        0,
        1,
        64,
        65,
        0xffff_ffff,
        0xffff_fff0,
        0xffff,
        0x3c00,
        0x3f80,
        0x3118,
        0x3e22,
        0x3f80_0000,
        0x3ff0_0000,
        0x3e22_f983,
        0x8000_0000,
        0x3c00_3c00,
    ];
    match rng.u8(..4) {
        0 => rng.u32(..),
        1 => rng.u32(..0x1_0000),
        _ => rng.choice(awkward).unwrap(),
    }
}

fn dpp16(rng: &mut Rng) -> u32 {
    let control = rng
        .choice([rng.clone().u32(..0x170), 0x151, 0x140, 0x141])
        .unwrap();
    let signs = if rng.bool() { rng.u32(..16) } else { 0 };
    rng.u32(..) & 0xff0c_00fe | control << 8 | signs << 20
}
