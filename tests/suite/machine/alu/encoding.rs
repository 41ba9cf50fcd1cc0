//! Where each encoding keeps its operands and modifiers (guide 14).

use super::cross_lane::{DPP16, Dpp};
use super::meaning::Meaning;
use super::{Destination, Operation, Source};
use crate::machine::instruction::Instruction;
use crate::machine::number::Type::{Bf16, F16, F32};
use crate::machine::wave::{
    EXEC, FIRST_VGPR, INLINE_FLOATS, INLINE_ZERO, LITERAL32, LITERAL64, NULL, Role, SCC, SIMM16,
    VCC,
};

/// `None` for an instruction that is not plain arithmetic, or is not known.
pub fn decode(instruction: &Instruction) -> Option<Vec<Operation>> {
    let name = &instruction.name[2..];
    match instruction.field(31, 24) {
        0x00..=0x7F => short(instruction, name).map(|operation| vec![operation]),
        0x80..=0xBF => scalar(instruction, name),
        0xC8..=0xCB => dual(instruction),
        0xCC if name.starts_with("fma_mix") => {
            mixed(instruction, name).map(|operation| vec![operation])
        }
        0xCC => packed(instruction, name.strip_prefix("pk_")?),
        0xCF => dual3(instruction),
        0xD4..=0xD7 => vop3(instruction, name).map(|operation| vec![operation]),
        _ => None,
    }
}

impl Operation {
    fn scalar(name: &str, destination: u32, selectors: [u32; 3]) -> Option<Self> {
        Self::new(name, true, destination, selectors)
    }

    fn vector(name: &str, destination: u32, selectors: [u32; 3]) -> Option<Self> {
        Self::new(name, false, destination, selectors)
    }

    fn new(name: &str, is_scalar: bool, destination: u32, selectors: [u32; 3]) -> Option<Self> {
        let meaning = Meaning::named(name, is_scalar)?;
        let literal = if meaning.source.is_wide() {
            LITERAL64
        } else {
            LITERAL32
        };
        let selectors = match name.get(..5) {
            Some("fmaak") => [selectors[0], selectors[1], literal],
            Some("fmamk") => [selectors[0], literal, selectors[1]],
            _ => selectors,
        };
        let fields = selectors
            .into_iter()
            .zip([Role::Src0, Role::Src1, Role::Src2]);
        let source = |(letter, (selector, role))| {
            let (selector, role) = match letter {
                'd' if is_scalar => (destination, Role::Dst),
                'd' => (FIRST_VGPR + destination, Role::Dst),
                _ => (selector, role),
            };
            Source {
                selector,
                role,
                kind: meaning.type_of(letter),
                high: false,
                absolute: false,
                negated: false,
            }
        };
        let condition = if is_scalar { SCC } else { VCC };
        Some(Self {
            meaning,
            is_scalar,
            sources: meaning.signature.chars().zip(fields).map(source).collect(),
            dpp: None,
            condition,
            destination: match is_scalar {
                _ if meaning.is_comparison => Destination::None,
                true => Destination::Sgpr(destination),
                false => Destination::Vgpr {
                    field: destination,
                    high: false,
                },
            },
            flag: if name.starts_with("cmpx") {
                EXEC
            } else {
                condition
            },
            select: 0,
            clamp: false,
            factor: 1.,
        })
    }

    /// Makes a 16-bit result go to the upper half.
    fn write_high(&mut self, is_high: bool) {
        if let Destination::Vgpr { high, .. } = &mut self.destination {
            *high = is_high;
        }
    }

    /// With DPP, the first source's register is in the last word.
    fn with_dpp(mut self, instruction: &Instruction) -> Option<Self> {
        if Dpp::is_selected_by(self.sources[0].selector) {
            let word = instruction.literal(4) as u32;
            self.dpp = Some(Dpp::decode(self.sources[0].selector, word)?);
            self.sources[0].selector = FIRST_VGPR + (word & 0xFF);
        }
        Some(self)
    }
}

fn scalar(instruction: &Instruction, name: &str) -> Option<Vec<Operation>> {
    let destination = instruction.field(22, 16);
    let selectors = match instruction.field(31, 23) {
        0x17F => return None,
        0x160..0x17D => [SIMM16, NULL, NULL],
        _ => [instruction.field(7, 0), instruction.field(15, 8), NULL],
    };
    if let Some(stem) = name.strip_suffix("_saveexec_b32") {
        return Some(vec![
            Operation::scalar(&format!("{stem}_b32"), EXEC, [selectors[0], EXEC, NULL])?,
            Operation::scalar("mov_b32", destination, [EXEC; 3])?,
        ]);
    }
    // The scalar form takes its offset and its width from one source.
    let name = name.replace("bfe", "scalar_bfe");
    Some(vec![Operation::scalar(&name, destination, selectors)?])
}

/// VOP1, VOP2 and VOPC.
fn short(instruction: &Instruction, name: &str) -> Option<Operation> {
    let selectors = [
        instruction.field(8, 0),
        FIRST_VGPR + instruction.field(16, 9),
        NULL,
    ];
    let mut operation =
        Operation::vector(name, instruction.field(24, 17), selectors)?.with_dpp(instruction)?;
    let has_dpp_modifiers = selectors[0] == DPP16;
    for (index, source) in (0..).zip(&mut operation.sources) {
        if has_dpp_modifiers && index < 2 {
            source.negated = instruction.bit(52 + 2 * index);
            source.absolute = instruction.bit(53 + 2 * index);
        }
        // The top bit of a register's number picks its half.
        if source.kind.is_half() && source.selector >= FIRST_VGPR + 128 {
            (source.selector, source.high) = (source.selector - 128, true);
        }
        source.high |= source.kind == Bf16 && INLINE_FLOATS.contains(&source.selector);
    }
    if let Destination::Vgpr { field, high } = &mut operation.destination
        && operation.meaning.result.is_half()
    {
        (*field, *high) = (*field % 128, *field >= 128);
    }
    Some(operation)
}

fn long_selectors(instruction: &Instruction) -> [u32; 3] {
    [32, 41, 50].map(|low| instruction.field(low + 8, low))
}

fn vop3(instruction: &Instruction, name: &str) -> Option<Operation> {
    let (destination, selectors) = (instruction.field(7, 0), long_selectors(instruction));
    let mut operation = match name.strip_prefix("s_") {
        Some(name) => Operation::scalar(name, destination, selectors)?,
        None => Operation::vector(name, destination, selectors)?.with_dpp(instruction)?,
    };
    let (mut absolute, mut negated) = (instruction.field(10, 8), instruction.field(63, 61));
    (operation.select, operation.clamp) = (instruction.field(14, 11), instruction.bit(15));
    let omod = instruction.field(60, 59);
    if name.starts_with("bitop3") {
        operation.meaning.table = omod << 6 | absolute << 3 | negated;
        (absolute, negated) = (0, 0);
    } else {
        operation.factor = [1., 2., 4., 0.5][omod as usize];
    }
    if name.starts_with("cmp_") {
        operation.flag = destination;
    } else if operation.meaning.flag.is_some() && !operation.meaning.is_comparison {
        (operation.flag, absolute, operation.select) = (instruction.field(14, 8), 0, 0);
    }
    if operation.sources.len() == 2 {
        operation.condition = selectors[2];
    }
    let is_high = operation.select >> 3 == 1;
    operation.write_high(is_high);
    for (index, source) in operation.sources.iter_mut().enumerate() {
        let is_set = |bits: u32| bits >> index & 1 == 1;
        (source.absolute, source.negated) = (is_set(absolute), is_set(negated));
        source.high = source.kind.is_half()
            && if source.role == Role::Dst {
                is_high
            } else {
                is_set(operation.select)
            };
    }
    Some(operation)
}

/// The bits of VOP3P's `op_sel` and `op_sel_hi`, for each source.
const SELECT_BITS: [[u32; 3]; 2] = [[11, 12, 13], [59, 60, 14]];

fn packed(instruction: &Instruction, name: &str) -> Option<Vec<Operation>> {
    let half = |half: usize| {
        let is_pair = name.ends_with("32");
        let destination = instruction.field(7, 0) + u32::from(is_pair) * half as u32;
        let mut operation = Operation::vector(name, destination, long_selectors(instruction))?;
        if operation.meaning.result.is_wide() || Dpp::is_selected_by(instruction.field(40, 32)) {
            return None;
        }
        operation.clamp = instruction.bit(15);
        operation.write_high(half == 1);
        for (index, source) in operation.sources.iter_mut().enumerate() {
            let is_upper = instruction.bit(SELECT_BITS[half][index]);
            // Of a pair, a scalar source gives both halves the same 32 bits.
            source.selector += u32::from(is_pair && is_upper && source.selector >= FIRST_VGPR);
            source.high = !is_pair && is_upper;
            source.negated = instruction.bit([61, 8][half] + index as u32);
        }
        Some(operation)
    };
    (0..2).map(half).collect()
}

/// `v_fma_mix*`, each of whose sources is an f32 or a half.
fn mixed(instruction: &Instruction, name: &str) -> Option<Operation> {
    let narrow = if name.ends_with("bf16") { Bf16 } else { F16 };
    let mut operation = Operation::vector(
        "fma_f32",
        instruction.field(7, 0),
        long_selectors(instruction),
    )?
    .with_dpp(instruction)?;
    operation.meaning.result = if name.contains("f32") { F32 } else { narrow };
    operation.clamp = instruction.bit(15);
    operation.write_high(name.contains("mixhi"));
    for (index, source) in operation.sources.iter_mut().enumerate() {
        if instruction.bit(SELECT_BITS[1][index]) {
            (source.kind, source.high) = (narrow, instruction.bit(SELECT_BITS[0][index]));
        }
        source.absolute = instruction.bit(8 + index as u32);
        source.negated = instruction.bit(61 + index as u32);
    }
    Some(operation)
}

fn dual_name(opcode: u32) -> Option<&'static str> {
    Some(match opcode {
        0 => "fmac_f32",
        1 => "fmaak_f32",
        2 => "fmamk_f32",
        3 => "mul_f32",
        4 => "add_f32",
        5 => "sub_f32",
        6 => "subrev_f32",
        8 => "mov_b32",
        9 => "cndmask_b32",
        10 => "max_num_f32",
        11 => "min_num_f32",
        16 => "add_nc_u32",
        17 => "lshlrev_b32",
        18 => "bitop3_b32",
        19 => "fma_f32",
        20 => "sub_nc_u32",
        21 => "lshrrev_b32",
        22 => "ashrrev_i32",
        23 => "max_i32",
        24 => "min_i32",
        32 => "fma_f64",
        33 => "add_f64",
        34 => "mul_f64",
        35 => "max_num_f64",
        36 => "min_num_f64",
        _ => return None,
    })
}

fn dual(instruction: &Instruction) -> Option<Vec<Operation>> {
    let field = |high, low| instruction.field(high, low);
    let half = |opcode, destination, low: u32| {
        let selectors = [
            field(low + 8, low),
            FIRST_VGPR + field(low + 16, low + 9),
            NULL,
        ];
        Operation::vector(dual_name(opcode)?, destination, selectors)
    };
    let second = field(55, 49) << 1 | u32::from(!instruction.bit(56));
    Some(vec![
        half(field(25, 22), field(63, 56), 0)?,
        half(field(21, 17), second, 32)?,
    ])
}

fn dual3(instruction: &Instruction) -> Option<Vec<Operation>> {
    let byte = |low: u32| instruction.field(low + 7, low);
    // The lowest bit of each field.
    let half = |[opcode, destination, first, second, third, negations]: [u32; 6]| {
        let name = dual_name(instruction.field(opcode + 5, opcode))?;
        // The third field may also hold a truth table, or the SGPR of a mask.
        let is_table = name == "bitop3_b32";
        let last = if is_table {
            INLINE_ZERO
        } else {
            FIRST_VGPR + byte(third)
        };
        let selectors = [
            instruction.field(first + 8, first),
            FIRST_VGPR + byte(second),
            last,
        ];
        let mut operation = Operation::vector(name, byte(destination), selectors)?;
        (operation.meaning.table, operation.condition) = (byte(third), byte(third));
        for (bit, source) in (negations..).zip(&mut operation.sources) {
            source.negated = instruction.bit(bit);
        }
        Some(operation)
    };
    Some(vec![
        half([18, 64, 0, 48, 56, 41])?,
        half([12, 88, 32, 72, 80, 44])?,
    ])
}
