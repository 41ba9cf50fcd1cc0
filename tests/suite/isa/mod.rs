//! The instruction set, against LLVM's assembler and disassembler.

mod corpus;
mod encode;
mod generated;
mod operands;
mod oracle;
mod processors;
mod samples;
