//! The gfx1250 and gfx1251 instruction set: decoding, operands, encoding and printing.
//!
//! Everything is driven by `opcodes.txt`, which the script in `build/` turns into static data.
//! An instruction is recognised by its opcode alone and keeps its words as they came, because
//! shipped code fills unused fields in ways that LLVM's own disassembler rejects.

mod decode;
mod encode;
pub mod field;
mod instruction;
mod opcode;
mod operand;
mod print;
mod skim;
mod table;

pub use decode::decode;
pub use encode::encode;
pub use field::Field;
pub use instruction::Instruction;
pub use opcode::{Family, Op, op};
pub use operand::{Bank, Operand, Operands, Value};
pub use skim::{Block, SKIM_BLOCK, Skimmer};
