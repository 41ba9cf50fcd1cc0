//! The gfx1250 and gfx1251 instruction set: decoding, operands, encoding and printing.
//!
//! [`decode()`] reads an [`Instruction`] from bytes, and [`encode()`] builds one from an [`Op`] and
//! its operands. An instruction prints as assembly in LLVM's spelling.
//!
//! ```
//! use hotswap_rewrite::Processor;
//! use hotswap_rewrite::isa::{Value, decode, encode, op};
//!
//! let found = decode(&0x7e02_0302_u32.to_le_bytes()).unwrap();
//! assert_eq!(found.to_string(), "v_mov_b32_e32 v1, v2");
//! assert!(found.op().is_on(Processor::Gfx1250Strict));
//!
//! let built = encode(op::V_MOV_B32_E32, &[Value::Vector(1), Value::Vector(2)]);
//! assert_eq!(built, Some(found));
//! ```
//!
//! All of it is driven by the table in `opcodes.txt`, which the build turns into static data. An
//! instruction is recognised by its opcode alone and keeps its words as they came, because shipped
//! code fills unused fields in ways that LLVM's own disassembler rejects.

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
pub(crate) use encode::{word_of, words_of};
pub use field::Field;
pub use instruction::Instruction;
pub use opcode::{Family, Op, op};
pub use operand::{Bank, Operand, Operands, Value};
pub(crate) use skim::{SKIM_BLOCK, SkimBlock, Skimmer};
