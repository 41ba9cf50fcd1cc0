// Shows the generator what llvm-mc does not print: which operands an instruction reads and writes.

#include "llvm/MC/MCAsmInfo.h"
#include "llvm/MC/MCContext.h"
#include "llvm/MC/MCDisassembler/MCDisassembler.h"
#include "llvm/MC/MCInst.h"
#include "llvm/MC/MCInstPrinter.h"
#include "llvm/MC/MCInstrInfo.h"
#include "llvm/MC/MCRegisterInfo.h"
#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/MC/MCTargetOptions.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/TargetSelect.h"

using namespace llvm;

// Decodes the instruction that starts these 20 bytes. The result is empty if there is none, and
// otherwise five lines: text, size, register operands, implicit reads and implicit writes.
extern "C" const char *describe(const uint8_t *bytes) {
  static const Triple triple("amdgcn-amd-amdhsa");
  static const Target *target = [] {
    LLVMInitializeAMDGPUTargetInfo();
    LLVMInitializeAMDGPUTargetMC();
    LLVMInitializeAMDGPUDisassembler();
    std::string error;
    return TargetRegistry::lookupTarget(triple, error);
  }();
  static auto *registers = target->createMCRegInfo(triple);
  static auto *syntax = target->createMCAsmInfo(*registers, triple, MCTargetOptions());
  static auto *processor = target->createMCSubtargetInfo(triple, "gfx1251", "+real-true16");
  static auto *opcodes = target->createMCInstrInfo();
  static MCContext context(triple, syntax, registers, processor);
  static auto *decoder = target->createMCDisassembler(*processor, context);
  static auto *printer = target->createMCInstPrinter(triple, 0, *syntax, *opcodes, *registers);
  static std::string result;

  MCInst instruction;
  uint64_t size;
  if (decoder->getInstruction(instruction, size, ArrayRef(bytes, 20), 0, nulls()) !=
      MCDisassembler::Success)
    return "";

  result.clear();
  raw_string_ostream out(result);
  printer->printInst(&instruction, 0, "", *processor, out);
  out << '\n' << size << '\n';

  const MCInstrDesc &description = opcodes->get(instruction.getOpcode());
  unsigned mode = processor->getHwMode(MCSubtargetInfo::HwMode_RegInfo);
  for (unsigned i = 0; i < std::min(description.getNumOperands(), instruction.getNumOperands()); i++) {
    const MCOperand &operand = instruction.getOperand(i);
    const MCOperandInfo &info = description.operands()[i];
    int group = opcodes->getOpRegClassID(info, mode);
    if (group < 0 || !operand.isReg() || !operand.getReg())
      continue;
    out << registers->getName(operand.getReg()) << ','
        << registers->getRegClassName(&registers->getRegClass(group)) << ','
        << unsigned(info.OperandType) << ',' << (i < description.getNumDefs() ? "w " : "r ");
  }
  for (ArrayRef<MCPhysReg> implicit : {description.implicit_uses(), description.implicit_defs()}) {
    out << '\n';
    for (MCPhysReg name : implicit)
      out << registers->getName(name) << ' ';
  }
  return result.c_str();
}
